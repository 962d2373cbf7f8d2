import json
import random
import shutil

import numpy as np
import pytest

import road_graphs
from eval import reference_graphs
from road_graphs import IngestOptions, RsgError
from road_graphs.sources.boxes import BOX_FEATURES
from road_graphs.sources.geometry import Poses, image_boxes
from road_graphs.sources.nuscenes.official_splits import OFFICIAL_SPLITS
from tests.helpers import agents_of, assert_matches_reference

IDENTITY, QUARTER_TURN = [1, 0, 0, 0], [0.5**0.5, 0, 0, 0.5**0.5]


def tiny_tables():
    """The vehicle stands at (100, 200) and faces along y. A car drives away from it at 4 m/s."""
    times = {"s2": 1_000_000, "s0": 0, "s1": 500_000}
    capture = {"calibrated_sensor_token": "mount", "ego_pose_token": "pose", "is_key_frame": True}
    pose = {"translation": [100, 200, 0], "rotation": QUARTER_TURN}

    def annotation(sample, instance):
        place = {"translation": [99, 210 + 4 * times[sample] / 1e6, 1], "rotation": IDENTITY, "size": [2, 5, 1.5]}
        return {"token": sample + instance, "sample_token": sample, "instance_token": instance, **place}

    kinds = {"car": "vehicle.car", "chair": "human.pedestrian.wheelchair", "cone": "movable_object.trafficcone"}
    return {
        "log": [{"token": "log"}],
        "scene": [{"token": "scene", "name": "drive", "log_token": "log"}],
        "sample": [{"token": name, "scene_token": "scene", "timestamp": time} for name, time in times.items()],
        "sensor": [{"token": "lidar", "channel": "LIDAR_TOP"}],
        "calibrated_sensor": [{"token": "mount", "sensor_token": "lidar", "camera_intrinsic": [], **pose}],
        "sample_data": [
            capture | {"token": "sweep", "sample_token": "s0", "ego_pose_token": "elsewhere", "is_key_frame": False},
            *(capture | {"token": f"d{name}", "sample_token": name} for name in times),
        ],
        "ego_pose": [{"token": "pose", **pose}, {"token": "elsewhere", "translation": [0, 0, 0], "rotation": IDENTITY}],
        "category": [{"token": token, "name": name} for token, name in kinds.items()],
        "instance": [{"token": token, "category_token": token} for token in kinds],
        "sample_annotation": [
            *(annotation(s, "car") for s in times),
            annotation("s1", "chair"),
            annotation("s1", "cone"),
        ],
    }


def write_tables(folder, tables):
    folder.mkdir(parents=True)
    for name, rows in tables.items():
        (folder / f"{name}.json").write_text(json.dumps(rows))
    return folder


def test_boxes_in_the_ego_frame_with_speed_from_the_past(tmp_path):
    folder = write_tables(tmp_path / "it's [odd]*/year=1/tables", tiny_tables())
    graphs = road_graphs.build_graphs("nuscenes", folder.parent)
    (graph,) = road_graphs.load_graphs(graphs, "train")
    expected = [[x, 1, 1, -np.pi / 2, 2, 5, 1.5, speed, 0, 1] for x, speed in ((10, 0), (12, 4), (14, 4))]
    np.testing.assert_allclose(graph.x[graph.y == 0], expected, atol=1e-5)
    assert len(graph.x) == 6
    left_out = graphs.manifest.splits["train"].agents_left_out
    assert left_out == {"human.pedestrian.wheelchair": 1, "movable_object.trafficcone": 1}
    assert road_graphs.build_graphs("nuscenes", folder).manifest.fingerprint == graphs.manifest.fingerprint


def test_relatives_quirks_and_a_users_class_map(tmp_path, rsg):
    tables = tiny_tables()
    tables["category"][0]["name"] = "Car"
    for sample in tables["sample"]:
        sample["timestamp"] += 1.5e15 + 0.25
    tables["sample_annotation"][0]["size"] = [0, 0, 0]
    tables["sample_annotation"].append(tables["sample_annotation"][1] | {"token": "lost", "instance_token": "gone"})
    folder = write_tables(tmp_path / "data", tables)
    tracks = road_graphs.ingest(
        "nuscenes", folder, options=IngestOptions(class_map={"human.pedestrian.wheelchair": "chair"})
    )
    assert agents_of(tracks)["label"].dropna().tolist() == ["car", "car", "chair", "car"]
    counts = tracks.manifest.content.counts
    assert counts["boxes_dropped_for_broken_links"] == counts["boxes_kept_with_zero_size"] == 1
    (tmp_path / "map.toml").write_text('human.pedestrian.wheelchair = "chair"')
    printed = rsg("ingest", "--dataset", "nuscenes", "--source", folder, "--class-map", tmp_path / "map.toml").out
    assert "bicycle, chair" in printed
    assert "boxes_dropped_for_broken_links 1" in printed


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("size", [1, 2]),
        ("size", [-1, 1, 1]),
        ("translation", [float("nan"), 0, 0]),
        ("rotation", [0] * 4),
        ("size", None),
    ],
)
def test_a_bad_record_is_named(tmp_path, field, value):
    tables = tiny_tables()
    tables["sample_annotation"][1][field] = value
    with pytest.raises(RsgError, match=f"sample_annotation.json, record 's0car': '{field}'"):
        road_graphs.ingest("nuscenes", write_tables(tmp_path / "tables", tables))


def test_damaged_or_missing_tables_never_crash_the_reader(tmp_path):
    clean, rng, refused = write_tables(tmp_path / "clean", tiny_tables()), random.Random(0), 0
    for trial in range(40):
        folder = shutil.copytree(clean, tmp_path / str(trial))
        path = rng.choice(sorted(folder.iterdir()))
        content = bytearray(path.read_bytes())
        place = rng.randrange(len(content))
        content[place:] = b"" if trial % 4 == 0 else bytes([rng.choice(b'019-e"x')]) + content[place + 1 :]
        path.write_bytes(content)
        try:
            road_graphs.build_graphs("nuscenes", folder, window=1)
            assert trial % 4, f"a truncated {path.name} was accepted"
        except RsgError as error:
            assert str(folder) in str(error)
            refused += 1
    assert 15 < refused < 40
    (clean / "ego_pose.json").unlink()
    with pytest.raises(RsgError, match=r"lacks ego_pose\.json"):
        road_graphs.ingest("nuscenes", clean)


def test_the_test_version_has_no_annotations_and_deep_nesting_is_harmless(tmp_path):
    folder = write_tables(tmp_path / "v1.0-test", tiny_tables() | {"sample_annotation": [], "instance": []})
    with pytest.raises(RsgError, match=r"no usable box.*--detections"):
        road_graphs.ingest("nuscenes", folder)
    (folder / "sample.json").write_text('[{"token":' + "[" * 10**5 + "]" * 10**5 + "}]")
    with pytest.raises(RsgError, match=r"sample\.json"):
        road_graphs.ingest("nuscenes", folder)


def test_a_box_whose_hull_is_a_line_is_out_of_view_and_a_huge_one_fills_the_image():
    poses = Poses(np.array([[0, 0, 5.0], [0, 0, 5], [0, 0, -5]]), np.tile(np.eye(3), (3, 1, 1)))
    sizes, intrinsics = (
        np.array([[0, 1.0, 0], [99, 99, 1], [1, 1, 1]]),
        np.tile([[50.0, 0, 40], [0, 50, 30], [0, 0, 1]], (3, 1, 1)),
    )
    corners = image_boxes(poses, sizes, intrinsics, np.tile([80.0, 60], (3, 1)))
    np.testing.assert_array_equal(corners, [[np.nan] * 4, [0, 0, 1, 1], [np.nan] * 4])


def test_detections_are_linked_by_position_and_tracking_ids_are_kept(tmp_path):
    folder = write_tables(tmp_path / "tables", tiny_tables())

    def detection(x, y, vy=0, score=0.9):
        shape = {"translation": [x, y, 1], "size": [2, 5, 1.5], "rotation": IDENTITY, "velocity": [0, vy]}
        return shape | {"detection_name": "car", "detection_score": score}

    results = {
        "s0": [detection(90, 200, vy=20), detection(110, 200), detection(0, 0, score=0.1)],
        "s1": [detection(90, 210, vy=20) | {"detection_name": " Car "}],
        "s2": [
            detection(110.5, 200, vy=np.nan),
            detection(90, 220, vy=20),
            detection(90, 200) | {"tracking_id": "mine"},
        ],
    }
    (path := tmp_path / "detections.json").write_text(json.dumps({"results": results}))
    tracks = road_graphs.ingest("nuscenes", folder, options=IngestOptions(detections=str(path)))
    by_track = agents_of(tracks).groupby("track")
    assert by_track["frame"].agg(list).to_dict() == {"linked-000000": [0, 1, 2], "linked-000001": [0, 2], "mine": [2]}
    assert by_track["speed_mps"].max().tolist() == pytest.approx([20, 0.5, 0])
    assert set(agents_of(tracks)["category"]) == {"car", "Car"}
    assert tracks.manifest.content.counts["boxes_dropped_for_low_scores"] == 1


def test_submissions_with_ids_by_class_a_negative_size_or_the_wrong_frame(tmp_path, caplog):
    tables = {name: rows for name, rows in tiny_tables().items() if name not in ("sample_annotation", "instance")}
    folder, path = write_tables(tmp_path / "lyft-test", tables), tmp_path / "tracks.json"

    def read(*boxes):
        shape = {"size": [2, 5, 1.5], "rotation": IDENTITY, "tracking_id": 1}
        path.write_text(json.dumps({"results": {s: [shape | box for box in boxes] for s in ("s0", "s1")}}))
        return agents_of(road_graphs.ingest("nuscenes", folder, options=IngestOptions(detections=str(path))))

    car, bus = ({"translation": [x, 200, 1], "tracking_name": name} for x, name in ((110, "car"), (140, "bus")))
    agents = read(car, bus, car | {"size": [-1, 5, 1], "tracking_id": 2})
    assert agents[["track", "speed_mps"]].to_numpy().tolist() == [["bus-1", 0], ["car-1", 0]] * 2
    assert "far from the vehicle" not in caplog.text
    read(car | {"translation": [900, 900, 1]})
    assert "far from the vehicle" in caplog.text


def test_several_t4_folders_with_any_lidar_name_are_one_set(tmp_path):
    for name in ("a", "b"):
        sensors = [{"token": "lidar", "channel": f"LIDAR_{name}"}]
        write_tables(tmp_path / f"sets/{name}/annotation", tiny_tables() | {"sensor": sensors})
    cars = agents_of(road_graphs.ingest("nuscenes", tmp_path / "sets")).query("label == 'car'")
    assert cars.groupby("sequence")["x_m"].agg(list).to_dict() == {f"{n}/drive": [10, 12, 14] for n in "ab"}


def test_real_mini_gives_the_papers_counts(real_data):
    manifest = road_graphs.build_graphs("nuscenes", real_data / "nuscenes/mini").manifest
    assert [counts.graphs for counts in manifest.splits.values()] == [307, 39, 38]
    assert (len(manifest.feature_names), manifest.sequences("test"), manifest.synthetic) == (10, ["scene-0103"], False)


def test_real_camera_boxes_match_a_third_partys(real_data):
    mini = real_data / "nuscenes/mini"
    instance_of = {
        r["token"]: r["instance_token"] for r in json.loads((mini / "v1.0-mini/sample_annotation.json").read_text())
    }
    theirs = {}
    for record in json.loads((mini / "oracles/mini_val_boxes_2d.json").read_text()):
        if record["channel"] == "CAM_FRONT":
            theirs.setdefault(instance_of[record["sample_annotation_token"]], []).append(record["bbox_corners"])
    agents = agents_of(road_graphs.ingest("nuscenes", mini)).dropna(subset=[*BOX_FEATURES, "label"])
    agents = agents[agents["sequence"].isin(OFFICIAL_SPLITS["mini_val"])]
    assert len(agents) > 1200
    for track, rows in agents.groupby("track"):
        centre, size = np.split(rows[BOX_FEATURES].to_numpy() * [1600, 900, 1600, 900], 2, axis=1)
        ours = np.hstack([centre - size / 2, centre + size / 2])
        np.testing.assert_allclose(np.sort(ours, axis=0), np.sort(theirs[track], axis=0), atol=1e-3)


def test_the_real_t4_fixture(real_data):
    agents = agents_of(road_graphs.ingest("nuscenes", real_data / "nuscenes/t4-fixture"))
    assert sorted(agents["label"]) == ["bicycle", "car", "car", "pedestrian"]


class TestAgainstTheDevkit:
    @pytest.fixture(autouse=True)
    def devkit_is_installed(self):
        pytest.importorskip("nuscenes", reason="needs the nuscenes extra")

    def test_splits_and_classes(self):
        from nuscenes.eval.detection.utils import category_to_detection_name
        from nuscenes.utils.color_map import get_colormap
        from nuscenes.utils.splits import create_splits_scenes

        from road_graphs.sources.nuscenes.classes import CLASSES

        official = create_splits_scenes()
        assert {split: sorted(official[split]) for split in OFFICIAL_SPLITS} == OFFICIAL_SPLITS
        for category in get_colormap():
            name = category_to_detection_name(category)
            assert CLASSES.label(category) == (name if name in CLASSES.classes else None)

    @pytest.mark.parametrize("real", [False, True])
    def test_graphs_from_files_and_from_a_live_object(self, shared, request, real):
        source = request.getfixturevalue("real_data") / "nuscenes/mini" if real else shared.sources["nuscenes"]
        devkit = reference_graphs.load_devkit(source)
        expected = reference_graphs.nuscenes_graphs(devkit)
        for given in (source, devkit):
            graphs = road_graphs.build_graphs("nuscenes", given)
            assert_matches_reference(graphs, expected)
            assert graphs.manifest.synthetic != real
