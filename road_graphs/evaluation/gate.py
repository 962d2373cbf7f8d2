"""What the gate and the conformal class sets really achieve."""

import numpy as np
import pandas as pd

from road_graphs.arrays import Array, run_starts
from road_graphs.evaluation.scored import Scored


def mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None


def gate_metrics(scored: Scored) -> dict[str, float | None]:
    known, novel, rows = scored.is_known, scored.is_ood, scored.rows
    answers = rows.loc[known, ["label", "plausible"]].value_counts()
    covered = sum(count for (label, names), count in answers.items() if f"|{label}|" in f"|{names}|")
    sizes = sum(count * (names.count("|") + 1) for (_, names), count in answers.items())
    return {
        "false_alarms_by_box": mean(scored.flagged[known]),
        "false_alarms_by_track": _share_of_tracks_flagged(scored, known),
        "false_alarms_per_minute": _alarms_per_minute(scored),
        "recall_by_box": mean(scored.flagged[novel]),
        "recall_by_track": _share_of_tracks_flagged(scored, novel),
        "coverage": float(covered / known.sum()) if known.any() else None,
        "set_size": float(sizes / known.sum()) if known.any() else None,
    }


def _share_of_tracks_flagged(scored: Scored, rows: Array) -> float | None:
    """A track counts as flagged if any of its boxes is."""
    return scored.tracks_in(rows & scored.flagged) / scored.tracks_in(rows) if rows.any() else None


def _alarms_per_minute(scored: Scored) -> float | None:
    """An alarm is a known track going from unflagged, or unseen, to flagged."""
    own = ~scored.rows["is_foreign"].to_numpy()
    times = scored.rows["timestamp_s"][own].groupby(scored.sequence[own])
    minutes = float((times.max() - times.min()).sum()) / 60
    if not minutes or not scored.is_known.any():
        return None
    boxes = pd.DataFrame({"track": scored.track, "frame": scored.rows["frame"], "flagged": scored.flagged})
    by_frame = boxes[scored.is_known].groupby(["track", "frame"], as_index=False)["flagged"].any()
    flagged = by_frame["flagged"].to_numpy()
    return int(np.sum(flagged & (run_starts(flagged) | run_starts(by_frame["track"].to_numpy())))) / minutes
