"""Frame rates, and each frame's place on a regular clock, from timestamps."""

from collections.abc import Sequence

import numpy as np

from road_graphs.arrays import Array
from road_graphs.limits import SAME_RATE_WITHIN

_GAP_FROM = 1.75  # Intervals. Anything shorter is jitter.
_SLOW_SHARE = 0.2
_UNITS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LONGEST_INTERVAL_S = 4
_RECENT_EPOCH_S = (10**9, 4 * 10**9)


def usual_interval(intervals: Array) -> float:
    """The time between neighbouring frames, from positive intervals of which many may span gaps."""
    short = np.quantile(intervals, 0.25, method="lower")
    return float(np.median(intervals[intervals < _GAP_FROM * short]))


def ticks(times: Array, interval: float) -> Array:
    """From 0, rising by one a frame, and by more across a gap."""
    steps = np.floor(np.diff(times) / interval + 2 - _GAP_FROM).clip(min=1)
    return np.concatenate([[0], np.cumsum(steps)]).astype(np.int64)


def units_a_second(unit: str) -> int:
    return _UNITS_A_SECOND[unit]


def likely_unit(earliest: float, interval: float | None) -> str:
    """The unit that makes the time a recent date, or else the largest that puts frames under 4 s apart."""
    for unit, count in _UNITS_A_SECOND.items():
        is_date = _RECENT_EPOCH_S[0] <= earliest / count < _RECENT_EPOCH_S[1]
        if is_date and (interval is None or 1e-3 <= interval / count <= 60):
            return unit
    return next(
        (unit for unit, count in _UNITS_A_SECOND.items() if (interval or 0) / count < _LONGEST_INTERVAL_S), "ns"
    )


def common_rate(rates: Sequence[float]) -> float | None:
    """The rate that a set is brought to. Frames can be passed over but not made up, so it is the slowest one
    that a fair share of the sequences have."""
    if not rates:
        return None
    slow = np.quantile(rates, _SLOW_SHARE, method="lower")
    return round(float(np.median([rate for rate in rates if is_same_rate(rate, slow)])), 2)


def is_same_rate(rate: float, other: float) -> bool:
    return bool(abs(rate / other - 1) <= SAME_RATE_WITHIN)
