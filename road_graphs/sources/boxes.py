"""Boxes as columns, in the one form that every source gives them."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.sources.geometry import Poses
from road_graphs.storage.features import CAMERA_VIEW, EGO_VIEW, names_of
from road_graphs.storage.tracks import EGO_POSE, WORLD_POSE

BOX_FEATURES = names_of(CAMERA_VIEW)


def box_features(corners: Array) -> dict[str, Array]:
    """Centre and size columns from rows of (xmin, ymin, xmax, ymax)."""
    low, high = corners[:, :2].T, corners[:, 2:].T
    columns = [*((low + high) / 2), *(high - low)]
    return {name: column.astype(np.float32) for name, column in zip(BOX_FEATURES, columns, strict=True)}


def pixel_box_features(corners: Array, image_size: tuple[int, int]) -> dict[str, Array]:
    """The same from pixels, clipped to the image. A box wholly outside it is out of view, and NaN."""
    fractions = corners / np.tile(image_size, 2)
    is_outside = (fractions[:, :2] > 1).any(axis=1) | (fractions[:, 2:] < 0).any(axis=1)
    return box_features(np.where(is_outside[:, None], np.nan, fractions.clip(0, 1)))


def corners_of(centres_and_sizes: Array, grown_by: float = 0) -> Array:
    centre, half = centres_and_sizes[:, :2], centres_and_sizes[:, 2:] * (1 + grown_by) / 2
    return np.hstack([centre - half, centre + half])


def areas(corners: Array) -> Array:
    return np.asarray((corners[:, 2] - corners[:, 0]).clip(min=0) * (corners[:, 3] - corners[:, 1]).clip(min=0))


def overlaps(first: Array, second: Array) -> Array:
    """The area that each row of `first` shares with the same row of `second`."""
    return areas(np.hstack([np.maximum(first[:, :2], second[:, :2]), np.minimum(first[:, 2:], second[:, 2:])]))


def intersection_over_union(first: Array, second: Array) -> Array:
    shared = overlaps(first, second)
    return np.asarray(shared / np.maximum(areas(first) + areas(second) - shared, 1e-30))


def solid_columns(world: Poses, from_ego: Poses, sizes: Array) -> dict[str, Array]:
    """A 3D box's place in the world, and the ego view's features but for speed. Sizes are width, length, height."""
    features = [*from_ego.translation.T, from_ego.heading(), *sizes.T]
    in_view = {one.name: values.astype(np.float32) for one, values in zip(EGO_VIEW, features, strict=False)}
    return in_view | dict(zip(WORLD_POSE, [*world.translation.T, world.heading()], strict=True))


def ego_columns(ego: Poses) -> dict[str, Array]:
    return dict(zip(EGO_POSE, [*ego.translation.T, ego.heading()], strict=True))
