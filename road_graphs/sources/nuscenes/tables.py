"""The columns that we need from nuScenes' tables, from their files or from a live devkit object."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array
from road_graphs.errors import RsgError
from road_graphs.limits import MAX_FEATURE_MAGNITUDE

_TEXT, _NUMBER, _FLAG = pa.string(), pa.float64(), pa.bool_()
_VECTOR, _MATRIX = pa.list_(_NUMBER), pa.list_(pa.list_(_NUMBER))
_SQL_TYPES = {_TEXT: "VARCHAR", _NUMBER: "DOUBLE", _FLAG: "BOOLEAN", _VECTOR: "DOUBLE[]", _MATRIX: "DOUBLE[][]"}
_POSE = {"translation": _VECTOR, "rotation": _VECTOR}
COLUMNS = {
    "log": {"synthetic": _FLAG},
    "scene": {"name": _TEXT, "log_token": _TEXT},
    "sample": {"scene_token": _TEXT, "timestamp": _NUMBER},
    "sensor": {"channel": _TEXT, "modality": _TEXT},
    "calibrated_sensor": {"sensor_token": _TEXT, "camera_intrinsic": _MATRIX, **_POSE},
    "sample_data": {
        "sample_token": _TEXT,
        "ego_pose_token": _TEXT,
        "calibrated_sensor_token": _TEXT,
        "is_key_frame": _FLAG,
        "width": _NUMBER,
        "height": _NUMBER,
    },
    "ego_pose": _POSE,
    "category": {"name": _TEXT},
    "instance": {"category_token": _TEXT},
    "sample_annotation": {"sample_token": _TEXT, "instance_token": _TEXT, "size": _VECTOR, **_POSE},
}
ANNOTATION_TABLES = ("category", "instance", "sample_annotation")
"""A test set may come without these."""


def _schema(name: str) -> pa.Schema:
    return pa.schema({"token": _TEXT, **COLUMNS[name]})


@dataclass(frozen=True)
class Table:
    """Rows with tokens, and checked access to their fields."""

    where: str
    rows: pa.Table

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Array) -> "Table":
        return Table(self.where, self.rows.take(rows))

    def refuse(self, row: int, problem: str) -> NoReturn:
        token = self.rows["token"][row].as_py()
        record = f"record {token!r}" if token else f"record {row + 1}"
        raise RsgError(f"{self.where}, {record}: {problem}. Correct it, or download the table again.")

    def check(self, bad: Array | np.bool_, problem: str) -> None:
        if bad.any():
            self.refuse(int(bad.argmax()), problem)

    def required(self, field: str) -> pa.ChunkedArray:
        self.check(self.rows[field].is_null().to_numpy(), f"{field!r} is missing")
        return self.rows[field]

    def texts(self, field: str) -> list[str]:
        return list(self.required(field).to_pylist())

    def links(self, field: str, target: "Table") -> Array:
        """The row of `target` that each record points to, or -1 if it is not there."""
        rows: Array = pc.index_in(self.required(field), target.required("token")).fill_null(-1).to_numpy()
        return rows

    def numbers(self, field: str, *shape: int) -> Array:
        values = self.required(field)
        for depth, length in enumerate(shape):
            wrong = pc.list_value_length(values).fill_null(0).to_numpy() != length
            problem = f"{field!r} must hold {' x '.join(map(str, shape))} numbers"
            self.check(wrong.reshape(len(self), *shape[:depth]).any(axis=tuple(range(1, depth + 1))), problem)
            values = pc.list_flatten(values)
        numbers: Array = values.to_numpy().reshape(len(self), *shape)
        limit = MAX_FEATURE_MAGNITUDE if shape else np.inf
        usable = (np.abs(numbers) < limit).all(axis=tuple(range(1, numbers.ndim)))
        self.check(~usable, f"{field!r} is NaN, infinite or absurdly large")
        return numbers


class Tables(Protocol):
    def read(self, name: str, field: str | None = None, among: pa.Array | None = None) -> Table:
        """A table; given `field`, only the rows whose value is `among` these."""


class TableFiles:
    """Streams the JSON files, so that sweeps and unused fields never reach memory."""

    def __init__(self, folder: Path) -> None:
        import duckdb

        self.folder = folder
        self._database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})

    def read(self, name: str, field: str | None = None, among: pa.Array | None = None) -> Table:
        import duckdb

        path, schema = self.folder / f"{name}.json", _schema(name)
        query = "SELECT * FROM read_json($path, columns=$columns, format='array', hive_partitioning=false)"
        parameters = {
            "path": glob.escape(str(path.resolve())),
            "columns": {column.name: _SQL_TYPES[column.type] for column in schema},
        }
        if name in ANNOTATION_TABLES and not path.exists():
            return Table(str(path), schema.empty_table())
        if path.stat().st_size == 0:
            raise RsgError(f"{path} is empty. Download it again.")
        try:
            with self._database.cursor() as database:
                if field is not None:
                    database.register("wanted", pa.table({"value": among}))
                    query += f" WHERE {field} IN (SELECT value FROM wanted)"
                rows = database.sql(query, params=parameters).to_arrow_table()
        except duckdb.Error as error:
            cause = " ".join(str(error).split("\n")[0].split()[:60])
            raise RsgError(
                f"{path} is not a nuScenes table (one JSON array of records): {cause} Correct it, or download it again."
            ) from error
        return Table(str(path), rows.cast(schema))


class LiveTables:
    """The tables of a devkit `NuScenes` object, as they are in memory."""

    def __init__(self, devkit: Any) -> None:
        records: Mapping[str, Sequence[dict[str, Any]]] = {name: getattr(devkit, name) for name in COLUMNS}
        self.tables = {
            # Timestamps are integers in nuScenes and floats in its relatives; doubles hold both exactly.
            name: pa.Table.from_pylist(list(rows), _schema(name))
            for name, rows in records.items()
        }

    def read(self, name: str, field: str | None = None, among: pa.Array | None = None) -> Table:
        rows = self.tables[name]
        return Table(f"NuScenes.{name}", rows.filter(pc.is_in(rows[field], among)) if field else rows)
