"""Credal GNNs (Tolloso and Bacciu, 2025): a head that gives an interval for each class's probability."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from road_graphs.arrays import Array
from road_graphs.belief.intervals import entropy_bounds
from road_graphs.detectors.baselines.ensembles import decomposed
from road_graphs.detectors.interface import Backbones, Detection, Trained
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.batches import Batch
from road_graphs.nn.heads import Head
from road_graphs.nn.network import Network
from road_graphs.nn.sparse import dense, take_rows
from road_graphs.training.networks import make_encoder
from road_graphs.training.node_tasks import Labelled
from road_graphs.training.trainer import fit

_NODES_PER_CHUNK = 16_384


def log_interval_softmax(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Log lower and upper probabilities, from midpoints followed by half-widths."""
    middle, half_width = logits.chunk(2, dim=1)
    itself = torch.eye(middle.shape[1], dtype=torch.bool, device=middle.device)
    others = middle[:, None].masked_fill(itself, -math.inf).logsumexp(dim=2)
    return nn.functional.logsigmoid(middle - half_width - others), nn.functional.logsigmoid(
        middle + half_width - others
    )


class IntervalHead(Head):
    def __init__(self, features: int, classes: int, delta: float) -> None:
        super().__init__()
        self.linear = nn.Linear(features, 2 * classes)
        self.delta = delta

    def forward(self, z: Tensor) -> Tensor:
        middle, raw_width = self.linear(z).chunk(2, dim=1)
        return torch.cat([middle, nn.functional.softplus(raw_width)], dim=1)

    def predicted(self, logits: Tensor) -> Tensor:
        return logits.chunk(2, dim=1)[0].argmax(dim=1)

    def loss(self, logits: Tensor, y: Tensor, weights: Tensor | None = None) -> Tensor:
        """Optimistic on every node, and pessimistic on the hardest share `delta` of them."""
        lower, upper = (-bound.gather(1, y[:, None])[:, 0] for bound in log_interval_softmax(logits))
        return upper.mean() + lower.topk(math.ceil(self.delta * len(y))).values.mean()


class _JointNetwork(Network):
    def read_out(self, layers: list[Tensor]) -> Tensor:
        return super().read_out([torch.cat([layer[: len(layers[-1])] for layer in layers], dim=1)])


class _HeadAlone(nn.Module):
    def __init__(self, head: IntervalHead) -> None:
        super().__init__()
        self.head = head

    def logits(self, batch: Batch) -> Tensor:
        return self.head.forward(dense(batch.x))

    def forward(self, batch: Batch) -> Tensor:
        return self.head.loss(self.logits(batch), batch.y)


def credal_final(backbones: Backbones, nodes: Array, delta: float = 0.75) -> Detection:
    return _end_to_end(backbones, nodes, delta, all_layers=False)


def credal_lj(backbones: Backbones, nodes: Array, delta: float = 0.75) -> Detection:
    return _end_to_end(backbones, nodes, delta, all_layers=True)


def credal_frozen(backbones: Backbones, nodes: Array, delta: float = 0.75) -> Detection:
    trained, task, job = backbones.softmax(), backbones.task, backbones.job.part("frozen credal head")

    def joint(rows: Array) -> Tensor:
        return torch.cat([dense(take_rows(task.x, rows)), *(t[rows] for t in (*trained.layers, trained.logits))], dim=1)

    val_nodes, val_y = task.val.nodes[task.validation_rows], task.val.y[task.validation_rows]
    x, trains = joint(np.concatenate([task.train.nodes, val_nodes])), len(task.train.y)
    labelled = {"train": Labelled(np.arange(trains), task.train.y), "val": Labelled(np.arange(trains, len(x)), val_y)}
    flat = replace(task, x=x, graph=Adjacency.loops_only(len(x)), train=labelled["train"], val=labelled["val"])
    with job.seeded():
        model = _HeadAlone(IntervalHead(x.shape[1], task.classes, delta))
    fit(
        model,
        flat.training_batches(),
        backbones.config,
        job,
        lambda: flat.validation_error(model.logits, model.head, job.device),
    )
    with torch.no_grad():
        head = model.head.cpu()
        return interval_detection(torch.cat([head(joint(part)) for part in _chunks(nodes)]))


def interval_detection(logits: Tensor) -> Detection:
    bounds = [log_interval_softmax(chunk.double()) for chunk in logits.split(_NODES_PER_CHUNK)]
    lower, upper = (torch.cat(side).exp() for side in zip(*bounds, strict=True))
    least, greatest = entropy_bounds(lower, upper)
    return decomposed(greatest, least, logits.chunk(2, dim=1)[0].double().softmax(dim=1))


def _end_to_end(backbones: Backbones, nodes: Array, delta: float, all_layers: bool) -> Detection:
    task, job = backbones.task, backbones.job.part("joint credal" if all_layers else "credal")
    with job.seeded():
        encoder = make_encoder(backbones.config, task.x.shape[1])
        head = IntervalHead(sum(encoder.widths) if all_layers else encoder.widths[-1], task.classes, delta)
    network = (_JointNetwork if all_layers else Network)(encoder, head)
    fit(network, task.training_batches(), backbones.config, job, lambda: backbones.validation_error(network))
    return interval_detection(Trained(network, task).logits[nodes])


def _chunks(nodes: Array) -> list[Array]:
    return np.array_split(nodes, len(nodes) // _NODES_PER_CHUNK + 1)
