"""A CSV or Parquet file as named columns, with checked conversion of its cells."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from road_graphs.arrays import Array
from road_graphs.errors import RsgError, listing

REQUIRED = ("sequence", "frame", "track")
_TITLE_ROWS = 50
_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
_LOOKS_LIKE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_STARTS_LIKE_A_NUMBER = r"^[+\-\x{2212}(]?[.,]?\d"


def plain_name(header: str) -> str:
    return re.sub(r"\s+", "_", header.strip().lower())


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: dict[str, pa.Array]
    row_numbers: Array
    """Each row's place in the file, counting the header but not empty lines."""

    def refuse(self, row: int, problem: str) -> NoReturn:
        ids = ", ".join(f"{name} {self.columns[name][row].as_py()!r}" for name in REQUIRED)
        raise RsgError(f"{self.path}, row {self.row_numbers[row]} ({ids}): {problem}.")

    def check(self, bad: Array | pa.Array, name: str, problem: str) -> None:
        rows = np.flatnonzero(np.asarray(bad.fill_null(False) if isinstance(bad, pa.Array) else bad))
        if len(rows):
            value = self.columns[name][rows[0]].as_py()
            self.refuse(rows[0], f"{name} is {'empty' if value is None else repr(value)}. {problem}")

    def texts(self, name: str) -> pa.Array:
        return _tidy(self.columns[name].cast(pa.string()))

    def is_numeric(self, name: str) -> bool:
        """Whether the column is meant as numbers. One bad cell must be an error, not a lost feature."""
        column = self.columns[name]
        if column.type != pa.string():
            kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
            return any(is_kind(column.type) for is_kind in kinds)
        if self._plain_numbers[name] is not None:
            return True
        distinct = pc.unique(column.drop_null())
        if len(distinct) and set(pc.utf8_lower(distinct[:7]).to_pylist()) <= {"true", "false"}:
            return True
        return bool((pc.mean(pc.match_substring_regex(column, _STARTS_LIKE_A_NUMBER)).as_py() or 0) >= 0.5)

    def numbers(self, names: list[str]) -> dict[str, Array]:
        """The columns as floats. They are converted together because a file has one decimal mark."""
        texts = {name: self.columns[name] for name in names if self.columns[name].type == pa.string()}
        plain = {name: values for name in texts if (values := self._plain_numbers[name]) is not None}
        for name in [name for name in texts if name not in plain]:
            column = texts[name]
            for word, digit in (("true", "1"), ("false", "0")):
                column = pc.if_else(pc.equal(pc.utf8_lower(column), word), digit, column)
            advice = "Write a plain number, without units or grouping; --features chooses the columns to read"
            self.check(pc.invert(pc.match_substring_regex(column, _NUMBER)), name, advice)
            texts[name] = column
        self._check_decimal_mark(texts)
        converted = dict(plain)
        for name in [name for name in names if name not in plain]:
            column = pc.replace_substring(texts[name], ",", ".") if name in texts else self.columns[name]
            converted[name] = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            self.check(~np.isfinite(converted[name]), name, "Give a finite number, or remove the row")
        return converted

    @cached_property
    def _plain_numbers(self) -> dict[str, Array | None]:
        """Most text columns of numbers convert as they are, which is several times quicker than checking them."""
        return {name: _as_finite_numbers(column) for name, column in self.columns.items() if column.type == pa.string()}

    def _check_decimal_mark(self, texts: Mapping[str, pa.Array]) -> None:
        commas = {name: pc.match_substring(column, ",") for name, column in texts.items()}
        commas = {name: found for name, found in commas.items() if pc.any(found).as_py()}
        if not commas:
            return
        has_points = any(pc.any(pc.match_substring(column, ".")).as_py() for column in texts.values())
        could_be_thousands = all(
            pc.all(pc.match_substring_regex(texts[name].filter(found), _LOOKS_LIKE_THOUSANDS)).as_py()
            for name, found in commas.items()
        )
        if has_points or could_be_thousands:
            for name, found in commas.items():
                advice = "Its comma could be a decimal mark or group thousands. Use decimal points throughout"
                self.check(found, name, advice)


def read_sheet(path: Path, renamed: Mapping[str, str]) -> Sheet:
    """`renamed` maps our column names to the file's."""
    ours = {plain_name(theirs): plain_name(name) for name, theirs in renamed.items()}
    displaced = set(ours.values()) - set(ours)

    def names_of(headers: list[str | None]) -> list[str]:
        plain = [plain_name(header or "") for header in headers]
        return ["" if name in displaced else ours.get(name, name) for name in plain]

    if path.suffix.lower() == ".parquet":
        table = _read_parquet(path)
        headers, first_row = table.column_names, 1
    else:
        table = _read_csv(path)
        candidates = [list(row.values()) for row in table.slice(0, _TITLE_ROWS).to_pylist()] or [[]]
        matches = [len(set(REQUIRED) & set(names_of(row))) for row in candidates]
        header_row = matches.index(max(matches))
        headers, table, first_row = candidates[header_row], table.slice(header_row + 1), header_row + 2
    names = names_of(headers)
    if missing := [name for name in dict.fromkeys([*REQUIRED, *ours.values()]) if name not in names]:
        raise RsgError(
            f"{path} has no column {listing(missing)}; it has {listing(filter(None, headers)) or 'none'}. "
            f"Name yours with --columns {missing[0]}=YOUR_NAME."
        )
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise RsgError(f"{path} has several columns named {listing(sorted(repeated))}. Keep one of each.")

    cells = [_tidy(column.combine_chunks()) for column in table.columns]
    filled = np.flatnonzero(np.any([np.asarray(column.is_valid()) for column in cells], axis=0))
    if len(filled) == 0:
        raise RsgError(f"{path} has a header but no rows. Export the tracks again.")
    columns = {name: column.take(filled) for name, column in zip(names, cells, strict=True) if name}
    sheet = Sheet(path, columns, filled + first_row)
    last_header = max(index for index, header in enumerate(headers) if header)
    for column in cells[last_header + 1 :]:
        for row in np.flatnonzero(np.asarray(column.take(filled).is_valid()))[:1]:
            sheet.refuse(row, "it has more cells than the header. Quote cells that hold the separator")
    return sheet


def _as_finite_numbers(text: pa.Array) -> Array | None:
    try:
        text[:1].cast(pa.float64())  # Arrow reports a failure only after trying every cell.
        numbers: Array = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return numbers if np.isfinite(numbers).all() else None


def _tidy(column: pa.Array) -> pa.Array:
    """Text without surrounding spaces, and null where nothing is left."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type not in (pa.string(), pa.large_string()):
        return column
    trimmed = pc.utf8_trim_whitespace(column.cast(pa.string()))
    is_blank = pc.equal(trimmed, "")
    return pc.if_else(is_blank, None, trimmed) if pc.any(is_blank).as_py() else trimmed


def _read_parquet(path: Path) -> pa.Table:
    try:
        table = pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise RsgError(f"{path} is not a readable Parquet file: {error} Export it again.") from error
    # pandas stores an unnamed index under such a name. It is no feature.
    return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])


def _read_csv(path: Path) -> pa.Table:
    """Every cell as text, so that ids such as 007 and NA survive. DuckDB finds the separator and quoting."""
    import duckdb

    query = (
        "SELECT * FROM read_csv(?, header=false, all_varchar=true, null_padding=true, comment='', "
        "quote='\"', escape='\"', parallel=false, hive_partitioning=false)"
    )
    try:
        with (
            TemporaryDirectory() as scratch,
            duckdb.connect(config={"autoinstall_known_extensions": False}) as database,
        ):
            copy = Path(scratch, "rows.csv")  # With one kind of line ending, which DuckDB insists on.
            with path.open(encoding="utf-8-sig") as original, copy.open("w", encoding="utf-8") as plain:
                shutil.copyfileobj(original, plain)
            return database.sql(query, params=[str(copy)]).to_arrow_table()
    except (duckdb.Error, UnicodeDecodeError) as error:
        cause = " ".join(re.split(r"Possible|The search space", str(error))[0].split()[:60])
        raise RsgError(
            f"{path} is not a readable CSV file: {cause} Save it as UTF-8 CSV with one cell for each column."
        ) from error
