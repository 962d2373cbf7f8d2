"""The baseline detectors on a run's driving graphs."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from road_graphs.arrays import offsets
from road_graphs.benchmarks.protocol import Truth
from road_graphs.detectors.interface import Backbones
from road_graphs.detectors.registry import BASELINES, METHODS, method_names
from road_graphs.driving.batching import Prepared, WindowBank, output_nodes
from road_graphs.driving.features import input_matrix
from road_graphs.driving.fitting import Fitter
from road_graphs.driving.runs import Run
from road_graphs.driving.scored_sets import ScoredSet, scored_sets
from road_graphs.driving.settings import subsets_of, with_moved_builds
from road_graphs.driving.specs import ModelSpec, Plan
from road_graphs.driving.subsets import Subset
from road_graphs.errors import RsgError
from road_graphs.evaluation.rendering import Table, number
from road_graphs.storage.workspace import PathLike, Workspace
from road_graphs.training.devices import choose_device
from road_graphs.training.node_tasks import Labelled, NodeTask
from road_graphs.training.trainer import Job

_SHARDS_PER_SPLIT = 8
_METRICS = {"auroc": "AUROC", "auprc": "AUPRC", "fpr95": "FPR95", "accuracy": "Accuracy", "ece": "ECE"}


def detector_table(
    run: PathLike | Run, detectors: Iterable[str], device: str | None = None, data: PathLike | None = None
) -> Table:
    """Fit each detector with the run's inputs, network size and known classes, and score the same test nodes."""
    run, names = Run.open(run), method_names(detectors, ["vanilla", *BASELINES])
    plan = with_moved_builds(run.manifest.plan, [run.folder, Workspace(data).root])
    task, truth = _as_one_graph(plan, run.manifest.model)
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


def _as_one_graph(plan: Plan, spec: ModelSpec) -> tuple[NodeTask, Truth]:
    """All splits' windows side by side. No edge joins two windows, so nothing passes between splits."""
    inputs, (train, val, test) = spec.inputs, subsets_of(plan)
    fitter, causal = Fitter.of(plan, train.graphs, spec.untrained_classes), plan.config.causal

    def for_fitting(subset: Subset, causal_windows: bool) -> list[Prepared]:
        sample = subset.without_classes(fitter.removed).sample(_SHARDS_PER_SPLIT)
        return [fitter.prepared(inputs, *shard) for shard in sample.scoring_windows(causal_windows)]

    def for_testing(scored: ScoredSet) -> Iterator[Prepared]:
        for nodes, topology in scored.subset.scoring_windows(causal):
            y = np.full(len(nodes), -1) if scored.is_foreign else fitter.head_position[nodes.label]
            is_output = output_nodes(nodes, topology, nodes.label >= 0, causal)
            yield Prepared(input_matrix(inputs, scored.matched(nodes)), y, topology, is_output)

    tested = [shard for scored in scored_sets(plan, test) for shard in for_testing(scored)]
    splits = [for_fitting(train, causal_windows=False), for_fitting(val, causal), tested]
    bank = WindowBank([shard for split in splits for shard in split], plan.config.edges)
    bounds = offsets(np.array([sum(shard.is_output.sum() for shard in split) for split in splits]))
    known, unseen, scored = (Labelled(bank.outputs[start:stop], bank.y[start:stop]) for start, stop in pairwise(bounds))
    if len(unseen.y) == 0:
        raise RsgError(f"The baselines need known-class validation agents, and {val.graphs.folder} has none.")
    batch_size = max(1, round(plan.config.batch_size * len(bank.y) / len(bank)))
    x = bank.x[bank.rows.astype(np.int64)]
    return NodeTask(x, bank.graph, len(fitter.head_classes), known, unseen, batch_size), Truth(scored.nodes, scored.y)
