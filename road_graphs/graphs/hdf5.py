"""Arrow tables as HDF5 groups, with one dataset or subgroup for each column."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np
import pyarrow as pa

from road_graphs.storage.columns import codes_and_names, named
from road_graphs.storage.publishing import atomic_file


def write_hdf5(tables: Mapping[str, pa.Table], path: Path) -> None:
    # Built in memory: HDF5 crashes the process on a full disk, where a plain write raises.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        for table_name, table in tables.items():
            group = file.create_group(table_name)
            for name, column in zip(table.column_names, table.columns, strict=True):
                key = quote(name, safe="")  # A slash in a user's feature name would start a subgroup.
                for suffix, values in _datasets(column).items():
                    group.create_dataset(key + suffix, data=values, compression="lzf" if len(values) else None)
    with atomic_file(path) as partial:
        partial.write_bytes(image.getbuffer())


def read_hdf5(content: bytes, table_name: str) -> pa.Table:
    with h5py.File(io.BytesIO(content), "r") as file:
        return pa.table({unquote(name): _column(stored) for name, stored in file[table_name].items()})


def _datasets(column: pa.ChunkedArray) -> dict[str, Any]:
    if pa.types.is_dictionary(column.type) or column.type == pa.string():
        codes, names = codes_and_names(column)
        return {"/codes": codes, "/names": np.array(names, dtype=h5py.string_dtype())}
    if pa.types.is_large_list(column.type):
        lists = column.combine_chunks()
        return {"/values": lists.values.to_numpy(), "/offsets": lists.offsets.to_numpy()}
    return {"": (column.fill_null(False) if pa.types.is_boolean(column.type) else column).to_numpy()}


def _column(stored: Any) -> pa.Array:
    if isinstance(stored, h5py.Dataset):
        return pa.array(stored[:])
    if "codes" in stored:
        return named(stored["codes"][:], stored["names"].asstr()[:].tolist())
    return pa.LargeListArray.from_arrays(stored["offsets"][:], stored["values"][:])
