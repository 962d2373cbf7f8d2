"""ROAD and ROAD-Waymo annotation files (Singh et al., 2022).

One pass over the mapped file finds each video's bytes; workers then decode one part at a time.
"""

import codecs
import mmap
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from road_graphs.errors import RsgError, listing
from road_graphs.sources.classes import ClassMap
from road_graphs.sources.conversion import Conversion
from road_graphs.sources.files import NOTHING, SYNTHETIC_NOTE, Found
from road_graphs.sources.interface import Reading
from road_graphs.sources.json_files import decoding
from road_graphs.sources.road_videos import Labels, Video, read_video
from road_graphs.storage.features import CAMERA_VIEW, Feature
from road_graphs.storage.tracks import Conventions, Description

_ALIASES = {"Ped": "pedestrian", "Cyc": "bicycle", "Mobike": "motorcycle", "MedVeh": "truck", "LarVeh": "truck"}


class _VideoHeader(msgspec.Struct):
    frames: msgspec.Raw
    split_ids: list[str] | str = []
    numf: int = 0


class _Results(msgspec.Struct):
    db: dict[str, _VideoHeader]
    synthetic: bool = False


class _File(Labels):
    db: dict[str, _VideoHeader]
    synthetic: bool = False


@dataclass(frozen=True)
class _Index:
    labels: Labels
    videos: list[Video]
    synthetic: bool


@dataclass(frozen=True)
class RoadSource:
    prefixes: tuple[str, ...]
    frame_rate_hz: float
    folds: list[str]
    where_to_get: str
    options = ()

    def files(self, path: Path) -> Found:
        if path.is_file():
            return Found({"0": path})
        for folder in (path, path / "road"):
            found = {file.name.lower(): file for file in sorted(folder.glob("*")) if file.suffix.lower() == ".json"}
            # The highest version of each; the blank test file has no boxes and is passed over.
            newest = [
                max((n for n in found if n.startswith(tuple(f"{p}_{kind}" for p in self.prefixes))), default=None)
                for kind in ("trainval", "test")
            ]
            if any(newest):
                files = {str(index): found[name] for index, name in enumerate(filter(None, newest))}
                return Found(files, [file for name, file in found.items() if name not in (*newest, SYNTHETIC_NOTE)])
        return NOTHING

    def detection_files(self, path: Path) -> Found:
        return Found({"0": path}) if path.is_file() else NOTHING

    def read(self, reading: Reading) -> Description:
        files = list(reading.files.values())
        indexes = [_index(path) for path in files]
        labels = indexes[0].labels
        if any(index.labels.used() != labels.used() for index in indexes):
            raise RsgError(f"{listing(files)} use different label lists. Keep the files of one release together.")
        videos = sorted((video for index in indexes for video in index.videos), key=lambda video: video.name)
        if repeated := [name for name, count in Counter(video.name for video in videos).items() if count > 1]:
            raise RsgError(f"{listing(files)} both hold {listing(repeated)}. Pass one of them as --source.")
        detected = {one.name: one for path in reading.detection_files.values() for one in _index(path, labels).videos}
        if strays := sorted(detected.keys() - {video.name for video in videos}):
            raise RsgError(f"{listing(files)} has no video {listing(strays, 3)}, but the detections do. Check both.")
        pairs = [(video, detected.get(video.name)) for video in videos if not detected or video.name in detected]
        conversion = Conversion(
            listing(files),
            ClassMap(labels.agent_labels),
            Conventions(window=4, stride=4, step=5, split_rule="road", folds=self.folds, class_aliases=_ALIASES),
            {"camera": [*CAMERA_VIEW, *(Feature(name, "flag") for name in labels.flag_names())]},
            reading.options,
            reading.writer,
            keeps_box_order=True,
        )
        frames, read = [video.frame_count for video, _ in pairs], partial(read_video, self.frame_rate_hz)
        description = conversion.of_each(pairs, frames, read, reading.executor)
        description.synthetic = any(index.synthetic for index in indexes)
        description.counts["videos_without_detections"] = len(videos) - len(pairs)
        return description


def _index(path: Path, labels: Labels | None = None) -> _Index:
    """A file of detections takes the annotations' `labels`."""
    if path.stat().st_size == 0:
        raise RsgError(f"{path} is empty. Download it again.")
    with path.open("rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    with decoding(path, "a ROAD annotation file"):
        start = len(codecs.BOM_UTF8) if bytes(mapped[:3]) == codecs.BOM_UTF8 else 0
        content: _File | _Results = msgspec.json.decode(mapped[start:], type=_Results if labels else _File)
    if not content.db:
        raise RsgError(f"{path} has no videos under 'db'. Check that it is the annotation file.")
    labels = labels or Labels(*(getattr(content, field) for field in Labels.__struct_fields__))
    for kind in ("agent", "action", "loc"):
        if strays := set(getattr(labels, f"{kind}_labels")) - set(getattr(labels, f"all_{kind}_labels")):
            raise RsgError(f"{path}: {kind}_labels has {listing(strays)}, but all_{kind}_labels does not. Correct it.")
    videos = [
        Video(
            name=name,
            splits=[header.split_ids] if isinstance(header.split_ids, str) else header.split_ids,
            frame_count=header.numf,
            path=path.resolve(),
            offset=_address(header.frames) - _address(mapped),
            size=len(header.frames),
            labels=labels,
        )
        for name, header in content.db.items()
    ]
    return _Index(labels, videos, content.synthetic)


def _address(view: memoryview | msgspec.Raw) -> int:
    """A `Raw` is a view into the buffer that was decoded, so addresses give its place in the file."""
    return int(np.frombuffer(view, np.uint8).ctypes.data)


ROAD = RoadSource(
    ("road",),
    12,
    ["1", "2", "3", "paper"],
    "road_trainval_v1.0.json (and, if you have it, road_test_v1.0.json) from https://github.com/gurkirt/road-dataset",
)
ROAD_WAYMO = RoadSource(
    ("road_waymo", "road_plus_plus"),
    10,
    [],
    "road_waymo_trainval_v1.0.json from https://github.com/salmank255/Road-waymo-dataset",
)
