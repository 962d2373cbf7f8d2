"""ROAD and ROAD-Waymo annotation files (Singh et al., 2022).

One pass over the mapped file finds each video's bytes; workers then decode one part at a time.
"""

import codecs
import mmap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from road_graphs.errors import RsgError, listing
from road_graphs.executors import Executor
from road_graphs.sources.json_files import decoding
from road_graphs.sources.road_videos import Labels, Part, Video, convert_part
from road_graphs.storage.tracks import Description, IngestOptions, PartWriter, SequenceInfo, divide_into_parts


class _VideoHeader(msgspec.Struct):
    frames: msgspec.Raw
    split_ids: list[str] | str = []
    numf: int = 0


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
    prefix: str
    frame_rate_hz: float
    where_to_get: str
    options = ()

    def files(self, path: Path) -> list[Path]:
        if path.is_file():
            return [path]
        for folder in (path, path / "road"):
            found = {file.name.lower(): file for file in sorted(folder.glob("*"))}
            # The highest version of each; the blank test file has no boxes and is passed over.
            newest = [
                max((name for name in found if Path(name).match(f"{self.prefix}_{kind}*.json")), default=None)
                for kind in ("trainval", "test")
            ]
            if any(newest):
                return [found[name] for name in newest if name]
        return []

    def read(self, files: list[Path], _: IngestOptions, writer: PartWriter, executor: Executor) -> Description:
        indexes = [_index(path) for path in files]
        labels = indexes[0].labels
        if any(index.labels.used() != labels.used() for index in indexes):
            raise RsgError(f"{listing(files)} use different label lists. Keep the files of one release together.")
        videos = sorted((video for index in indexes for video in index.videos), key=lambda video: video.name)
        if repeated := [name for name, count in Counter(video.name for video in videos).items() if count > 1]:
            raise RsgError(f"{listing(files)} both hold {listing(repeated)}. Pass one of them as --source.")
        parts = [
            Part(number, [videos[i] for i in members], self.frame_rate_hz, writer)
            for number, members in enumerate(divide_into_parts([video.frame_count for video in videos]))
        ]
        import pandas  # noqa: F401 (Arrow loads it on first use; once here is quicker than in every process)

        counts: Counter[str] = Counter()
        for part_counts in executor.map(convert_part, parts):
            counts.update(part_counts)
        return Description(
            synthetic=any(index.synthetic for index in indexes),
            class_names=labels.agent_labels,
            views={"camera": labels.feature_names()},
            frame_rate_hz=self.frame_rate_hz,
            counts=dict(counts),
            sequences=[
                SequenceInfo(video.name, part.number, video.splits, video.name)
                for part in parts
                for video in part.videos
            ],
        )


def _index(path: Path) -> _Index:
    if path.stat().st_size == 0:
        raise RsgError(f"{path} is empty. Download it again.")
    with path.open("rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    with decoding(path, "a ROAD annotation file"):
        start = len(codecs.BOM_UTF8) if bytes(mapped[:3]) == codecs.BOM_UTF8 else 0
        content = msgspec.json.decode(mapped[start:], type=_File)
    if not content.db:
        raise RsgError(f"{path} has no videos under 'db'. Check that it is the annotation file.")
    labels = Labels(*(getattr(content, field) for field in Labels.__struct_fields__))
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
    "road",
    12,
    "road_trainval_v1.0.json (and, if you have it, road_test_v1.0.json) from https://github.com/gurkirt/road-dataset",
)
ROAD_WAYMO = RoadSource(
    "road_waymo", 10, "road_waymo_trainval_v1.0.json from https://github.com/salmank255/Road-waymo-dataset"
)
