"""MOTChallenge text files (Milan et al., 2016): ground truth, detections and trackers' results."""

import configparser
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from road_graphs.errors import RsgError, listing
from road_graphs.limits import MAX_FRAMES_PER_FILE
from road_graphs.sources.boxes import pixel_box_features
from road_graphs.sources.classes import ClassMap
from road_graphs.sources.conversion import Conversion
from road_graphs.sources.files import Found, files_under, one_for_each
from road_graphs.sources.interface import Reading
from road_graphs.sources.recordings import Recording, frame_table
from road_graphs.sources.text_lines import Lines, read_text
from road_graphs.storage.features import CAMERA_VIEW, DETECTOR_SCORE
from road_graphs.storage.tracks import Conventions, Description, IngestOptions, SequenceInfo

# In the order of their ids, from 1.
_AGENTS = "pedestrian person_on_vehicle car bicycle motorbike non_motorized_vehicle static_person".split()
_OBJECTS = "distractor occluder occluder_on_the_ground occluder_full reflection crowd".split()
_CONVENTIONS = Conventions(class_aliases={"motorbike": "motorcycle", "static_person": "pedestrian"})
_DETECTOR_SUFFIX = re.compile(r"-(DPM|FRCNN|SDP)$")  # MOT17 has each video three times.
_INFO = "seqinfo.ini"
_USUAL_FRAMES = 750
_FIELDS_WITH_A_CLASS = (8, 9)  # Ten fields end in a world position instead.


@dataclass(frozen=True)
class _Video:
    name: str
    info: Path | None
    boxes: Path | None
    results: Path | None


class MotSource:
    where_to_get = "sequences with gt/gt.txt and seqinfo.ini, or a text file for each, from https://motchallenge.net"
    options = ("fps", "image_size")

    def files(self, path: Path) -> Found:
        found = _text_files(path.resolve(), other_folder="det")
        infos = {name: info for name, file in found.files.items() if (info := _folder_of(file) / _INFO).is_file()}
        if path.is_dir():  # A test sequence has no ground truth, but its detections need its rate and size.
            listed = [file for file in found.passed_over if file.name == _INFO and file not in infos.values()]
            infos |= {file.parent.name: file for file in listed}
        files = {f"{n}/boxes": file for n, file in found.files.items()} | {f"{n}/info": f for n, f in infos.items()}
        return Found(files, [file for file in found.passed_over if file.name != _INFO])

    def detection_files(self, path: Path) -> Found:
        found = _text_files(path.resolve(), other_folder="gt")
        return Found(found.files, [file for file in found.passed_over if file.name != _INFO])

    def read(self, reading: Reading) -> Description:
        files, results = reading.files, dict(reading.detection_files)
        known = {name.rpartition("/")[0] for name in files}
        if len(known) == len(results) == 1:
            results = dict(zip(known, results.values(), strict=True))
        if strays := sorted(results.keys() - known):
            raise RsgError(f"{reading.where} has no sequence {listing(strays)}, but the detections do. Check both.")
        names = sorted(results or (name for name in known if f"{name}/boxes" in files))
        videos = [_Video(n, files.get(f"{n}/info"), files.get(f"{n}/boxes"), results.get(n)) for n in names]
        classes, views = ClassMap(_AGENTS, objects=_OBJECTS), {"camera": CAMERA_VIEW}
        conversion = Conversion(reading.where, classes, _CONVENTIONS, views, reading.options, reading.writer)
        read = partial(_read_video, reading.options)
        description = conversion.of_each(videos, [_USUAL_FRAMES] * len(videos), read, reading.executor)
        description.counts["sequences_without_boxes"] = len(known) - len(videos)
        return description


def _text_files(path: Path, other_folder: str) -> Found:
    found = files_under(path, lambda file: file.suffix.lower() in (".txt", ".csv"), ("img1", "seqmaps", other_folder))
    return one_for_each(found, lambda file: _folder_of(file).name if file.stem in ("gt", "det") else file.stem)


def _folder_of(file: Path) -> Path:
    return file.parent.parent if file.parent.name in ("gt", "det") else file.parent


def _read_video(options: IngestOptions, video: _Video) -> list[Recording]:
    rate, size, length = _rate_size_and_length(video, options)
    (boxes, ignored), (results, _) = (
        _boxes(Lines.read(path, "frame id left top width height"), size, path is video.results)
        if path
        else (None, None)
        for path in (video.boxes, video.results)
    )
    ends = [table["frame_row"].to_numpy().max(initial=0) for table in (boxes, ignored, results) if table is not None]
    numbers = np.arange(max(length, *ends) + 1)
    starts_at_0 = any((table["frame_row"].to_numpy() == 0).any() for table in (boxes, results) if table is not None)
    first = 0 if starts_at_0 or len(numbers) == 1 else 1
    boxes, results, ignored = (
        None if table is None else table.set_column(0, "frame_row", [(table["frame_row"].to_numpy() - first).clip(0)])
        for table in (boxes, results, ignored)
    )
    sequence = SequenceInfo(video.name, 0, [], _DETECTOR_SUFFIX.sub("", video.name), rate)
    frames = frame_table(numbers[first:], (numbers[first:] - first) / rate)
    counts = Counter(boxes_marked_to_ignore=0 if ignored is None else len(ignored))
    return [Recording([sequence], frames, boxes, results, ignored, counts)]


def _rate_size_and_length(video: _Video, options: IngestOptions) -> tuple[float, tuple[int, int], int]:
    if video.info is None:
        if options.fps and options.image_size:
            return options.fps, options.image_size, 0
        raise RsgError(
            f"{video.boxes or video.results} has no {_INFO} beside it. Add one, or pass --fps and --image-size."
        )
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(read_text(video.info))
        info = parser[parser.sections()[0]]
        rate = options.fps or float(info["frameRate"])
        size = options.image_size or (int(info["imWidth"]), int(info["imHeight"]))
        length = int(info.get("seqLength", "0"))
        if not (0 < rate < np.inf and min(size) > 0 and 0 <= length <= MAX_FRAMES_PER_FILE):
            raise ValueError("a value is out of range")
    except (configparser.Error, LookupError, ValueError) as error:
        raise RsgError(f"{video.info} needs a usable frameRate, imWidth and imHeight ({error}). Correct it.") from error
    return rate, size, length


def _boxes(lines: Lines, image_size: tuple[int, int], is_detected: bool) -> tuple[pa.Table, pa.Table]:
    """The boxes, and those that the ground truth marks to be ignored."""
    frame, values = lines.whole_numbers(0, "frame", highest=MAX_FRAMES_PER_FILE), lines.numbers(2, 6)
    corner, size, confidence, class_id = values[:, :2] - 1, values[:, 2:4], values[:, 4], values[:, 5]
    lines.check((size < 0).any(axis=1) & (not is_detected), "its width or height is negative")
    has_class = np.isin(lines.widths, _FIELDS_WITH_A_CLASS) & (class_id >= 1)
    ids, category = np.unique(np.where(has_class, class_id, 1).astype(np.int64), return_inverse=True)
    names = dict(enumerate(_AGENTS + _OBJECTS, 1))
    columns = {
        "frame_row": frame,
        "track": lines.track_ids(1),
        "category": pa.array([names.get(one, f"class_{one}") for one in ids.tolist()], pa.string()).take(category),
        "source_id": lines.source_ids(),
        **pixel_box_features(np.hstack([corner, corner + size]), image_size),
    }
    is_given = ~np.isnan(confidence) & (confidence != -1)
    # Ground truth has a flag in place of a confidence. It is 0 for every other class too, and those are real agents.
    is_score = is_given.any() and (is_detected or not np.isin(confidence[is_given], (0, 1)).all())
    if is_score:
        columns[DETECTOR_SCORE.name] = confidence
    is_ignored = (confidence == 0) & (ids[category] == 1) & (not is_score)
    return pa.table(columns).filter(~is_ignored), pa.table(columns).filter(is_ignored)
