"""One sheet's rows, in our terms."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array
from road_graphs.errors import RsgError, listing
from road_graphs.limits import MAX_FEATURE_MAGNITUDE, MAX_FRAME_NUMBER
from road_graphs.sources.table.sheets import REQUIRED, Sheet, plain_name
from road_graphs.storage.tracks import IngestOptions

NOT_FEATURES = {*REQUIRED, "label", "split", "timestamp", "timestamp_s", "category", "is_scene", "is_agent"}
_SPLIT_OF_WORD = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def feature_names(sheet: Sheet, options: IngestOptions) -> list[str]:
    candidates = [name for name in sheet.columns if name not in NOT_FEATURES]
    names = [plain_name(name) for name in options.features] or list(filter(sheet.is_numeric, candidates))
    if missing := [name for name in names if name not in candidates]:
        raise RsgError(f"{sheet.path} has no feature {listing(missing)}. Choose from: {listing(candidates)}.")
    if not names:
        raise RsgError(f"{sheet.path} has no numeric column to use as a feature. Add positions or sizes.")
    return list(dict.fromkeys(names))


def checked_rows(sheet: Sheet, features: list[str], options: IngestOptions, counts: Counter[str]) -> pa.Table:
    """Columns `sequence`, `track`, `frame`, `timestamp_s`, `label`, `split` and the features."""
    has_timestamp = "timestamp" in sheet.columns and options.fps is None
    is_clock_time = has_timestamp and _is_clock_time(sheet.columns["timestamp"])
    numbers = sheet.numbers(["frame", *features, *(["timestamp"] if has_timestamp and not is_clock_time else [])])
    frame = numbers["frame"]
    advice = f"Number frames with whole numbers from 0 to {MAX_FRAME_NUMBER}"
    sheet.check((frame % 1 != 0) | (frame < 0) | (frame > MAX_FRAME_NUMBER), "frame", advice)
    for name in features:
        advice = f"Features must stay below {MAX_FEATURE_MAGNITUDE:g}; --features chooses the columns to read"
        sheet.check(np.abs(numbers[name]) >= MAX_FEATURE_MAGNITUDE, name, advice)
    if has_timestamp:
        seconds = _clock_seconds(sheet) if is_clock_time else numbers["timestamp"]
    elif options.fps is not None and 0 < options.fps < np.inf:
        seconds = frame / options.fps
    else:
        raise RsgError(f"{sheet.path} needs a time: add a timestamp column in seconds, or pass a positive --fps.")

    empty = pa.nulls(len(frame), pa.string())
    columns = {"frame": frame.astype(np.int32), "timestamp_s": seconds}
    for name in ("sequence", "track"):
        columns[name] = sheet.texts(name)
        sheet.check(pc.is_null(columns[name]), name, "Fill it in, or remove the row")
    columns["label"] = sheet.texts("label") if "label" in sheet.columns else empty
    columns["split"] = _splits(sheet) if "split" in sheet.columns else empty
    for name in sheet.columns.keys() - NOT_FEATURES - set(features):
        counts[f"column_left_out:{name}"] = 1
    return pa.table(columns | {name: numbers[name].astype(np.float32) for name in features})


def _is_clock_time(column: pa.Array) -> bool:
    if column.type == pa.string():
        return bool(pc.any(pc.match_substring(column, ":")).as_py())
    return bool(pa.types.is_timestamp(column.type))


def _clock_seconds(sheet: Sheet) -> Array:
    import pandas as pd

    times = pd.to_datetime(sheet.columns["timestamp"].to_pandas(), format="ISO8601", utc=True, errors="coerce")
    sheet.check(times.isna().to_numpy(), "timestamp", "Give seconds, or a time such as 2024-05-31T12:00:00.5")
    seconds: Array = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    return seconds


def _splits(sheet: Sheet) -> pa.Array:
    words = pc.utf8_lower(sheet.texts("split"))
    position = pc.index_in(words, pa.array(list(_SPLIT_OF_WORD)))
    sheet.check(pc.and_(position.is_null(), words.is_valid()), "split", "Use train, val or test")
    return pa.array(list(_SPLIT_OF_WORD.values())).take(position)
