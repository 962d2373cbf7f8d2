"""BDD100K's box tracking labels (Yu et al., 2020), and results in the same Scalabel format."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from road_graphs.errors import RsgError, listing
from road_graphs.executors import Executor
from road_graphs.limits import MAX_FRAME_NUMBER
from road_graphs.sources.boxes import pixel_box_features
from road_graphs.sources.classes import ClassMap
from road_graphs.sources.conversion import Conversion
from road_graphs.sources.files import Found, files_under, official_splits
from road_graphs.sources.interface import Reading
from road_graphs.sources.json_files import decoding
from road_graphs.sources.recordings import Recording, by_sequence, frame_table
from road_graphs.storage.columns import with_columns
from road_graphs.storage.features import CAMERA_VIEW, DETECTOR_SCORE
from road_graphs.storage.tracks import Conventions, Description, IngestOptions, SequenceInfo

_CLASSES = ClassMap(
    "car,truck,bus,train,trailer,other vehicle,pedestrian,rider,other person,motorcycle,bicycle".split(","),
    merged={"person": "pedestrian", "motor": "motorcycle", "bike": "bicycle"},  # The first release's names.
    objects=["traffic light", "traffic sign"],
)
_FRAME_RATE_HZ = 5.0
_USUAL_FRAMES = 200
_IMAGE_SIZE = (1280, 720)


class _Corners(msgspec.Struct, gc=False):
    x1: float
    y1: float
    x2: float
    y2: float


class _Attributes(msgspec.Struct, gc=False):
    crowd: bool = False


class _Label(msgspec.Struct, gc=False):
    category: str
    id: str | int | None = None
    box2d: _Corners | None = None
    score: float | None = None
    attributes: _Attributes | None = None


class _Frame(msgspec.Struct, gc=False, rename="camel"):
    video_name: str
    frame_index: int
    labels: list[_Label] | None = None


class _Dataset(msgspec.Struct):
    frames: list[_Frame]


@dataclass(frozen=True)
class _Video:
    frames: list[int]
    boxes: pa.Table | None


class Bdd100kSource:
    where_to_get = "the MOT 2020 labels (box_track_20) from https://doc.bdd100k.com"
    options = ("fps", "image_size")

    def files(self, path: Path) -> Found:
        return files_under(path, lambda file: file.suffix.lower() == ".json", unopened=("images",))

    detection_files = files

    def read(self, reading: Reading) -> Description:
        options, paths = reading.options, list(reading.files.values())
        detected = _detected_videos(reading.detection_files, options, reading.executor)
        splits = official_splits([Path(name).parent.name for name in reading.files])
        # A video's own file is named after it. Any other file may hold any video.
        items = [
            (path, own, {path.stem: detected[path.stem]} if path.stem in detected else detected)
            for path, own in zip(paths, splits, strict=True)
        ]
        conventions = Conventions(split_rule="official")
        conversion = Conversion(reading.where, _CLASSES, conventions, {"camera": CAMERA_VIEW}, options, reading.writer)
        described = conversion.of_each(items, [_USUAL_FRAMES] * len(items), partial(_read, options), reading.executor)
        if strays := sorted(detected.keys() - {sequence.name for sequence in described.sequences}):
            raise RsgError(f"{reading.where} has no video {listing(strays, 3)}, but the detections do. Check both.")
        return described


def _detected_videos(files: Mapping[str, Path], options: IngestOptions, executor: Executor) -> dict[str, _Video]:
    found = executor.map(partial(_videos, options), list(files.values()))
    if repeated := [name for name, count in Counter(chain.from_iterable(found)).items() if count > 1]:
        raise RsgError(f"{options.detections} holds {listing(repeated, 3)} more than once. Name one set of results.")
    return {name: video for videos in found for name, video in videos.items()}


def _read(options: IngestOptions, item: tuple[Path, list[str], dict[str, _Video]]) -> list[Recording]:
    (path, splits, detected), recordings, rate = item, [], options.fps or _FRAME_RATE_HZ
    for name, video in sorted(_videos(options, path).items()):
        results = detected.get(name, _Video([], None))
        numbers = np.unique(video.frames + results.frames)
        boxes, found = (
            None if table is None else with_columns(table, {"frame_row": np.searchsorted(numbers, table["frame"])})
            for table in (video.boxes, results.boxes)
        )
        crowds = None if boxes is None else boxes.filter(boxes["is_crowd"])
        covered = np.full(len(numbers), name in detected or not options.detections)
        recordings.append(
            Recording(
                [SequenceInfo(name, 0, splits, name, rate)],
                frame_table(numbers, (numbers - numbers[0]) / rate, {"annotated": covered}),
                None if boxes is None else boxes.filter(~boxes["is_crowd"].to_numpy()),
                found,
                crowds,
                Counter(crowd_regions=0 if crowds is None else len(crowds)),
            )
        )
    return recordings


def _videos(options: IngestOptions, path: Path) -> dict[str, _Video]:
    with decoding(path, "a BDD100K tracking file (a list of frames with videoName and frameIndex)"):
        content = msgspec.json.decode(path.read_text("utf-8-sig"), type=list[_Frame] | _Dataset)
    frames: list[_Frame] = content if isinstance(content, list) else content.frames
    numbers: dict[str, list[int]] = {}
    for frame in frames:
        if not 0 <= frame.frame_index <= MAX_FRAME_NUMBER:
            raise RsgError(f"{path}: frameIndex {frame.frame_index} is not from 0 to {MAX_FRAME_NUMBER}. Renumber it.")
        numbers.setdefault(frame.video_name, []).append(frame.frame_index)
    by_frame = [[label for label in frame.labels or () if label.box2d] for frame in frames]
    labels, owner = list(chain.from_iterable(by_frame)), np.repeat(np.arange(len(frames)), list(map(len, by_frame)))
    values = chain.from_iterable(map(msgspec.structs.astuple, map(attrgetter("box2d"), labels)))
    corners = np.fromiter(values, np.float64, 4 * len(labels)).reshape(-1, 4)
    is_reversed = (corners[:, 2:] < corners[:, :2]).any(axis=1)
    if is_reversed.any() and not options.detections:
        frame = frames[owner[is_reversed.argmax()]]
        raise RsgError(
            f"{path}, video {frame.video_name!r}, frame {frame.frame_index}: a box is not ordered x1, y1, x2, y2. "
            "Correct or remove it."
        )
    ids = [None if label.id in (None, -1, "-1", "") else str(label.id) for label in labels]
    columns = {
        "video": pa.array([frame.video_name for frame in frames], pa.string()).take(owner),
        "frame": np.array([frame.frame_index for frame in frames], np.int64)[owner],
        "track": pa.array(ids, pa.string()),
        "category": pa.array([label.category.strip() for label in labels], pa.string()),
        "is_crowd": np.array([bool(label.attributes and label.attributes.crowd) for label in labels], bool),
        "source_id": pa.array(np.arange(1, len(labels) + 1)).cast(pa.string()),
        **pixel_box_features(corners, options.image_size or _IMAGE_SIZE),
    }
    scores = pa.array(map(attrgetter("score"), labels), pa.float64())
    if scores.null_count < len(scores):
        columns[DETECTOR_SCORE.name] = scores
    boxes = by_sequence(pa.table(columns), "video")
    return {name: _Video(own, boxes.get(name)) for name, own in numbers.items()}
