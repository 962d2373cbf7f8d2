"""Evidence of novelty from the unlabelled pool: kinds of node that nobody labelled are probably new."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import normalize

from road_graphs.arrays import Array
from road_graphs.evidence.ambiguity import unbelief
from road_graphs.evidence.graph_novelty import GraphNovelty, Views
from road_graphs.evidence.neighbours import thinned
from road_graphs.evidence.propagation import neighbour_mean
from road_graphs.nn.node_sets import NodeSet
from road_graphs.training.networks import Training

_FOLDS = 5
_DIMENSIONS = 16
_NODES_FOR_FITTING = 100_000


@dataclass
class UnlabelledPool(GraphNovelty):
    steps: int = 2

    def fit(self, known: NodeSet, training: Training) -> None:
        novelty = Views(training.task)
        distances = novelty.distances(known.everywhere.layers[0])
        ambiguity = np.log(unbelief(known.everywhere, len(training.task.class_names)))
        evidence = [distances, novelty.spread(distances, 4), ambiguity]
        self.values = novelty.spread(_log_odds(novelty, evidence, training.job.seed_for("pool")), self.steps)


def _log_odds(novelty: Views, evidence: list[Array], seed: int) -> Array:
    """The log-odds that a node is unlabelled, from a classifier that was not fitted on that node."""
    graph = novelty.graph
    is_unlabelled = np.ones(len(graph), bool)
    is_unlabelled[novelty.train.nodes] = is_unlabelled[novelty.val.nodes] = False
    own, mean = novelty.principal_features(_DIMENSIONS), neighbour_mean(graph.adjacency, self_loops=True)
    views = [own, mean @ (mean @ own), *(links @ own for links in novelty.links)]
    numbers = [*(links.sum(axis=1) for links in novelty.links), *evidence]
    features = np.column_stack([*map(normalize, views), *(column.astype(np.float32) for column in numbers)])

    fold, log_odds = np.random.default_rng(seed).permutation(len(graph)) % _FOLDS, np.zeros(len(graph))
    for index in range(min(_FOLDS, len(graph))):
        others = np.flatnonzero(fold != index)
        others = others[thinned(len(others), _NODES_FOR_FITTING)]
        classifier = HistGradientBoostingClassifier(
            max_iter=60, max_features=0.3, max_leaf_nodes=15, early_stopping=False, random_state=seed
        )
        classifier.fit(features[others], is_unlabelled[others])
        log_odds[fold == index] = classifier.decision_function(features[fold == index])
    return log_odds
