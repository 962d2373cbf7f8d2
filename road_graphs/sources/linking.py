"""Track numbers for boxes that have none, from past frames only.

All frames are solved at once: first against the frame before, then again with what that showed about each track's
motion and about which tracks are still open. Given velocities, repeating this settles on a frame-by-frame tracker's
answer. Class names play no part, since a detector names an unfamiliar agent differently from frame to frame.
"""

from dataclasses import dataclass

import numpy as np

from road_graphs.arrays import Array, lookup, run_starts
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
_MOST_ROUNDS = 8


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
        previous = self._links(np.full(len(self.frame), -1), most_frames=1)
        for _ in range(1 if self.velocity is None else _MOST_ROUNDS):
            before, previous = previous, self._links(previous, _MOST_BRIDGED_FRAMES)
            if np.array_equal(before, previous):
                break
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

    def _links(self, guess: Array, most_frames: int) -> Array:
        """For each box, the one before it in its track, or -1. `guess` is the last round's answer."""
        motion = self._motion(guess) if self.velocity is None else np.zeros_like(self.place)
        is_placed, keys = np.isfinite(self.place).all(axis=1), self.frame_keys[self.frame]
        open_until = np.full(len(guess), np.iinfo(np.int64).max)
        open_until[guess[guess >= 0]] = keys[guess >= 0]
        candidates = []
        for lag in range(1, most_frames + 1):
            before = lookup(self.frame_keys, self.frame_keys - lag)
            elapsed = self.frame_times - self.frame_times[before]
            is_bridged = (before >= 0) & ((lag <= _ALWAYS_BRIDGED_FRAMES) | (elapsed <= _BRIDGED_S))
            after = np.full(len(before), -1)
            after[before[is_bridged]] = np.flatnonzero(is_bridged)
            old = np.flatnonzero(is_placed & (keys + lag <= open_until) & (after[self.frame] >= 0))
            # Guessed motion is too rough to give up a recent partner for an older one.
            may_change = lag == 1 or self.velocity is not None or guess < 0
            new = np.flatnonzero(is_placed & is_bridged[self.frame] & may_change)
            if len(old) and len(new):
                new, old, gain = self._candidates(new, old, after[self.frame[old]], elapsed, motion[old])
                candidates.append((new, old * most_frames + lag - 1, gain))
        previous = np.full(len(guess), -1)
        if candidates:
            new, old_and_lag = best_pairs(*map(np.concatenate, zip(*candidates, strict=True)))
            order = np.argsort(old_and_lag)
            is_soonest = run_starts(old_and_lag[order] // most_frames)
            previous[new[order][is_soonest]] = old_and_lag[order][is_soonest] // most_frames
        return previous

    def _candidates(self, new: Array, old: Array, due_in: Array, elapsed: Array, motion: Array) -> tuple[Array, ...]:
        """Pairs of a new and an old box, and how well they fit."""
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
        return new[left], old[right], gain
