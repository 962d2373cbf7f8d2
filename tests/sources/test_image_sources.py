"""BDD100K and MOTChallenge."""

import json

import numpy as np
import pytest

import road_graphs
from road_graphs import IngestOptions, RsgError
from road_graphs.sources.boxes import BOX_FEATURES
from tests.helpers import agents_of

TRUTH = "1,1,11,21,20,40,1,1,1\n2,1,13,21,20,40,1,1,1\n2,2,51,1,50,20,0,3,1\n2,3,1,61,10,10,0,1,1\n"


@pytest.fixture
def video(tmp_path):
    for name, text in {
        "seqinfo.ini": "[Sequence]\nframeRate=25\nimWidth=100\nimHeight=200\nseqLength=3\n",
        "gt/gt.txt": TRUTH,
        "det/det.txt": "1,-1,12,21,20,40,0.9\n2,-1,14,21,20,40,0.8\n3,-1,70,150,9,9,0.7\n",
    }.items():
        (path := tmp_path / "train/MOT17-02-DPM" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "train/MOT17-02-DPM"


@pytest.mark.parametrize("text", [TRUTH, TRUTH.replace(",", " "), "frame,id\r\n" + TRUTH.replace(",", ";") + "\n\n"])
def test_mot_ground_truth(video, text):
    (video / "gt/gt.txt").write_text(text)
    tracks = road_graphs.ingest("mot", video.parent)
    agents, content = agents_of(tracks), tracks.manifest.content
    assert agents["label"].tolist() == ["pedestrian", "pedestrian", "car"]
    expected = [[0.2, 0.2, 0.2, 0.2], [0.22, 0.2, 0.2, 0.2], [0.75, 0.05, 0.5, 0.1]]
    np.testing.assert_allclose(agents[BOX_FEATURES], expected, atol=1e-6)
    assert (content.frame_rate_hz, content.counts["frames"], content.sequences[0].group) == (25, 3, "MOT17-02")


def test_mot_detections_and_a_missing_image_size(video):
    agents = agents_of(road_graphs.ingest("mot", video.parent, options=IngestOptions(detections=str(video.parent))))
    assert agents["is_clutter"].tolist() == [False, False, True]
    assert agents["track"].factorize()[0].tolist() == [0, 0, 1]
    (video / "seqinfo.ini").unlink()
    with pytest.raises(RsgError, match="--image-size"):
        road_graphs.ingest("mot", video)


def test_bdd100k_boxes_old_names_and_crowds(tmp_path, caplog):
    corners = {"x1": 0, "y1": 360, "x2": 640, "y2": 720}
    labels = [
        {"id": "a", "category": "bike", "box2d": corners},
        {"id": "b", "category": "car", "box2d": corners, "attributes": {"crowd": True}},
    ]
    (folder := tmp_path / "labels").mkdir()
    (folder / "v.json").write_text(json.dumps([{"videoName": "v", "frameIndex": n, "labels": labels} for n in (1, 0)]))
    (folder / "notes.txt").write_text("mine")
    agents = agents_of(road_graphs.ingest("bdd100k", folder))
    assert agents[["frame", "label", *BOX_FEATURES]].to_numpy().tolist() == [
        [n, "bicycle", 0.25, 0.75, 0.5, 0.5] for n in (0, 1)
    ]
    assert "notes.txt" in caplog.text


def test_real_bdd100k_has_every_box_of_its_file(real_data):
    path = real_data / "bdd100k/track_sample_anns.json"
    labels = [label for frame in json.loads(path.read_text()) for label in frame["labels"]]
    counts = road_graphs.ingest("bdd100k", path).manifest.content.counts
    assert counts["agents"] + counts["crowd_regions"] == len(labels)
    options = IngestOptions(detections=str(path))
    found = road_graphs.ingest("bdd100k", path, options=options).manifest.content.detected
    assert sum(boxes for boxes, _ in found.values()) == counts["agents"]
