"""A table's sequences and frames: their times in seconds, their rates and their splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NoReturn

import numpy as np
import pyarrow as pa

from road_graphs.arrays import Array, offsets, run_starts
from road_graphs.errors import RsgError
from road_graphs.limits import MAX_FRAME_NUMBER
from road_graphs.sources import clock
from road_graphs.sources.table.scan import LATITUDE, Scan, one_row_a_frame
from road_graphs.storage.columns import codes_and_names, with_columns
from road_graphs.storage.tracks import ABSOLUTE_TIME, EGO_POSE, TICK, IngestOptions, SequenceInfo

_INTERVALS_FOR_A_RATE = 5  # A sequence with fewer may just have gaps, and takes the table's rate.
_LONGEST_INTERVAL_S = 60


@dataclass(frozen=True)
class Timeline:
    sequences: list[SequenceInfo]
    frames: pa.Table
    """As a recording has them, with each frame's `key` and any `LATITUDE`."""
    key: str
    """The column that says which frame a row is in."""
    time_units: list[str]
    """Of each scan's timestamps."""
    frame_unit: int

    @property
    def frame_counts(self) -> Array:
        return np.bincount(self.frames["sequence"].to_numpy())

    def keys_of(self, rows: pa.Table, scan: int) -> Array:
        values: Array = rows[self.key].to_numpy()
        return values if self.key == "frame" else _in_seconds(values, self.time_units[scan])


def timeline_of(scans: Sequence[Scan], options: IngestOptions, where: str) -> Timeline:
    key = "frame" if all(scan.layout.has("frame") for scan in scans) else "timestamp"
    tables, units = [], []
    for scan in scans:
        frames = _in_order(one_row_a_frame(pa.concat_tables(scan.frames), scan.key), scan.key)
        if key not in frames.column_names:
            raise RsgError(f"{where} and its detections must both have frame numbers, or both timestamps.")
        units.append(_time_unit(scan, frames))
        if "timestamp" in frames.column_names:
            frames = with_columns(frames, {"timestamp": _in_seconds(frames["timestamp"].to_numpy(), units[-1])})
        tables.append(frames)
    frames = _in_order(one_row_a_frame(pa.concat_tables(tables, promote_options="default"), key), key)
    sequence, names = codes_and_names(frames["sequence"])
    keys, bounds = frames[key].to_numpy(), offsets(np.bincount(sequence))

    def refuse(bad: Array, problem: str) -> NoReturn:
        row = int(bad.argmax())
        raise RsgError(f"{where}, sequence {names[sequence[row]]!r}, {key} {keys[row]:.16g}: {problem}.")

    absolute = keys / options.fps if options.fps else _filled(frames["timestamp"].to_numpy(), keys, bounds)
    seconds, follows = np.round(absolute - absolute[bounds[sequence]], 6), ~run_starts(sequence)
    intervals = np.diff(seconds, prepend=0)
    if (bad := np.isnan(seconds) | (follows & (intervals <= 0))).any():
        refuse(bad, "its timestamp is no later than the previous frame's. Correct it, or use --fps")
    usual = clock.usual_interval(intervals[follows]) if follows.any() else None
    if usual and usual > _LONGEST_INTERVAL_S:
        refuse(follows, f"frames are {usual:g} s apart. Check the timestamps' unit, or use --fps")
    own_intervals = [
        clock.usual_interval(intervals[start + 1 : stop]) if stop - start > _INTERVALS_FOR_A_RATE else usual
        for start, stop in pairwise(bounds)
    ]
    ticks = np.concatenate(
        [clock.ticks(seconds[a:b], own or 1) for (a, b), own in zip(pairwise(bounds), own_intervals, strict=True)]
    )
    if (ticks > MAX_FRAME_NUMBER).any():
        refuse(ticks > MAX_FRAME_NUMBER, "it is years after the sequence's first frame. Check the timestamps")

    numbers = keys.astype(np.int64) if key == "frame" else ticks
    columns = {"sequence": sequence, "frame": numbers.astype(np.int32), "timestamp_s": seconds, "key": keys}
    columns |= {"annotated": np.ones(len(keys), bool)} | ({} if options.fps else {ABSOLUTE_TIME: absolute})
    if (numbers - numbers[bounds[sequence]] != ticks).any():
        columns[TICK] = ticks.astype(np.int32)
    columns |= {name: frames[name].to_numpy() for name in EGO_POSE if name in frames.column_names}
    if LATITUDE in frames.column_names:
        columns[LATITUDE] = np.fmin.reduceat(frames[LATITUDE].to_numpy(), bounds[:-1])[sequence]
    splits, logs = _splits_and_logs(scans, names, where)
    sequences = [
        SequenceInfo(name, 0, splits[name], logs[name], own and 1 / own)
        for name, own in zip(names, own_intervals, strict=True)
    ]
    unit = round(clock.usual_interval(np.diff(numbers, prepend=0)[follows])) if TICK in columns else 1
    return Timeline(sequences, pa.table(columns), key, units, unit)


def _in_order(frames: pa.Table, key: str) -> pa.Table:
    return frames.sort_by([("sequence", "ascending"), (key, "ascending")])


def _in_seconds(times: Array, unit: str) -> Array:
    return np.round(times / clock.units_a_second(unit), 6)


def _time_unit(scan: Scan, frames: pa.Table) -> str:
    if scan.has_clock_times or "timestamp" not in frames.column_names:
        return "s"
    if (named := scan.layout.unit("timestamp")) in ("s", "ms", "us", "ns"):
        return named
    times = frames["timestamp"].to_numpy()
    intervals = np.diff(times)[~run_starts(codes_and_names(frames["sequence"])[0])[1:]]
    return clock.likely_unit(
        times.min(), clock.usual_interval(intervals[intervals > 0]) if (intervals > 0).any() else None
    )


def _filled(times: Array, frame_numbers: Array, bounds: Array) -> Array:
    """Frames that only the detections have, if those give no times, take theirs from the frames around them."""
    if not np.isnan(times).any():
        return times
    times = times.copy()
    for own, numbers in ((times[a:b], frame_numbers[a:b]) for a, b in pairwise(bounds)):
        if (is_known := ~np.isnan(own)).sum() > 1:
            slope, known = np.ptp(own[is_known]) / np.ptp(numbers[is_known]), numbers[is_known]
            own[:] = np.interp(numbers, known, own[is_known]) + slope * (numbers - numbers.clip(known[0], known[-1]))
    return times


def _splits_and_logs(
    scans: Sequence[Scan], names: list[str], where: str
) -> tuple[dict[str, list[str]], dict[str, str]]:
    found: dict[str, dict[str, set[str]]] = {column: {name: set() for name in names} for column in ("split", "log")}
    for row in (row for scan in scans for table in scan.groups for row in table.to_pylist()):
        for column in [column for column in found if row.get(column) is not None]:
            found[column][row["sequence"]].add(row[column])
    splits, logs = found["split"], found["log"]
    has_splits = any(splits.values())
    for name in names:
        if len(splits[name]) > 1:
            problem = "it is in two splits, so neighbouring frames would leak. Give each sequence one split"
        elif has_splits and not splits[name]:
            problem = "it has no split, but others have. Give one to all or to none"
        elif len(logs[name]) > 1:
            problem = "it is in two logs. Give each sequence a name of its own"
        else:
            continue
        raise RsgError(f"{where}, sequence {name!r}: {problem}.")
    return {name: list(splits[name]) for name in names}, {name: min(logs[name], default=name) for name in names}
