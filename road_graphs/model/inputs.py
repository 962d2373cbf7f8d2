"""From a shard's natural units to the network's inputs."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from road_graphs.arrays import Array, rows_by_pattern
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.options import NODE_TYPE_FEATURES
from road_graphs.storage.features import Feature

Transform = Literal["same", "flag", "size", "speed", "sine", "cosine", "missing"]
_SMALLEST_SIZE = 1e-3
_MAX_DEVIATIONS = 1e4
# Shares of the range seen in training. Sizes get little, so that a swapped length and width shows.
_MARGINS = {"size": 0.05, "same": 0.5, "speed": 0.5}


class Input(msgspec.Struct, frozen=True):
    feature: str
    transform: Transform = "same"
    mean: float = 0.0
    deviation: float = 1.0
    usual: tuple[float, float] | None = None
    """Beyond these bounds, a transformed value is far from all that training saw."""
    is_clamped: bool = False
    """Whether the network sees it held within those bounds, so that one wild box cannot mislead a whole scene."""
    correlations: tuple[float, ...] = ()
    """Of a size with every size input. They fill in a missing size from the others."""


_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "size": lambda values: np.log(np.maximum(values, _SMALLEST_SIZE)),
    "speed": lambda values: np.log1p(np.abs(values)),
    "sine": np.sin,
    "cosine": np.cos,
    "missing": np.isnan,
}


class InputScaler:
    """Applies the inputs' transforms to float32 columns in the order of `feature_names`."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.feature_names = list(dict.fromkeys(one.feature for one in inputs))
        position = {name: index for index, name in enumerate(self.feature_names)}
        self._columns = np.array([position[one.feature] for one in inputs])
        rows = {name: np.flatnonzero([one.transform == name for one in inputs]) for name in _FUNCTIONS}
        self._transformed = [(_FUNCTIONS[name], chosen) for name, chosen in rows.items() if len(chosen)]
        statistics = np.array([(one.mean, one.deviation) for one in inputs], np.float32)
        self._scaled = np.flatnonzero((statistics != (0, 1)).any(axis=1))
        self._means, self._deviations = statistics[self._scaled].T[:, :, None]
        bounds = np.array([one.usual or (-np.inf, np.inf) for one in inputs])
        self._lowest, self._highest = ((bounds - statistics[:, :1]) / statistics[:, 1:]).T.astype(np.float32)
        is_clamped = np.array([one.is_clamped for one in inputs])
        self._clamp = np.where(is_clamped, [self._lowest, self._highest], [[-np.inf], [np.inf]]).astype(np.float32)
        self._sizes, self._expects_gaps = rows["size"], len(rows["missing"]) > 0
        self._correlations = np.array([inputs[size].correlations for size in self._sizes.tolist()])

    def __call__(self, columns: Array, is_agent: Array) -> Array:
        """Nodes by inputs, NaN where missing. A scene has no box, so its scaled inputs are 0."""
        x = columns[self._columns]
        for function, rows in self._transformed:
            x[rows] = function(x[rows])
        scaled = (x[self._scaled] - self._means) / self._deviations * is_agent
        x[self._scaled] = np.minimum(np.maximum(scaled, -_MAX_DEVIATIONS), _MAX_DEVIATIONS)
        return np.ascontiguousarray(x.T)

    def of(self, nodes: Nodes) -> Array:
        return self(np.array([nodes.features[name] for name in self.feature_names], np.float32), nodes.is_agent)

    def filled(self, x: Array) -> Array:
        """For the network: a missing size is what the other sizes suggest, and anything else its training mean."""
        x = np.asarray(np.maximum(x, self._clamp[0]))
        np.minimum(x, self._clamp[1], out=x)
        is_missing = np.isnan(x)
        if not is_missing.any():
            return x
        x = np.where(is_missing, np.float32(0), x)
        for lacks, rows in rows_by_pattern(is_missing[:, self._sizes]) if self._correlations.size else ():
            given = self._correlations[~lacks]
            weights = np.linalg.pinv(given[:, ~lacks], 1e-3) @ given[:, lacks]
            x[np.ix_(rows, self._sizes[lacks])] = x[np.ix_(rows, self._sizes[~lacks])] @ weights
        return x

    def outside(self, x: Array) -> Array:
        """Agents by inputs."""
        return np.asarray((x < self._lowest) | (x > self._highest))

    def is_blank(self, x: Array) -> Array:
        """Whether each agent lacks all its sizes, for a network that has never had to do without."""
        if self._expects_gaps or not len(self._sizes):
            return np.zeros(len(x), bool)
        return np.asarray(np.isnan(x[:, self._sizes]).all(axis=1))


def input_matrix(inputs: Sequence[Input], nodes: Nodes) -> Array:
    scaler = InputScaler(inputs)
    return scaler.filled(scaler.of(nodes))


def fit_inputs(features: Sequence[Feature], known_agents: Sequence[Nodes], engineered: bool) -> list[Input]:
    """If `engineered`: sizes and speeds as logarithms and angles as sine and cosine, standardised on these agents."""
    inputs, incomplete = [], {}
    for feature in features:
        column = np.concatenate([nodes.features[feature.name] for nodes in known_agents]).astype(np.float32)
        given = column[~np.isnan(column)]
        transforms: list[Transform] = _transforms(feature, given) if engineered else ["same"]
        for transform in transforms:
            inputs.append(_fitted(Input(feature.name, transform), given, engineered))
        if engineered and len(given) < len(column):
            incomplete[feature.role if feature.role == "embedding" else feature.name] = Input(feature.name, "missing")
    inputs += [*incomplete.values(), *(Input(name, "flag" if engineered else "same") for name in NODE_TYPE_FEATURES)]
    return _with_correlations(inputs, known_agents)


def columns_of(inputs: Sequence[Input], features: Sequence[Feature], roles: Collection[str]) -> list[int]:
    names = {one.name for one in features if one.role in roles}
    return [column for column, one in enumerate(inputs) if one.feature in names and one.transform != "missing"]


def _transforms(feature: Feature, given: Array) -> list[Transform]:
    if feature.role in ("flag", "trait") and ((given == 0) | (given == 1)).all():
        return ["flag"]
    if feature.is_extent or feature.role == "speed":
        return ["size" if feature.is_extent else "speed"]
    return ["sine", "cosine"] if feature.role == "heading" or feature.unit == "rad" else ["same"]


def _fitted(one: Input, given: Array, standardised: bool) -> Input:
    if one.transform == "flag" or len(given) == 0:
        return one
    values = _FUNCTIONS.get(one.transform, np.asarray)(given).astype(np.float64)
    mean, deviation = float(values.mean()), float(values.std())
    is_constant = deviation <= 1e-6 * abs(mean)
    if one.transform in _MARGINS:
        margin = max(1, abs(mean) / 2) if is_constant else _MARGINS[one.transform] * np.ptp(values)
        one = replace(one, usual=(float(values.min() - margin), float(values.max() + margin)), is_clamped=standardised)
    return replace(one, mean=mean, deviation=1.0 if is_constant else deviation) if standardised else one


def _with_correlations(inputs: list[Input], known_agents: Sequence[Nodes]) -> list[Input]:
    if not (sizes := [one for one in inputs if one.transform == "size"]):
        return inputs
    x = np.concatenate([input_matrix(sizes, nodes) for nodes in known_agents]).astype(np.float64)
    correlations = dict(zip(sizes, (x.T @ x / len(x)).tolist(), strict=True))
    return [replace(one, correlations=tuple(correlations.get(one, ()))) for one in inputs]
