"""Image boxes, in the one form that every source gives them."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.storage.tracks import BOX_FEATURES


def box_features(corners: Array) -> dict[str, Array]:
    """Centre and size columns from rows of (xmin, ymin, xmax, ymax)."""
    low, high = corners[:, :2].T, corners[:, 2:].T
    columns = [*((low + high) / 2), *(high - low)]
    return {name: column.astype(np.float32) for name, column in zip(BOX_FEATURES, columns, strict=True)}
