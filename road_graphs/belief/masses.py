"""Valid mass functions and what follows from them (Eqs. 5 to 8 of the paper)."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from road_graphs.arrays import Array


def entropy(probabilities: Tensor) -> Tensor:
    return torch.as_tensor(torch.special.entr(probabilities).sum(dim=-1))


@dataclass(frozen=True)
class MassFunctions:
    """One for each node. The sets start with the singletons and end with the set of all classes."""

    masses: Tensor
    """(nodes, sets): non-negative, and each row sums to 1."""
    membership: Tensor
    """(sets, classes): 1 where the class is in the set."""

    @classmethod
    def from_probabilities(cls, probabilities: Tensor) -> "MassFunctions":
        singletons = torch.eye(probabilities.shape[1]).to(probabilities)
        membership = torch.nn.functional.pad(singletons, (0, 0, 0, 1), value=1.0)
        return cls(torch.nn.functional.pad(probabilities, (0, 1)), membership)

    def discounted(self, doubt: Tensor | Array) -> "MassFunctions":
        """Shafer's discounting: move each node's share `doubt` of every mass to the set of all classes."""
        doubt = torch.as_tensor(doubt).to(self.masses)
        masses = self.masses * (1 - doubt).unsqueeze(1)
        masses[:, -1].add_(doubt)
        return MassFunctions(masses, self.membership)

    @cached_property
    def pignistic(self) -> Tensor:
        return self.masses @ (self.membership / self.membership.sum(dim=1, keepdim=True))

    @property
    def lower(self) -> Tensor:
        return self.masses[:, : self.membership.shape[1]]

    @cached_property
    def upper(self) -> Tensor:
        return (self.lower + self._widths).clamp(max=1)

    @cached_property
    def predicted(self) -> Tensor:
        return self.pignistic.argmax(dim=1)

    @property
    def entropy(self) -> Tensor:
        return entropy(self.pignistic)

    @property
    def width(self) -> Tensor:
        """Upper minus lower probability of the predicted class."""
        return self.of_predicted(self._widths).clamp(max=1)

    @property
    def ignorance(self) -> Tensor:
        return self.masses[:, -1]

    def of_predicted(self, by_class: Tensor) -> Tensor:
        return by_class.gather(1, self.predicted[:, None])[:, 0]

    @cached_property
    def _widths(self) -> Tensor:
        """Summed directly: a difference of two numbers near 1 would round small widths to ties."""
        classes = self.membership.shape[1]
        return self.masses[:, classes:] @ self.membership[classes:]
