"""The baseline detectors on a run's driving graphs."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from road_graphs.benchmarks.protocol import Truth
from road_graphs.detectors.interface import Backbones
from road_graphs.detectors.registry import BASELINES, METHODS, method_names
from road_graphs.driving.batching import Prepared, WindowBank, output_nodes
from road_graphs.driving.features import input_matrix
from road_graphs.driving.fitting import Fitter
from road_graphs.driving.matching import by_name, zero_padded
from road_graphs.driving.predictions import scoring_windows
from road_graphs.driving.runs import Run
from road_graphs.driving.settings import open_build, subsets_of
from road_graphs.driving.subsets import Subset
from road_graphs.errors import RsgError
from road_graphs.evaluation.rendering import Table, number
from road_graphs.storage.workspace import PathLike
from road_graphs.training.devices import choose_device
from road_graphs.training.node_tasks import Labelled, NodeTask
from road_graphs.training.trainer import Job

_SHARDS_PER_SPLIT = 8
_METRICS = {"auroc": "AUROC", "auprc": "AUPRC", "fpr95": "FPR95", "accuracy": "Accuracy", "ece": "ECE"}


def detector_table(run: PathLike | Run, detectors: Iterable[str], device: str | None = None) -> Table:
    """Fit each detector with the run's inputs, network size and known classes, and score the same test nodes."""
    run, names = Run.open(run), method_names(detectors, ["vanilla", *BASELINES])
    plan = run.manifest.plan
    task, truth = _as_one_graph(run)
    backbones = Backbones(
        task, replace(plan.config, model="vanilla"), Job("baseline", plan.seed, choose_device(device))
    )
    rows = []
    for name in names:
        detection = METHODS[name].load()(backbones, truth.nodes)
        for score, values in detection.scores.items():
            measured = truth.measure(values, detection.probabilities)
            rows.append([name, score, *(number(measured[metric]) for metric in _METRICS)])
    return Table(f"Baseline detectors on {run.metrics.data}", ["Method", "Score", *_METRICS.values()], rows, 2)


def _as_one_graph(run: Run) -> tuple[NodeTask, Truth]:
    """All splits' windows side by side. No edge joins two windows, so nothing passes between splits."""
    plan, inputs = run.manifest.plan, run.manifest.model.inputs
    train, val, test = subsets_of(plan)
    fitter = Fitter(train.graphs.manifest.class_names, plan.ood_classes, plan.feature_names, plan.config)
    roles = [
        (part.without_classes(fitter.removed).sample(_SHARDS_PER_SPLIT), role) for role, part in enumerate((train, val))
    ]
    roles.append((test, 2))
    if plan.ood_graphs is not None:
        roles.append((Subset.of_splits(open_build(plan.ood_graphs), "test"), 3))
    shards, role_of_output = [], []
    for subset, role in roles:
        for nodes, topology in scoring_windows(subset, causal=role > 0 and plan.config.causal):
            y = np.full(len(nodes), -1) if role == 3 else fitter.head_position[nodes.label]
            is_output = output_nodes(nodes, topology, (y if role < 2 else nodes.label) >= 0, plan.config.causal)
            adapt = zero_padded if role == 3 and plan.zero_padded else by_name
            shards.append(Prepared(input_matrix(inputs, adapt(nodes, plan.feature_names)), y, topology, is_output))
            role_of_output.append(np.full(is_output.sum(), min(role, 2)))
    bank, roles_found = WindowBank(shards, plan.config.edges), np.concatenate(role_of_output)
    known, unseen, scored = (Labelled(bank.outputs[roles_found == r], bank.y[roles_found == r]) for r in range(3))
    if len(unseen.y) == 0:
        raise RsgError(f"The baselines need known-class validation agents, and {val.graphs.folder} has none.")
    batch_size = max(1, round(plan.config.batch_size * len(bank.y) / len(bank)))
    x = bank.x[bank.rows.astype(np.int64)]
    return NodeTask(x, bank.graph, len(fitter.head_classes), known, unseen, batch_size), Truth(scored.nodes, scored.y)
