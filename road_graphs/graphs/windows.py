"""Which frames make up each window."""

from dataclasses import dataclass

import numpy as np

from road_graphs.arrays import Array, lookup
from road_graphs.graphs.nodes import Nodes


@dataclass(frozen=True)
class Windowing:
    """Distances are in frame numbers."""

    length: int
    stride: int
    step: int

    @property
    def span(self) -> int:
        return (self.length - 1) * self.step

    def starts(self, frame_numbers: Array, first_frame: Array | int) -> Array:
        return np.asarray((frame_numbers - first_frame) % self.stride == 0)

    def possible(self, first_frame: int, last_frame: int) -> int:
        """How many windows a sequence would have if no frame were missing."""
        return len(range(first_frame, last_frame - self.span + 1, self.stride))


def complete_windows(frame_keys: Array, is_start: Array, windowing: Windowing) -> Array:
    """A row of frame positions, oldest first, for each start whose frames are all there."""
    frames = lookup(frame_keys, frame_keys[is_start, None] + np.arange(windowing.length) * windowing.step)
    return np.asarray(frames[(frames >= 0).all(axis=1)])


def windows_ending_at(nodes: Nodes, last_frames: Array, windowing: Windowing) -> Array:
    """A row of frame positions for each last frame, padded in front with -1 where a start or a gap cuts it."""
    earlier = np.append(nodes.earlier_frames(windowing.step), -1)
    columns = [last_frames]
    for _ in range(windowing.length - 1):
        columns.append(earlier[columns[-1]])
    return np.stack(columns[::-1], axis=1)
