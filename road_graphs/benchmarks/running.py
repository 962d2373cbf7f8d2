"""Running the trials of one benchmark and seed, which share their networks."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from road_graphs.benchmarks.plans import Trial
from road_graphs.benchmarks.protocol import Truth, hold_out
from road_graphs.detectors.interface import Backbones, Detection
from road_graphs.detectors.registry import METHODS
from road_graphs.errors import RsgError
from road_graphs.evaluation.results import BenchmarkRow
from road_graphs.storage.manifests import pretty_json
from road_graphs.storage.publishing import atomic_file
from road_graphs.training.config import Config
from road_graphs.training.devices import choose_device
from road_graphs.training.trainer import Job

log = logging.getLogger(__name__)


def run_trials(trials: Sequence[Trial], folder: Path, device: str | None) -> None:
    """The trials differ only in their model. Each result is saved as soon as it is there."""
    first = trials[0]
    graph, config = first.graph, first.config
    batch_size = config.batch_size if graph.sampled else 0
    task, val, test = hold_out(graph.load(), first.held_out, first.seed, config.both_directions, batch_size)
    backbones = Backbones(task, config, Job(f"seed {first.seed}", first.seed, choose_device(device)))
    for trial in [trial for trial in trials if trial.result(folder) is None]:
        shared = backbones.with_config(trial.config)
        settings = _tuned(trial, shared, val) if trial.tuning_trials else {}
        detection = _detect(trial.model, shared, test, settings)
        rows = [
            BenchmarkRow(
                dataset=graph.manifest.name,
                model=trial.model,
                score=name,
                seed=trial.seed,
                **test.measure(score, detection.probabilities),
                variant=trial.variant,
                selection="ood-val" if trial.tuning_trials else "known-val",
                synthetic=graph.manifest.synthetic,
                papers_protocol=trial.held_out == graph.held_out,
                data_fingerprint=graph.manifest.fingerprint,
                config=msgspec.to_builtins(trial.config) | settings | {"held_out_classes": trial.held_out},
            )
            for name, score in detection.scores.items()
        ]
        with atomic_file(trial.file(folder)) as partial:
            partial.write_bytes(pretty_json(rows))
        log.info("Finished %s on %s, seed %d", trial.model, graph.manifest.name, trial.seed)


def _detect(model: str, backbones: Backbones, truth: Truth, settings: dict[str, Any]) -> Detection:
    changes = {key: value for key, value in settings.items() if key in Config.__struct_fields__}
    own = {key: value for key, value in settings.items() if key not in changes}
    return METHODS[model].load()(backbones.with_config(backbones.config.updated(changes)), truth.nodes, **own)


def _tuned(trial: Trial, backbones: Backbones, val: Truth) -> dict[str, Any]:
    """The settings with the best validation AUROC; the defaults if no trial beats them."""
    import optuna

    if (val.y >= 0).all():
        raise RsgError("--select ood-val needs validation nodes of a held-out class, and there are none.")

    def auroc(settings: dict[str, Any]) -> float:
        detection = _detect(trial.model, backbones, val, settings)
        return val.measure(detection.scores["ood_score"], detection.probabilities)["auroc"] or 0.0

    def suggested(attempt: optuna.Trial) -> dict[str, Any]:
        return {
            name: attempt.suggest_int(name, low, int(high))
            if isinstance(low, int)
            else attempt.suggest_float(name, low, high, log=low > 0 and high / low > 20)
            for name, (low, high) in METHODS[trial.model].search.items()
        }

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=trial.seed))
    study.optimize(lambda attempt: auroc(suggested(attempt)), n_trials=trial.tuning_trials)
    return study.best_params if study.best_value > auroc({}) else {}
