"""Where to draw an agent, from whichever features a dataset has."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from road_graphs.arrays import Array
from road_graphs.storage.tracks import BOX_FEATURES

_DEFAULT_SIZE_M = 1.0


class Shapes(NamedTuple):
    plane: str
    """`image`: fractions, y down. `ground`: metres, x forward and y to the left."""
    boxes: Array
    """Rows of x, y, extent along x, extent along y, heading."""


def shapes_of(features: Mapping[str, Array]) -> Shapes | None:
    def first(*names: str, default: float = np.nan) -> Array:
        found = next((features[name] for name in names if name in features), None)
        return np.full(len(next(iter(features.values()), ())), default) if found is None else np.asarray(found, float)

    image = np.stack([*map(first, BOX_FEATURES), first(default=0)], axis=1)
    sizes = [first(f"{name}_m", name, default=_DEFAULT_SIZE_M) for name in ("length", "width")]
    heading = first("heading_rad", "heading", "yaw", default=0)
    ground = np.stack([first("x_m", "x"), first("y_m", "y"), *sizes, heading], axis=1)
    for shapes in (Shapes("image", image), Shapes("ground", ground)):
        if len(shapes.boxes) and np.isfinite(shapes.boxes).all():
            return shapes
    return None
