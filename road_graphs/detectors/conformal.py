"""Thresholds from calibration scores."""

import math

import numpy as np

from road_graphs.arrays import Array


def conformal_threshold(scores: Array, rate: float) -> float | None:
    """The value that an exchangeable new score exceeds with probability at most `rate`.

    None if there are too few scores for so low a rate.
    """
    rank = math.ceil((len(scores) + 1) * (1 - rate) - 1e-9)
    return float(np.partition(scores, rank - 1)[rank - 1]) if 0 < rank <= len(scores) else None
