"""One sheet's rows, checked and in our terms."""

from collections import Counter
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array
from road_graphs.errors import RsgError, listing
from road_graphs.limits import MAX_FEATURE_MAGNITUDE, MAX_FRAME_NUMBER
from road_graphs.sources.table.layout import EGO, Layout, recognise
from road_graphs.sources.table.sheets import Sheet, without_no_value
from road_graphs.sources.table.spellings import plain_name
from road_graphs.storage.features import SPEED
from road_graphs.storage.tracks import IngestOptions

_SPLIT_OF_WORD = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def layout_of(sheet: Sheet, options: IngestOptions, is_detected: bool) -> Layout:
    kinds = {name: sheet.kind(name) for name in sheet.columns}
    if options.detections:  # The options name columns of either table.
        options = _for_columns(options, set(kinds))
    layout = recognise(kinds, options, sheet.path)
    needed = ["sequence", *([] if is_detected or layout.has("confidence") else ["track"])]
    needed += ["frame"] if options.fps or not layout.has("timestamp") else []
    if missing := [meaning for meaning in needed if not layout.has(meaning)]:
        raise RsgError(
            f"{sheet.path} has no column {listing(missing)}; it has {listing(layout.names)}. "
            f"Name yours with --columns {missing[0]}=YOUR_NAME."
        )
    if not (layout.has("timestamp") or options.fps or is_detected):
        raise RsgError(f"{sheet.path} needs a time: add a timestamp column, or pass --fps.")
    if chosen := set(map(plain_name, options.features)):
        spare = [name for name, role in layout.loose.items() if name not in layout.asked_for]
        layout = replace(
            layout,
            loose={name: role for name, role in layout.loose.items() if name not in spare},
            left_out=layout.left_out | dict.fromkeys(spare, "not among --features"),
        )
        if not options.detections and (bad := [name for name in chosen - {SPEED.name} if name in layout.left_out]):
            raise RsgError(f"{sheet.path}: {bad[0]} cannot be a feature ({layout.left_out[bad[0]]}).")
    lists = [name for name in layout.measured if kinds[name] == "list"]
    return replace(layout, widths={name: sheet.vectors(name).shape[1] for name in lists})


def checked_rows(sheet: Sheet, layout: Layout, options: IngestOptions, counts: Counter[str]) -> pa.Table:
    """The identifying columns under their meanings, and the measured ones under their own names."""
    sheet.refuse_extra_cells()
    name_of = layout.column_of
    time = None if options.fps else name_of.get("timestamp")
    is_clock_time = time is not None and sheet.kind(time) == "time"
    plain = [name for name in layout.measured if name not in layout.widths]
    numbers = sheet.numbers([*plain, *filter(None, [name_of.get("frame"), None if is_clock_time else time])])
    columns: dict[str, Array | pa.Array] = {}
    if layout.has("frame"):
        frame = columns["frame"] = numbers[name_of["frame"]]
        advice = f"Number frames with whole numbers from 0 to {MAX_FRAME_NUMBER}"
        sheet.check((frame % 1 != 0) | (frame < 0) | (frame > MAX_FRAME_NUMBER), name_of["frame"], advice)
    if time is not None:
        columns["timestamp"] = sheet.clock_seconds(time) if is_clock_time else numbers[time]
        sheet.check(np.isnan(columns["timestamp"]), time, "Fill it in, or pass --fps")
    for meaning in filter(layout.has, ("sequence", "log", "track", "label", "category", "source_id")):
        columns[meaning] = sheet.texts(name_of[meaning])
    for meaning in filter(layout.has, ("label", "category")):
        columns[meaning] = without_no_value(columns[meaning])
    if layout.has("confidence", "track"):  # A detector's box may be in no track.
        columns["track"] = pc.if_else(pc.equal(columns["track"], "-1"), None, columns["track"])
    for meaning in filter(layout.has, ["sequence", *([] if layout.has("confidence") else ["track"])]):
        sheet.check(pc.is_null(columns[meaning]), name_of[meaning], "Fill it in, or remove the row")
    if layout.has("split"):
        columns["split"] = _splits(sheet, name_of["split"])
    for name in plain:
        columns[name] = _checked_measurement(sheet, layout, name, numbers[name], counts)
    if layout.has("x1", "y1", "x2", "y2"):
        for low, high in (("x1", "x2"), ("y1", "y2")):
            advice = f"It must not be less than {name_of[low]}; if it is a size, pass --roles {name_of[high]}=box_"
            is_reversed = numbers[name_of[high]] < numbers[name_of[low]]
            sheet.check(is_reversed, name_of[high], advice + ("width" if low == "x1" else "height"))
    for name, width in layout.widths.items():
        columns |= {f"{name}_{index}": values for index, values in enumerate(sheet.vectors(name, width).T)}
    return pa.table(columns)


def _checked_measurement(sheet: Sheet, layout: Layout, name: str, values: Array, counts: Counter[str]) -> Array:
    advice = f"Features must stay below {MAX_FEATURE_MAGNITUDE:g}; or pass --roles {name}=ignore"
    sheet.check(np.abs(values) >= MAX_FEATURE_MAGNITUDE, name, advice)
    if layout.meaning_of.get(name) in EGO:
        sheet.check(np.isnan(values), name, "Fill in the ego pose, or remove the row")
    if layout.role_of(name) == "size":  # Exports write -1 for a size that they lack.
        counts["negative_sizes_read_as_missing"] += int((values < 0).sum())
        values = np.where(values < 0, np.nan, values)
    counts["missing_values"] += int(np.isnan(values).sum())
    return values


def _for_columns(options: IngestOptions, names: set[str]) -> IngestOptions:
    return msgspec.structs.replace(options, roles={n: r for n, r in options.roles.items() if plain_name(n) in names})


def _splits(sheet: Sheet, name: str) -> pa.Array:
    words = pc.utf8_lower(sheet.texts(name))
    position = pc.index_in(words, pa.array(list(_SPLIT_OF_WORD)))
    sheet.check(pc.and_(position.is_null(), words.is_valid()), name, "Use train, val or test")
    return pa.array(list(_SPLIT_OF_WORD.values())).take(position)
