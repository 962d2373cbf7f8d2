"""Text files with a record on each line and no header, as KITTI and MOTChallenge have."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array
from road_graphs.errors import RsgError
from road_graphs.limits import MAX_FEATURE_MAGNITUDE, MAX_FRAME_NUMBER

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_RECORD = re.compile(r'^[ \t"]*[-+.\d]+"?[ \t,;]+"?[-+.\d].*', re.MULTILINE)


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise RsgError(f"{path} is not in the UTF-8 encoding ({error}). Save it as UTF-8.") from error


@dataclass(frozen=True)
class Lines:
    path: Path
    cells: pa.Array
    starts: Array
    """Each record's first cell."""
    widths: Array
    line_numbers: Array

    @classmethod
    def read(cls, path: Path, fields: str) -> "Lines":
        """Every line must have the named `fields`. Empty lines, and any title above the records, are skipped."""
        text = read_text(path)
        first = _RECORD.search(text)
        sample, skipped = (first[0].strip(), text.count("\n", 0, first.start())) if first else ("", 0)
        separator = next((mark for mark in ";\t," if mark in sample), None)
        text = (text if separator == "," else text.replace(",", ".")).replace('"', "")
        lines = pc.ascii_trim(pc.split_pattern(pa.array([text], pa.large_string()), "\n").values[skipped:], " \t,;")
        filled = np.flatnonzero(pc.binary_length(lines).to_numpy())
        lines = lines.take(filled)
        has_marks = separator in (",", ";")
        records = pc.split_pattern(lines, separator) if has_marks else pc.ascii_split_whitespace(lines)
        cells = pc.ascii_trim_whitespace(records.values) if has_marks and " " in text else records.values
        bounds = records.offsets.to_numpy()
        read = cls(path, cells, bounds[:-1], np.diff(bounds), filled + skipped + 1)
        read.check(read.widths < len(fields.split()), f"it lacks some of the fields {fields}")
        return read

    def __len__(self) -> int:
        return len(self.starts)

    def check(self, bad: Array | np.bool_, problem: str) -> None:
        if bad.any():
            raise RsgError(f"{self.path}, line {self.line_numbers[bad.argmax()]}: {problem}. Correct or remove it.")

    def texts(self, column: int) -> pa.Array:
        """Null where a line ends before it."""
        return self.cells.take(pa.array(self.starts + column, mask=self.widths <= column)).cast(pa.string())

    def numbers(self, first: int, count: int = 1) -> Array:
        """Lines by columns. NaN where a line ends before one, or says so itself."""
        return np.column_stack([self._column(column) for column in range(first, first + count)])

    def whole_numbers(self, column: int, name: str, lowest: int = 0, highest: int = MAX_FRAME_NUMBER) -> Array:
        values = self._column(column)
        is_good = (values % 1 == 0) & (values >= lowest) & (values <= highest)
        self.check(~is_good, f"the {name} must be a whole number from {lowest} to {highest}")
        return values.astype(np.int64)

    def track_ids(self, column: int) -> pa.Array:
        """Null for -1, which marks a box in no track."""
        ids = self.whole_numbers(column, "track id", -1, int(MAX_FEATURE_MAGNITUDE) - 1)
        return pa.array(ids, mask=ids < 0).cast(pa.string())

    def source_ids(self) -> pa.Array:
        return pa.array(self.line_numbers).cast(pa.string())

    def _column(self, column: int) -> Array:
        texts, problem = self.texts(column), f"field {column + 1} is not a usable number"
        try:
            values: Array = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            self.check(~np.asarray(pc.match_substring_regex(texts, _NUMBER).fill_null(True)), problem)
            raise
        self.check(np.abs(values) >= MAX_FEATURE_MAGNITUDE, problem)
        return values
