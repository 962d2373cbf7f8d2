"""The first pass over a table's files. Rows are checked and set aside on disk; only their frames stay in memory."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import offsets
from road_graphs.errors import RsgError, listing
from road_graphs.limits import MAX_CLASSES
from road_graphs.sources.table.formats import DelimitedReader
from road_graphs.sources.table.impostors import impostors
from road_graphs.sources.table.layout import Layout
from road_graphs.sources.table.measurements import LARGEST_FRACTION, Measurements
from road_graphs.sources.table.rows import checked_rows, layout_of
from road_graphs.sources.table.sheets import Sheet, read_sheets
from road_graphs.storage.columns import codes_and_names, with_columns
from road_graphs.storage.tracks import IngestOptions

LATITUDE = "latitude"
_SHEETS_IN_FLIGHT = 2
_SAMPLED_ROWS_A_SHEET, _MOST_SAMPLED_ROWS = 4096, 500_000
_FRAMES_BEFORE_MERGING = 1_000_000


@dataclass
class Scan:
    """What the files hold."""

    layout: Layout
    has_clock_times: bool
    frames: list[pa.Table] = field(default_factory=list)
    """Rows of `sequence` and `frame` or `timestamp`, with what is known of each frame. They may repeat."""
    groups: list[pa.Table] = field(default_factory=list)
    """Each `sequence` with its `split` and `log` values."""
    labels: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    largest: dict[str, float] = field(default_factory=dict)
    """By measured column, for those that have any value."""
    samples: list[pa.Table] = field(default_factory=list)
    places: defaultdict[str, list[tuple[Path, int, int]]] = field(default_factory=lambda: defaultdict(list))
    """Where each sequence's rows were set aside: files, with a first row and a count."""

    def add(self, other: "Scan") -> None:
        self.frames += other.frames
        self.groups += other.groups
        self.labels.update(other.labels)
        self.counts.update(other.counts)
        self.largest |= {name: max(value, self.largest.get(name, value)) for name, value in other.largest.items()}
        self.samples += other.samples if sum(map(len, self.samples)) < _MOST_SAMPLED_ROWS else []
        for name, places in other.places.items():
            self.places[name] += places
        if sum(map(len, self.frames[1:])) > max(_FRAMES_BEFORE_MERGING, len(self.frames[0])):
            self.frames = [one_row_a_frame(pa.concat_tables(self.frames), self.key)]

    @property
    def key(self) -> str:
        return "frame" if self.layout.has("frame") else "timestamp"

    def measurements(self, options: IngestOptions) -> Measurements:
        layout = self.layout
        largest = max((self.largest.get(layout.column_of[meaning], 0) for meaning in layout.box_form), default=0)
        return Measurements(layout, options.image_size, boxes_are_fractions=largest <= LARGEST_FRACTION)

    def rows_of(self, sequences: Sequence[str]) -> pa.Table | None:
        by_file = defaultdict(list)
        for path, start, count in (place for name in sequences for place in self.places.get(name, ())):
            by_file[path].append((start, count))
        tables = []
        for path, stretches in by_file.items():
            with pa.memory_map(str(path)) as file:  # Copying the rows out lets the mapping go.
                rows = np.concatenate([np.arange(start, start + count) for start, count in stretches])
                tables.append(pa.ipc.open_file(file).read_all().take(rows))
        return pa.concat_tables(tables, promote_options="default").combine_chunks() if tables else None


def one_row_a_frame(frames: pa.Table, key: str) -> pa.Table:
    others = [name for name in frames.column_names if name not in ("sequence", key)]
    merged = frames.group_by(["sequence", key], use_threads=False).aggregate([(name, "min") for name in others])
    return merged.rename_columns([name.removesuffix("_min") for name in merged.column_names])


def scan(files: Mapping[str, Path], options: IngestOptions, scratch: Path, is_detected: bool) -> Scan:
    scratch.mkdir()
    total, pending = None, deque[Future[Scan]]()
    with ThreadPoolExecutor(_SHEETS_IN_FLIGHT) as pool:
        for number, (name, sheet, layout) in enumerate(_sheets(files, options, scratch, is_detected)):
            time = None if options.fps else layout.column_of.get("timestamp")
            total = total or Scan(layout, has_clock_times=time is not None and sheet.kind(time) == "time")
            prefix = f"{name}:" if len(files) > 1 else ""
            pending.append(pool.submit(_set_aside, sheet, layout, options, prefix, scratch / f"{number}.arrow"))
            if len(pending) > _SHEETS_IN_FLIGHT:
                total.add(pending.popleft().result())
        if total is None:
            raise RsgError(f"{listing(files.values(), 3)} has a header but no rows. Export the tracks again.")
        for result in pending:
            total.add(result.result())
    if len(total.labels) > MAX_CLASSES:
        raise RsgError(f"{listing(files.values(), 3)} has over {MAX_CLASSES} labels. Check which column is the label.")
    total.layout = _without(total.layout, _useless(total))
    return total


def _sheets(
    files: Mapping[str, Path], options: IngestOptions, scratch: Path, is_detected: bool
) -> Iterator[tuple[str, Sheet, Layout]]:
    """Those with rows, under the layout of the first, which every file must share."""
    first, delimited = None, DelimitedReader(scratch)
    for name, path in files.items():
        layout = None
        for sheet in read_sheets(name, path, options, delimited):
            if layout is None and len(sheet.row_numbers):
                layout = layout_of(sheet, options, is_detected)
                first = first or (path, layout)
                _require_same_columns(path, layout, *first)
            if layout is not None and len(sheet.table):
                yield name, sheet, layout


def _require_same_columns(path: Path, layout: Layout, first_path: Path, first: Layout) -> None:
    def essentials(one: Layout) -> set[tuple[str, object]]:
        times = {
            (meaning, meaning == "timestamp" and one.unit(meaning))
            for meaning in ("frame", "timestamp")
            if one.has(meaning)
        }
        return times | {(name, one.widths.get(name)) for name in one.measured}

    if differing := sorted({name for name, _ in essentials(layout) ^ essentials(first)}):
        raise RsgError(
            f"{path} and {first_path} differ in the columns {listing(differing)}. Give every file the same ones, "
            "or name the shared features with --features."
        )


def _set_aside(sheet: Sheet, layout: Layout, options: IngestOptions, prefix: str, path: Path) -> Scan:
    part = Scan(layout, has_clock_times=False)
    rows = checked_rows(sheet, layout, options, part.counts)
    if not layout.has("source_id"):
        numbers = pa.array(sheet.row_numbers).cast(pa.string())
        rows = rows.append_column("source_id", pc.binary_join_element_wise(prefix, numbers, "") if prefix else numbers)
    if suspects := _suspects(layout):
        identity = [name for name in ("sequence", "frame", "timestamp", "track", "label") if name in rows.column_names]
        part.samples = [rows.select(identity + suspects).take(np.arange(min(len(rows), _SAMPLED_ROWS_A_SHEET)))]
    for name in layout.measured:
        values = rows[f"{name}_0" if name in layout.widths else name].to_numpy()
        if not np.isnan(values).all():
            part.largest[name] = float(np.nanmax(values))
    if layout.has("label"):
        part.labels.update({n["values"]: n["counts"] for n in pc.value_counts(rows["label"].drop_null()).to_pylist()})

    grouping = [name for name in ("sequence", "split", "log") if name in rows.column_names]
    part.groups = [rows.group_by(grouping, use_threads=False).aggregate([])]
    ego = Measurements(layout).ego_pose(
        {name: rows[name].to_numpy() for name in layout.measured if name not in layout.widths}
    )
    latitude = {LATITUDE: rows[layout.column_of["lat"]]} if layout.has("lat") else {}
    times = rows.select([name for name in ("sequence", "frame", "timestamp") if name in rows.column_names])
    part.frames = [one_row_a_frame(with_columns(times, ego | latitude), part.key)]

    sequence, names = codes_and_names(rows["sequence"])
    if (np.diff(sequence) < 0).any():
        rows = rows.take(np.argsort(sequence, kind="stable"))
    counts = np.bincount(sequence)
    for name, start, count in zip(names, offsets(counts).tolist(), counts.tolist(), strict=False):
        part.places[name].append((path, start, count))
    with pa.ipc.new_file(str(path), rows.schema) as writer:
        writer.write_table(rows)
    return part


def _suspects(layout: Layout) -> list[str]:
    return [name for name, role in layout.loose.items() if role in ("trait", "flag") and name not in layout.asked_for]


def _useless(total: Scan) -> dict[str, str]:
    layout = total.layout
    # A run that read a column needs it, even if these rows have no value for it.
    empty = {name: "empty" for name in layout.measured if name not in total.largest and name in _suspects(layout)}
    return impostors(total.samples, [name for name in _suspects(layout) if name not in empty]) | empty


def _without(layout: Layout, reasons: Mapping[str, str]) -> Layout:
    loose = {name: role for name, role in layout.loose.items() if name not in reasons}
    return replace(layout, loose=loose, left_out=layout.left_out | dict(reasons))
