import json
import random

import pytest

import road_graphs
from road_graphs import RsgError
from tests.helpers import agents_of, box, edge_set, video, write_road


def test_a_tiny_file_gives_the_graph_worked_out_by_hand(tmp_path):
    light = box("l", agent=3, corners=(0.5, 0.0, 0.6, 0.2), actions=[0])
    walker = box("w", agent=0, corners=(0.8, 0.5, 1.01, 0.9), actions=[1, 2, 3], locations=[1])
    small = box("s", agent=2, locations=[0])
    frames = {10: [walker, small], 9: [light, walker], 11: []}  # Keys in text order would put 9 last.
    graphs = road_graphs.build_graphs("road", write_road(tmp_path / "a.json", {"v": video(frames)}), window=3, step=1)
    dataset = road_graphs.load_graphs(graphs.folder, "train")
    (graph,) = dataset

    assert dataset.class_names == ["Ped", "Car", "TL"]
    assert dataset.feature_names[4:] == [
        *("action_Red", "action_Stop", "action_Xing", "loc_Jun", "loc_xing", "is_scene", "is_agent")
    ]
    scene = [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0]
    light_row = [0.55, 0.1, 0.1, 0.2, 1, 0, 0, 0, 0, 0, 1]
    walker_row = [0.9, 0.7, 0.2, 0.4, 0, 1, 1, 0, 1, 0, 1]  # Clipped to the image, and the unused Rev dropped.
    small_row = [0.2, 0.4, 0.2, 0.4, 0, 0, 0, 1, 0, 0, 1]
    expected = [scene, light_row, walker_row, scene, walker_row, small_row, scene]
    assert graph.x.tolist() == [pytest.approx(row) for row in expected]
    assert graph.y.tolist() == [-1, 2, 0, -1, 0, -1, -1]  # Raw id 3 is class 2; SmalVeh is unlabelled.
    pairs = [(0, 1, 1), (0, 2, 1), (3, 4, 1), (3, 5, 1), (0, 3, 2), (3, 6, 2), (2, 4, 3)]
    assert edge_set(graph) == sorted([*pairs, *((b, a, kind) for a, b, kind in pairs), *((n, n, 0) for n in range(7))])
    counts = graphs.manifest.source_counts
    assert (counts["boxes_clipped_to_the_image"], counts["action_labels_dropped_as_unused"]) == (2, 2)


def test_waymo_quirks_are_resolved_and_counted(tmp_path):
    frames = {1: [box("a", [2, 1, 0]), box("a", 0), box("b")], 2: [box("b")], 3: [box("a", 1)]}
    path = write_road(tmp_path / "road_waymo_trainval_v1.0.json", {"v": video(frames, ["all", "train"])})
    graphs = road_graphs.build_graphs("road-waymo", path.parent, window=3, step=1)
    (graph,) = road_graphs.load_graphs(graphs, "train")
    assert graph.y.tolist() == [-1, 1, 0, -1, 0, -1, 1]
    assert [edge for edge in edge_set(graph) if edge[2] == 3] == [(2, 4, 3), (4, 2, 3)]  # None across a's gap.
    counts = graphs.manifest.source_counts
    assert counts["boxes_dropped_as_repeats_of_a_track"] == counts["agent_labels_dropped_after_the_first"] == 1
    assert graphs.manifest.frame_rate_hz == 10


def test_a_real_waymo_frame(real_data):
    tracks = road_graphs.ingest("road-waymo", real_data / "road/road_waymo_one_frame.json")
    agents = agents_of(tracks)
    assert agents["label"].tolist() == ["Car", "Car", "Ped"]
    assert agents["action_Stop"].tolist() == [False, False, True]
    assert len(tracks.manifest.content.views["camera"]) == 4 + 22 + 16


def test_the_blank_test_file_is_passed_over_and_tubes_belong_to_their_video(tmp_path):
    frames = {n: [box("same")] for n in (1, 2)}
    write_road(tmp_path / "road_trainval_v1.0.json", {"a": video(frames), "b": video(frames, ["val_1"])})
    write_road(tmp_path / "blank_road_test_v1.0.json", {"t": video({1: [], 2: []}, ["test"])})
    manifest = road_graphs.build_graphs("road", tmp_path, window=2, step=1).manifest
    assert (manifest.sequences("train"), manifest.sequences("test")) == (["a"], ["b"])
    assert manifest.splits["train"].edges == 4 + 4 + 2 + 2
    assert "no test videos" in manifest.split_rule


def test_a_byte_order_mark_and_indentation_change_nothing(tmp_path):
    clean = write_road(tmp_path / "a.json", {"vidéo": video({1: [box("ü")]})})
    saved = tmp_path / "b.json"
    saved.write_text(
        json.dumps(json.loads(clean.read_text()), indent=2, ensure_ascii=False), "utf-8-sig", newline="\r\n"
    )
    assert agents_of(road_graphs.ingest("road", saved)).equals(agents_of(road_graphs.ingest("road", clean)))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (box("a", agent=4), r"frame 7, box 'b0'.*agent id 4"),
        (box("a", agent=-1), r"frame 7, box 'b0'.*agent id -1"),
        (box("a", actions=[10**30]), r"frame 7, box 'b0'.*action id"),
        (box("a", corners=(10, 20, 300, 400)), "frame 7.*fractions of the image"),
        (box("a", corners=(0.5, 0.5, 0.1, 0.6)), "frame 7.*not ordered"),
        (box("a", corners=(0.1, 0.2, 0.3)), "frame '7'.*length 4"),
        (box("a", corners=(float("nan"), 0, 1, 1)), "NaN"),
        ({"box": [0, 0, 1, 1]}, "frame 7.*tube_uid"),
    ],
)
def test_a_bad_box_is_named(tmp_path, workspace, bad, message):
    path = write_road(tmp_path / "bad.json", {"v": video({6: [box("a")], 7: [bad]})})
    with pytest.raises(RsgError, match=f"bad.json.*{message}"):
        road_graphs.ingest("road", path)
    assert not list(workspace.glob("tracks/*"))


@pytest.mark.parametrize(
    "content", ["", "[]", '{"db": {', "<html>", '{"x":' + "[" * 10**5 + "]" * 10**5 + "}"], ids=len
)
def test_a_wrong_file_is_named(tmp_path, content):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(RsgError, match=r"bad\.json"):
        road_graphs.ingest("road", tmp_path / "bad.json")


def test_a_used_label_must_be_in_the_full_list(tmp_path):
    path = write_road(tmp_path / "a.json", {"v": video({1: [box("a")]})})
    path.write_text(path.read_text().replace('"Ped"', '"Ped "', 1))
    with pytest.raises(RsgError, match="all_agent_labels does not"):
        road_graphs.ingest("road", path)


def test_limits_are_refused(tmp_path):
    crowd = write_road(tmp_path / "a.json", {"v": video({1: [box(str(i)) for i in range(5001)]})})
    with pytest.raises(RsgError, match="frame 1 has 5001 agents"):
        road_graphs.build_graphs("road", crowd, window=1)
    with pytest.raises(RsgError, match="frame numbers"):
        road_graphs.ingest("road", write_road(tmp_path / "b.json", {"v": video({10**12: []})}))
    with pytest.raises(RsgError, match="No window fits"):
        road_graphs.build_graphs("road", crowd)


def test_damaged_bytes_never_crash_the_reader(tmp_path):
    frames = {n: [box("a", actions=[0]), box("b", 1, locations=[1])] for n in (1, 2, 3)}
    clean, rng, refused = write_road(tmp_path / "a.json", {"v": video(frames)}).read_bytes(), random.Random(0), 0
    for trial in range(150):
        content = bytearray(clean)
        content[rng.randrange(len(content))] = rng.choice(b'0123456789-e"{}[],x\xff')
        (path := tmp_path / f"{trial}.json").write_bytes(content)
        try:
            road_graphs.build_graphs("road", path, window=2, step=1)
        except RsgError as error:
            assert path.name in str(error)
            refused += 1
    assert 50 < refused < 150


def test_road_waymo_under_its_other_file_name(tmp_path):
    path = write_road(tmp_path / "raw/road_plus_plus_trainval_v1.0.json", {"v": video({1: [box("t")]}, ["train"])})
    assert len(agents_of(road_graphs.ingest("road-waymo", path.parent))) == 1
