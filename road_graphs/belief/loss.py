"""The loss in belief space (Eqs. 9 to 12, 26 and 27 of the paper)."""

from dataclasses import dataclass

from torch import Tensor, nn

from road_graphs.belief.focal_sets import FocalSets


def smoothed(targets: Tensor, share: float) -> Tensor:
    """Each class's row, mixed with the mean row. Beliefs stay valid: they are a smoothed distribution's."""
    return targets.lerp(targets.mean(dim=0), share) if share else targets


@dataclass(frozen=True)
class BeliefLoss:
    alpha: float = 1e-3
    """Weight of negative masses."""
    beta: float = 1e-3
    """Weight of a total mass above 1 (Eq. 27), or with `absolute` of any departure from 1 (Eq. 11)."""
    absolute: bool = False
    label_smoothing: float = 0.0
    margin: float = 0.0
    """If positive, the true class's belief should lead every other class's by this much."""

    def __call__(self, logits: Tensor, y: Tensor, sets: FocalSets) -> Tensor:
        """Each node's loss, summed over the focal sets."""
        targets = smoothed(sets.membership.T, self.label_smoothing)
        terms = nn.functional.softplus(logits).addcmul(logits, targets[y], value=-1)
        beliefs = logits.sigmoid()
        masses = sets.raw_masses(beliefs)
        excess = masses.sum(dim=1) - 1
        loss = terms.add(masses.neg().relu(), alpha=self.alpha).sum(dim=1)
        loss = loss.add(excess.abs() if self.absolute else excess.relu(), alpha=self.beta)
        if self.margin:
            singletons, true_class = beliefs[:, : len(targets)], y[:, None]
            best_other = singletons.scatter(1, true_class, 0.0).amax(dim=1)
            loss = loss + (self.margin + best_other - singletons.gather(1, true_class)[:, 0]).relu()
        return loss
