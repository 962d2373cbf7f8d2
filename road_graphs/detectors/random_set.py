"""RS-GNN on one large graph: the paper's, ours, and ours with the unlabelled pool."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.belief.discounting import Discount
from road_graphs.belief.masses import MassFunctions
from road_graphs.detectors.ambiguity import log_ambiguity
from road_graphs.detectors.graph_novelty import GraphNovelty
from road_graphs.detectors.interface import Backbones, Detection
from road_graphs.detectors.unlabelled_pool import pool_log_odds
from road_graphs.training.temperature import best_temperature


def rsgnn_paper(backbones: Backbones, nodes: Array) -> Detection:
    trained = backbones.belief()
    beliefs = trained.network.head.mass_functions(trained.logits[nodes])
    return _detection(beliefs, beliefs.entropy.numpy())


def rsgnn(backbones: Backbones, nodes: Array, steps: int = 10) -> Detection:
    novelty = GraphNovelty(backbones.task)
    return _discounted(backbones, nodes, novelty.spread(novelty.distances(backbones.belief().layers[0]), steps))


def rsgnn_pool(backbones: Backbones, nodes: Array, steps: int = 2) -> Detection:
    trained, novelty = backbones.belief(), GraphNovelty(backbones.task)
    distances = novelty.distances(trained.layers[0])
    ambiguity = log_ambiguity(trained.logits[:, : backbones.task.classes].numpy())
    log_odds = pool_log_odds(
        novelty, [distances, novelty.spread(distances, 4), ambiguity], backbones.job.seed_for("pool")
    )
    return _discounted(backbones, nodes, novelty.spread(log_odds, steps))


def _discounted(backbones: Backbones, nodes: Array, evidence: Array) -> Detection:
    trained, task = backbones.belief(), backbones.task
    val_nodes, val_y = task.val.nodes[task.validation_rows], task.val.y[task.validation_rows]
    discount = Discount.fit(evidence[task.val.nodes])

    def beliefs(rows: Array, temperature: float) -> MassFunctions:
        undiscounted = trained.network.head.mass_functions(trained.logits[rows] / temperature)
        return undiscounted.discounted(discount.doubt(evidence[rows]))

    def true_class_probabilities(temperature: float) -> Array:
        return np.asarray(beliefs(val_nodes, temperature).pignistic.numpy()[np.arange(len(val_y)), val_y])

    temperature = best_temperature(true_class_probabilities) if backbones.config.temperature else 1.0
    return _detection(beliefs(nodes, temperature), discount.log_odds(evidence[nodes]))


def _detection(beliefs: MassFunctions, ood_score: Array) -> Detection:
    scores = {"ood_score": ood_score, "entropy": beliefs.entropy.numpy(), "width": beliefs.width.numpy()}
    return Detection(scores, beliefs.pignistic.numpy())
