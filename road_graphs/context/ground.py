"""The horizon and the ground, from image boxes alone.

An agent on the ground ends below the horizon by a fixed multiple of its box's height: the camera's height over its
own. Neither the horizon nor the multiples are known, but all agents share the one and each keeps the other. So one
Kalman filter follows them together, and an agent that was seen from close by fixes the ground for the rest.
"""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.context.boxes import Boxes
from road_graphs.context.plan import ImagePlane
from road_graphs.jit import kernel

_BORDER_SHARE = 0.001
_ROUNDS = 10
_FLATTEST_SLOPE = 0.3

# Heights in the image count usual boxes' drops below the horizon. The scene's states are its level, the vehicle's
# pitch, its roll, and the road's rise with distance; each track's are its multiple and a bump under it.
_SCENE_SPREADS, _SCENE_SPANS_S = (0.1, 0.05, 0.4, 0.2), (30.0, 2.0, 3.0, 3.0)
_TRACK_SPREADS, _TRACK_SPANS_S = (0.15, 0.05), (60.0, 3.0)
_SCENE = len(_SCENE_SPREADS)
_NOISE, _NOISE_BY_HEIGHT, _NOISE_WHEN_CUT = 0.05, 0.03, 0.3
_UNUSUAL, _WILD = 2.0, 16.0  # Squared deviations.
_FOLLOWED = 32
_LOST_AFTER_S = 3.01


def fit_image_plane(corners: Array, y: Array, sequence: Array) -> ImagePlane:
    """From columns of left, top, right and bottom: a line for each class, all meeting at the horizon."""
    is_whole = np.isfinite(corners).all(axis=0) & (corners[3] > corners[1])
    if not is_whole.any():
        return ImagePlane(0.0, 1.0, 1.0, 0.0, (0.0, 0.0, 1.0, 1.0))
    (left, top, right, bottom), y, sequence = corners[:, is_whole], y[is_whole], sequence[is_whole]
    height = bottom - top
    usual = float(np.median(height))
    design = np.column_stack([np.ones(len(y)), height[:, None] * (y[:, None] == np.unique(y))])
    weights = 1 / (height + usual)
    for _ in range(_ROUNDS):  # Towards the least absolute error.
        line = np.linalg.lstsq(design * weights[:, None], bottom * weights, rcond=None)[0]
        errors = bottom - design @ line
        weights = 1 / np.sqrt(np.abs(errors) / (height + usual) + 0.01) / (height + usual)
    levels = [np.median(errors[sequence == one]) for one in np.unique(sequence)]
    low, high = np.quantile([left, top], _BORDER_SHARE, axis=1), np.quantile([right, bottom], 1 - _BORDER_SHARE, axis=1)
    slope = max(float(np.median((bottom - line[0]) / height)), _FLATTEST_SLOPE)
    return ImagePlane(float(line[0]), slope, usual, float(np.std(levels)), (*low.tolist(), *high.tolist()))


class Ground:
    def __init__(self, plane: ImagePlane, neighbours: bool) -> None:
        """Without `neighbours`, the horizon stays where training had it."""
        self._plane, self._unit = plane, plane.slope * plane.usual_height
        scene = np.array(_SCENE_SPREADS)
        scene[0] = max(scene[0], plane.horizon_spread / self._unit)
        track = np.hypot(_TRACK_SPREADS, [0, 0 if neighbours else np.hypot(*scene[:2])])
        self._variances = np.concatenate([scene * neighbours, np.tile(track, _FOLLOWED + 1)]) ** 2
        self._rates = 1 / np.concatenate([_SCENE_SPANS_S, np.tile(_TRACK_SPANS_S, _FOLLOWED + 1)])
        self._mean, self._covariance = np.zeros(len(self._rates)), np.diag(self._variances)
        self._owner, self._seen_s = np.full(_FOLLOWED + 1, -1), np.full(_FOLLOWED + 1, -np.inf)

    def __call__(self, boxes: Boxes, across: Array, bottom: Array, height: Array, is_cut: Array) -> Array:
        """Columns: the multiple, as a share of the usual one; its variance; and the horizon there, in usual drops."""
        plane, order = self._plane, np.lexsort((across, -height, boxes.time_s))  # The nearest say most.
        measured = np.array([across, (bottom - plane.horizon) / self._unit, height / plane.usual_height, is_cut])
        state = self._mean, self._covariance, self._owner, self._seen_s
        is_new = np.isnan(boxes.elapsed_s)
        return _follow(order, boxes.time_s, boxes.slot, is_new, measured, self._variances, self._rates, *state)


@kernel()
def _follow(
    order: Array,
    time_s: Array,
    slot: Array,
    is_new: Array,
    measured: Array,
    variances: Array,
    rates: Array,
    mean: Array,
    covariance: Array,
    owner: Array,
    seen_s: Array,
) -> Array:
    found, place, start = np.full((3, len(order)), np.nan), np.full(len(order), -1), 0
    while start < len(order):
        now = time_s[order[start]]
        stop = np.searchsorted(time_s, now, side="right")
        _drift(now - seen_s.max(), _states_in_use(now, seen_s), variances, rates, mean, covariance)
        seen_s[-1] = now
        for box in order[start:stop]:
            if np.isnan(measured[:, box].sum()):
                continue
            place[box], is_first = _place_of(slot[box], is_new[box], now, owner, seen_s)
            own = _SCENE + 2 * place[box]
            for state in range(own, own + 2 * is_first):
                mean[state] = covariance[state, :] = covariance[:, state] = 0.0
                covariance[state, state] = variances[state]
            _observe(measured[:, box], own, is_first, max(_states_in_use(now, seen_s), own + 2), mean, covariance)
            found[0, box], found[1, box] = 1 + mean[own], covariance[own, own]
        for box in order[start:stop]:
            if 0 <= place[box] < _FOLLOWED:
                own = _SCENE + 2 * place[box]
                found[0, box], found[1, box] = 1 + mean[own], covariance[own, own]
            found[2, box] = mean[0] + mean[1] + mean[2] * measured[0, box] + mean[3] * _farness(measured[1, box])
        start = stop
    return found


@kernel()
def _states_in_use(now: float, seen_s: Array) -> int:
    places = _FOLLOWED
    while places and now - seen_s[places - 1] > _LOST_AFTER_S:
        places -= 1
    return _SCENE + 2 * places


@kernel()
def _place_of(slot: int, is_new: bool, now: float, owner: Array, seen_s: Array) -> tuple[int, bool]:
    """The last place serves whoever finds no other, for one box."""
    chosen, is_first = _FOLLOWED, True
    for place in range(_FOLLOWED):
        if now - seen_s[place] > _LOST_AFTER_S:
            chosen = min(chosen, place)
        elif owner[place] == slot:
            chosen, is_first = place, is_new
            break
    owner[chosen], seen_s[chosen] = slot, now
    return chosen, is_first


@kernel()
def _farness(drop: float) -> float:
    return 1 / (1 + 2 * max(drop, 0.0))


@kernel()
def _drift(elapsed_s: float, size: int, variances: Array, rates: Array, mean: Array, covariance: Array) -> None:
    """Every state reverts to its prior."""
    kept = np.exp(-elapsed_s * rates[:size])
    for row in range(size):
        mean[row] *= kept[row]
        for column in range(size):
            covariance[row, column] *= kept[row] * kept[column]
        covariance[row, row] += variances[row] * (1 - kept[row] ** 2)


@kernel()
def _observe(box: Array, own: int, is_first: bool, size: int, mean: Array, covariance: Array) -> None:
    across, drop, height, is_cut = box
    states, loads = (0, 1, 2, 3, own, own + 1), (1.0, 1.0, across, _farness(drop), height, 1.0)
    error, spread, gain = drop - height, 0.0, np.zeros(size)
    for index in range(len(states)):
        error -= loads[index] * mean[states[index]]
        for row in range(size):
            gain[row] += loads[index] * covariance[states[index], row]
    for index in range(len(states)):
        spread += loads[index] * gain[states[index]]
    spread += _NOISE**2 + (height * (_NOISE_WHEN_CUT if is_cut else _NOISE_BY_HEIGHT)) ** 2
    # A box that does not fit is taken for an agent of another height, and so cannot tilt the ground.
    misfit = error**2 / spread
    if is_first and misfit > _UNUSUAL:
        doubt = covariance[own, own] * (misfit - 1)
        covariance[own, own] += doubt
        gain[own] += height * doubt
        spread += height**2 * doubt
    elif misfit > _WILD:
        covariance[own, own] += min((error / height) ** 2, 1.0)
        return
    for row in range(size):
        mean[row] += gain[row] * error / spread
        for column in range(size):
            covariance[row, column] -= gain[row] * gain[column] / spread
