"""Scoring a stored run again."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from road_graphs.driving.matching import require_features, require_frame_rate
from road_graphs.driving.runs import Run, run_fingerprint
from road_graphs.driving.settings import describe, require_splits, subsets_of
from road_graphs.driving.specs import DataRecord
from road_graphs.driving.subsets import Subset
from road_graphs.errors import RsgError, listing
from road_graphs.evaluation.records import Evaluation, EvaluationManifest, Metrics
from road_graphs.graphs.shards import Graphs
from road_graphs.storage.fingerprints import value_digest
from road_graphs.storage.publishing import publish
from road_graphs.storage.workspace import PathLike

log = logging.getLogger(__name__)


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
