"""An agent among the others of its frame."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.jit import kernel

_NEAR_M = 10.0


@kernel()
def among_neighbours(time_s: Array, x: Array, y: Array, base: Array, girth: Array) -> Array:
    """Columns: how far each box's base lies above its neighbours', and how far it intrudes on one of them."""
    found, start = np.full((2, len(time_s)), np.nan), 0
    while start < len(time_s):
        stop = np.searchsorted(time_s, time_s[start], side="right")
        for box in range(start, stop):
            total = above = intrusion = 0.0
            for other in range(start, stop):
                apart, rise = (x[box] - x[other]) ** 2 + (y[box] - y[other]) ** 2, base[box] - base[other]
                reach = (girth[box] + girth[other]) / 2
                if other != box and not np.isnan(apart + rise):
                    # One neighbour in the air must not sink the rest.
                    weight = 1 / (1 + apart / _NEAR_M**2) ** 2 / (1 + rise**2)
                    total, above = total + weight, above + weight * rise
                if other != box and apart < reach**2:
                    intrusion = max(intrusion, 1 - np.sqrt(apart) / reach)
            if not np.isnan(x[box] + y[box]):
                found[0, box], found[1, box] = above / total, intrusion
        start = stop
    return found
