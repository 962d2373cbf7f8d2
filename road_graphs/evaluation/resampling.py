"""95% intervals from resampling whole tracks, since a track's boxes are near-copies."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from road_graphs.arrays import Array

_RESAMPLES = (200, 1000)
_RESAMPLING_BUDGET = 5_000_000  # Rows times resamples.


class TrackResampler:
    """Known and novel tracks are drawn apart, so that no resample lacks either."""

    def __init__(self, track: Array, is_ood: Array) -> None:
        self._keys, self.unit = np.unique(track * 2 + is_ood, return_inverse=True)
        """For each row, the number of what is drawn: its track, or the known or novel part of that."""

    def intervals(self, statistics: Callable[[Array], dict[str, float | None]]) -> dict[str, tuple[float, float]]:
        """Percentile intervals. `statistics` is told how often each unit was drawn."""
        rng, rows = np.random.default_rng(0), len(self.unit)
        strata = [members for kind in (0, 1) if len(members := np.flatnonzero(self._keys % 2 == kind))]
        draws = []
        for _ in range(int(np.clip(_RESAMPLING_BUDGET / rows, *_RESAMPLES)) if rows else 0):
            drawn = np.concatenate([rng.choice(members, len(members)) for members in strata])
            draws.append(statistics(np.bincount(drawn, minlength=len(self._keys)).astype(np.float64)))
        bounds = pd.DataFrame(draws, dtype=float).dropna(axis=1).quantile([0.025, 0.975])
        return {name: (float(low), float(high)) for name, (low, high) in bounds.items()}
