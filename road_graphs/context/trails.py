"""Who has passed an agent's place, and which way. Nothing here depends on the origin or on north."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.context.boxes import Boxes
from road_graphs.context.memory import with_room
from road_graphs.jit import kernel

_KEPT_S = 10.0
_MARKS = 4096
_MARK_EVERY_M = 5.0
_ALONG_M, _ACROSS_M = 15.0, 1.2
_COURSE_AHEAD_M = 40.0
_TRAFFIC_MPS = 4.0
"""Slower trails count for less."""
_EGO = -1


class Trails:
    """Movers leave marks, and so does the recording vehicle, whose course ahead counts as a trail too."""

    def __init__(self) -> None:
        self._marks = np.zeros((_MARKS, 7))
        self._counts = np.zeros(2, np.int64)
        """Marks that have expired, and marks ever left."""
        self._last_marked = np.zeros((0, 2))

    def __call__(self, boxes: Boxes, place: Array, velocity: Array, ego: Array) -> Array:
        """Columns: how much traffic has passed here, then the sums of its directions' x and y.

        `place` and `velocity` are columns of x and y; `ego` of x, y, heading and speed.
        """
        self._last_marked = with_room(self._last_marked, boxes.slot + 1)
        moving, is_new = np.vstack([place, velocity]), np.isnan(boxes.elapsed_s)
        return _traffic(boxes.time_s, boxes.slot, is_new, moving, ego, self._marks, self._counts, self._last_marked)


@kernel()
def _traffic(
    time_s: Array, slot: Array, is_new: Array, moving: Array, ego: Array, marks: Array, counts: Array, last: Array
) -> Array:
    found, start = np.zeros((3, len(slot))), 0
    while start < len(slot):
        now = time_s[start]
        stop = np.searchsorted(time_s, now, side="right")
        while counts[0] < counts[1] and marks[counts[0] % _MARKS, 0] < now - _KEPT_S - 1e-6:
            counts[0] += 1
        ego_x, ego_y, heading, ego_speed = ego[:, start]
        ahead_x, ahead_y = np.cos(heading), np.sin(heading)
        course = _strength(ego_speed) if ego_speed > _TRAFFIC_MPS / 2 else _strength(_TRAFFIC_MPS / 2)
        for box in range(start, stop):
            x, y = moving[0, box], moving[1, box]
            for number in range(counts[0], counts[1]):
                mark = number % _MARKS
                dx, dy = x - marks[mark, 2], y - marks[mark, 3]
                if dx * dx + dy * dy < (3 * _ALONG_M) ** 2 and marks[mark, 1] != slot[box]:
                    east, north = marks[mark, 4], marks[mark, 5]
                    apart = ((dx * east + dy * north) / _ALONG_M) ** 2 + ((dy * east - dx * north) / _ACROSS_M) ** 2
                    if apart < 16:
                        _add(found, box, marks[mark, 6] * np.exp(-apart / 2), east, north)
            along, across = (x - ego_x) * ahead_x + (y - ego_y) * ahead_y, (y - ego_y) * ahead_x - (x - ego_x) * ahead_y
            if along > 0:
                apart = (along / _COURSE_AHEAD_M) ** 2 + (across / _ACROSS_M) ** 2
                _add(found, box, course * np.exp(-apart / 2), ahead_x, ahead_y)
        for box in range(start, stop):
            if is_new[box]:
                last[slot[box] + 1] = np.nan
            _mark(now, slot[box], moving[0, box], moving[1, box], moving[2, box], moving[3, box], marks, counts, last)
        _mark(now, _EGO, ego_x, ego_y, ego_speed * ahead_x, ego_speed * ahead_y, marks, counts, last)
        start = stop
    return found


@kernel()
def _add(found: Array, box: int, weight: float, east: float, north: float) -> None:
    found[0, box] += weight
    found[1, box] += weight * east
    found[2, box] += weight * north


@kernel()
def _strength(speed: float) -> float:
    return min(speed / _TRAFFIC_MPS, 1.0) ** 2


@kernel()
def _mark(
    now: float, slot: int, x: float, y: float, vx: float, vy: float, marks: Array, counts: Array, last: Array
) -> None:
    speed, moved = np.hypot(vx, vy), np.hypot(x - last[slot + 1, 0], y - last[slot + 1, 1])
    if not speed > _TRAFFIC_MPS / 8 or np.isnan(x + y) or moved < _MARK_EVERY_M - 1e-3:
        return
    # An agent that passes leaves about 1 in all, however far apart its marks are.
    stretch = _MARK_EVERY_M if np.isnan(moved) else min(moved, 2 * _ALONG_M)
    weight = _strength(speed) * stretch / (_ALONG_M * np.sqrt(2 * np.pi))
    marks[counts[1] % _MARKS] = np.array([now, slot, x, y, vx / speed, vy / speed, weight])
    last[slot + 1, 0], last[slot + 1, 1] = x, y
    counts[1] += 1
    counts[0] = max(counts[0], counts[1] - _MARKS)
