"""Novelty as hesitation: how far a belief head is from committing to any one class."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.evidence.base import Evidence
from road_graphs.nn.node_sets import NodeSet
from road_graphs.training.networks import Training

# Beliefs above 0.999 say more about how long the network trained than about the node.
_FLOOR = 1e-3


def unbelief(nodes: NodeSet, classes: int) -> Array:
    """1 - the greatest belief in a single class, levelled off at a floor."""
    return np.asarray(
        np.exp(-np.logaddexp(0, nodes.logits.numpy()[:, :classes].max(axis=1), dtype=np.float64)) + _FLOOR
    )


class Ambiguity(Evidence):
    is_log_probability = fits_on_inputs_alone = True

    def fit(self, known: NodeSet, training: Training) -> None:
        self.weight, self.classes = training.config.ambiguity_weight, len(training.task.class_names)

    def score(self, nodes: NodeSet) -> Array:
        is_incomplete = np.isnan(nodes.x).any(axis=1)  # Hesitating over a gap is no sign of novelty.
        return np.asarray(self.weight * np.log(np.where(is_incomplete, _FLOOR, unbelief(nodes, self.classes))))
