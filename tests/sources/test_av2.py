import numpy as np
import pandas as pd
import pytest

import road_graphs
from road_graphs import IngestOptions, RsgError
from road_graphs.storage.tracks import WORLD_POSE
from tests.helpers import agents_of, frames_of

TIMES = 315_966_000_000_000_000 + 100_000_000 * np.arange(3)
LEVEL = {"qw": 1.0, "qx": 0.0, "qy": 0.0, "qz": 0.0, "tz_m": 0.0}
BOX = LEVEL | {"timestamp_ns": TIMES, "ty_m": 3.0, "length_m": 4.0, "width_m": 2.0, "height_m": 1.5}


@pytest.fixture
def log(tmp_path):
    """The vehicle faces along the city's y at 10 m/s, and a bus ahead of it drives at 5 m/s."""
    (folder := tmp_path / "val/log").mkdir(parents=True)
    turned = {"qw": 0.5**0.5, "qz": 0.5**0.5, "tx_m": 5000.0, "ty_m": [0.0, 1, 2], "timestamp_ns": TIMES}
    pd.DataFrame(LEVEL | turned).to_feather(folder / "city_SE3_egovehicle.feather")
    bus = BOX | {"tx_m": [10, 9.5, 9], "track_uuid": "b", "category": "BUS"}
    pd.DataFrame(bus).to_feather(folder / "annotations.feather")
    return folder


def test_a_worked_example_and_a_submission(log, tmp_path):
    tracks = road_graphs.ingest("av2", log.parent)
    expected = [[4997, 10, 0], [4997, 10.5, 5], [4997, 11, 5]]
    np.testing.assert_allclose(agents_of(tracks)[["world_x_m", "world_y_m", "speed_mps"]], expected, atol=1e-4)
    np.testing.assert_allclose(frames_of(tracks)["absolute_time_s"], TIMES / 1e9, rtol=0, atol=1e-6)
    submission = BOX | {"tx_m": [10, 9.5, 30], "log_id": "log", "score": 0.8, "category": "TRUCK"}
    pd.DataFrame(submission).to_feather(path := tmp_path / "submission.feather")
    detected = road_graphs.ingest("av2", log, options=IngestOptions(detections=str(path)))
    assert agents_of(detected)["is_clutter"].tolist() == [False, False, True]
    assert detected.manifest.content.detected == {"BUS": (2, 3)}


def test_missing_poses_are_named(log):
    poses = log / "city_SE3_egovehicle.feather"
    pd.read_feather(poses)[:2].to_feather(poses)
    with pytest.raises(RsgError, match=f"no pose at {TIMES[2]}"):
        road_graphs.ingest("av2", log)


def test_real_bollards_stand_still(real_data):
    speeds = agents_of(road_graphs.ingest("av2", real_data / "av2")).query("category == 'BOLLARD'")["speed_mps"]
    assert len(speeds) > 3000
    assert speeds.median() < 0.1


def test_real_boxes_match_the_av2_library(real_data):
    cuboid, io = (pytest.importorskip(f"av2.{name}", reason="needs av2") for name in ("structures.cuboid", "utils.io"))
    for name, agents in agents_of(road_graphs.ingest("av2", real_data / "av2")).groupby("sequence"):
        folder, sample = real_data / "av2/val" / name, agents[::25]
        poses, boxes = io.read_city_SE3_ego(folder), cuboid.CuboidList.from_feather(next(folder.glob("annot*")))
        theirs = [boxes[row - 1] for row in sample["source_id"].astype(int)]
        placed = [box.transform(poses[box.timestamp_ns]).dst_SE3_object for box in theirs]
        expected = [[*pose.translation, np.arctan2(pose.rotation[1, 0], pose.rotation[0, 0])] for pose in placed]
        np.testing.assert_allclose(sample[WORLD_POSE], expected, atol=1e-5, rtol=0)
        np.testing.assert_allclose(sample[["length_m", "width_m", "height_m"]], [b.dims_lwh_m for b in theirs], 1e-6)
