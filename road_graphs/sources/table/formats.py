"""Table files as streams of Arrow tables, through DuckDB's and Arrow's own readers."""

import glob
import io
import re
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from road_graphs.errors import RsgError

ROWS_PER_CHUNK = 131_072
_VALUES_PER_CHUNK = 32 * ROWS_PER_CHUNK
_PARQUET, _FEATHER = (".parquet", ".pq", ".parq"), (".feather", ".arrow", ".ipc")
_AS_TEXT = {
    "header": False,
    "all_varchar": True,
    "null_padding": True,
    "comment": "",
    "quotechar": '"',
    "escapechar": '"',
    "parallel": False,
    "hive_partitioning": False,
}
_DELIMITED, _COMPRESSED = (".csv", ".tsv"), (".gz", ".bz2", ".zst")


def is_columnar(path: Path) -> bool:
    return path.suffix.lower() in (*_PARQUET, *_FEATHER)


def is_table(path: Path) -> bool:
    inner = path.with_suffix("") if path.suffix in _COMPRESSED else path
    return is_columnar(path) or inner.suffix.lower() in _DELIMITED


def read_columnar(path: Path) -> Iterator[pa.Table]:
    """At least one table, which may be empty."""
    try:
        with pa.OSFile(str(path)) as file:
            if path.suffix.lower() in _PARQUET:
                parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                schema, batches = (
                    parquet.schema_arrow,
                    parquet.iter_batches(_chunk_rows(parquet.metadata), use_threads=False),
                )
            else:
                feather = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
                schema, batches = feather.schema, map(feather.get_batch, range(feather.num_record_batches))
            yield from _at_least_one(schema, batches)
    except (pa.ArrowException, OSError) as error:
        raise RsgError(f"{path} is not a readable {path.suffix[1:]} file: {error} Export it again.") from error


class DelimitedReader:
    """Gives every cell as text, so that ids such as 007 and NA survive. DuckDB finds the separator and quoting."""

    def __init__(self, scratch: Path) -> None:
        self._copy = scratch / "rows.csv"  # With one kind of line ending, which DuckDB insists on.

    @cached_property
    def _database(self) -> Any:
        import duckdb

        bounded = {"memory_limit": "256MB", "temp_directory": ""}  # Or it would keep all that it has read.
        return duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1, **bounded})

    def read(self, path: Path) -> Iterator[pa.Table]:
        import duckdb

        try:
            with (
                io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as text,
                self._copy.open("w", encoding="utf-8") as copy,
            ):
                shutil.copyfileobj(text, copy, 1 << 20)
            reader = self._database.read_csv(glob.escape(str(self._copy)), **_AS_TEXT).to_arrow_reader(ROWS_PER_CHUNK)
            yield from _at_least_one(reader.schema, reader)
        except UnicodeDecodeError as error:
            raise RsgError(
                f"{path} is not in the UTF-8 encoding; it may be UTF-16 or a Windows code page. "
                'Save it again as "CSV UTF-8".'
            ) from error
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            cause = " ".join(re.split(r"Possible|The search space", str(error))[0].split()[:60])
            raise RsgError(
                f"{path} is not a readable CSV file: {cause} Save it as UTF-8 CSV with one cell for each column."
            ) from error


def _chunk_rows(metadata: pq.FileMetaData) -> int:
    """Fewer where rows are wide, as with an embedding."""
    if metadata.num_rows == 0:
        return 1
    group = metadata.row_group(0)
    values = sum(group.column(index).num_values for index in range(group.num_columns))
    return int(min(ROWS_PER_CHUNK, _VALUES_PER_CHUNK * group.num_rows // max(values, 1) + 1))


def _at_least_one(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    is_empty = True
    for batch in batches:
        for start in range(0, len(batch), ROWS_PER_CHUNK):
            is_empty = False
            yield pa.Table.from_batches([batch.slice(start, ROWS_PER_CHUNK)])
    if is_empty:
        yield schema.empty_table()
