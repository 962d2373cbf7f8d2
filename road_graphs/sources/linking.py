"""Track numbers for boxes that have none, from past frames only.

All pairs of neighbouring frames are solved at once, then the loose ends across one missed frame, and so on. Class
names play no part, since a detector names an unfamiliar agent differently from frame to frame.
"""

from dataclasses import dataclass

import numpy as np

from road_graphs.arrays import Array, lookup
from road_graphs.sources.assignment import FRAMES_APART, best_pairs, in_frames, search_tree
from road_graphs.sources.boxes import corners_of, intersection_over_union

_REACH_M = 2.5
_REACH_WITHOUT_MOTION_M = 4.0
_LEAST_OVERLAP = 0.3
_GROWN_BY = 0.5  # Small, quick boxes would not overlap their last place at all.
_ALWAYS_BRIDGED_FRAMES = 2
_BRIDGED_S = 0.45
_MOST_BRIDGED_FRAMES = 15
_CANDIDATES = 4


@dataclass(frozen=True)
class Linker:
    frame_keys: Array
    """For each frame, a number that rises by one from tick to tick, and leaps between sequences."""
    frame_times: Array
    frame: Array
    """For each box, the position of its frame. Boxes are in frame order."""
    place: Array
    """Rows of world x and y; or of an image box's centre and size."""
    velocity: Array | None = None
    """The detector's own, if it gives one. Otherwise each track's recent motion serves."""

    def first_boxes(self) -> Array:
        """For each box, the first box of its track."""
        motion = np.zeros_like(self.place)
        if self.velocity is None:
            motion = self._motion(self._previous(np.full_like(self.place, np.nan), most_frames=1))
        previous = self._previous(motion, _MOST_BRIDGED_FRAMES)
        first = np.where(previous < 0, np.arange(len(previous)), previous)
        while ((further := first[first]) != first).any():
            first = further
        return first

    def _motion(self, previous: Array) -> Array:
        """Change of place a second, over up to two links. NaN for a track's first box."""
        earlier = np.where((previous >= 0) & (previous[previous] >= 0), previous[previous], previous)
        time = self.frame_times[self.frame]
        elapsed = np.where(earlier < 0, np.nan, time - time[earlier])
        motion: Array = (self.place - self.place[earlier]) / elapsed[:, None]
        motion[:, 2:] = 0
        return motion

    def _previous(self, motion: Array, most_frames: int) -> Array:
        previous = np.full(len(self.frame), -1)
        is_placed: Array = np.asarray(np.isfinite(self.place).all(axis=1))
        is_open = is_placed.copy()
        for lag in range(1, most_frames + 1):
            before = lookup(self.frame_keys, self.frame_keys - lag)
            elapsed = self.frame_times - self.frame_times[before]
            is_bridged = (before >= 0) & ((lag <= _ALWAYS_BRIDGED_FRAMES) | (elapsed <= _BRIDGED_S))
            after = np.full(len(before), -1)
            after[before[is_bridged]] = np.flatnonzero(is_bridged)
            old = np.flatnonzero(is_open & (after[self.frame] >= 0))
            new = np.flatnonzero(is_placed & (previous < 0) & is_bridged[self.frame])
            if len(old) and len(new):
                new, old = self._pairs(new, old, after[self.frame[old]], elapsed, motion[old])
                previous[new], is_open[old] = old, False
        return previous

    def _pairs(self, new: Array, old: Array, due_in: Array, elapsed: Array, motion: Array) -> tuple[Array, Array]:
        expected = self.place[old] + np.nan_to_num(motion) * elapsed[due_in, None]
        found = self.place[new]
        if self.velocity is not None:
            found = found - self.velocity[new] * elapsed[self.frame[new], None]
        is_image = found.shape[1] == 4
        distance, nearest = search_tree(in_frames(expected, due_in)).query(
            in_frames(found, self.frame[new]),
            k=_CANDIDATES,
            distance_upper_bound=FRAMES_APART / 2 if is_image else _REACH_WITHOUT_MOTION_M,
        )
        is_near = np.isfinite(distance)
        left, right = np.nonzero(is_near)[0], nearest[is_near]
        if is_image:
            overlap = intersection_over_union(
                corners_of(found, _GROWN_BY)[left], corners_of(expected, _GROWN_BY)[right]
            )
            gain = overlap - _LEAST_OVERLAP
        else:
            gain = 1 - distance[is_near] / np.where(np.isnan(motion[right, 0]), _REACH_WITHOUT_MOTION_M, _REACH_M)
        left, right = best_pairs(left, right, gain)
        return new[left], old[right]
