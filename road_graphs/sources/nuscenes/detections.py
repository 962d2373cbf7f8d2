"""Detection and tracking submissions, in the nuScenes challenge format."""

import re
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from road_graphs.arrays import Array
from road_graphs.errors import RsgError
from road_graphs.limits import MAX_AGENTS_PER_FRAME
from road_graphs.sources.json_files import decoding
from road_graphs.sources.nuscenes.annotations import Boxes
from road_graphs.sources.nuscenes.keyframes import Keyframes
from road_graphs.sources.nuscenes.linking import link_boxes
from road_graphs.sources.nuscenes.tables import Table

# Submissions hold up to 500 boxes a sample, most of them noise with a score near 0.
DEFAULT_MIN_SCORE = 0.3
# The challenge allows an unknown velocity, and Python's `json` writes it as NaN, which is not JSON.
_NAN_VELOCITY = re.compile(r'"velocity"\s*:\s*\[[^\]N]*NaN[^\]]*\]')


class _Detection(msgspec.Struct, gc=False):
    translation: tuple[float, float, float]
    size: tuple[float, float, float]
    rotation: tuple[float, float, float, float]
    velocity: tuple[float | None, float | None] | None = None
    detection_name: str = ""
    detection_score: float = 1.0
    tracking_id: str | int | None = None
    tracking_name: str = ""
    tracking_score: float = 1.0


class _Submission(msgspec.Struct):
    results: dict[str, list[_Detection]]


def detected_boxes(
    path: Path, min_score: float | None, keyframes: Keyframes, counts: Counter[str]
) -> tuple[Boxes, Array]:
    """The submission's boxes, and which keyframes it covers."""
    with decoding(path, "a nuScenes submission"):
        text = path.read_text("utf-8-sig")
        results = msgspec.json.decode(_NAN_VELOCITY.sub('"velocity":null', text), type=_Submission).results
    keyframe_of = {token: row for row, token in enumerate(keyframes.samples.texts("token"))}
    if not results or not results.keys() & keyframe_of.keys():
        raise RsgError(f"{path} has no sample of {keyframes.samples.where}. Pass the matching tables as --source.")
    threshold = DEFAULT_MIN_SCORE if min_score is None else min_score
    covered = np.zeros(len(keyframe_of), bool)
    kept: list[tuple[int, str, _Detection]] = []
    for token, detections in results.items():
        if len(detections) > MAX_AGENTS_PER_FRAME:
            raise RsgError(f"{path}, sample {token!r} has over {MAX_AGENTS_PER_FRAME} boxes. Keep the best ones.")
        if token not in keyframe_of:
            counts["boxes_dropped_for_broken_links"] += len(detections)
            continue
        covered[keyframe_of[token]] = True
        good = [box for box in detections if min(box.detection_score, box.tracking_score) >= threshold]
        counts["boxes_dropped_for_low_scores"] += len(detections) - len(good)
        kept += [(keyframe_of[token], token, box) for box in good]
    kept.sort(key=lambda item: item[0])

    boxes = [box for _, _, box in kept]
    vectors = {
        field: pa.array([getattr(box, field) for box in boxes], pa.list_(pa.float64()))
        for field in ("translation", "size", "rotation")
    }
    records = Table(str(path), pa.table({"token": pa.array([item[1] for item in kept], pa.string()), **vectors}))
    keyframe = np.array([item[0] for item in kept], np.int64)
    kinds = np.array([(box.tracking_name or box.detection_name).strip() or "unnamed" for box in boxes], dtype=str)
    categories, category = np.unique(kinds, return_inverse=True)
    ids = np.array(["" if box.tracking_id is None else str(box.tracking_id) for box in boxes], dtype=object)
    loose = np.flatnonzero(ids == "")
    velocity = np.array([boxes[row].velocity or (None, None) for row in loose], float).reshape(-1, 2)
    position = records.numbers("translation", 3)[loose, :2]
    linked = link_boxes(keyframes, keyframe[loose], position, np.nan_to_num(velocity))
    ids[loose] = [f"linked-{number:06d}" for number in linked]
    counts["boxes_linked_into_tracks"] += len(loose)
    track_names, track = np.unique(ids.astype(str), return_inverse=True)
    return Boxes(records, keyframe, track, track_names.tolist(), category, categories.tolist()), covered
