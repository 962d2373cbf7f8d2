"""Many runs at once: seeds, cross-validation folds and a recipe's rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from road_graphs.driving.runs import Run, RunManifest, run_fingerprint
from road_graphs.driving.settings import describe, open_build
from road_graphs.driving.specs import Plan
from road_graphs.driving.subsets import Subset
from road_graphs.errors import RsgError
from road_graphs.evaluation.exports import Results, write_results
from road_graphs.evaluation.records import PREDICTIONS_FILE, Evaluation, EvaluationManifest
from road_graphs.evaluation.results import ResultsManifest, Row
from road_graphs.executors import Executor, LocalExecutor
from road_graphs.graphs.options import SPLITS
from road_graphs.limits import MAX_SEEDS
from road_graphs.ranks import is_one_of_several
from road_graphs.storage.columns import read_parquet, with_columns
from road_graphs.storage.fingerprints import value_digest
from road_graphs.storage.provenance import provenance
from road_graphs.storage.publishing import publish
from road_graphs.storage.workspace import PathLike, Workspace
from road_graphs.training.threads import threads_for, torch_threads
from road_graphs.workflows.planning import make_plan
from road_graphs.workflows.training import run_name, run_plan

log = logging.getLogger(__name__)
_DEFAULT_FOLDS = 10


def checked_seeds(count: int) -> range:
    if not 1 <= count <= MAX_SEEDS:
        raise RsgError(f"--seeds must be between 1 and {MAX_SEEDS}, not {count}.")
    return range(count)


@dataclass(frozen=True)
class RowPlan:
    """A row of a table: one plan, repeated over seeds and perhaps folds."""

    plan: Plan
    seeds: int = 1
    folds: int = 0
    variant: str = ""

    def by_seed(self) -> list[list[Plan]]:
        folds: list[tuple[int, int] | None] = [(index, self.folds) for index in range(self.folds)]
        return [
            [replace(self.plan, seed=self.plan.seed + offset, cv_fold=fold) for fold in folds or [None]]
            for offset in checked_seeds(self.seeds)
        ]


@dataclass(frozen=True)
class _RunTask:
    plan: Plan
    folder: Path
    device: str | None
    threads: int


def sweep(
    setting: str,
    *,
    seeds: int = 1,
    cv: bool = False,
    folds: int | None = None,
    out: PathLike | None = None,
    device: str | None = None,
    data: PathLike | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> Results:
    """`train` for several seeds, and with `cv` for each fold of the logs. Finished runs are kept."""
    if is_one_of_several():
        raise RsgError("Under torchrun, train one run at a time. Spread --seeds and --cv with --scheduler instead.")
    plan = make_plan(setting, data=data, **options)
    row = RowPlan(plan, seeds, fold_count(plan, folds) if cv or folds else 0)
    title = f"{plan.setting}-{plan.config.model}-{plan.preset}-{seeds}seeds{'-cv' * bool(row.folds)}"
    title += f"-{value_digest(run_fingerprint(plan), seeds, row.folds)[:8]}"
    folder = Path(out) if out else Workspace(data).runs / title
    if (existing := ResultsManifest.find(folder)) and existing.title != title:
        raise RsgError(f"{folder} holds results of other settings, data or code. Choose another --out, or remove it.")
    rows = run_rows([row], folder, device, executor)
    results = write_results(folder, ResultsManifest(fingerprint="", title=title, rows=rows, provenance=provenance()))
    log.info("Wrote results %s", folder)
    return results


def fold_count(plan: Plan, wanted: int | None) -> int:
    """One log a fold, up to ten folds."""
    if plan.ood_graphs is not None or plan.graphs.options.fold == "paper":
        raise RsgError("--cv needs one dataset split by whole sequences. Leave it out, or use another setting or fold.")
    everything = Subset.of_splits(open_build(plan.graphs), *SPLITS)
    logs = len(everything.folds(len(everything.sequences)))
    folds = min(logs, _DEFAULT_FOLDS) if wanted is None else wanted
    if not len(SPLITS) <= folds <= logs:
        raise RsgError(
            f"Cross-validation needs at least 3 folds and a log for each, but {plan.graphs.folder} has "
            f"{logs} logs for {folds} folds. Change --folds, or add sequences from other logs."
        )
    return folds


def run_rows(rows: Sequence[RowPlan], folder: Path, device: str | None, executor: Executor | None) -> list[Row]:
    """Train what is missing under `folder/runs`. An interrupted run carries on from its last epoch."""
    runs = folder.resolve() / "runs"
    plans = {run_name(plan): plan for row in rows for folds in row.by_seed() for plan in folds}
    missing = [
        _RunTask(plan, runs / name, device, threads_for(len(plans)))
        for name, plan in plans.items()
        if not RunManifest.reusable(runs / name, run_fingerprint(plan))
    ]
    log.info("%d of %d runs to train", len(missing), len(plans))
    (executor or LocalExecutor()).map(_train, missing, torch=True)
    results = []
    for row in rows:
        scored = [_pooled(folds, runs) if row.folds else Run.open(runs / run_name(folds[0])) for folds in row.by_seed()]
        results.append(
            Row(
                variant=", ".join(filter(None, [row.variant, f"{row.folds}-fold" if row.folds else ""])),
                seeds=[evaluation.metrics for evaluation in scored],
                folders=[f"runs/{evaluation.folder.name}" for evaluation in scored],
                config=msgspec.to_builtins(row.plan.config),
            )
        )
    return results


def _train(task: _RunTask) -> None:
    with torch_threads(task.threads):
        run_plan(task.plan, task.folder, task.device, resume=True)


def _pooled(folds: Sequence[Plan], runs: Path) -> Evaluation:
    """Every fold's test predictions, measured together."""
    fingerprint = value_digest([run_fingerprint(plan) for plan in folds])

    def write(staging: Path) -> EvaluationManifest:
        from road_graphs.evaluation.measure import write_evaluation

        finished = [Run.open(runs / run_name(plan)) for plan in folds]
        tables = [read_parquet(run.manifest.read_file(run.folder, PREDICTIONS_FILE)) for run in finished]
        pooled = pa.concat_tables(tables, promote_options="default")
        # A fold that had no training agent of some class gives it no probability.
        by_class = [name for name in pooled.column_names if name.startswith(("p_", "lower_", "upper_"))]
        pooled = with_columns(pooled, {name: pooled[name].fill_null(0) for name in by_class})
        write_evaluation(staging, pooled, describe(folds[0]))
        return EvaluationManifest(fingerprint=fingerprint)

    folder = runs / f"{run_name(replace(folds[0], cv_fold=None))}-pooled{len(folds)}"
    return Evaluation(folder, publish(folder, EvaluationManifest, fingerprint, write)[0])
