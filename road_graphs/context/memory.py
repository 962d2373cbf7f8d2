"""Memory along a track, in constant space."""

from collections.abc import Sequence

import numpy as np

from road_graphs.arrays import Array
from road_graphs.context.boxes import Boxes
from road_graphs.jit import kernel

LONG_S, SHORT_S, INSTANT_S = 2.0, 0.5, 1e-3
_WEIGHT, _MEAN, _LAST, _BEFORE_LAST, _COUNT = range(5)


class Memory:
    """Means that forget exponentially, a span for each column. A NaN leaves the mean as it was.

    If `steady`, each value is first replaced by the median of its track's last three. One wild value then changes
    nothing, unless it is the track's first, and a lasting change comes through one box late.
    """

    def __init__(self, spans_s: Sequence[float], steady: bool = False) -> None:
        self._rates, self._steady = 1 / np.array(spans_s, np.float64), steady
        self._state = np.zeros((0, len(spans_s), _COUNT + 1))

    def __call__(self, boxes: Boxes, columns: Sequence[Array] | Array, weights: Array | None = None) -> Array:
        """Columns by boxes, as given."""
        return self.with_weights(boxes.slot, boxes.elapsed_s, columns, weights)[0]

    def with_weights(
        self, slot: Array, elapsed_s: Array, columns: Sequence[Array] | Array, weights: Array | None = None
    ) -> tuple[Array, Array]:
        """The means, and how much weight lies behind the first column's."""
        self._state, weights = with_room(self._state, slot), np.ones(len(slot)) if weights is None else weights
        values = np.array(columns, np.float64, order="C").reshape(len(self._rates), len(slot))
        return values, _remember(values, weights, slot, elapsed_s, self._rates, self._steady, self._state)


class Change:
    """Each value minus that of the track's last box."""

    def __init__(self, columns: int) -> None:
        self._last = np.zeros((0, columns))

    def __call__(self, boxes: Boxes, columns: Sequence[Array] | Array) -> Array:
        """Columns by boxes, NaN for a track's first."""
        return np.where(np.isnan(boxes.elapsed_s), np.nan, self.by_slot(boxes.slot, columns))

    def by_slot(self, slot: Array, columns: Sequence[Array] | Array) -> Array:
        """Whoever had the slot last."""
        self._last, values = with_room(self._last, slot), np.array(columns, np.float64, order="C")
        _subtract_last(values, slot, self._last)
        return values


def with_room(state: Array, slot: Array) -> Array:
    """With a row for each slot; new ones are NaN."""
    missing = int(slot.max()) + 1 - len(state)
    if missing <= 0:
        return state
    return np.concatenate([state, np.full((max(missing, len(state)), *state.shape[1:]), np.nan)])


@kernel()
def _subtract_last(values: Array, slot: Array, last: Array) -> None:
    for box in range(len(slot)):
        for column in range(len(values)):
            value = values[column, box]
            values[column, box], last[slot[box], column] = value - last[slot[box], column], value


@kernel()
def _remember(
    values: Array, weights: Array, slot: Array, elapsed_s: Array, rates: Array, steady: bool, state: Array
) -> Array:
    totals = np.empty(len(slot))
    for box in range(len(slot)):
        if np.isnan(elapsed_s[box]):
            state[slot[box]] = 0
        for column in range(len(values)):
            own, value = state[slot[box], column], values[column, box]
            if own[_COUNT]:
                own[_WEIGHT] *= np.exp(-elapsed_s[box] * rates[column])
            if not np.isnan(value):
                own[_COUNT] += 1
                if steady:
                    if own[_COUNT] == 1:
                        own[_LAST] = own[_BEFORE_LAST] = value
                    last, before = own[_LAST], own[_BEFORE_LAST]
                    own[_LAST], own[_BEFORE_LAST] = value, last
                    value = max(min(last, before), min(max(last, before), value))
                    if own[_COUNT] == 3:  # Until now the first value stood alone, and it may have been the wild one.
                        own[_MEAN] = value
                own[_WEIGHT] += weights[box]
                own[_MEAN] += (value - own[_MEAN]) * weights[box] / own[_WEIGHT]
            values[column, box] = own[_MEAN] if own[_COUNT] else np.nan
        totals[box] = state[slot[box], 0, _WEIGHT]
    return totals
