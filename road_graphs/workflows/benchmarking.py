"""The node-classification benchmarks as one resumable sweep."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from road_graphs.benchmarks.catalogue import PAPER_BENCHMARKS
from road_graphs.benchmarks.plans import Trial
from road_graphs.benchmarks.store import StoredGraph, store_benchmark
from road_graphs.detectors.registry import method_names
from road_graphs.errors import RsgError, choose, listing, require_extra
from road_graphs.evaluation.exports import Results, write_results
from road_graphs.evaluation.results import BenchmarkRow, ResultsManifest
from road_graphs.executors import Executor, LocalExecutor
from road_graphs.storage.fingerprints import value_digest
from road_graphs.storage.provenance import provenance
from road_graphs.storage.workspace import PathLike, Workspace
from road_graphs.training.config import config_changes
from road_graphs.training.threads import threads_for, torch_threads
from road_graphs.workflows.sweeps import checked_seeds

log = logging.getLogger(__name__)
_DRIVING_KEYS = {
    *("model", "edges", "class_weight_power", "feature_noise", "features", "held_out", "causal", "novelty"),
    *("ambiguity_weight", "calibration_folds", "false_alarm_rate", "coverage", "shards_in_memory"),
}


@dataclass(frozen=True)
class _Task:
    trials: list[Trial]
    folder: Path
    device: str | None
    threads: int


def benchmark(
    datasets: Any,
    models: str | Iterable[str] = "rsgnn",
    *,
    out: PathLike | None = None,
    device: str | None = None,
    data: PathLike | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> Results:
    """Run models on benchmarks, and write `results.csv` and the tables. Finished runs are not redone.

    `datasets` is a name, `all`, a .npz path, a PyG `Data`, or a list of these. `options` are those of
    `rsg benchmark`: `root`, `seeds`, `ood_classes`, `config`, `epochs`, `select` and `trials`.
    """
    groups = plan_trials(datasets, models, data=data, **options)
    name = f"benchmark-{value_digest([trial.file(Path()).name for group in groups for trial in group])[:8]}"
    folder = Path(out) if out else Workspace(data).runs / name
    if (existing := ResultsManifest.find(folder)) and (existing.rows or existing.builds):
        raise RsgError(f"{folder} holds results on driving data. Choose another --out.")
    rows = run_groups(groups, folder, device, executor)
    manifest = ResultsManifest(fingerprint="", title="Benchmarks", benchmarks=rows, provenance=provenance())
    results = write_results(folder, manifest)
    log.info("Wrote results %s", folder)
    return results


def plan_trials(
    datasets: Any,
    models: str | Iterable[str] = "rsgnn",
    *,
    root: PathLike | None = None,
    seeds: int = 1,
    ood_classes: Iterable[int | str] | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
    epochs: int | None = None,
    select: str = "known-val",
    trials: int = 20,
    variant: str = "",
    data: PathLike | None = None,
) -> list[list[Trial]]:
    """A group of trials for each dataset and seed."""
    workspace, names = Workspace(data), method_names(models.split(",") if isinstance(models, str) else models)
    changes = config_changes(config) | config_changes({} if epochs is None else {"epochs": epochs})
    if foreign := _DRIVING_KEYS & changes.keys():
        raise RsgError(f"The configuration's {listing(sorted(foreign))} applies only to driving data. Remove it.")
    tuning = trials if choose("selection", select, ["known-val", "ood-val"]) == "ood-val" else 0
    if tuning:
        require_extra("optuna", "tune")
    if isinstance(datasets, str):
        datasets = datasets.split(",")
    wanted = list(datasets) if isinstance(datasets, list | tuple) else [datasets]
    if not wanted:
        raise RsgError("No dataset is named. Name one, or all.")
    wanted = [one for item in wanted for one in (PAPER_BENCHMARKS if str(item).lower() == "all" else [item])]
    seed_range, raw = checked_seeds(seeds), Path(root) if root else workspace.raw / "benchmarks"
    graphs = {graph.folder: graph for graph in (store_benchmark(item, raw, workspace) for item in wanted)}
    asked = None if ood_classes is None else list(ood_classes)
    return [
        [Trial(graph, _held_out(graph, asked), seed, name, changes, variant, tuning) for name in names]
        for graph in graphs.values()
        for seed in seed_range
    ]


def run_groups(
    groups: Sequence[list[Trial]], folder: Path, device: str | None, executor: Executor | None
) -> list[BenchmarkRow]:
    runs, executor = folder.resolve() / "runs", executor or LocalExecutor()
    missing = [group for group in groups if any(trial.result(runs) is None for trial in group)]
    log.info("%d of %d datasets and seeds to run", len(missing), len(groups))
    # A sampled graph takes gigabytes, so on one machine those run in turn, each with every core.
    in_turn = [group for group in missing if group[0].graph.sampled and isinstance(executor, LocalExecutor)]
    together = [group for group in missing if not any(group is other for other in in_turn)]
    executor.map(_run, [_Task(group, runs, device, threads_for(len(groups))) for group in together], torch=True)
    for group in in_turn:
        _run(_Task(group, runs, device, threads_for(1)))
    return [row for group in groups for trial in group for row in trial.result(runs) or []]


def _run(task: _Task) -> None:
    from road_graphs.benchmarks.running import run_trials

    with torch_threads(task.threads):
        run_trials(task.trials, task.folder, task.device)


def _held_out(graph: StoredGraph, wanted: list[int | str] | None) -> list[int]:
    name, classes = graph.manifest.name, graph.manifest.classes
    if wanted is not None:
        held_out = sorted({int(choose(f"class of {name}", str(item), map(str, classes))) for item in wanted})
    elif graph.held_out is None:
        raise RsgError(f"Name the classes of {name} to hold out with --ood-classes, from: {listing(classes)}.")
    else:
        held_out = graph.held_out
    if len(set(classes) - set(held_out)) < 2:
        raise RsgError(f"Holding out {listing(held_out)} leaves {name} under two known classes. Hold out fewer.")
    return held_out
