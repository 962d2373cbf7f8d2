"""nuScenes tables to tracks. Needs no images, point clouds or maps."""

from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from road_graphs.arrays import Array, offsets
from road_graphs.errors import RsgError, listing
from road_graphs.executors import usable_cores
from road_graphs.sources.boxes import ego_columns
from road_graphs.sources.conversion import Conversion, Summary
from road_graphs.sources.files import NOTHING, Found
from road_graphs.sources.interface import Reading
from road_graphs.sources.nuscenes.annotations import Boxes, annotated_boxes
from road_graphs.sources.nuscenes.classes import CLASSES
from road_graphs.sources.nuscenes.detections import Submission
from road_graphs.sources.nuscenes.keyframes import Keyframes, read_keyframes
from road_graphs.sources.nuscenes.official_splits import split_ids
from road_graphs.sources.nuscenes.tables import ANNOTATION_TABLES, COLUMNS, TableFiles, Tables
from road_graphs.sources.recordings import Recording, joined
from road_graphs.storage.features import CAMERA_VIEW, EGO_VIEW
from road_graphs.storage.tracks import ABSOLUTE_TIME, Conventions, Description, SequenceInfo, divide_into_parts

_PREFERRED_VERSIONS = ("v1.0-trainval", "v1.0-mini")
_MAX_DEPTH = 3  # A T4 set's tables lie in <id>/<version>/annotation.
_SETS_PER_PART = 20
_MAX_THREADS = 4  # Each holds one part's corners in memory.


@dataclass(frozen=True)
class _Set:
    """One set of tables."""

    keyframes: Keyframes
    annotations: Boxes | None
    detections: Boxes | None
    annotated: Array
    sequences: list[SequenceInfo]
    counts: Counter[str]
    synthetic: bool

    @property
    def frame_counts(self) -> Array:
        return np.bincount(self.keyframes.scene, minlength=len(self.sequences))

    def recording(self, scenes: range) -> Recording:
        keyframes = self.keyframes
        start, stop = offsets(self.frame_counts)[[scenes.start, scenes.stop]]
        ego_row = keyframes.ego_row[start:stop]
        frames = {
            "sequence": keyframes.scene[start:stop] - scenes.start,
            "frame": keyframes.frame[start:stop],
            "timestamp_s": keyframes.timestamp_s[start:stop],
            "annotated": self.annotated[start:stop],
            ABSOLUTE_TIME: keyframes.absolute_time_s[start:stop],
            **{name: np.where(ego_row < 0, np.nan, pose) for name, pose in ego_columns(keyframes.ego[ego_row]).items()},
        }
        annotations, detections = (
            None if one is None else one.between(start, stop, keyframes) for one in (self.annotations, self.detections)
        )
        counts = self.counts.copy() if scenes.start == 0 else Counter()
        if (boxes := annotations if detections is None else detections) is not None:
            areas = boxes["length_m"].to_numpy() * boxes["width_m"].to_numpy()
            counts["boxes_kept_with_zero_size"] += int((areas == 0).sum())
        sequences = self.sequences[scenes.start : scenes.stop]
        return Recording(sequences, pa.table(frames), annotations, detections, counts=counts, synthetic=self.synthetic)


class NuScenesSource:
    where_to_get = (
        "the metadata of v1.0-mini or v1.0-trainval (the folder of JSON tables) from https://www.nuscenes.org/download"
    )
    options = ()

    def files(self, path: Path) -> Found:
        """`path` is the dataroot, the version folder, or a folder of several sets such as T4's."""
        depths = (sorted(path.glob("*/" * depth + "scene.json")) for depth in range(_MAX_DEPTH + 1))
        shallowest = next(filter(None, depths), [])
        if shallowest and shallowest[0].parent.parent != path and shallowest[0].parent != path:
            shallowest = sorted({*shallowest, *path.glob("*/" * _MAX_DEPTH + "scene.json")})
        folders = [file.parent for file in shallowest]
        chosen = [path / name for name in _PREFERRED_VERSIONS if path / name in folders][:1] or folders
        files: dict[str, Path] = {}
        for folder in chosen:
            tables = {name: folder / f"{name}.json" for name in COLUMNS}
            optional = () if tables["sample_annotation"].exists() else ANNOTATION_TABLES
            if missing := [file.name for name, file in tables.items() if not file.is_file() and name not in optional]:
                raise RsgError(f"{folder} lacks {listing(missing)}. Unpack all of {self.where_to_get}.")
            prefix = folder.relative_to(path).as_posix().removesuffix("/annotation") if len(chosen) > 1 else ""
            files |= {f"{prefix}/{name}": file for name, file in tables.items() if name not in optional}
        return Found(files, [folder for folder in folders if folder not in chosen])

    def detection_files(self, path: Path) -> Found:
        return Found({"submission": path}) if path.is_file() else NOTHING

    def read(self, reading: Reading) -> Description:
        folders = {name.rpartition("/")[0]: path.parent for name, path in reading.files.items()}
        return convert({name: partial(TableFiles, folder) for name, folder in folders.items()}, reading)


def convert(sets: Mapping[str, Callable[[], Tables]], reading: Reading) -> Description:
    submission = Submission.read(*reading.detection_files.values()) if reading.detection_files else None
    first, *others = sets.values()
    where = f"the sample_annotation.json of {reading.where}" if submission is None and not others else reading.where
    views, conventions = {"ego": EGO_VIEW, "camera": CAMERA_VIEW}, Conventions(split_rule="official")
    conversion = Conversion(where, CLASSES, conventions, views, reading.options, reading.writer)
    # Threads suffice here: parsing and the array maths both release the interpreter.
    with ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS)) as pool:
        if others:
            read = list(pool.map(lambda tables: _read_set(tables(), submission), sets.values()))
            read = _with_distinct_names(dict(zip(sets, read, strict=True)))
            parts = [read[start : start + _SETS_PER_PART] for start in range(0, len(read), _SETS_PER_PART)]
            makers = [partial(_whole, part) for part in parts]
        else:
            read = [_read_set(first(), submission)]
            makers = [partial(read[0].recording, part) for part in divide_into_parts(read[0].frame_counts.tolist())]
        summaries = list(pool.map(lambda part: conversion.write_part(part[0], part[1]()), enumerate(makers)))
    if submission is not None:
        if not any(one.annotated.any() for one in read):
            raise RsgError(f"{submission.path} has no sample of {reading.where}. Pass the matching tables as --source.")
        placed = sum(len(one.detections.keyframe) for one in read if one.detections)
        summaries.append(Summary(counts=Counter(boxes_dropped_for_broken_links=max(len(submission) - placed, 0))))
    return conversion.described(summaries)


def _whole(sets: list[_Set]) -> Recording:
    return joined([one.recording(range(len(one.sequences))) for one in sets])


def _with_distinct_names(sets: Mapping[str, _Set]) -> list[_Set]:
    """Sets that were made apart may use one scene name. Such scenes are told apart by their folders."""
    uses = Counter(sequence.name for one in sets.values() for sequence in one.sequences)
    for folder, one in sets.items():
        one.sequences[:] = [replace(s, name=f"{folder}/{s.name}") if uses[s.name] > 1 else s for s in one.sequences]
    return list(sets.values())


def _read_set(tables: Tables, submission: Submission | None) -> _Set:
    with ThreadPoolExecutor(1) as beside:
        records = beside.submit(tables.read, "sample_annotation")
        keyframes = read_keyframes(tables)
    counts = Counter(samples_dropped_for_broken_links=keyframes.samples_without_scene)
    annotations = annotated_boxes(tables, records.result(), keyframes, counts)
    detections, covered = submission.within(keyframes) if submission is not None else (None, True)
    intervals = np.diff(keyframes.timestamp_s)[keyframes.frame[1:] > 0]
    rate, names = float(1 / np.median(intervals)) if len(intervals) else None, keyframes.scene_names
    return _Set(
        keyframes,
        annotations,
        detections,
        annotated=covered & (keyframes.ego_row >= 0),
        sequences=[
            SequenceInfo(name, 0, splits, log, rate)
            for name, splits, log in zip(names, split_ids(names), keyframes.scene_logs, strict=True)
        ],
        counts=counts,
        synthetic=any(tables.read("log").rows["synthetic"].to_pylist()),
    )
