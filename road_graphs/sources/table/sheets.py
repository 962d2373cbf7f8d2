"""Stretches of a table file as named columns, with checked conversion of their cells."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NoReturn
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array
from road_graphs.errors import RsgError, listing
from road_graphs.limits import MAX_EMBEDDING_SIZE, MAX_FEATURE_MAGNITUDE
from road_graphs.sources.table.formats import DelimitedReader, is_columnar, read_columnar
from road_graphs.sources.table.layout import Kind
from road_graphs.sources.table.spellings import MEANINGS, plain_name, spelling
from road_graphs.storage.tracks import IngestOptions

_NO_VALUE = pa.array(["na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n"])
_TITLE_ROWS = 50
_ROWS_TO_JUDGE_BY = 2000
_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
_LOOKS_LIKE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_LOOKS_OF_KIND: dict[Kind, str] = {
    "flag": r"(?i)^(true|false)$",
    "number": r"^[+\-\x{2212}(]?[.,]?\d[\d.,'\x{2019}\pZ]*([eE][+-]?\d+)?\pZ?[\pL%°/]{0,4}[)-]?$",
    "list": r"(?s)^\[\s*[-+.\d].*\]$",
    "time": r"\d:\d\d",
}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Sheet:
    path: Path
    table: pa.Table
    names: list[str]
    """For each of the table's columns; empty for one without a header."""
    first_row: int
    """Rows count the header, but not empty lines."""

    @cached_property
    def _cells(self) -> tuple[list[pa.Array], Array]:
        cells = [_tidy(column.combine_chunks()) for column in self.table.columns]
        if all(column.null_count for column in cells):
            filled = np.flatnonzero(np.any([np.asarray(column.is_valid()) for column in cells], axis=0))
            return [column.take(filled) for column in cells], filled + self.first_row
        return cells, np.arange(len(self.table)) + self.first_row

    @property
    def row_numbers(self) -> Array:
        return self._cells[1]

    @cached_property
    def columns(self) -> dict[str, pa.Array]:
        return {name: column for name, column in zip(self.names, self._cells[0], strict=True) if name}

    def refuse(self, row: int, problem: str) -> NoReturn:
        shown = [name for meaning in ("sequence", "frame", "track") if (name := spelling(meaning, self.columns))]
        ids = ", ".join(f"{name} {self.columns[name][row].as_py()!r}" for name in shown)
        raise RsgError(f"{self.path}, row {self.row_numbers[row]} ({ids}): {problem}.")

    def check(self, bad: Array | pa.Array, name: str, problem: str) -> None:
        rows = np.flatnonzero(np.asarray(bad.fill_null(False) if isinstance(bad, pa.Array) else bad))
        if len(rows):
            value = self.columns[name][rows[0]].as_py()
            self.refuse(rows[0], f"{name} is {'empty' if value is None else repr(value)[:60]}. {problem}")

    def refuse_extra_cells(self) -> None:
        last_header = max(index for index, name in enumerate(self.names) if name)
        for column in self._cells[0][last_header + 1 :]:
            if column.null_count < len(column):
                row = pc.index(column.is_valid(), True).as_py()
                self.refuse(row, "it has more cells than the header. Quote cells that hold the separator")

    def kind(self, name: str) -> Kind:
        """What the column is meant to hold. One bad cell must be an error, not a lost feature."""
        column = self.columns[name].drop_null()
        if column.type == pa.string():
            column = without_no_value(column[:: len(column) // _ROWS_TO_JUDGE_BY + 1]).drop_null()
        if len(column) == 0:
            return "empty"
        if column.type == pa.string():
            shares = {kind: pc.match_substring_regex(column, looks) for kind, looks in _LOOKS_OF_KIND.items()}
            return next((kind for kind, share in shares.items() if pc.mean(share).as_py() >= 0.5), "text")
        if _is_list(column.type):
            return "list" if _is_number(column.type.value_type) else "text"
        if pa.types.is_boolean(column.type):
            return "flag"
        return "number" if _is_number(column.type) else "time" if pa.types.is_temporal(column.type) else "text"

    def texts(self, name: str) -> pa.Array:
        column = self.columns[name]
        if pa.types.is_nested(column.type):
            self.check(column.is_valid(), name, "Give one plain value in each row, not a list")
        return column if column.type == pa.string() else _tidy(column.cast(pa.string()))

    def numbers(self, names: list[str]) -> dict[str, Array]:
        """Floats, NaN where a cell has no value. They are converted together because a file has one decimal mark."""
        converted = {name: _plain_numbers(self.columns[name]) for name in names}
        texts = {name: without_no_value(self.texts(name)) for name, values in converted.items() if values is None}
        for name, column in texts.items():
            for word, digit in (("true", "1"), ("false", "0")):
                column = pc.if_else(pc.equal(pc.utf8_lower(column), word), digit, column)
            advice = f"Write a plain number, without units or grouping; or pass --roles {name}=ignore"
            self.check(pc.invert(pc.match_substring_regex(column, _NUMBER)), name, advice)
            texts[name] = column
        self._check_decimal_mark(texts, [self.columns[name] for name in names])
        converted |= {name: _plain_numbers(pc.replace_substring(column, ",", ".")) for name, column in texts.items()}
        found = {name: np.asarray(values) for name, values in converted.items()}
        for name, values in found.items():
            self.check(np.isinf(values), name, "Give a finite number, or leave the cell empty")
        return found

    def vectors(self, name: str, width: int | None = None) -> Array:
        """A list column as rows of `width` numbers, by default as many as its first list has."""
        column = self.columns[name]
        if not _is_list(column.type):
            inner = pc.utf8_trim(without_no_value(self.texts(name)), "[] \n")
            column = pc.ascii_split_whitespace(pc.replace_substring(inner, ",", " "))
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        width = int(lengths[(lengths > 0).argmax()]) if width is None else width
        advice = f"Give every list the same length, of at most {MAX_EMBEDDING_SIZE}"
        self.check((lengths > 0) & ((lengths != width) | (width > MAX_EMBEDDING_SIZE)), name, advice)
        values = _plain_numbers(column.flatten())
        if values is None or (np.abs(values) >= MAX_FEATURE_MAGNITUDE).any():
            raise RsgError(f"{self.path}: {name} must hold lists of plain numbers. Or pass --roles {name}=ignore.")
        rows = np.full((len(column), width), np.nan, np.float32)
        rows[lengths > 0] = values.reshape((lengths > 0).sum(), width)
        return rows

    def clock_seconds(self, name: str) -> Array:
        """From dates, times of day or durations."""
        import pandas as pd

        column = self.columns[name]
        encoded = (self.texts(name) if pa.types.is_time(column.type) else column).dictionary_encode()
        distinct = encoded.dictionary.to_pandas()
        is_text = encoded.dictionary.type == pa.string()
        if pa.types.is_duration(column.type) or (is_text and distinct.str.match(r"\d+ days? |\d+:").any()):
            spans = pd.to_timedelta(distinct, errors="coerce")
        else:
            spans = pd.to_datetime(distinct, format="ISO8601", utc=True, errors="coerce") - pd.Timestamp(0, tz="UTC")
        seconds: Array = np.append(spans.dt.total_seconds(), np.nan)[encoded.indices.fill_null(-1).to_numpy()]
        self.check(np.isnan(seconds), name, "Give a number, or a time such as 2024-05-31T12:00:00.5")
        return seconds

    def _check_decimal_mark(self, texts: Mapping[str, pa.Array], all_columns: list[pa.Array]) -> None:
        commas = {name: pc.match_substring(column, ",") for name, column in texts.items()}
        commas = {name: found for name, found in commas.items() if pc.any(found).as_py()}
        if not commas:
            return
        has_points = any(pc.any(pc.match_substring(c, ".")).as_py() for c in all_columns if c.type == pa.string())
        could_be_thousands = all(
            pc.all(pc.match_substring_regex(texts[name].filter(found), _LOOKS_LIKE_THOUSANDS)).as_py()
            for name, found in commas.items()
        )
        if has_points or could_be_thousands:
            for name, found in commas.items():
                advice = "Its comma could be a decimal mark or group thousands. Use decimal points throughout"
                self.check(found, name, advice)


def read_sheets(name: str, path: Path, options: IngestOptions, delimited: DelimitedReader) -> Iterator[Sheet]:
    """The file's rows, a stretch at a time. Folders of the form `column=value` in its `name` give further columns."""
    ours = {plain_name(theirs): plain_name(name) for name, theirs in options.columns.items()}
    displaced = set(ours.values()) - set(ours)

    def names_of(headers: list[str | None]) -> list[str]:
        # pandas stores an unnamed index under such a name.
        plain = ["" if not text or text.startswith("__index_level_") else plain_name(text) for text in headers]
        return [f"{name}_as_given" if name in displaced else ours.get(name, name) for name in plain]

    tables = read_columnar(path) if is_columnar(path) else delimited.read(path)
    first = next(tables)
    headers, row = first.column_names, 1
    if not is_columnar(path):
        candidates = [list(cells.values()) for cells in first.slice(0, _TITLE_ROWS).to_pylist()] or [[]]
        header_row = _header_row(list(map(names_of, candidates)), options)
        headers, first, row = candidates[header_row], first.slice(header_row + 1), header_row + 2
    names = names_of(headers)
    kept = [index for index, text in enumerate(names) if text or not is_columnar(path)]
    pairs = [folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder]
    hive = {names_of([unquote(key)])[0]: None if text == _HIVE_NULL else unquote(text) for key, text in pairs}
    hive = {column: text for column, text in hive.items() if column not in names}
    names = [*hive, *(names[index] for index in kept)]
    if missing := [theirs for theirs, own in ours.items() if own not in names]:
        raise RsgError(f"{path} has no column {listing(missing)}; it has {listing(filter(None, headers)) or 'none'}.")
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise RsgError(f"{path} has several columns named {listing(sorted(repeated))}. Keep one of each.")
    if not any(names):
        raise RsgError(f"{path} has no columns. Export the tracks again.")
    for table in chain([first], tables):
        constants = [pa.repeat(pa.scalar(text, pa.string()), len(table)) for text in hive.values()]
        columns = [*constants, *(table.column(index) for index in kept)]
        yield Sheet(path, pa.table(columns, names=list(map(str, range(len(columns))))), names, row)
        row += len(table)


def _header_row(rows: list[list[str]], options: IngestOptions) -> int:
    """The first with the most names that we know."""
    stated, best, most = set(map(plain_name, options.roles)), 0, 0
    for index, row in enumerate(rows):
        words = [name for name in row if name[:1].isalpha()]
        if len(words) > most:
            known = {spelling(meaning, words) for meaning in MEANINGS} - {None} | (stated & set(words))
            best, most = (index, len(known)) if len(known) > most else (best, most)
    return best


def _is_number(kind: pa.DataType) -> bool:
    return any(is_kind(kind) for is_kind in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def _is_list(kind: pa.DataType) -> bool:
    return any(is_kind(kind) for is_kind in (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list))


def _plain_numbers(column: pa.Array) -> Array | None:
    """Most columns convert as they are, which is several times quicker than checking each cell."""
    try:
        column[:1].cast(pa.float64(), safe=False)  # Arrow reports a failure only after trying every cell.
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    except pa.ArrowException:
        return None


def without_no_value(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _NO_VALUE), None, text)


def _tidy(column: pa.Array) -> pa.Array:
    """Text without surrounding spaces, and null where nothing is left."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    trimmed = pc.utf8_trim_whitespace(column.cast(pa.string()))
    is_blank = pc.equal(trimmed, "")
    return pc.if_else(is_blank, None, trimmed) if pc.any(is_blank).as_py() else trimmed
