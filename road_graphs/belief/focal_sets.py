"""A family of focal sets, and Moebius inversion over it."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from road_graphs.belief.masses import MassFunctions

ClassSet = tuple[int, ...]


def moebius_matrix(membership: Tensor) -> Tensor:
    """The matrix M with masses = beliefs @ M, for sets in order of size.

    It inverts Bel(A) = sum of m(B) over the family's B within A. That equals the paper's alternating signs
    (Eq. 4) if the family is closed under subsets, and unlike them stays exact if it is not.
    """
    inclusion = (membership @ (1 - membership).T == 0).to(membership)
    identity = torch.eye(len(membership)).to(membership)
    inverse: Tensor = torch.linalg.solve_triangular(inclusion, identity, upper=True, unitriangular=True)
    return inverse.contiguous()


class FocalSets(nn.Module):
    """Every singleton, then the given larger sets in order of size."""

    membership: Tensor
    moebius: Tensor
    _to_mass_sets: Tensor
    _with_all_classes: Tensor

    def __init__(self, classes: int, larger_sets: Iterable[Sequence[int]] = ()) -> None:
        super().__init__()
        chosen = {tuple(sorted(set(members))) for members in larger_sets} | {(c,) for c in range(classes)}
        if classes < 2 or not all(members and members[0] >= 0 and members[-1] < classes for members in chosen):
            raise ValueError(f"Need at least 2 classes, and non-empty focal sets within 0 to {classes - 1}")
        self.sets: list[ClassSet] = sorted(chosen, key=lambda members: (len(members), members))
        self.mass_sets = list(dict.fromkeys([*self.sets, tuple(range(classes))]))
        """The sets of `mass_functions`, which always end with the set of all classes."""
        rows = torch.tensor([[c in members for c in range(classes)] for members in self.mass_sets]).double()
        membership = rows[: len(self.sets)]
        self.register_buffer("membership", membership.float(), persistent=False)
        moebius = moebius_matrix(membership)
        self.register_buffer("moebius", moebius.float(), persistent=False)
        self.register_buffer(
            "_to_mass_sets", nn.functional.pad(moebius, (0, len(rows) - len(moebius))), persistent=False
        )
        self.register_buffer("_with_all_classes", rows, persistent=False)

    def __len__(self) -> int:
        return len(self.sets)

    def raw_masses(self, beliefs: Tensor) -> Tensor:
        return beliefs @ self.moebius.to(beliefs)

    def mass_functions(self, beliefs: Tensor) -> MassFunctions:
        """Clip negative masses, give any shortfall to the set of all classes, and renormalise."""
        masses = (beliefs @ self._to_mass_sets.to(beliefs)).clamp_(min=0)
        total = masses.sum(dim=1, keepdim=True)
        divisor = total.clamp(min=1)
        masses[:, -1:].add_(divisor - total)
        return MassFunctions(masses.div_(divisor), self._with_all_classes.to(beliefs))
