"""Training one run, and evaluating a stored one."""

import logging
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from road_graphs.driving.matching import require_features, require_frame_rate
from road_graphs.driving.runs import RUN_FILES, Run, RunManifest, run_fingerprint
from road_graphs.driving.settings import describe, open_build, require_splits, subsets_of
from road_graphs.driving.specs import DataRecord, Plan
from road_graphs.driving.subsets import Subset
from road_graphs.errors import RsgError, listing
from road_graphs.evaluation.records import Evaluation, EvaluationManifest, Metrics
from road_graphs.graphs.shards import Graphs
from road_graphs.storage.fingerprints import value_digest
from road_graphs.storage.publishing import publish, refuse_foreign_files
from road_graphs.storage.workspace import PathLike, Workspace
from road_graphs.workflows.planning import make_plan

log = logging.getLogger(__name__)


def train(
    setting: str,
    *,
    out: PathLike | None = None,
    device: str | None = None,
    resume: bool = False,
    data: PathLike | None = None,
    **options: Any,
) -> Run:
    """Train, calibrate and evaluate one model, or reuse the identical finished run.

    `options` are those of `rsg train`: `graphs`, `ood_graphs`, `model`, `preset`, `config`, `ood_classes`,
    `epochs`, `false_alarm_rate` and `seed`.
    """
    plan = make_plan(setting, data=data, **options)
    return run_plan(plan, Path(out) if out else Workspace(data).runs / run_name(plan), device, resume)


def run_name(plan: Plan) -> str:
    fold = f"-fold{plan.cv_fold[0]}" if plan.cv_fold else ""
    return f"{plan.setting}-{plan.config.model}-{plan.preset}-seed{plan.seed}{fold}-{run_fingerprint(plan)[:8]}"


def run_plan(plan: Plan, folder: Path, device: str | None, resume: bool) -> Run:
    fingerprint = run_fingerprint(plan)
    if plan.cv_fold is None:
        require_splits(open_build(plan.graphs), "train", "test")
    is_parallel = int(os.environ.get("WORLD_SIZE", 1)) > 1
    if manifest := RunManifest.reusable(folder, fingerprint):
        log.info("Reusing the identical run in %s", folder)
        return Run(folder, manifest)
    checkpoints = folder / f".checkpoints-{fingerprint[:8]}"
    _refuse_other_runs(folder, fingerprint, was_interrupted=checkpoints.exists())

    import torch.distributed

    from road_graphs.driving.experiment import fit_plan, write_run
    from road_graphs.training.devices import choose_device, rank_and_world
    from road_graphs.training.trainer import Job

    job = Job(plan.config.model, plan.seed, choose_device(device), checkpoints)

    def meet() -> None:
        if is_parallel:
            torch.distributed.barrier()

    def write(staging: Path) -> RunManifest:
        _refuse_other_runs(folder, fingerprint, was_interrupted=checkpoints.exists())  # Now under the lock.
        if not resume:
            shutil.rmtree(checkpoints, ignore_errors=True)
        verb = "Resuming" if checkpoints.exists() else "Training"
        log.info("%s %s (%s preset, seed %d) on %s", verb, job.name, plan.preset, plan.seed, describe(plan).data)
        meet()
        return write_run(staging, plan, *fit_plan(plan, job))

    if rank_and_world()[0] > 0:
        meet()
        fit_plan(plan, job)
    else:
        publish(folder, RunManifest, fingerprint, write)
        shutil.rmtree(checkpoints, ignore_errors=True)
        log.info("Wrote run %s", folder)
    meet()
    return Run.open(folder)


def _refuse_other_runs(folder: Path, fingerprint: str, was_interrupted: bool) -> None:
    existing = RunManifest.find(folder)
    if existing is not None and existing.fingerprint != fingerprint:
        raise RsgError(f"{folder} holds a run with other settings, data or code. Choose another --out, or remove it.")
    if existing is None and not was_interrupted:
        refuse_foreign_files(folder, RUN_FILES)


def evaluate(
    run: PathLike | Run,
    graphs: PathLike | Graphs | None = None,
    *,
    out: PathLike | None = None,
    device: str | None = None,
) -> Metrics:
    """Score a stored run on its own test data, or on the test split of `graphs`. The run is left as it is.

    With `out`, the metrics and predictions are saved there.
    """
    from road_graphs.driving.experiment import score_test_data
    from road_graphs.evaluation.measure import write_evaluation

    run = Run.open(run)
    plan = run.manifest.plan
    if graphs is None:
        test = subsets_of(plan)[2]
    else:
        test = _unseen_test_split(run, Graphs.open(graphs))
        plan = msgspec.structs.replace(plan, graphs=DataRecord.of(test.graphs), cv_fold=None)
    fingerprint = value_digest(run.manifest.fingerprint, run_fingerprint(plan))

    def write(staging: Path) -> EvaluationManifest:
        write_evaluation(staging, score_test_data(run.scorer(device), plan, test), describe(plan))
        return EvaluationManifest(fingerprint=fingerprint)

    with TemporaryDirectory() as scratch:
        folder = Path(out or scratch)
        if (existing := EvaluationManifest.find(folder)) and existing.fingerprint != fingerprint:
            raise RsgError(f"{folder} holds another evaluation. Choose another --out, or remove it.")
        return Evaluation(folder, publish(folder, EvaluationManifest, fingerprint, write)[0]).metrics


def _unseen_test_split(run: Run, graphs: Graphs) -> Subset:
    plan, manifest = run.manifest.plan, graphs.manifest
    require_features(plan.feature_names, manifest.feature_names, graphs.folder)
    require_frame_rate(plan.graphs.frame_rate_hz, manifest.frame_rate_hz, graphs.folder)
    window, step = plan.graphs.options.window, plan.graphs.options.step
    if (manifest.options.window, manifest.options.step) != (window, step):
        raise RsgError(f"{graphs.folder} is windowed unlike the run. Build it with --window {window} --step {step}.")
    require_splits(graphs, "test")
    test = Subset.of_splits(graphs, "test")
    # The paper's fold shares a video between val and test by design.
    if manifest.fingerprint == plan.graphs.fingerprint and plan.cv_fold is None:
        return test
    both_real = manifest.dataset == plan.graphs.dataset and not (manifest.synthetic or plan.graphs.synthetic)
    if both_real or manifest.tracks_fingerprint == plan.graphs.tracks_fingerprint:
        seen = test.sequences & set(run.manifest.model.fitted_sequences)
        if seen == test.sequences:
            raise RsgError(f"The run was fitted on every test sequence of {graphs.folder}. Evaluate on others.")
        if seen:
            log.warning("Leaving out sequences that the run was fitted on: %s", listing(sorted(seen)))
        test = test.only(test.sequences - seen)
    return test
