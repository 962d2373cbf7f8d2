"""Distance to the nearest training embeddings (Sun et al., 2022)."""

from road_graphs.arrays import Array
from road_graphs.detectors.interface import Backbones, Detection
from road_graphs.detectors.neighbours import NearestNeighbours


def knn(backbones: Backbones, nodes: Array, k: int = 10) -> Detection:
    trained = backbones.softmax()
    z = trained.layers[-1]
    return trained.detection(nodes, NearestNeighbours(z[backbones.task.train.nodes], k).score(z[nodes]))
