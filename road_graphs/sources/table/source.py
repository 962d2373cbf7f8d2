"""Track tables to tracks."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array, offsets, pair_keys, run_starts
from road_graphs.errors import RsgError, listing
from road_graphs.executors import Executor
from road_graphs.limits import MAX_CLASSES
from road_graphs.sources.table.rows import checked_rows, feature_names
from road_graphs.sources.table.sheets import REQUIRED, read_sheet
from road_graphs.storage.columns import codes_and_names, named
from road_graphs.storage.tracks import Description, IngestOptions, PartWriter, SequenceInfo, divide_into_parts

_SUFFIXES = (".csv", ".tsv", ".parquet")
_MAX_FRAME_INTERVAL_S = 10  # Past this, the timestamps are surely not in seconds.
_Refuse = Callable[[Array, str], None]


class TableSource:
    where_to_get = "a CSV or Parquet table with the columns sequence, frame, track and numeric features"
    options = ("columns", "features", "fps")

    def files(self, path: Path) -> list[Path]:
        if path.is_file():
            return [path]
        return sorted(f for f in path.iterdir() if f.suffix.lower() in _SUFFIXES and f.name[0] != ".")

    def read(self, files: list[Path], options: IngestOptions, writer: PartWriter, _: Executor) -> Description:
        counts: Counter[str] = Counter()
        where = files[0] if len(files) == 1 else files[0].parent
        rows, features = _read_sorted(files, options, counts)

        refuse = partial(_refuse, where, rows)
        sequence, names = codes_and_names(rows["sequence"])
        frame = rows["frame"].to_numpy()
        new_frame = run_starts(pair_keys(sequence, frame))
        label, class_names = _labels(rows["label"], where, counts)
        repeated = ~new_frame & ~run_starts(codes_and_names(rows["track"])[0])
        for column in (label, *(rows[name].to_numpy() for name in features)):
            refuse(repeated & run_starts(column), "it has two different rows. Keep one")
        splits = _splits(rows["split"], sequence, refuse)
        first_rows = np.flatnonzero(new_frame)
        seconds = np.minimum.reduceat(rows["timestamp_s"].to_numpy(), first_rows)
        frame_sequence, frame_numbers = sequence[first_rows], frame[first_rows]
        refuse_frame = partial(_refuse, where, rows.take(first_rows))
        unit, rate = _frame_spacing(frame_sequence, frame_numbers, seconds, refuse_frame)

        frame_counts = np.bincount(frame_sequence)
        frames = pa.table(
            {
                "sequence": named(frame_sequence, names),
                "frame": frame_numbers,
                "timestamp_s": seconds - seconds[offsets(frame_counts)[frame_sequence]],
                "annotated": np.ones(len(first_rows), bool),
            }
        )
        labels = named(label, class_names)
        identity = {"sequence": named(sequence, names), "frame": frame, "track": rows["track"]}
        agents = pa.table(identity | {"label": labels, "category": labels} | {n: rows[n] for n in features})
        agents, sequence = agents.filter(~repeated), sequence[~repeated]
        parts = divide_into_parts(frame_counts.tolist())
        for number, part in enumerate(parts):
            ends = [part.start, part.stop]
            members = agents[slice(*np.searchsorted(sequence, ends))]
            members = members.set_column(2, "track", members["track"].dictionary_encode())
            writer.write(number, frames[slice(*np.searchsorted(frame_sequence, ends))], members)
        counts.update(frames=len(frames), agents=len(agents), rows_dropped_as_exact_repeats=int(repeated.sum()))
        return Description(
            synthetic=False,
            class_names=class_names,
            views={"table": features},
            frame_rate_hz=rate,
            frame_unit=unit,
            counts=dict(counts),
            sequences=[
                SequenceInfo(names[index], number, splits[index], names[index])
                for number, part in enumerate(parts)
                for index in part
            ],
        )


def _refuse(where: Path, rows: pa.Table, bad: Array, problem: str) -> None:
    for row in np.flatnonzero(bad)[:1]:
        ids = ", ".join(f"{name} {rows[name][row].as_py()!r}" for name in REQUIRED)
        raise RsgError(f"{where}, {ids}: {problem}.")


def _read_sorted(files: list[Path], options: IngestOptions, counts: Counter[str]) -> tuple[pa.Table, list[str]]:
    tables, features = [], list[str]()
    for path in files:
        sheet = read_sheet(path, options.columns)
        found = feature_names(sheet, options)
        features = features or found
        if differing := set(found) ^ set(features):
            raise RsgError(
                f"{path} and {files[0]} differ in the features {listing(sorted(differing))}. "
                "Name the shared ones with --features."
            )
        tables.append(checked_rows(sheet, features, options, counts))
    order = [(name, "ascending") for name in ("sequence", "frame", "track")]
    return pa.concat_tables(tables).sort_by(order), features


def _labels(column: pa.ChunkedArray, where: Path, counts: Counter[str]) -> tuple[Array, list[str]]:
    """Classes in alphabetical order. Spellings that differ only in case become the commonest one."""
    codes, spellings = codes_and_names(column)
    if len(spellings) > MAX_CLASSES:
        raise RsgError(f"{where} has over {MAX_CLASSES} different labels. Check which column is the label.")
    uses = np.bincount(codes[codes >= 0], minlength=len(spellings))
    by_use = sorted(zip(uses.tolist(), spellings, strict=True))
    usual = {_folded(spelling): spelling for _, spelling in by_use}
    counts["labels_merged_for_letter_case"] += sum(n for n, name in by_use if usual[_folded(name)] != name)
    folded = sorted(usual)
    positions = np.array([*(folded.index(_folded(spelling)) for spelling in spellings), -1])
    return positions[codes], [usual[name] for name in folded]


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()


def _splits(column: pa.ChunkedArray, sequence: Array, refuse: _Refuse) -> list[list[str]]:
    codes, names = codes_and_names(column)
    first_rows = np.flatnonzero(run_starts(sequence))
    split = np.maximum.reduceat(codes, first_rows)
    problem = "its sequence is in two splits, so neighbouring frames would leak. Give each sequence one split"
    refuse((codes >= 0) & (codes != split[sequence]), problem)
    if pc.count(column).as_py():
        refuse(split[sequence] < 0, "its sequence has no split, but others have. Give one to all or to none")
    return [[names[code]] if code >= 0 else [] for code in split]


def _frame_spacing(sequence: Array, frame: Array, seconds: Array, refuse: _Refuse) -> tuple[int, float | None]:
    """The greatest number that divides all differences between frame numbers, and frames a second."""
    follows = ~run_starts(sequence)
    steps, intervals = np.diff(frame, prepend=0), np.diff(seconds, prepend=0)
    refuse(follows & (intervals <= 0), "its timestamp is no later than the previous frame's. Correct it, or use --fps")
    if not follows.any():
        return 1, None
    unit = int(np.gcd.reduce(steps[follows]))
    interval = float(np.median(intervals[follows] / steps[follows])) * unit
    if interval > _MAX_FRAME_INTERVAL_S:
        refuse(follows, f"frames are {interval:g} s apart. Give timestamps in seconds, or use --fps")
    return unit, round(1 / interval, 2)
