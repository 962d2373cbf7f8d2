"""Novelty as surprise: how unlikely an agent's own features are under every known class."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from road_graphs.arrays import Array
from road_graphs.evidence.base import Evidence
from road_graphs.evidence.density import ClassDensity
from road_graphs.nn.node_sets import NodeSet
from road_graphs.training.networks import Training


class Surprise(Evidence):
    is_log_probability = fits_on_inputs_alone = True

    def fit(self, known: NodeSet, training: Training) -> None:
        task, self.derived_speed = training.task, training.task.derived_speed
        density = ClassDensity.fit(self._measured(known), known.y, known.track, columns=task.describing_columns)
        self.density = density.in_units(task.deviations)

    def score(self, nodes: NodeSet) -> Array:
        return self.density.score(self._measured(nodes))

    def state(self) -> dict[str, Any]:
        return {"density": msgspec.structs.asdict(self.density), "derived_speed": self.derived_speed}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.density, self.derived_speed = msgspec.convert(state["density"], ClassDensity), state["derived_speed"]

    def _measured(self, nodes: NodeSet) -> Array:
        """The speed of 0 in a track's first box was never measured, so it is no evidence."""
        if self.derived_speed is None or nodes.graph.is_new is None:
            return nodes.x
        (column, zero), x = self.derived_speed, nodes.x.copy()
        x[nodes.graph.is_new[nodes.nodes] & (np.abs(x[:, column] - zero) < 1e-5), column] = np.nan
        return x
