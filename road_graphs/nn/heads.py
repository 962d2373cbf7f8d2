"""The softmax head and the belief head. Both work on any encoder's embeddings."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from road_graphs.arrays import Array
from road_graphs.belief.focal_sets import FocalSets
from road_graphs.belief.loss import BeliefLoss, smoothed
from road_graphs.belief.masses import MassFunctions


class Head(nn.Module):
    """Calling a head gives its logits."""

    def node_losses(self, logits: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError

    def targets(self) -> Tensor:
        """A row for each class: the outputs that the loss asks of its nodes."""
        raise NotImplementedError

    def mass_functions(self, logits: Tensor) -> MassFunctions:
        """In float64, so that confident nodes do not tie."""
        raise NotImplementedError

    def predicted(self, logits: Tensor) -> Tensor:
        return self.mass_functions(logits).predicted

    def loss(self, logits: Tensor, y: Tensor, weights: Tensor | None = None) -> Tensor:
        """The mean loss, or the weighted sum. Pass labelled nodes only."""
        if len(y) and y.is_cpu and int(y.min()) < 0:
            raise ValueError("y holds negative labels. Pass only labelled nodes of known classes")
        losses = self.node_losses(logits, y)
        return losses.mean() if weights is None else losses @ weights


class SoftmaxHead(Head):
    """Eq. 22 of the paper."""

    def __init__(self, features: int, classes: int, label_smoothing: float = 0.0) -> None:
        super().__init__()
        self.linear = nn.Linear(features, classes)
        self.label_smoothing = label_smoothing

    def forward(self, z: Tensor) -> Tensor:
        return nn.functional.linear(z, self.linear.weight, self.linear.bias)

    def node_losses(self, logits: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, y, reduction="none", label_smoothing=self.label_smoothing)

    def targets(self) -> Tensor:
        return smoothed(torch.eye(self.linear.out_features), self.label_smoothing)

    def mass_functions(self, logits: Tensor) -> MassFunctions:
        return MassFunctions.from_probabilities(logits.double().softmax(dim=1))


class BeliefHead(Head):
    """Eq. 23: a two-layer perceptron with one logit for the belief in each focal set.

    Args:
        features: The embeddings' width.
        classes: How many. Each is a focal set of its own.
        larger_sets: Further focal sets, as class numbers.
        loss: Its penalties, by default `BeliefLoss()`.
    """

    def __init__(
        self, features: int, classes: int, larger_sets: Iterable[Sequence[int]] = (), loss: BeliefLoss | None = None
    ) -> None:
        super().__init__()
        self.focal_sets = FocalSets(classes, larger_sets)
        self.belief_loss = loss or BeliefLoss()
        self.hidden = nn.Linear(features, features)
        self.output = nn.Linear(features, len(self.focal_sets))

    @property
    def known_sets(self) -> FocalSets:
        """Those of `mass_functions`."""
        return self.focal_sets

    def forward(self, z: Tensor) -> Tensor:
        hidden = nn.functional.linear(z, self.hidden.weight, self.hidden.bias).relu_()
        return nn.functional.linear(hidden, self.output.weight, self.output.bias)

    def node_losses(self, logits: Tensor, y: Tensor) -> Tensor:
        return self.belief_loss(logits, y, self.focal_sets)

    def targets(self) -> Tensor:
        return smoothed(self.focal_sets.membership.T, self.belief_loss.label_smoothing)

    def mass_functions(self, logits: Tensor) -> MassFunctions:
        return self.focal_sets.mass_functions(logits.to(torch.float64, copy=True).sigmoid_())


class OpenWorldHead(BeliefHead):
    """A belief head with two further outcomes: a false detection, and an agent of none of the classes.

    Its labels are the classes' numbers, then those two. Its mass functions are given that neither holds.
    """

    def __init__(
        self, features: int, classes: int, larger_sets: Iterable[Sequence[int]] = (), loss: BeliefLoss | None = None
    ) -> None:
        # The set of all classes is left to evidence of novelty.
        known_sets = FocalSets(classes, [members for members in larger_sets if len(members) < classes])
        super().__init__(features, classes + 2, known_sets.sets, loss)
        self.classes, self._known_sets = classes, known_sets

    @property
    def known_sets(self) -> FocalSets:
        return self._known_sets

    def mass_functions(self, logits: Tensor) -> MassFunctions:
        of_known = torch.cat([logits[:, : self.classes], logits[:, self.classes + 2 :]], dim=1)
        logs = nn.functional.logsigmoid(of_known.double())
        beliefs = (logs - logs[:, : self.classes].logsumexp(dim=1, keepdim=True)).clamp_(max=0).exp_()
        return self.known_sets.mass_functions(beliefs)

    def clutter(self, logits: Tensor) -> Array:
        """The belief that a box is a false detection."""
        return np.asarray(logits[:, self.classes].double().sigmoid().numpy())
