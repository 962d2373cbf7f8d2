"""Track tables to tracks, in two passes, so that a table need not fit in memory."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array, offsets, pair_keys, previous_in_group
from road_graphs.errors import RsgError, listing
from road_graphs.executors import usable_cores
from road_graphs.sources.classes import ClassMap, folded
from road_graphs.sources.conversion import Conversion, Summary
from road_graphs.sources.files import Found, files_under
from road_graphs.sources.interface import Reading
from road_graphs.sources.recordings import Recording
from road_graphs.sources.table.formats import is_table
from road_graphs.sources.table.layout import EGO
from road_graphs.sources.table.measurements import Measurements
from road_graphs.sources.table.scan import LATITUDE, Scan, scan
from road_graphs.sources.table.spellings import plain_name
from road_graphs.sources.table.timeline import Timeline, timeline_of
from road_graphs.storage.columns import codes_and_names, codes_in, named, with_columns
from road_graphs.storage.features import PLACEMENT_ROLES, Feature
from road_graphs.storage.prediction_files import is_prediction_output
from road_graphs.storage.publishing import scratch_folder
from road_graphs.storage.tracks import Conventions, Description, IngestOptions, divide_into_parts

_MAX_THREADS = 4  # Each holds one part in memory.
_GEOMETRY = ("size", "speed", *PLACEMENT_ROLES)


class TableSource:
    where_to_get = "a CSV, Parquet or Feather table with the columns sequence, frame, track and numeric features"
    options = ("columns", "features", "roles", "fps", "image_size")

    def files(self, path: Path) -> Found:
        return (
            Found({"": path})
            if path.is_file()
            else files_under(path, lambda file: is_table(file) and not is_prediction_output(file))
        )

    detection_files = files

    def read(self, reading: Reading) -> Description:
        options, where = reading.options, reading.where
        with scratch_folder(reading.writer.folder) as scratch:
            scans = [scan(reading.files, options, scratch / "annotations", is_detected=False)]
            if reading.detection_files:
                scans.append(scan(reading.detection_files, options, scratch / "detections", is_detected=True))
            if unused := set(map(plain_name, options.roles)) - {n for one in scans for n in one.layout.names}:
                raise RsgError(f"--roles names {listing(sorted(unused))}, which neither table has.")
            table = _Table(scans, timeline_of(scans, options, where), _spellings(scans[0].labels), options, where)
            views = _views(scans[-1].measurements(options), options, options.detections or where)
            classes = ClassMap([name for _, name in sorted(table.spellings.items())])
            conversion = Conversion(where, classes, Conventions(), views, options, reading.writer, refuses_repeats=True)
            parts = enumerate(divide_into_parts(table.timeline.frame_counts.tolist()))
            with ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS)) as pool:
                summaries = list(pool.map(lambda part: conversion.write_part(part[0], table.recording(part[1])), parts))
        merged = sum(count for name, count in scans[0].labels.items() if table.spellings[folded(name)] != name)
        summaries.append(Summary(counts=scans[-1].counts + Counter(labels_merged_for_letter_case=merged)))
        description = conversion.described(summaries)
        description.frame_unit, description.measured_columns = table.timeline.frame_unit, table.columns_behind(views)
        description.columns = table.columns_in_words(description.measured_columns)
        return description


@dataclass(frozen=True)
class _Table:
    scans: Sequence[Scan]
    """The annotations, then any detections."""
    timeline: Timeline
    spellings: dict[str, str]
    options: IngestOptions
    where: str

    def recording(self, part: range) -> Recording:
        start, stop = offsets(self.timeline.frame_counts)[[part.start, part.stop]]
        frames, sequences = self.timeline.frames[start:stop], self.timeline.sequences[part.start : part.stop]
        sequence, names = frames["sequence"].to_numpy() - part.start, [one.name for one in sequences]
        covered = np.array([name in self.scans[-1].places for name in names])[sequence]
        frames = with_columns(frames, {"sequence": sequence, "annotated": covered})
        boxes = [self._boxes(index, names, frames) for index in range(len(self.scans))]
        return Recording(sequences, frames.drop_columns(list({"key", LATITUDE} & set(frames.column_names))), *boxes)  # type: ignore[arg-type]

    def columns_behind(self, views: dict[str, list[Feature]]) -> list[str]:
        measurements = self.scans[-1].measurements(self.options)
        return measurements.columns_behind([one for view in views.values() for one in view])

    def columns_in_words(self, read: list[str]) -> dict[str, str]:
        layout = self.scans[-1].layout
        words = layout.in_words()
        for name in [name for name in layout.measured if name not in read]:
            words[name] += ", not among --features"
        if layout.has("timestamp"):
            how = "replaced by --fps" if self.options.fps else f"read as {self.timeline.time_units[-1]}"
            words[layout.column_of["timestamp"]] += f", {how}"
        return words

    def _boxes(self, index: int, names: list[str], frames: pa.Table) -> pa.Table | None:
        rows = self.scans[index].rows_of(names)
        if rows is None:
            return None
        frame_row = self._frame_rows(rows, index, names, frames)
        measurements, absent = self.scans[index].measurements(self.options), pa.nulls(len(rows), pa.string())
        values = {field.name: rows[field.name].to_numpy() for field in rows.schema if pa.types.is_floating(field.type)}
        columns = measurements.of(
            values, frames[LATITUDE].to_numpy()[frame_row] if LATITUDE in frames.column_names else 0
        )
        if index < len(self.scans) - 1:
            columns |= measurements.footprint(values)
        label = self._usual_spelling(rows["label"]) if "label" in rows.column_names else absent
        track = rows["track"] if "track" in rows.column_names else absent
        identity = {"frame_row": frame_row, "track": track, "category": label, "source_id": rows["source_id"]}
        if "category" in rows.column_names:
            identity |= {"category": rows["category"], "truth": label}
        return pa.table(identity | columns)

    def _frame_rows(self, rows: pa.Table, index: int, names: list[str], frames: pa.Table) -> Array:
        keys, rank = np.unique(frames["key"].to_numpy(), return_inverse=True)
        sequence = codes_in(rows["sequence"], names)
        wanted = pair_keys(sequence, np.searchsorted(keys, self.timeline.keys_of(rows, index)))
        frame_row = np.searchsorted(pair_keys(frames["sequence"].to_numpy(), rank), wanted)
        if self.timeline.key == "timestamp" and "track" in rows.column_names:
            order = np.argsort(frame_row)
            earlier = previous_in_group(pair_keys(sequence, codes_and_names(rows["track"])[0])[order])
            steps = (frame_row[order] - frame_row[order][earlier])[earlier >= 0]
            if len(steps) and (steps > 1).mean() > 0.75:
                raise RsgError(
                    f"{self.where} has no frame column, and boxes seen together do not share a timestamp. "
                    "Add a frame column, or give each frame one time."
                )
        return frame_row

    def _usual_spelling(self, labels: pa.ChunkedArray) -> pa.Array:
        codes, names = codes_and_names(labels)
        return pc.cast(named(codes, [self.spellings.get(folded(name), name) for name in names]), pa.string())


def _spellings(labels: Counter[str]) -> dict[str, str]:
    """Labels that differ only in case become the commonest one."""
    return {folded(name): name for _, name in sorted((count, name) for name, count in labels.items())}


def _views(measurements: Measurements, options: IngestOptions, where: str) -> dict[str, list[Feature]]:
    sources, name = measurements.sources, "ego" if measurements.layout.has(*EGO) else "table"
    if options.features:
        chosen = list(map(plain_name, options.features))
        givers = {column: [f for f, names in sources.items() if column in (f.name, *names)] for column in chosen}
        if missing := [column for column in chosen if not givers[column]]:
            choices = listing([*measurements.layout.measured, *measurements.layout.left_out], 40)
            raise RsgError(f"{where} has no feature {listing(missing)}. Choose from: {choices}.")
        stated = [f for f, names in sources.items() if set(names) & set(map(plain_name, options.roles))]
        return {name: list(dict.fromkeys([*(f for column in chosen for f in givers[column]), *stated]))}
    if not sources:
        raise RsgError(f"{where} has no numeric column to use as a feature. Add positions or sizes.")
    solid, box = [f for f in sources if f.role != "image_box"], [f for f in sources if f.role == "image_box"]
    views = {name: solid} if not box or any(f.role in _GEOMETRY for f in solid) else {}
    camera = {"camera": box + [f for f in solid if f.role not in _GEOMETRY]} if box else {}
    return views | camera if any(f.role == "size" for f in solid) else camera | views
