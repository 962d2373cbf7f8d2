"""How far a belief head is from committing to any one class. Runs of format version 1 count it as novelty."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.evidence.base import Evidence
from road_graphs.nn.node_sets import NodeSet

# Beliefs above 0.999 say more about how long the network trained than about the node.
_FLOOR = 1e-3


def unbelief(nodes: NodeSet, classes: int) -> Array:
    """1 - the greatest belief in a single class, levelled off at a floor."""
    return np.asarray(
        np.exp(-np.logaddexp(0, nodes.logits.numpy()[:, :classes].max(axis=1), dtype=np.float64)) + _FLOOR
    )


class Ambiguity(Evidence):
    """It is only ever loaded."""

    weight: float
    classes: int

    def score(self, nodes: NodeSet) -> Array:
        is_incomplete = np.isnan(nodes.x).any(axis=1)  # Hesitating over a gap is no sign of novelty.
        return np.asarray(self.weight * np.log(np.where(is_incomplete, _FLOOR, unbelief(nodes, self.classes))))
