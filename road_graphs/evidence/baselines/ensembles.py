"""The classical ensemble (Lakshminarayanan et al., 2017), and the credal set that its members span."""

import copy
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from road_graphs.belief.intervals import entropy_bounds
from road_graphs.belief.masses import entropy
from road_graphs.evidence.base import Evidence, Ranges, Scores
from road_graphs.nn.inference import Inference
from road_graphs.nn.node_sets import NodeSet
from road_graphs.training.networks import Training


def decomposed(total: Tensor, aleatoric: Tensor, probabilities: Tensor) -> Scores:
    """The total is the recommended score: unlike either part, it never misses an uncertain node."""
    parts = {"aleatoric": aleatoric.numpy(), "epistemic": (total - aleatoric).numpy()}
    return Scores(total.numpy(), parts, probabilities)


@dataclass
class Ensemble(Evidence):
    members: int = 5
    search: ClassVar[Ranges] = {"members": (2, 10)}

    def fit(self, known: NodeSet, training: Training) -> None:
        self.others = [training.network(member=member)[0].state_dict() for member in range(1, self.members)]

    def score(self, nodes: NodeSet) -> Scores:
        logits, network = [nodes.logits], copy.deepcopy(nodes.network)
        for weights in self.others:
            network.load_state_dict(weights)
            logits.append(nodes.seen_by(Inference(network)).logits)
        return self.of_members(torch.stack(logits).double().softmax(dim=2))

    def of_members(self, each: Tensor) -> Scores:
        return decomposed(entropy(each.mean(dim=0)), entropy(each).mean(dim=0), each.mean(dim=0))


class CredalEnsemble(Ensemble):
    def of_members(self, each: Tensor) -> Scores:
        least, greatest = entropy_bounds(each.amin(dim=0), each.amax(dim=0))
        return decomposed(greatest, least, each.mean(dim=0))
