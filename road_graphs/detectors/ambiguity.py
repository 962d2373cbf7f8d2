"""Novelty as hesitation: how far a belief head is from committing to any one class."""

import math

import numpy as np

from road_graphs.arrays import Array

# Beliefs above 0.999 say more about how long the network trained than about the node.
_FLOOR = 1e-3
NO_AMBIGUITY = math.log(_FLOOR)


def log_ambiguity(singleton_logits: Array) -> Array:
    """log(1 - the greatest belief in a single class), levelled off at a floor."""
    unbelief = np.exp(-np.logaddexp(0, singleton_logits.max(axis=1).astype(np.float64)))
    return np.asarray(np.log(unbelief + _FLOOR))
