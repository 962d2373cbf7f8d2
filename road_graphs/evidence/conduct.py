"""Odd conduct: motion or placement that is rare for an agent of that kind, going at that pace."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.context.context import PACE
from road_graphs.evidence.base import Evidence
from road_graphs.evidence.neighbours import thinned
from road_graphs.evidence.tails import grouped_tail_knots, in_nats
from road_graphs.nn.node_sets import NodeSet
from road_graphs.training.networks import Training
from road_graphs.training.task import Task

_PACES = 3
_RESOLUTION = 0.06
_SOFTNESS = 2
_MOST_BOXES = 40_000
_ROUNDS = 20


class Conduct(Evidence):
    """Both tails of every column of conduct are learnt from known agents. No column has a rule of its own."""

    judges = "conduct"
    is_log_probability = fits_on_inputs_alone = True

    def applies_to(self, task: Task) -> bool:
        return task.context is not None and bool(task.context.used_for("conduct"))

    def fit(self, known: NodeSet, training: Training) -> None:
        rows, self.classes = thinned(len(known), _MOST_BOXES), len(training.task.class_names)
        weights = known.track_shares[rows] * len(known) / len(rows)
        self.limits = _limits_between_paces(_pace(known)[rows])
        self.knots = np.array(
            [
                grouped_tail_knots(values[rows], group[rows], self.classes * _PACES, weights, _RESOLUTION)
                for _, values, group in self._sides(known, known.y)
            ]
        )

    def score(self, nodes: NodeSet) -> Array:
        """A soft maximum, so that several odd aspects say more than one. A track's first boxes say less."""
        nats = np.array(list(self.aspects(nodes).values()))
        return np.asarray(np.log(np.exp(nats / _SOFTNESS).mean(axis=0)) * (1 - 1 / (nodes.boxes_seen + 1)))

    def aspects(self, nodes: NodeSet) -> dict[str, Array]:
        """In nats."""
        found: dict[str, Array] = {}
        for (name, values, group), knots in zip(
            self._sides(nodes, nodes.likeliest(self.classes)), self.knots, strict=True
        ):
            found[name] = np.maximum(in_nats(values, knots, group), found.get(name, 0))
        return found

    def _sides(self, nodes: NodeSet, kind: Array) -> list[tuple[str, Array, Array]]:
        plan, columns = nodes.context_plan, nodes.derived.columns
        by_kind = kind * _PACES
        by_pace = by_kind + np.searchsorted(self.limits, np.nan_to_num(_pace(nodes)))
        return [
            (name, sign * columns[:, position], by_kind if name == PACE else by_pace)
            for position in plan.used_for("conduct")
            for name in [plan.columns[position].name]
            for sign in (1, -1)
        ]


def _pace(nodes: NodeSet) -> Array:
    position = nodes.context_plan.position(PACE)
    return np.zeros(len(nodes)) if position is None else nodes.derived.columns[:, position]


def _limits_between_paces(pace: Array) -> Array:
    """By k-means, which finds standing, walking and driving in most traffic."""
    pace = np.nan_to_num(pace).astype(np.float64)
    centres = np.linspace(np.quantile(pace, 0.01), np.quantile(pace, 0.99), _PACES)
    for _ in range(_ROUNDS):
        band = np.searchsorted((centres[1:] + centres[:-1]) / 2, pace)
        centres = (np.bincount(band, pace, _PACES) + centres) / (np.bincount(band, minlength=_PACES) + 1)
    return np.asarray((centres[1:] + centres[:-1]) / 2)
