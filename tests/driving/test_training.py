import json

import numpy as np
import pandas as pd
import pytest

import road_graphs
from road_graphs import LocalExecutor, RsgError
from road_graphs.storage.workspace import Workspace
from road_graphs.tasks.driving.subsets import Subset
from road_graphs.tasks.driving.task import DrivingTask
from road_graphs.training.config import PAPER
from road_graphs.workflows.planning import driving_experiments
from tests.helpers import QUICK, table_graphs, track_table, weights


def latest_nuscenes():
    return driving_experiments("nuscenes", Workspace())[0].task.graphs


def trained(table, path, **options):
    return road_graphs.train("custom", graphs=table_graphs(table, path), ood_classes=["bike"], epochs=2, **options)


@pytest.mark.parametrize("model", ["rsgnn", "vanilla"])
@pytest.mark.parametrize("preset", ["paper", "default"])
def test_held_out_classes_never_inform_the_model(tmp_path, preset, model):
    table, options = track_table(), {"preset": preset, "model": model, "config": {"class_weight_power": 1.0}}
    hidden = (table["label"] == "bike") & (table["split"] != "test")
    without = table.assign(label=table["label"].mask(hidden)) if preset == "paper" else table[~hidden]
    nudged = table.assign(length_m=table["length_m"].mask(table["label"] == "car", 5.0))
    first, second, control = (
        trained(t, tmp_path / f"{i}.csv", **options) for i, t in enumerate((table, without, nudged))
    )
    assert first.folder != second.folder
    assert weights(first) == weights(second) != weights(control)
    assert first.manifest.model == second.manifest.model


def test_test_data_never_informs_the_model_and_seeds_matter(tmp_path):
    table = track_table()
    changed = table.assign(length_m=table["length_m"].mask(table["split"] == "test", 9.0))
    first, second = trained(table, tmp_path / "a.csv"), trained(changed, tmp_path / "b.csv")
    assert (weights(first), first.manifest.model) == (weights(second), second.manifest.model)
    assert weights(trained(table, tmp_path / "a.csv", seed=1)) != weights(first)


def test_the_default_model_finds_novel_agents_by_every_score(tmp_path):
    run = road_graphs.train("custom", graphs=table_graphs(track_table(8), tmp_path / "a.csv"), ood_classes="Bike")
    values, rows = run.metrics.values, run.predictions()
    assert values["accuracy"] == 1
    assert min(values[f"auroc_{score}"] for score in ("ood_score", "entropy", "width", "ignorance")) > 0.99
    assert values["recall_by_box"] == 1
    assert set(rows["plausible"][rows["is_ood"]]) == {"car|person"}
    assert not rows.duplicated(["sequence", "frame", "track"]).any()
    assert len(rows) == 7 * 12
    assert (
        run.manifest.model.calibration.nodes == 7 * 6 * 12
    )  # The val sequence, and the six training ones out of fold.


@pytest.mark.parametrize(("setting", "focal_sets"), [("road", 74), ("nuscenes", 72)])
def test_the_paper_preset_has_table_4s_focal_sets_and_scores_every_node(shared, setting, focal_sets):
    config = {"epochs": 1, "warmup_epochs": 1}
    run = road_graphs.train(setting, graphs=shared.graphs[setting], preset="paper", config=config)
    assert len(run.manifest.model.focal_sets) == focal_sets
    assert len(run.predictions()) == shared.graphs[setting].manifest.splits["test"].labelled_nodes
    assert run.predictions()["width"].between(0, 1).all()


def test_the_documented_commands_work_as_typed(shared, rsg, workspace):
    workspace.mkdir()
    (workspace / "raw").symlink_to(shared.root / "raw")
    rsg("build-graphs", "--dataset", "road", "--window", 4, "--stride", 4, "--step", 5)
    done = rsg("train", "--setting", "cross")
    assert all(text in done.out for text in ("Table 6", "Table 7", "synthetic road vs synthetic nuscenes"))
    (folder,) = workspace.glob("runs/*")
    run = road_graphs.load_run(folder)
    plan, rows = run.manifest.experiment.task, run.predictions()
    assert plan.feature_names == [
        *(f"box_{n}_frac" for n in ("center_x", "center_y", "width", "height")),
        "is_scene",
        "is_agent",
    ]
    assert (plan.ood_graphs.options.view, plan.ood_graphs.options.window) == ("camera", 4)
    assert (rows["is_ood"] == (rows["dataset"] == "nuscenes")).all()
    counterparts = {
        "car": ["Car"],
        "pedestrian": ["Ped"],
        "bicycle": ["Cyc"],
        "motorcycle": ["Mobike"],
        "bus": ["Bus"],
        "truck": ["MedVeh", "LarVeh"],
    }
    right = [row.predicted in counterparts[row.label] for row in rows.itertuples() if row.label in counterparts]
    assert run.metrics.values["transfer_accuracy"] == pytest.approx(np.mean(right))
    assert "Reusing the identical run" in rsg("train", "--setting", "cross").err
    assert rsg("evaluate", folder.name).out == done.out
    assert json.loads((folder / "metrics.json").read_text())["synthetic"] is True

    padded = road_graphs.train("cross", preset="paper", model="vanilla", epochs=1).manifest.experiment.task
    assert (len(padded.feature_names), padded.ood_graphs.options.view) == (37, "ego")
    assert latest_nuscenes().options.window == 3  # Not the build that `cross` made for itself.


def test_custom_matches_features_by_meaning_not_position(tmp_path):
    table = track_table()
    own = table_graphs(table, tmp_path / "a.csv")
    other = table_graphs(
        table[table.columns[::-1]].rename(columns={"length_m": "dim_x"}).assign(w=3.0), tmp_path / "b.csv"
    )
    run = road_graphs.train("custom", graphs=own, ood_graphs=other, config=QUICK)
    assert run.manifest.experiment.task.feature_names == ["length_m", "speed_mps", "is_scene", "is_agent"]
    assert run.metrics.values["auroc_ood_score"] == pytest.approx(0.5)  # The same agents, so the same scores.
    with pytest.raises(RsgError, match="--window 3"):
        road_graphs.train("custom", graphs=own, ood_graphs=table_graphs(table, tmp_path / "c.csv", window=2))


def test_streaming_sees_each_node_once_in_a_new_order(tmp_path, monkeypatch):
    monkeypatch.setattr("road_graphs.storage.tracks.FRAMES_PER_PART", 12)
    graphs = table_graphs(track_table(8), tmp_path / "a.csv", executor=LocalExecutor(1))
    train = Subset.of_splits(graphs, "train")

    def epoch(shards_in_memory, seed):
        config = PAPER.updated({"shards_in_memory": shards_in_memory, "class_weight_power": 1.0})
        task = DrivingTask(train, None, [], graphs.manifest.features, config)
        batches = list(task.batches(2).epoch(np.random.default_rng(seed)))
        for batch in batches:  # Bikes are three times rarer, so each weighs three times as much.
            assert batch.weights[batch.y == 0].mean() == pytest.approx(3 * batch.weights[batch.y == 1].mean())
            assert batch.weights.sum() == pytest.approx(1)
        return [tuple(row) for batch in batches for row in batch.x[: len(batch.y)].tolist()]

    expected = sorted(
        tuple(row) for graph in road_graphs.load_graphs(graphs, "train") for row in graph.x[graph.y >= 0].tolist()
    )
    assert len(train.shards) == 6
    assert sorted(epoch(2, 0)) == sorted(epoch(99, 0)) == expected
    assert epoch(2, 0) != epoch(2, 1)


def test_cross_validation_tests_each_sequence_once_with_a_model_that_never_saw_it(tmp_path, rsg):
    graphs = table_graphs(track_table(4), tmp_path / "a.csv")
    command = ("train", "--setting", "custom", "--graphs", graphs.folder, "--ood-classes", "bike", "--epochs", 1)
    command += ("--seeds", 2, "--cv", "--workers", 1, "--out", tmp_path / "cv")
    assert "over 2 seeds" in rsg(*command).out
    for folder in (tmp_path / "cv/runs").glob("*fold*"):
        run = road_graphs.load_run(folder)
        assert len(run.manifest.model.fitted_sequences) == 3
        assert set(run.predictions()["sequence"]).isdisjoint(run.manifest.model.fitted_sequences)
    pooled = [pd.read_parquet(path) for path in (tmp_path / "cv/runs").glob("*pooled*/predictions.parquet")]
    assert [len(rows.drop_duplicates(["sequence", "frame", "track"])) for rows in pooled] == [4 * 7 * 12] * 2
    assert "0 of 8 runs to train" in rsg(*command).err


def test_evaluating_other_graphs_leaves_out_what_the_run_was_fitted_on(shared, road_run):
    assert road_graphs.evaluate(road_run.folder) == road_run.metrics
    with pytest.raises(RsgError, match="fitted on every test sequence"):
        road_graphs.evaluate(road_run, road_graphs.build_graphs("road", shared.sources["road"], fold="paper"))
    with pytest.raises(RsgError, match="box_center_x_frac"):
        road_graphs.evaluate(road_run, shared.graphs["nuscenes"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ood-classes", "boat"], "Unknown class 'boat'. Choose from: bike, car, person"),
        (["--ood-classes", "bike,car,person"], "two known classes"),
        (["--false-alarm-rate", "5"], "false_alarm_rate"),
        (["--epochs", "0"], "epochs"),
        (["--device", "tpu"], "Unknown device"),
        (["--seeds", "0"], "--seeds"),
    ],
)
def test_bad_options_give_one_message(tmp_path, rsg, arguments, message):
    graphs = table_graphs(track_table(), tmp_path / "a.csv")
    assert message in rsg("train", "--setting", "custom", "--graphs", graphs.folder, *arguments, status=1).err


def test_an_empty_split_is_refused_and_undefined_metrics_say_so(tmp_path, rsg):
    table = track_table()
    with pytest.raises(RsgError, match=r"test split .* is empty"):
        trained(table[table["split"] != "test"], tmp_path / "a.csv")
    run = trained(table[(table["split"] != "test") | (table["label"] != "bike")], tmp_path / "b.csv")
    assert run.metrics.values["auroc_ood_score"] is None
    assert "no agent of a held-out class" in rsg("inspect", run.folder).out


def test_passing_over_the_latest_build_is_said(shared, tmp_path, caplog):
    source = shared.sources["nuscenes"]
    usual = road_graphs.build_graphs("nuscenes", source)
    assert latest_nuscenes().fingerprint == usual.manifest.fingerprint
    assert "Passing over" not in caplog.text
    for options in ({"view": "camera"}, {"window": 2, "out": tmp_path / "elsewhere"}):
        latest = road_graphs.build_graphs("nuscenes", source, **options)
        assert latest_nuscenes().fingerprint == usual.manifest.fingerprint
        assert f"name it: {latest.folder}" in caplog.text
