from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import road_graphs
from road_graphs import LiveScorer, LocalExecutor
from road_graphs.evidence.base import Scores
from road_graphs.evidence.registry import BASELINES
from road_graphs.experiments.exports import Results
from road_graphs.model.calibration import Unseen
from tests.helpers import predicted, table_graphs, track_table

CONFIG = {"epochs": 6, "calibration_folds": 2, "class_weight_power": 1.0}


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    root = tmp_path_factory.mktemp("baselines")
    graphs = table_graphs(track_table(), root / "a.csv", window=4, data=root)
    run = road_graphs.train("custom", graphs=graphs, ood_classes="bike", config=CONFIG, data=root)
    return run, road_graphs.compare(run, out=root / "out", data=root, executor=LocalExecutor(1))


@pytest.mark.parametrize("name", BASELINES)
def test_every_baseline_is_saved_gated_and_scores_new_data_from_the_past_alone(compared, tmp_path, name):
    results = compared[1]
    (row,) = [row for row in results.manifest.rows if row.about.model == name]
    run, log = road_graphs.load_run(results.folder / row.folders[0]), track_table().query("split == 'test'")
    assert run.manifest.model.calibration.flag_above is not None
    rows, scorer = predicted(run, log, tmp_path / "log.csv"), LiveScorer(run)
    live = np.concatenate([scorer.push(agents["track"], agents).ood_score for _, agents in log.groupby("frame")])
    np.testing.assert_allclose(rows["ood_score"], run.predictions()["ood_score"], atol=1e-3, rtol=1e-3)
    np.testing.assert_allclose(live, rows["ood_score"], atol=0.05, rtol=1e-2)


def test_a_baseline_gets_the_inputs_and_training_of_a_model_trained_alone(compared):
    ours, results = compared
    spec = ours.manifest.experiment.task
    alone = road_graphs.train("custom", graphs=spec.graphs.folder, ood_classes="bike", config=CONFIG, model="vanilla")
    (knn,) = map(road_graphs.load_run, results.folder.glob("runs/*-knn-*"))
    assert knn.manifest.model.inputs == ours.manifest.model.inputs
    pd.testing.assert_frame_equal(*(run.predictions().filter(regex="^p_") for run in (knn, alone)), atol=1e-4)


def test_the_command_prints_one_table_and_saves_it(compared, rsg, tmp_path):
    printed = rsg("evaluate", compared[0].folder, "--detectors", "energy", "--out", tmp_path / "out").out
    assert "Table 6" not in printed
    assert pd.read_csv(tmp_path / "out/summary.csv")["Model"].tolist() == ["rsgnn", "energy"]
    assert (tmp_path / "out/predictions.parquet").exists()
    assert "energy" in road_graphs.write_report(tmp_path / "out").read_text()


def test_baselines_over_seeds_and_folds_with_paired_intervals(tmp_path, rsg):
    graphs = table_graphs(track_table(), tmp_path / "a.csv")
    command = ("train", "--setting", "custom", "--graphs", graphs.folder, "--ood-classes", "bike", "--epochs", 1)
    printed = rsg(
        *command, "--model", "rsgnn,knn", "--seeds", 2, "--folds", 3, "--workers", 1, "--out", tmp_path / "cv"
    ).out
    assert "RS-GNN minus each rival" in printed
    results = Results.open(tmp_path / "cv")
    knn, ours = results.manifest.rows
    found = knn.behind_rsgnn["auroc_ood_score"]
    gap = np.mean(ours.values("auroc_ood_score")) - np.mean(knn.values("auroc_ood_score"))
    assert found.low <= found.value == pytest.approx(gap)
    assert (found.resampled, found.high >= found.value) == ("sequences", True)


def test_latex_has_labels_bold_leaders_and_published_rows(shared, tmp_path):
    options = {"epochs": 1, "config": {"calibration_folds": 0}, "executor": LocalExecutor(1)}
    results = road_graphs.sweep("nuscenes", graphs=shared.graphs["nuscenes"], model="vanilla,rsgnn", **options)
    latex = " ".join((results.folder / "table6.tex").read_text().split())
    best = min(row.about.values["nll"] for row in results.manifest.rows)
    assert all(
        text in latex
        for text in (r"\label{tab:table6}", rf"\textbf{{{best:.3f}}}", "published & rsgnn & paper & 0.593")
    )
    assert "Table 6" not in latex


def test_a_folds_scores_are_brought_to_the_main_models_scale():
    def unseen(values):
        return Unseen(SimpleNamespace(evidence=[]), None, Scores(values), None, None, None)

    shared, own = np.random.default_rng(0).normal(size=(2, 50))
    pooled = unseen(7 * own + 3).on_the_scale_of(unseen(shared), unseen(7 * shared + 3))
    np.testing.assert_allclose(pooled.scores.total, own)
