"""Novelty as the network sees it: its odds on none of the known classes, over its odds on them."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.evidence.base import Evidence
from road_graphs.nn.heads import OpenWorldHead
from road_graphs.nn.node_sets import NodeSet
from road_graphs.training.networks import Training

_SUREST = -50.0


class Disbelief(Evidence):
    """It means most under a head that was shown impostors, and so has learnt where each class ends."""

    is_log_probability = fits_on_inputs_alone = reads_the_box = is_common_in_clutter = True

    def fit(self, known: NodeSet, training: Training) -> None:
        self.pooling_weight, self.classes = training.config.ambiguity_weight, len(training.task.class_names)

    def score(self, nodes: NodeSet) -> Array:
        logits = nodes.logits.numpy().astype(np.float64)
        disbelief = -np.logaddexp.reduce(logits[:, : self.classes], axis=1)
        if isinstance(nodes.network.head, OpenWorldHead):
            disbelief += logits[:, self.classes + 1]
        sizes = nodes.graph.context_plan.sizes if nodes.graph.context_plan else []
        is_incomplete = np.isnan(nodes.remembered[:, sizes]).any(axis=1)
        return np.where(is_incomplete, _SUREST, disbelief)  # A gap is no sign of novelty.
