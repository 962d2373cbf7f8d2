"""Boxes in the global, ego and camera frames, many at a time."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from road_graphs.arrays import Array

EARTH_RADIUS_M = 6_378_137.0
_CORNER_SIGNS = np.array(list(product((-0.5, 0.5), repeat=3)))
_CORNER_PAIRS = np.triu_indices(8, 1)


def rotation_matrices(quaternions: Array) -> Array:
    """From rows of (w, x, y, z)."""
    w, x, y, z = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)).T
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]
    return np.ascontiguousarray(np.array(rows).transpose(2, 0, 1))


def turns_about(axis: int, angles: Array) -> Array:
    """Rotation matrices about x, y or z."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrices = np.zeros((len(angles), 3, 3))
    matrices[:, axis, axis] = 1
    matrices[:, first, first] = matrices[:, second, second] = np.cos(angles)
    matrices[:, second, first] = np.sin(angles)
    matrices[:, first, second] = -matrices[:, second, first]
    return matrices


@dataclass(frozen=True)
class Poses:
    """Rigid transforms from a local frame to its parent."""

    translation: Array
    rotation: Array

    def __getitem__(self, rows: Array) -> "Poses":
        return Poses(self.translation[rows], self.rotation[rows])

    def seen_from(self, frame: "Poses") -> "Poses":
        translation = np.einsum("nji,nj->ni", frame.rotation, self.translation - frame.translation)
        return Poses(translation, frame.rotation.transpose(0, 2, 1) @ self.rotation)

    def placed_in(self, frame: "Poses") -> "Poses":
        """The inverse of `seen_from`."""
        translation = np.einsum("nij,nj->ni", frame.rotation, self.translation) + frame.translation
        return Poses(translation, frame.rotation @ self.rotation)

    def heading(self) -> Array:
        angle: Array = np.arctan2(self.rotation[:, 1, 0], self.rotation[:, 0, 0])
        return angle


def image_boxes(boxes: Poses, sizes: Array, intrinsics: Array, image_sizes: Array) -> Array:
    """Rows of (xmin, ymin, xmax, ymax) in fractions of the image; NaN for a box out of view.

    `boxes` are in the camera's frame and `sizes` are width, length, height. Like the devkit, this drops
    corners behind the camera and takes the bounds of the projected hull's overlap with the image.
    """
    corners = (_CORNER_SIGNS * sizes[:, None, [1, 0, 2]]) @ boxes.rotation.transpose(0, 2, 1)
    projected = (corners + boxes.translation[:, None]) @ intrinsics.transpose(0, 2, 1)
    depth = np.where(projected[..., 2:] > 0, projected[..., 2:], np.nan)
    points = projected[..., :2] / depth / image_sizes[:, None]
    low, high = np.fmin.reduce(points, axis=1), np.fmax.reduce(points, axis=1)
    bounds = np.hstack([low, high])
    overlaps = ((high > 0) & (low < 1)).all(axis=1)
    cut = overlaps & ((low < 0) | (high > 1)).any(axis=1)
    bounds[cut] = _bounds_within_image(points[cut])
    bounds[~(overlaps & (bounds[:, 2:] > bounds[:, :2]).all(axis=1))] = np.nan
    return bounds


def _bounds_within_image(points: Array) -> Array:
    """The overlap's corners are points inside the image, or the ends of the hull's span on a border."""
    inside = ((points >= 0) & (points <= 1)).all(axis=2, keepdims=True)
    candidates = [np.where(inside, points, np.nan)]
    start, end = points[:, _CORNER_PAIRS[0]], points[:, _CORNER_PAIRS[1]]
    for axis, border in product((0, 1), (0.0, 1.0)):
        with np.errstate(divide="ignore", invalid="ignore"):
            share = (border - start[..., axis]) / (end[..., axis] - start[..., axis])
        share[(share < 0) | (share > 1)] = np.nan
        crossings = start[..., 1 - axis] + share * (end[..., 1 - axis] - start[..., 1 - axis])
        first, last = np.fmin.reduce(crossings, axis=1), np.fmax.reduce(crossings, axis=1)
        span_ends = np.full((len(points), 2, 2), border)
        span_ends[..., 1 - axis] = np.stack([first, last], axis=1).clip(0, 1)
        span_ends[~((last >= 0) & (first <= 1))] = np.nan
        candidates.append(span_ends)
    found = np.concatenate(candidates, axis=1)
    return np.hstack([np.fmin.reduce(found, axis=1), np.fmax.reduce(found, axis=1)])
