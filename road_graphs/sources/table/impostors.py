"""Columns of unknown meaning whose values give them away as a row counter, an id, a time or the label."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from road_graphs.arrays import Array

_FEWEST_ROWS = 20  # With fewer, an honest column can look like any of these by chance.


def impostors(samples: Sequence[pa.Table], names: Sequence[str]) -> dict[str, str]:
    """The reason to leave out each such column, judged from stretches of rows in their files' order."""
    if not names or sum(map(len, samples)) < _FEWEST_ROWS:
        return {}
    rows = pa.concat_tables(samples, promote_options="default")
    reasons = {name: _reason(rows, name) for name in names}
    return {name: reason for name, reason in reasons.items() if reason}


def _reason(rows: pa.Table, name: str) -> str | None:
    values: Array = rows[name].to_numpy()
    distinct, is_whole = len(np.unique(values)), bool((values % 1 == 0).all())

    def count(*columns: str) -> int:
        return len(rows.group_by(list(columns), use_threads=False).aggregate([]))

    def is_fixed_by(*columns: str) -> bool:
        return set(columns) <= set(rows.column_names) and count(*columns, name) == count(*columns) < len(rows)

    if distinct < 2:
        return None
    if is_whole and ((np.diff(values) == 1).mean() > 0.9 or len(values) == distinct > np.ptp(values) / 2):
        return "a row counter"
    has_tracks = "track" in rows.column_names
    if is_fixed_by("label") and has_tracks and count("sequence", "track") > count("label"):
        return "a copy of the label"
    if is_fixed_by("sequence") and count("sequence") > 1:
        return "the same throughout each sequence"
    moment = "frame" if "frame" in rows.column_names else "timestamp"
    if is_fixed_by("sequence", moment) and _rises_with(rows, name, moment):
        return "a time"
    is_one_a_track = has_tracks and is_fixed_by("sequence", "track") and distinct > 2
    return "an id" if is_whole and is_one_a_track and count("sequence", name) == count("sequence", "track") else None


def _rises_with(rows: pa.Table, name: str, moment: str) -> bool:
    ordered = rows.select(["sequence", moment, name]).sort_by([("sequence", "ascending"), (moment, "ascending")])
    follows = np.diff(ordered[moment].to_numpy()) > 0
    return bool(follows.any() and (np.diff(ordered[name].to_numpy())[follows] > 0).mean() > 0.95)
