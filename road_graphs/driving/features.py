"""From a shard's natural units to the network's inputs."""

import re
from collections.abc import Callable, Sequence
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


_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "size": lambda values: np.log(np.maximum(values, _SMALLEST_SIZE)),
    "speed": lambda values: np.log1p(np.abs(values)),
    "sine": np.sin,
    "cosine": np.cos,
}


class InputScaler:
    """Applies the inputs' transforms to float32 columns in the order of `feature_names`."""

    def __init__(self, inputs: Sequence[Input], feature_names: Sequence[str]) -> None:
        self._columns = np.array([feature_names.index(one.feature) for one in inputs])
        rows = {name: np.flatnonzero([one.transform == name for one in inputs]) for name in _FUNCTIONS}
        self._transformed = [(_FUNCTIONS[name], chosen) for name, chosen in rows.items() if len(chosen)]
        statistics = np.array([(one.mean, one.deviation) for one in inputs], np.float32)
        self._scaled = np.flatnonzero((statistics != (0, 1)).any(axis=1))
        self._means, self._deviations = statistics[self._scaled].T[:, :, None]

    def __call__(self, columns: Array, is_agent: Array) -> Array:
        """Nodes by inputs. A scene has no box, so its scaled inputs are 0."""
        x = columns[self._columns]
        for function, rows in self._transformed:
            x[rows] = function(x[rows])
        scaled = (x[self._scaled] - self._means) / self._deviations * is_agent
        x[self._scaled] = np.minimum(np.maximum(scaled, -_MAX_DEVIATIONS), _MAX_DEVIATIONS)
        return np.ascontiguousarray(x.T)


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
            values = _FUNCTIONS.get(transform, np.asarray)(column).astype(np.float64)
            deviation = float(values.std())
            is_constant = deviation <= 1e-6 * abs(values.mean())
            inputs.append(Input(name, transform, float(values.mean()), 1.0 if is_constant else deviation))
    return inputs


def input_matrix(inputs: Sequence[Input], nodes: Nodes) -> Array:
    names = list(dict.fromkeys(one.feature for one in inputs))
    return InputScaler(inputs, names)(np.array([nodes.features[name] for name in names], np.float32), nodes.is_agent)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", name.lower()))


def _transforms(name: str, column: Array) -> list[Transform]:
    words = _words(name)
    if words & _SIZE_WORDS and column.min() >= 0:
        return ["size"]
    if "speed" in words and column.min() >= 0:
        return ["speed"]
    return ["sine", "cosine"] if name.lower().endswith("_rad") else ["same"]
