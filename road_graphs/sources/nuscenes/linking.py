"""Track ids for detections that have none."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.sources.nuscenes.keyframes import Keyframes

MAX_DISTANCE_M = 2.5
MAX_MISSED_FRAMES = 1


def link_boxes(keyframes: Keyframes, keyframe: Array, position: Array, velocity: Array) -> Array:
    """Track numbers for boxes sorted by keyframe, from past frames only.

    Each box is moved back along its velocity to the time when a track was last seen. The assignment with
    the least total distance wins, among pairs nearer than `MAX_DISTANCE_M`. Class names play no part,
    since a detector names an unfamiliar agent differently from frame to frame.
    """
    from scipy.optimize import linear_sum_assignment

    track = np.full(len(keyframe), -1)
    last_seen = np.empty(0, np.int64)  # The newest box of each open track.
    opened = 0
    for current in np.unique(keyframe):
        rows = np.arange(*np.searchsorted(keyframe, [current, current + 1]))
        then = keyframe[last_seen]
        last_seen = last_seen[
            (keyframes.scene[then] == keyframes.scene[current]) & (current - then <= MAX_MISSED_FRAMES + 1)
        ]
        elapsed = keyframes.timestamp_s[current] - keyframes.timestamp_s[keyframe[last_seen]]
        earlier = position[rows, None] - velocity[rows, None] * elapsed[:, None]
        distance = np.linalg.norm(earlier - position[last_seen], axis=2).clip(max=MAX_DISTANCE_M)
        new, old = linear_sum_assignment(distance)
        near = distance[new, old] < MAX_DISTANCE_M
        track[rows[new[near]]] = track[last_seen[old[near]]]
        unmatched = rows[track[rows] < 0]
        track[unmatched] = opened + np.arange(len(unmatched))
        opened += len(unmatched)
        last_seen = np.concatenate([np.delete(last_seen, old[near]), rows])
    return track
