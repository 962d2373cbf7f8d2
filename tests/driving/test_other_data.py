"""A run on data unlike its own: moved, turned, faster, renamed, incomplete or in other units."""

import numpy as np
import pandas as pd
import pytest

import road_graphs
from road_graphs import LiveScorer
from tests.helpers import QUICK, predicted, table_graphs, track_table

SCORES = ["ood_score", "p_car", "p_person", "ignorance"]


def drives(sequences=6, frames=12, seed=0):
    table = track_table(sequences, frames, seed)
    width = table["label"].map({"car": 1.8, "person": 0.6, "bike": 0.6}) + table["track"].str[1].astype(int) / 50
    return table.assign(width_m=width, yaw=0.3, ego_x=table["timestamp"] * 4, ego_y=1.0, ego_yaw=table["timestamp"] / 5)


def elsewhere(table, angle=2.0, origin=690_000 + 5_330_000j):
    moved = table.assign(**{name: table[name] + angle for name in ("yaw", "ego_yaw") if name in table})
    for x, y in [pair for pair in (("x_m", "y_m"), ("ego_x", "ego_y")) if pair[0] in table]:
        place = (table[x] + 1j * table[y]).to_numpy() * np.exp(1j * angle) + origin
        moved[x], moved[y] = place.real, place.imag
    return moved


def trained(table, root, **options):
    root.mkdir(exist_ok=True)
    graphs = table_graphs(table, root / "train.csv", data=root)
    return road_graphs.train(
        "custom", graphs=graphs, ood_classes="bike", config=QUICK | {"epochs": 10}, data=root, **options
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(drives(), tmp_path_factory.mktemp("run"))


@pytest.fixture
def log():
    return drives(1).drop(columns="split")


@pytest.mark.parametrize("dropped", [[], ["ego_x", "ego_y", "ego_yaw"]], ids=["ego pose", "none"])
def test_moving_and_turning_the_world_changes_nothing(tmp_path, dropped):
    table = drives().drop(columns=dropped)
    here, there = trained(table, tmp_path / "a"), trained(elsewhere(table), tmp_path / "b")
    assert ("x_m" in here.manifest.experiment.task.feature_names) == (not dropped)
    np.testing.assert_allclose(here.predictions()[SCORES], there.predictions()[SCORES], atol=1e-3)
    same, moved = predicted(here, table, tmp_path / "c.csv"), predicted(here, elsewhere(table), tmp_path / "d.csv")
    np.testing.assert_allclose(same[SCORES], moved[SCORES], atol=1e-4)


def test_other_names_and_stated_units_give_the_same_scores(run, log, tmp_path):
    other = log.rename(columns={"width_m": "dim_y", "length_m": "length_cm"}).assign(length_cm=log["length_m"] * 100)
    ours, theirs = predicted(run, log, tmp_path / "a.csv"), predicted(run, other, tmp_path / "b.csv")
    np.testing.assert_allclose(ours[SCORES], theirs[SCORES], atol=1e-4)


def faster(rng):
    table = drives(1, frames=30).drop(columns="split")
    return table.assign(timestamp=table["frame"] / 30, x_m=table["x_m"] / 3 + rng.normal(0, 0.05, len(table)))


def test_faster_data_is_scored_whole_as_its_slices_at_the_runs_rate_would_be(run, tmp_path):
    table = faster(np.random.default_rng(0))
    whole = predicted(run, table, tmp_path / "a.csv")
    assert len(whole) == len(table)
    for phase in range(3):
        part = predicted(run, table[table["frame"] % 3 == phase], tmp_path / f"{phase}.csv")
        np.testing.assert_allclose(whole[whole["frame"] % 3 == phase][SCORES], part[SCORES], atol=1e-3)


def test_live_scores_agree_on_faster_incomplete_data_in_world_coordinates(run, tmp_path):
    rng = np.random.default_rng(0)
    table = elsewhere(faster(rng)).sample(frac=0.85, random_state=0).sort_values(["frame", "track"])
    table["timestamp"] = ((table["timestamp"] + rng.uniform(0, 0.003, 30)[table["frame"]]) * 1e6).round()
    table["width_m"] = table["width_m"].mask(rng.random(len(table)) < 0.2)
    scorer = LiveScorer(run, frame_rate_hz=30)
    live = [scorer.push(rows["track"], rows, frame) for frame, rows in table.groupby("frame")]
    expected = predicted(run, table, tmp_path / "a.csv")
    np.testing.assert_allclose(np.concatenate([one.ood_score for one in live]), expected["ood_score"], atol=1e-3)
    np.testing.assert_allclose(np.vstack([one.probabilities for one in live]), expected.filter(regex="^p_"), atol=1e-4)


def test_a_missing_value_is_no_evidence(run, log, tmp_path):
    rows = predicted(run, log.assign(width_m=log["width_m"].mask(log["frame"] > 5)), tmp_path / "a.csv")
    complete = predicted(run, log, tmp_path / "b.csv")
    assert (
        rows["predicted"][rows["label"] != "bike"].tolist() == complete["predicted"][rows["label"] != "bike"].tolist()
    )
    assert rows["flagged"][rows["label"] != "bike"].sum() <= complete["flagged"][rows["label"] != "bike"].sum()
    assert rows["flagged"][rows["label"] == "bike"].all()


def test_a_speed_that_nobody_measured_is_no_surprise(tmp_path):
    table = drives(10, frames=40)  # Everything moves, at about 10 m/s.
    table["x_m"] += np.random.default_rng(0).normal(0, 0.03, len(table))
    run = road_graphs.train("custom", graphs=table_graphs(table, tmp_path / "train.csv"), ood_classes="bike")
    rows = predicted(run, table[table["label"] != "bike"], tmp_path / "a.csv")
    assert rows.query("frame == 0")["evidence_surprise"].mean() < 1.5  # Known boxes average 1 nat.
    assert rows.query("frame < 3")["flagged"].mean() < 0.2
    stops = drives(1).assign(x_m=lambda rows: rows["x_m"] - (rows["frame"] - 5).clip(0))
    assert predicted(run, stops, tmp_path / "b.csv").query("frame > 7")["flagged"].all()


def test_predictions_may_lie_in_their_source_folder(run, log, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    log.to_csv(folder / "drive.tracks.csv", index=False)
    for _ in range(2):
        assert road_graphs.predict(run, "table", folder, out=folder / "scores.csv", overwrite=True).rows == len(log)


def test_a_class_without_sizes_is_still_learnt(tmp_path):
    table = drives(8)
    table.loc[table["label"] == "person", ["length_m", "width_m"]] = np.nan
    graphs = table_graphs(table, tmp_path / "a.csv")
    values = road_graphs.train("custom", graphs=graphs, ood_classes="bike").metrics.values
    assert values["accuracy"] == 1
    assert values["auroc_ood_score"] > 0.99


@pytest.mark.parametrize("model", ["rsgnn", "vanilla"])
def test_inputs_far_out_of_range_are_named_and_get_no_confident_class(log, tmp_path, rsg, model):
    run = trained(drives(), tmp_path, model=model)

    def predict(table):
        table.to_csv(tmp_path / "a.csv", index=False)
        options = ("--source", tmp_path / "a.csv", "--out", tmp_path / "out.csv", "--overwrite")
        return rsg("predict", run.folder, "--dataset", "table", *options), pd.read_csv(tmp_path / "out.csv")

    printed, rows = predict(log)
    assert f"Flagged: {rows['flagged'].mean():.1%} of the boxes" in printed.out
    assert "far outside" not in printed.err
    printed, rows = predict(log.assign(length_m=log["length_m"] * 100))
    assert "length_m in 100% of the boxes" in printed.err
    assert rows.filter(regex="^p_").max(axis=None) < 0.51
    swapped = log.rename(columns={"length_m": "width_m", "width_m": "length_m"})
    assert "width_m and length_m look swapped" in predict(swapped[swapped["label"] != "bike"])[0].err


def test_one_wild_box_does_not_mislead_its_neighbours(run, log, tmp_path):
    rows = predicted(
        run,
        log.assign(
            x_m=log["x_m"].mask(log["label"] == "bike", 400), width_m=log["width_m"].mask(log["label"] == "bike", 1e9)
        ),
        tmp_path / "a.csv",
    )
    assert (rows["predicted"] == rows["label"])[rows["label"] != "bike"].all()


def test_a_class_that_no_training_agent_has_is_novel(tmp_path, caplog):
    table = track_table()
    graphs = table_graphs(table[(table["label"] != "bike") | (table["split"] != "train")], tmp_path / "a.csv")
    run = road_graphs.train("custom", graphs=graphs, config=QUICK)
    assert "class bike, so it counts as novel" in caplog.text
    assert set(run.predictions().query("is_ood")["label"]) == {"bike"}
    assert "auroc_ood_score" not in run.metrics.intervals  # One track can give none.


def test_a_nuscenes_run_reads_real_kitti_and_argoverse(real_data, tmp_path):
    run = road_graphs.train("nuscenes", graphs=road_graphs.build_graphs("nuscenes", real_data / "nuscenes/mini"))
    least = {"evidence_surprise": 0.95, "ood_score": 0.85}  # KITTI's cars are smaller than any that the network saw.
    for dataset, car, bicycle in (("kitti", "Car", "Cyclist"), ("av2", "REGULAR_VEHICLE", "BICYCLE")):
        result = road_graphs.predict(run, dataset, real_data / dataset, out=tmp_path / f"{dataset}.parquet")
        rows = pd.read_parquet(result.path).query("label in [@car, @bicycle]")
        assert (rows["predicted"][rows["label"] == car] == "car").mean() > 0.9
        auroc = {name: road_graphs.detection_metrics(rows[name], rows["label"] == bicycle)["auroc"] for name in least}
        assert all(auroc[name] > least[name] for name in least), auroc
