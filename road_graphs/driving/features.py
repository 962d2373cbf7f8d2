"""From a shard's natural units to the network's inputs."""

import re
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from road_graphs.arrays import Array
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.options import NODE_TYPE_FEATURES

Transform = Literal["same", "flag", "size", "speed", "sine", "cosine"]
_SIZE_WORDS = {"width", "length", "height", "size"}
_PLACEMENT_WORDS = {"x", "y", "z", "heading", "yaw"}
_NOT_PLACEMENT_WORDS = {*_SIZE_WORDS, "frac", "speed", "velocity", "mps"}
_SMALLEST_SIZE = 1e-3
_MAX_DEVIATIONS = 1e4


class Input(msgspec.Struct, frozen=True):
    feature: str
    transform: Transform = "same"
    mean: float = 0.0
    deviation: float = 1.0

    @property
    def describes_the_agent(self) -> bool:
        """False for where an agent is and faces. A place in the image stays, as it shows height above the road."""
        words = _words(self.feature)
        is_placement = bool(words & _PLACEMENT_WORDS) and not words & _NOT_PLACEMENT_WORDS
        return not is_placement and self.feature not in NODE_TYPE_FEATURES

    def values(self, column: Array) -> Array:
        column = column.astype(np.float32, copy=False)
        match self.transform:
            case "size":
                column = np.log(np.maximum(column, _SMALLEST_SIZE))
            case "speed":
                column = np.log1p(np.abs(column))
            case "sine":
                column = np.sin(column)
            case "cosine":
                column = np.cos(column)
        return np.asarray((column - np.float32(self.mean)) / np.float32(self.deviation))


def raw_inputs(feature_names: Sequence[str]) -> list[Input]:
    return [Input(name) for name in feature_names]


def engineered_inputs(feature_names: Sequence[str], known_agents: Sequence[Nodes]) -> list[Input]:
    """Sizes and speeds as logarithms and angles as sine and cosine, standardised on these agents."""
    inputs = []
    for name in feature_names:
        column = np.concatenate([nodes.features[name] for nodes in known_agents])
        if name in NODE_TYPE_FEATURES or ((column == 0) | (column == 1)).all():
            inputs.append(Input(name, "flag"))
            continue
        for transform in _transforms(name, column):
            values = Input(name, transform).values(column).astype(np.float64)
            deviation = float(values.std())
            is_constant = deviation <= 1e-6 * abs(values.mean())
            inputs.append(Input(name, transform, float(values.mean()), 1.0 if is_constant else deviation))
    return inputs


def input_matrix(inputs: Sequence[Input], nodes: Nodes) -> Array:
    x = np.empty((len(inputs), len(nodes)), np.float32)
    for row, one in zip(x, inputs, strict=True):
        row[:] = one.values(nodes.features[one.feature])
        if (one.mean, one.deviation) != (0.0, 1.0):
            np.clip(row * nodes.is_agent, -_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=row)  # A scene has no box.
    return np.ascontiguousarray(x.T)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", name.lower()))


def _transforms(name: str, column: Array) -> list[Transform]:
    words = _words(name)
    if words & _SIZE_WORDS and column.min() >= 0:
        return ["size"]
    if "speed" in words and column.min() >= 0:
        return ["speed"]
    return ["sine", "cosine"] if name.lower().endswith("_rad") else ["same"]
