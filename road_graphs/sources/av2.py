"""The Argoverse 2 Sensor dataset (Wilson et al., 2021), and detections in its submission format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array, lookup
from road_graphs.errors import RsgError, listing
from road_graphs.limits import MAX_FEATURE_MAGNITUDE
from road_graphs.sources.boxes import ego_columns, solid_columns
from road_graphs.sources.classes import ClassMap
from road_graphs.sources.clock import ticks, usual_interval
from road_graphs.sources.conversion import Conversion
from road_graphs.sources.files import Found, files_under, official_splits, one_for_each
from road_graphs.sources.geometry import Poses, rotation_matrices
from road_graphs.sources.interface import Reading
from road_graphs.sources.recordings import Recording, by_sequence, frame_table
from road_graphs.sources.table.formats import is_columnar, read_columnar
from road_graphs.storage.features import DETECTOR_SCORE, EGO_VIEW
from road_graphs.storage.tracks import ABSOLUTE_TIME, Conventions, Description, SequenceInfo

_CLASSES = ClassMap(
    """REGULAR_VEHICLE LARGE_VEHICLE BOX_TRUCK TRUCK TRUCK_CAB VEHICULAR_TRAILER BUS SCHOOL_BUS ARTICULATED_BUS
    RAILED_VEHICLE PEDESTRIAN OFFICIAL_SIGNALER BICYCLE BICYCLIST MOTORCYCLE MOTORCYCLIST WHEELED_DEVICE WHEELED_RIDER
    WHEELCHAIR STROLLER DOG ANIMAL""".split(),
    objects="""BOLLARD CONSTRUCTION_BARREL CONSTRUCTION_CONE SIGN STOP_SIGN MOBILE_PEDESTRIAN_CROSSING_SIGN
    MESSAGE_BOARD_TRAILER TRAFFIC_LIGHT_TRAILER""".split(),
)
_CONVENTIONS = Conventions(
    split_rule="official",
    class_aliases={"REGULAR_VEHICLE": "car", "VEHICULAR_TRAILER": "trailer", "RAILED_VEHICLE": "tram"}
    | dict.fromkeys(["BOX_TRUCK", "TRUCK_CAB"], "truck")
    | dict.fromkeys(["SCHOOL_BUS", "ARTICULATED_BUS"], "bus")
    | {"OFFICIAL_SIGNALER": "pedestrian", "BICYCLIST": "bicycle", "MOTORCYCLIST": "motorcycle"},
)
_KIND_OF_FILE = {
    "annotations.feather": "boxes",
    "annotations_with_ego.feather": "boxes",
    "city_SE3_egovehicle.feather": "poses",
}
_PLACE, _TURN, _SIZE = ["tx_m", "ty_m", "tz_m"], ["qw", "qx", "qy", "qz"], ["width_m", "length_m", "height_m"]
_BOX_COLUMNS = ["timestamp_ns", "category", *_PLACE, *_TURN, *_SIZE]
_USUAL_FRAMES = 156


@dataclass(frozen=True)
class _Log:
    name: str
    splits: list[str]
    poses: Path
    annotations: Path | None
    detections: pa.Table | None
    detections_path: str


class Av2Source:
    where_to_get = (
        "logs of the Argoverse 2 Sensor dataset (their two .feather files suffice) from https://www.argoverse.org"
    )
    options = ()

    def files(self, path: Path) -> Found:
        """`path` is a log, a split, or the folder of splits."""
        folder = path.parent if path.is_file() else path
        found = files_under(folder.resolve(), lambda f: f.name in _KIND_OF_FILE, ("sensors", "map", "calibration"))
        # A log that has both files of boxes has the same boxes in each.
        doubles = [f for f in found.files.values() if "ego." in f.name and f.with_name("annotations.feather").exists()]
        found = Found({name: f for name, f in found.files.items() if f not in doubles}, [*found.passed_over, *doubles])
        return one_for_each(found, lambda f: f"{f.parent.parent.name}/{f.parent.name}/{_KIND_OF_FILE[f.name]}")

    def detection_files(self, path: Path) -> Found:
        return files_under(path, is_columnar)

    def read(self, reading: Reading) -> Description:
        files, detections = reading.files, _detections(list(reading.detection_files.values()))
        folders = sorted({name.rpartition("/")[0] for name in files}, key=lambda folder: folder.split("/")[::-1])
        if lost := [folder for folder in folders if f"{folder}/poses" not in files]:
            raise RsgError(f"{reading.where} lacks city_SE3_egovehicle.feather for {listing(lost)}. Download it.")
        splits, where = official_splits([folder.split("/")[0] for folder in folders]), reading.options.detections or ""
        logs = [
            _Log(name, own, files[f"{folder}/poses"], files.get(f"{folder}/boxes"), detections.get(name), where)
            for folder, own in zip(folders, splits, strict=True)
            for name in [folder.split("/")[1]]
        ]
        if strays := sorted(detections.keys() - {one.name for one in logs}):
            raise RsgError(f"{reading.where} has no log {listing(strays, 3)}, but {where} does. Check both.")
        used = [one for one in logs if (one.detections is not None if where else one.annotations)]
        conversion = Conversion(
            reading.where, _CLASSES, _CONVENTIONS, {"ego": EGO_VIEW}, reading.options, reading.writer
        )
        description = conversion.of_each(used, [_USUAL_FRAMES] * len(used), _read_log, reading.executor)
        description.counts["logs_without_boxes"] = len(logs) - len(used)
        return description


def _read(path: Path, needed: Sequence[str]) -> pa.Table:
    table = pa.concat_tables(read_columnar(path))
    if missing := [name for name in needed if name not in table.column_names]:
        raise RsgError(f"{path} has no column {listing(missing)}. It is not in Argoverse 2's format.")
    if holes := [name for name in needed if table[name].null_count]:
        raise RsgError(f"{path} has empty cells in {listing(holes)}. Fill them in, or remove those rows.")
    if not pa.types.is_integer(table["timestamp_ns"].type):
        raise RsgError(f"{path}: timestamp_ns must be whole nanoseconds, but is {table['timestamp_ns'].type}.")
    return table.append_column("source_id", pa.array(np.arange(1, len(table) + 1)).cast(pa.string()))


def _detections(paths: Sequence[Path]) -> dict[str, pa.Table]:
    tables = [_read(path, ["log_id", "score", *_BOX_COLUMNS]) for path in paths]
    return by_sequence(pa.concat_tables(tables, promote_options="permissive"), "log_id") if tables else {}


def _numbers(table: pa.Table, names: Sequence[str], where: object) -> Array:
    try:
        values = np.column_stack([table[name].cast(pa.float64()).to_numpy() for name in names])
    except pa.ArrowException as error:
        raise RsgError(f"{where}: {listing(names)} must be numbers ({error}).") from error
    _check(table, ~(np.abs(values) < MAX_FEATURE_MAGNITUDE).all(axis=1), where, f"{listing(names)} must be finite")
    return values


def _check(table: pa.Table, bad: Array | np.bool_, where: object, problem: str) -> None:
    if bad.any():
        raise RsgError(f"{where}, row {table['source_id'][int(bad.argmax())]}: {problem}. Correct or remove it.")


def _poses(table: pa.Table, where: object) -> Poses:
    turns = _numbers(table, _TURN, where)
    _check(table, ~turns.any(axis=1), where, "its quaternion is zero")
    return Poses(_numbers(table, _PLACE, where), rotation_matrices(turns))


def _read_log(log: _Log) -> list[Recording]:
    counts: Counter[str] = Counter()
    annotations = None if log.annotations is None else _read(log.annotations, ["track_uuid", *_BOX_COLUMNS])
    tables = [table for table in (annotations, log.detections) if table is not None]
    times = np.unique(np.concatenate([table["timestamp_ns"].to_numpy().astype(np.int64) for table in tables]))
    if not len(times):
        return []
    poses = _read(log.poses, ["timestamp_ns", *_PLACE, *_TURN])
    pose_row = lookup(poses["timestamp_ns"].to_numpy().astype(np.int64), times)
    if (pose_row < 0).any():
        raise RsgError(f"{log.poses} has no pose at {times[pose_row.argmin()]} ns, where there are boxes. Check both.")
    ego, seconds = _poses(poses.take(pose_row), log.poses), (times - times[0]) / 1e9
    interval = usual_interval(np.diff(seconds)) if len(times) > 1 else None

    def boxes(table: pa.Table, where: object, is_detected: bool) -> pa.Table:
        is_ego = pc.equal(table["category"].cast(pa.string()), "EGO_VEHICLE").to_numpy()
        counts["rows_of_the_ego_vehicle"] += int(is_ego.sum())
        table = table.filter(~is_ego) if is_ego.any() else table
        frame_row = np.searchsorted(times, table["timestamp_ns"].to_numpy().astype(np.int64))
        from_ego, sizes = _poses(table, where), _numbers(table, _SIZE, where)
        _check(table, (sizes < 0).any(axis=1) & (not is_detected), where, "a size is negative")
        track = table["track_uuid"] if "track_uuid" in table.column_names else pa.nulls(len(table))
        identity = {"frame_row": frame_row, "track": track.cast(pa.string()), "source_id": table["source_id"]}
        score = {DETECTOR_SCORE.name: _numbers(table, ["score"], where)[:, 0]} if is_detected else {}
        solid = solid_columns(from_ego.placed_in(ego[frame_row]), from_ego, sizes)
        return pa.table(identity | {"category": table["category"].cast(pa.string())} | solid | score)

    return [
        Recording(
            [SequenceInfo(log.name, 0, log.splits, log.name, interval and 1 / interval)],
            frame_table(ticks(seconds, interval or 1), seconds, {ABSOLUTE_TIME: times / 1e9, **ego_columns(ego)}),
            None if annotations is None else boxes(annotations, log.annotations, is_detected=False),
            None if log.detections is None else boxes(log.detections, log.detections_path, is_detected=True),
            counts=counts,
        )
    ]
