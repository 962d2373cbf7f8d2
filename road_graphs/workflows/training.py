"""Training one run."""

import logging
import shutil
from pathlib import Path
from typing import Any

from road_graphs.driving.runs import RUN_FILES, Run, RunManifest, run_fingerprint
from road_graphs.driving.settings import describe, open_build, require_splits
from road_graphs.driving.specs import Plan
from road_graphs.errors import RsgError
from road_graphs.ranks import is_one_of_several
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
        if is_one_of_several():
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
