"""What a table's columns and times mean, however they are named and stored."""

import numpy as np
import pandas as pd
import pytest

import road_graphs
from road_graphs import IngestOptions, RsgError
from tests.helpers import agents_of, frames_of, track_table

TABLE = track_table(3)
EPOCH = 1_700_000_000


def read(table, path, **options):
    table.to_parquet(path) if path.suffix == ".parquet" else table.to_csv(path, index=False)
    return road_graphs.ingest("table", path, options=IngestOptions(**options))


def meanings(tracks):
    view = next(iter(tracks.manifest.content.views.values()))
    return {one.name: f"{one.role} {one.axis}".strip() for one in view}


@pytest.mark.parametrize(
    "names", ["l w h", "dim_x dim_y dim_z", "extent_x extent_y extent_z", "length_cm width_cm height_cm"]
)
def test_usual_spellings_of_sizes(tmp_path, names):
    table = TABLE.drop(columns="length_m").assign(
        **dict.fromkeys(names.split(), 1.5), yaw=0.1, score=0.5, vx=3.0, vy=4.0
    )
    tracks = read(table.rename(columns={"x_m": "tx_m"}), tmp_path / "a.csv")
    sizes = dict(zip(names.split(), ["size length", "size width", "size height"], strict=True))
    others = {"tx_m": "position x", "y_m": "position y", "yaw": "heading", "score": "confidence", "speed_mps": "speed"}
    assert meanings(tracks) == sizes | others | {"vx": "velocity x", "vy": "velocity y"}
    assert set(agents_of(tracks)["speed_mps"]) == {5}


def test_times_counters_ids_and_copies_of_the_label_are_never_features(tmp_path):
    rng, track = np.random.default_rng(0), TABLE["track"].factorize()[0]
    table = TABLE.drop(columns="length_m").assign(
        shine=rng.random(len(TABLE)),
        code=TABLE["label"].factorize()[0],
        n=range(len(TABLE)),
        who=track + 100,
        gps=TABLE["timestamp"] + 50,
        class_id=track % 2,
        uid=[f"{number:x}e1" for number in range(len(TABLE))],
    )
    assert list(meanings(read(table, tmp_path / "a.csv"))) == ["x_m", "y_m", "shine", "speed_mps"]


def test_unknown_columns_beside_sizes_are_named_and_roles_override(tmp_path, rsg):
    TABLE.assign(shine=np.arange(len(TABLE)) % 5 / 3, b=2.0).to_csv(path := tmp_path / "a.csv", index=False)
    command = ("ingest", "--dataset", "table", "--source", path)
    printed = " ".join(rsg(*command).out.split())
    assert all(text in printed for text in ("shine left out: unknown", "length_m size (length)", "Frame rate: 10 Hz"))
    printed = " ".join(rsg(*command, "--roles", "shine=trait,B=width,y_m=ignore").out.split())
    assert all(text in printed for text in ("shine trait", "b size (width)", "y_m left out"))
    assert "only the columns" in rsg(*command, "--roles", "gloss=trait", status=1).err


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_list_column_is_an_embedding(tmp_path, suffix):
    vectors = np.random.default_rng(0).normal(size=(len(TABLE), 3))
    tracks = read(TABLE.assign(look=vectors.tolist()), tmp_path / f"a{suffix}")
    assert [name for name, role in meanings(tracks).items() if role == "embedding"] == ["look_0", "look_1", "look_2"]
    agents = agents_of(tracks).sort_values(["sequence", "track", "frame"])
    np.testing.assert_allclose(agents.filter(like="look_"), vectors, 1e-6)


def test_pixel_boxes_become_fractions_given_the_image_size(tmp_path):
    table = TABLE.drop(columns=["x_m", "y_m", "length_m"]).assign(x1=100, y1=50, x2=300, y2=100)
    boxes = agents_of(read(table, tmp_path / "a.csv", image_size=(400, 200))).filter(like="box_")
    assert boxes.drop_duplicates().to_numpy().tolist() == [[0.5, 0.375, 0.5, 0.25]]


@pytest.mark.parametrize("has_frames", [True, False])
@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("time", lambda s: s + 86_400),
        ("timestamp", lambda s: (s * 1e3).round()),
        ("ts", lambda s: ((s + EPOCH) * 1e6).round().astype(int)),
        ("timestamp_ns", lambda s: (s * 1e9).round().astype(int) + EPOCH * 10**9),
        ("timestamp", lambda s: pd.to_timedelta(s, unit="s")),
        ("stamp", lambda s: pd.to_datetime(s + EPOCH, unit="s")),
    ],
)
def test_time_in_any_usual_unit(tmp_path, name, convert, has_frames):
    table = TABLE.drop(columns=["timestamp", *["frame"] * (not has_frames)]).assign(
        **{name: convert(TABLE["timestamp"])}
    )
    tracks = read(table, tmp_path / "a.parquet")
    assert tracks.manifest.content.frame_rate_hz == 10
    np.testing.assert_allclose(frames_of(tracks)["timestamp_s"], np.tile(np.arange(12) / 10, 3), atol=1e-5)
    np.testing.assert_allclose(agents_of(tracks).query("frame > 0")["speed_mps"], 10, 1e-3)


def test_windows_are_by_time_and_not_by_frame_number(tmp_path):
    def graphs(table):
        built = road_graphs.build_graphs("table", read(table, tmp_path / "a.csv"))
        return [split.graphs for split in built.manifest.splits.values()]

    jittered = TABLE["frame"] * 100 + TABLE["frame"] * 7 % 5
    assert graphs(TABLE.assign(frame=jittered)) == graphs(TABLE) == [10, 10, 10]
    slow = (TABLE["sequence"] == "s0") & (TABLE["frame"] % 2 == 1)
    assert graphs(TABLE[~slow]) == [4, 4, 4]  # The others are brought to 5 Hz.


@pytest.mark.parametrize("form", ["feather", "csv.gz", "nested", "hive"])
def test_other_containers_give_the_same_tracks(tmp_path, caplog, form):
    expected, path = agents_of(read(TABLE, tmp_path / "clean.csv")), tmp_path / f"a.{form}"
    if form == "nested":
        for depth, (name, rows) in enumerate(TABLE.groupby("sequence")):
            (folder := path.joinpath(*"xy"[:depth])).mkdir(parents=True)
            rows.to_csv(folder / f"{name}.csv", index=False)
        (path / "x/more.xlsx").write_text("")
    elif form == "hive":
        TABLE.to_parquet(path, partition_cols=["sequence", "split"])
    else:
        TABLE.to_feather(path) if form == "feather" else TABLE.to_csv(path, index=False)
    found = agents_of(road_graphs.ingest("table", path))
    pd.testing.assert_frame_equal(found.drop(columns="source_id"), expected.drop(columns="source_id"))
    assert ("more.xlsx" in caplog.text) == (form == "nested")


def test_na_is_no_class_and_a_class_may_hold_a_comma(tmp_path, rsg):
    read(TABLE.replace({"label": {"bike": "NA", "car": "Car, small"}}), path := tmp_path / "a.csv")
    command = ("ingest", "--dataset", "table", "--source", path)
    assert "Classes: Car, small, person\n" in rsg(*command).out
    assert "Classes: person, auto, any\n" in rsg(*command, "--class-map", '"car, small"="auto, any"').out


def test_an_ego_pose_gives_the_ego_frame_and_must_be_the_worlds(tmp_path):
    table = TABLE.assign(
        x_m=500_000.0, y_m=5_400_010.25, yaw=np.pi, ego_x=500_000.0, ego_y=5_400_000.0, ego_yaw=np.pi / 2
    )
    agents = agents_of(read(table, tmp_path / "a.csv"))
    np.testing.assert_allclose(agents[["x_m", "y_m", "heading_rad"]].mean(), [10.25, 0, np.pi / 2], atol=1e-5)
    assert set(agents["world_y_m"]) == {5_400_010.25}
    with pytest.raises(RsgError, match="far from the vehicle"):
        read(table.assign(x_m=10.0, y_m=0.0), tmp_path / "a.csv")


def test_real_pandaset_cones_stand_still(real_data):
    agents = agents_of(road_graphs.ingest("table", real_data / "pandaset"))
    assert len(agents) == 269_426
    assert agents.query("label == 'Cones'")["speed_mps"].median() < 0.05
