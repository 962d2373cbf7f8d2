"""Speed from a track's positions, using its past only."""

import numpy as np

from road_graphs.arrays import Array, pair_keys

MEMORY_S = 60
"""A track unseen for longer starts again, so that live scoring may forget it."""


def ground_speed(moved: Array, elapsed_s: Array) -> Array:
    """From rows of x and y; 0 where too much time has passed to tell."""
    speed: Array = np.divide(np.hypot(*moved.T), elapsed_s, out=np.zeros(len(moved)), where=elapsed_s <= MEMORY_S)
    return speed.astype(np.float32)


def speed_since(earlier: Array, position: Array, time_s: Array) -> Array:
    """Each row's speed since the row `earlier`, or 0 where that is -1."""
    return ground_speed(position - position[earlier], np.where(earlier >= 0, time_s - time_s[earlier], np.inf))


def latest_until(track: Array, tick: Array, until: Array) -> Array:
    """For each row, its track's latest row whose tick is at most `until`, or -1."""
    track = np.unique(track, return_inverse=True)[1]
    keys = pair_keys(track, tick)
    order = np.argsort(keys, kind="stable")
    place = np.searchsorted(keys[order], pair_keys(track, until.clip(min=-1)), side="right") - 1
    return np.where((place >= 0) & (track[order[place]] == track), order[place], -1)
