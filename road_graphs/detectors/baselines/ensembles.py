"""The classical ensemble (Lakshminarayanan et al., 2017), and the credal set that its members span."""

import torch
from torch import Tensor

from road_graphs.arrays import Array
from road_graphs.belief.intervals import entropy_bounds
from road_graphs.belief.masses import entropy
from road_graphs.detectors.interface import Backbones, Detection


def decomposed(total: Tensor, aleatoric: Tensor, probabilities: Tensor) -> Detection:
    """The total is the recommended score: unlike either part, it never misses an uncertain node."""
    scores = {"ood_score": total, "aleatoric": aleatoric, "epistemic": total - aleatoric}
    return Detection({name: score.numpy() for name, score in scores.items()}, probabilities.numpy())


def ensemble(backbones: Backbones, nodes: Array, members: int = 5) -> Detection:
    each = _member_probabilities(backbones, nodes, members)
    return decomposed(entropy(each.mean(dim=0)), entropy(each).mean(dim=0), each.mean(dim=0))


def credal_ensemble(backbones: Backbones, nodes: Array, members: int = 5) -> Detection:
    each = _member_probabilities(backbones, nodes, members)
    least, greatest = entropy_bounds(each.amin(dim=0), each.amax(dim=0))
    return decomposed(greatest, least, each.mean(dim=0))


def _member_probabilities(backbones: Backbones, nodes: Array, members: int) -> Tensor:
    return torch.stack([backbones.softmax(member).logits[nodes].double().softmax(dim=1) for member in range(members)])
