"""From a configuration to a trained network: warm-up, the focal-set budget, then the main training."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from msgspec.structs import replace

from road_graphs.belief.budgets import confusion_budget, overlap_budget, power_set
from road_graphs.belief.focal_sets import ClassSet
from road_graphs.belief.loss import BeliefLoss
from road_graphs.nn.encoder import Encoder
from road_graphs.nn.heads import BeliefHead, Head, SoftmaxHead
from road_graphs.nn.inference import Inference
from road_graphs.nn.network import Network
from road_graphs.training.config import Config
from road_graphs.training.devices import rank_and_world
from road_graphs.training.history import Epoch
from road_graphs.training.trainer import Batches, Job, fit

_NODES_FOR_BUDGET = 200_000


def make_encoder(config: Config, features: int) -> Encoder:
    return Encoder(features, config.hidden, config.heads, config.head_size, config.dropout, config.skip_connections)


def make_head(config: Config, classes: int, larger_sets: Sequence[Sequence[int]] = ()) -> Head:
    if config.model == "vanilla":
        return SoftmaxHead(config.hidden, classes, config.label_smoothing)
    loss = BeliefLoss(config.alpha, config.beta, config.penalty == "absolute", config.label_smoothing, config.margin)
    return BeliefHead(config.hidden, classes, larger_sets, loss)


def train_network(
    batches: Batches,
    features: int,
    classes: int,
    config: Config,
    job: Job,
    validate: Callable[[Network], float] | None = None,
) -> tuple[Network, list[Epoch]]:
    with job.seeded("encoder"):
        encoder = make_encoder(config, features)
    larger_sets = _larger_sets(encoder, batches, classes, config, job) if config.model == "rsgnn" else []
    with job.seeded("head"):
        network = Network(encoder, make_head(config, classes, larger_sets))
    return network, fit(network, batches, config, job, validate and partial(validate, network))


def _larger_sets(encoder: Encoder, batches: Batches, classes: int, config: Config, job: Job) -> list[ClassSet]:
    """A budget trains `encoder` under a softmax head first, and the main training carries on from there."""
    if config.focal_sets == "singletons":
        return []
    if config.focal_sets == "power-set":
        return power_set(classes)
    job = job.part("warm-up")
    with job.seeded("head"):
        warm = Network(encoder, make_head(replace(config, model="vanilla"), classes))
    fit(warm, batches, replace(config, epochs=config.warmup_epochs, min_steps=0, cosine_decay=False), job)
    inference, found, seen = Inference(warm), [], 0
    for batch in batches.epoch(np.random.default_rng(job.seed_for("budget"))):
        (outputs,) = inference([batch])
        found.append((*outputs, batch.y.cpu()))
        if (seen := seen + len(batch.y)) >= _NODES_FOR_BUDGET:
            break
    z, logits, y = (torch.cat(parts).numpy() for parts in zip(*found, strict=True))
    budget = (config.focal_budget, config.max_set_size)
    if config.focal_sets == "confusion":
        confusion = np.bincount(y * classes + logits.argmax(axis=1), minlength=classes**2).reshape(classes, classes)
        chosen = [confusion_budget(confusion, *budget)]
    else:
        chosen = [overlap_budget(z, y, classes, *budget, job.seed_for("t-SNE"))]
    if rank_and_world()[1] > 1:  # Each rank saw other nodes, but all must build the same head.
        torch.distributed.broadcast_object_list(chosen)
    return chosen[0]
