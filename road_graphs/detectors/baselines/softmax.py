"""The vanilla model's own scores."""

from road_graphs.arrays import Array
from road_graphs.belief.masses import entropy
from road_graphs.detectors.interface import Backbones, Detection


def vanilla(backbones: Backbones, nodes: Array) -> Detection:
    probabilities = backbones.softmax().logits[nodes].double().softmax(dim=1)
    scores = {"ood_score": entropy(probabilities).numpy(), "msp": 1 - probabilities.amax(dim=1).numpy()}
    return Detection(scores, probabilities.numpy())
