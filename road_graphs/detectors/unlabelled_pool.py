"""Evidence of novelty from the unlabelled pool: kinds of node that nobody labelled are probably new."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import normalize

from road_graphs.arrays import Array
from road_graphs.detectors.graph_novelty import GraphNovelty
from road_graphs.detectors.neighbours import thinned
from road_graphs.detectors.propagation import neighbour_mean

_FOLDS = 5
_DIMENSIONS = 16
_NODES_FOR_FITTING = 100_000


def pool_log_odds(novelty: GraphNovelty, evidence: list[Array], seed: int) -> Array:
    """The log-odds that a node is unlabelled, from a classifier that was not fitted on that node."""
    task = novelty.task
    is_unlabelled = np.ones(len(task), bool)
    is_unlabelled[task.train.nodes] = is_unlabelled[task.val.nodes] = False
    own, mean = novelty.principal_features(_DIMENSIONS), neighbour_mean(task.graph, self_loops=True)
    views = [own, mean @ (mean @ own), *(links @ own for links in novelty.links)]
    numbers = [*(links.sum(axis=1) for links in novelty.links), *evidence]
    features = np.column_stack([*map(normalize, views), *(column.astype(np.float32) for column in numbers)])

    fold, log_odds = np.random.default_rng(seed).permutation(len(task)) % _FOLDS, np.zeros(len(task))
    for index in range(min(_FOLDS, len(task))):
        others = np.flatnonzero(fold != index)
        others = others[thinned(len(others), _NODES_FOR_FITTING)]
        classifier = HistGradientBoostingClassifier(
            max_iter=60, max_features=0.3, max_leaf_nodes=15, early_stopping=False, random_state=seed
        )
        classifier.fit(features[others], is_unlabelled[others])
        log_odds[fold == index] = classifier.decision_function(features[fold == index])
    return log_odds
