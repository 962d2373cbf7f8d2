"""Novelty as surprise: how unlikely an agent's own features are under every known class."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from road_graphs.arrays import Array

# Each class starts from this many imaginary tracks with the pooled spread, which steadies rare classes.
_PRIOR_TRACKS = 10
_VARIANCE_FLOOR = 1e-4


class ClassDensity(msgspec.Struct, dict=True):
    """-log of a mixture with one component a class: Student's t over numbers, times Bernoullis over flags.

    Classes weigh as much as they are frequent. Within a class each track counts once, since its boxes
    are near-copies; so a class seen in few tracks gets heavy tails.
    """

    numbers: list[int]
    """The columns that the t distributions cover."""
    flags: list[int]
    log_shares: list[float]
    degrees: list[float]
    means: list[list[float]]
    scales: list[list[list[float]]]
    flag_rates: list[list[float]]

    @classmethod
    def fit(
        cls, x: ArrayLike, y: ArrayLike, tracks: ArrayLike | None = None, *, columns: Sequence[int] | None = None
    ) -> "ClassDensity":
        """`x` holds known-class nodes, roughly standardised. Rows with equal `tracks` are one agent.

        `columns` limits the features that it looks at. Those that are always 0 or 1 count as flags.
        """
        x, y = np.asarray(x, np.float64), np.asarray(y)
        weights = np.ones(len(y))
        if tracks is not None:
            _, track, lengths = np.unique(np.asarray(tracks), return_inverse=True, return_counts=True)
            weights = 1 / lengths[track]
        members = [np.flatnonzero(y == label) for label in np.unique(y)]
        counts = np.array([weights[rows].sum() for rows in members])
        all_means = np.array([weights[rows] @ x[rows] for rows in members]) / counts[:, None]
        degrees = counts + _PRIOR_TRACKS

        used = np.arange(x.shape[1]) if columns is None else np.array(columns, np.int64)
        is_flag = ((x == 0) | (x == 1)).all(axis=0)[used]
        numbers, flags = used[~is_flag], used[is_flag]
        centred = [x[rows][:, numbers] - mean[numbers] for rows, mean in zip(members, all_means, strict=True)]
        scatters = np.array([(d.T * weights[rows]) @ d for d, rows in zip(centred, members, strict=True)])
        pooled = scatters.sum(axis=0) / counts.sum()
        spreads = (scatters + _PRIOR_TRACKS * pooled) / degrees[:, None, None] + _VARIANCE_FLOOR * np.eye(len(numbers))

        overall_rates = (x[:, flags].sum(axis=0) + 0.5) / (len(x) + 1)
        flag_rates = (all_means[:, flags] * counts[:, None] + _PRIOR_TRACKS * overall_rates) / degrees[:, None]
        return cls(
            numbers=numbers.tolist(),
            flags=flags.tolist(),
            log_shares=[math.log(len(rows) / len(y)) for rows in members],
            degrees=degrees.tolist(),
            means=all_means[:, numbers].tolist(),
            scales=(spreads * (1 + 1 / counts.clip(min=1))[:, None, None]).tolist(),
            flag_rates=flag_rates.tolist(),
        )

    def score(self, x: ArrayLike) -> Array:
        x = np.asarray(x, np.float64)
        whitening, centres, degrees, flag_weights, constants = self._terms()
        whitened = (x[:, self.numbers] @ whitening - centres).reshape(len(x), len(degrees), len(self.numbers))
        distances = np.einsum("ncd,ncd->nc", whitened, whitened)
        logs = constants - (degrees + len(self.numbers)) / 2 * np.log1p(distances / degrees)
        logs += x[:, self.flags].clip(0, 1) @ flag_weights
        peak = logs.max(axis=1)
        return np.asarray(-peak - np.log(np.exp(logs - peak[:, None]).sum(axis=1)))

    def _terms(self) -> tuple[Array, ...]:
        if "terms" not in self.__dict__:
            classes, size = len(self.degrees), len(self.numbers)
            degrees, rates = np.array(self.degrees), np.array(self.flag_rates).reshape(classes, len(self.flags))
            factors = np.linalg.cholesky(np.array(self.scales).reshape(classes, size, size))
            inverses = np.linalg.inv(factors)
            gammas = np.array([math.lgamma((nu + size) / 2) - math.lgamma(nu / 2) for nu in self.degrees])
            normalisers = gammas - size / 2 * np.log(np.pi * degrees) - np.log(np.linalg.det(factors))
            self.__dict__["terms"] = (
                inverses.reshape(classes * size, size).T,
                np.einsum("cij,cj->ci", inverses, np.array(self.means).reshape(classes, size)).ravel(),
                degrees,
                np.log(rates / (1 - rates)).T,
                np.array(self.log_shares) + normalisers + np.log1p(-rates).sum(axis=1),
            )
        terms: tuple[Array, ...] = self.__dict__["terms"]
        return terms
