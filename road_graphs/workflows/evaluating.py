"""Scoring a stored run again."""

import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from road_graphs.driving.matching import require_features, require_paces
from road_graphs.driving.runs import Run, run_fingerprint
from road_graphs.driving.settings import describe, require_splits, subsets_of, with_moved_builds
from road_graphs.driving.specs import DataRecord
from road_graphs.driving.subsets import Subset
from road_graphs.errors import RsgError, listing
from road_graphs.evaluation.records import Evaluation, EvaluationManifest, Metrics
from road_graphs.graphs.shards import Graphs
from road_graphs.graphs.windows import Windowing, in_ticks
from road_graphs.storage.fingerprints import value_digest
from road_graphs.storage.publishing import publish
from road_graphs.storage.workspace import PathLike, Workspace

log = logging.getLogger(__name__)


def evaluate(
    run: PathLike | Run,
    graphs: PathLike | Graphs | None = None,
    *,
    out: PathLike | None = None,
    device: str | None = None,
    data: PathLike | None = None,
) -> Metrics:
    """Score a stored run on its own test data, or on the test split of `graphs`. The run is left as it is.

    With `out`, the metrics and predictions are saved there.
    """
    from road_graphs.driving.experiment import score_test_data
    from road_graphs.evaluation.measure import write_evaluation

    run = Run.open(run)
    plan = described = with_moved_builds(run.manifest.plan, [run.folder, Workspace(data).root])
    if graphs is None:
        test = subsets_of(plan)[2]
    else:
        test = _unseen_test_split(run, Graphs.open(graphs))
        described = msgspec.structs.replace(plan, graphs=DataRecord.of(test.graphs), cv_fold=None)
    fingerprint = value_digest(run.manifest.fingerprint, run_fingerprint(described))

    def write(staging: Path) -> EvaluationManifest:
        write_evaluation(staging, score_test_data(run.scorer(device), plan, test), describe(described))
        return EvaluationManifest(fingerprint=fingerprint)

    with TemporaryDirectory() as scratch:
        folder = Path(out or scratch)
        if (existing := EvaluationManifest.find(folder)) and existing.fingerprint != fingerprint:
            raise RsgError(f"{folder} holds another evaluation. Choose another --out, or remove it.")
        return Evaluation(folder, publish(folder, EvaluationManifest, fingerprint, write)[0]).metrics


def _unseen_test_split(run: Run, graphs: Graphs) -> Subset:
    plan, manifest = run.manifest.plan, graphs.manifest
    require_features(plan.features, manifest.features, graphs.folder)
    require_splits(graphs, "test")
    test, windowing = (
        Subset.of_splits(graphs, "test"),
        Windowing.of(plan.graphs.options, manifest, plan.graphs.frame_rate_hz),
    )
    require_paces(windowing, sorted(test.sequences), graphs.folder)
    window, step = windowing.length, in_ticks(windowing.step, windowing.usual_pace)
    if not plan.config.causal and (manifest.options.window, manifest.options.step) != (window, step):
        raise RsgError(f"{graphs.folder} is windowed unlike the run. Build it with --window {window} --step {step}.")
    test = replace(test, other_windowing=windowing)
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
