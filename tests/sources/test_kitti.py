import shutil

import numpy as np
import pandas as pd
import pytest

import road_graphs
from road_graphs import IngestOptions, RsgError
from road_graphs.storage.tracks import WORLD_POSE
from tests.helpers import agents_of, frames_of

# The camera sits on the IMU. Its x is to the right, its y down and its z ahead.
CALIBRATION = """R_rect 1 0 0 0 1 0 0 0 1
Tr_velo_cam 0 -1 0 0 0 0 -1 0 1 0 0 0
Tr_imu_velo 1 0 0 0 0 1 0 0 0 0 1 0
"""
METRE_OF_LATITUDE = np.degrees(1 / 6_378_137)


def line(frame, track, kind, ahead, right=2, corners="621 75 1242 375", score=""):
    return f"{frame} {track} {kind} 0 0 0 {corners} 1.5 1.8 4.2 {right} 0.93 {ahead} {-np.pi / 2} {score}\n"


@pytest.fixture
def drive(tmp_path):
    """The vehicle drives north at 10 m/s, towards a parked car that faces north."""
    region = "1 -1 DontCare -1 -1 -10 0 0 100 100 -1000 -1000 -1000 -10 -1 -1 -1\n"
    texts = {
        "label_02": "".join(line(frame, 7, "Car", 20 - frame) for frame in range(4)) + region,
        "oxts": "".join(f"{49 + frame * METRE_OF_LATITUDE:.14f} 8 100 0 0 {np.pi / 2}\n" for frame in range(5)),
        "calib": CALIBRATION,
    }
    for folder, text in texts.items():
        (tmp_path / "training" / folder).mkdir(parents=True)
        (tmp_path / "training" / folder / "0000.txt").write_text(text)
    return tmp_path / "training"


def test_a_worked_example_in_both_views(drive):
    tracks = road_graphs.ingest("kitti", drive.parent)
    agents, views = agents_of(tracks), tracks.manifest.content.views
    expected = [[20 - frame, -2, 0.75, 0, 1.8, 4.2, 1.5, 0] for frame in range(4)]
    np.testing.assert_allclose(agents[[one.name for one in views["ego"]]], expected, atol=1e-3)
    np.testing.assert_allclose(agents[[one.name for one in views["camera"]]], [[0.75, 0.6, 0.5, 0.8]] * 4, atol=1e-6)
    np.testing.assert_allclose(agents[WORLD_POSE], [[2, 20, -0.18, np.pi / 2]] * 4, atol=1e-3)
    np.testing.assert_allclose(frames_of(tracks)["ego_y_m"], range(5), atol=1e-3)
    assert agents["source_id"].tolist() == ["1", "2", "3", "4"]


def test_detections_are_linked_and_take_the_class_of_what_they_found(drive, tmp_path, rsg):
    found = [line(frame, -1, "Pedestrian", 20.3 - frame, score=0.9) for frame in range(3)]
    others = [
        line(1, -1, "Car", 60, corners="10 10 90 90", score=0.9),
        line(2, -1, "Car", 40, corners="10 10 90 90", score=0.9),
        line(3, -1, "Car", 17, score=0.1),
    ]
    (results := tmp_path / "results").mkdir()
    (results / "0000.txt").write_text("".join(found + others))
    agents = agents_of(road_graphs.ingest("kitti", drive, options=IngestOptions(detections=str(results))))
    agents = agents.sort_values("source_id")
    assert agents["label"].fillna("").tolist() == ["Car"] * 3 + [""] * 2
    assert agents["category"].tolist() == ["Pedestrian"] * 3 + ["Car"] * 2
    assert agents["is_clutter"].tolist() == [False] * 4 + [True]  # The fourth lies in the DontCare region.
    assert agents["track"].factorize()[0].tolist() == [0, 0, 0, 1, 2]
    command = ("build-graphs", "--dataset", "kitti", "--source", drive, "--detections", results)
    printed = rsg(*command).out
    assert "boxes of results" in printed
    assert "missed: Car 25% of 4" in printed
    assert "Lower --min-score" in rsg(*command, "--min-score", 2, status=1).err
    assert "no category" in rsg(*command, "--class-map", "Lorry=Truck", status=1).err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.8 4.2", "1.8 x", "line 1.*not a usable number"),
        (" 0 0 0 621", " 621", "line 1.*lacks"),
        ("3 7", "9 7", "line 4.*oxts"),
    ],
)
def test_a_bad_line_is_named(drive, old, new, message):
    labels = drive / "label_02/0000.txt"
    labels.write_text(labels.read_text().replace(old, new))
    with pytest.raises(RsgError, match=message):
        road_graphs.ingest("kitti", drive)


def test_labels_alone_give_the_camera_view(drive, tmp_path):
    alone = shutil.copy(drive / "label_02/0000.txt", tmp_path)
    assert list(road_graphs.ingest("kitti", alone).manifest.content.views) == ["camera"]


def test_real_counts_and_parked_cars_stand_still(real_data):
    tracks = road_graphs.ingest("kitti", real_data / "kitti")
    for view in ("ego", "camera"):
        graphs = road_graphs.build_graphs("kitti", tracks, view=view, window=1)
        assert sum(split.labelled_nodes for split in graphs.manifest.splits.values()) == 47_262
    cars = agents_of(tracks).query("label == 'Car'").groupby(["sequence", "track"])
    passed = (cars["x_m"].max() - cars["x_m"].min()) > 15
    assert (cars["speed_mps"].median()[passed] < 1).mean() > 0.6


def test_real_detections_give_an_independent_matchings_counts(real_data):
    options = IngestOptions(detections=str(real_data / "kitti/results/pointrcnn"), min_score=0)
    agents = agents_of(road_graphs.ingest("kitti", real_data / "kitti", options=options)).dropna(subset="label")
    assert agents["label"].isin(["Car", "Pedestrian"]).value_counts().to_dict() == {True: 33_147, False: 3_619}
    truth = agents["matched_track"].astype(str)
    earlier = truth.groupby([agents["sequence"], agents["track"]]).shift().dropna()
    assert (earlier == truth[earlier.index]).mean() > 0.99


def test_real_world_positions_match_pykitti(real_data):
    utils = pytest.importorskip("pykitti.utils", reason="needs pykitti")
    root = real_data / "kitti/training"
    for name, agents in agents_of(road_graphs.ingest("kitti", root)).groupby("sequence"):
        poses = np.array([one.T_w_imu for one in utils.load_oxts_packets_and_poses([root / f"oxts/{name}.txt"])])
        lines = map(str.split, (root / f"calib/{name}.txt").read_text().splitlines())
        given = {words[0]: np.array(words[1:], float).reshape(3, -1) for words in lines if words}
        rectify = utils.transform_from_rot_trans(given["R_rect"], np.zeros(3))
        lidar, imu = (
            utils.transform_from_rot_trans(given[n][:, :3], given[n][:, 3]) for n in ("Tr_velo_cam", "Tr_imu_velo")
        )
        rows = pd.read_csv(root / f"label_02/{name}.txt", sep=" ", header=None).iloc[
            agents["source_id"].astype(int) - 1
        ]
        to_world = poses[rows[0]] @ np.linalg.inv(rectify @ lidar @ imu)
        centre = np.column_stack([rows[13], rows[14] - rows[10] / 2, rows[15], np.ones(len(rows))])
        ahead = np.column_stack([np.cos(rows[16]), 0 * rows[16], -np.sin(rows[16]), 0 * rows[16]])
        np.testing.assert_allclose(agents[WORLD_POSE[:3]], np.einsum("nij,nj->ni", to_world, centre)[:, :3], atol=2e-3)
        east, north = np.einsum("nij,nj->in", to_world, ahead)[:2]
        assert np.abs(np.angle(np.exp(1j * agents["world_heading_rad"].to_numpy()) / (east + 1j * north))).max() < 1e-4
