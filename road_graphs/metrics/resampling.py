"""95% intervals from resampling whole tracks or sequences, since their boxes are near-copies."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from road_graphs.arrays import Array
from road_graphs.metrics.predictions import Predictions
from road_graphs.metrics.records import FEWEST_TRACKS, Difference

_RESAMPLES = (200, 1000)
_RESAMPLING_BUDGET = 5_000_000  # Rows times resamples.
_COMPARED = ("accuracy", "auroc_ood_score")


def track_intervals(scored: Predictions) -> dict[str, tuple[float, float]]:
    if scored.tracks_in(scored.is_known) < FEWEST_TRACKS:
        return {}
    unit, draws = _track_draws(scored)
    scores = ("ood_score", "entropy", "width") if scored.tracks_in(scored.is_ood) >= FEWEST_TRACKS else ()
    bounds = _resampled(scored, unit, draws, scores).dropna(axis=1).quantile([0.025, 0.975])
    return {name: (float(low), float(high)) for name, (low, high) in bounds.items()}


def paired_differences(
    ours: Sequence[Callable[[], Predictions]], rivals: Sequence[Sequence[Callable[[], Predictions]]]
) -> list[dict[str, Difference]]:
    """Our mean over seeds minus each rival's. Each side has a loader for each seed, all of the same boxes.

    Both sides get the same draw of sequences, or of tracks where sequences are too few, and of seeds.
    """
    first = ours[0]()
    by_sequence = len(np.unique(first.sequence[first.is_ood if first.is_ood.any() else slice(None)])) >= FEWEST_TRACKS
    if by_sequence:
        unit, draws = first.sequence, _draws(np.zeros(first.sequence.max() + 1, int), len(first.sequence))
    else:
        unit, draws = _track_draws(first)
    enough = [first.tracks_in(rows) >= FEWEST_TRACKS for rows in (first.is_known, first.is_ood)]
    names = [name for name, is_defined in zip(_COMPARED, (enough[0], all(enough)), strict=True) if is_defined]
    draws = np.vstack([np.ones(draws.shape[1]), draws])  # The first is the data as it is.

    def mean_over_seeds(seeds: Sequence[Callable[[], Predictions]]) -> Array:
        each = np.array([_resampled(load(), unit, draws, ["ood_score"])[names] for load in seeds])
        chosen = np.random.default_rng(0).multinomial(len(seeds), [1 / len(seeds)] * len(seeds), len(draws))
        chosen[0] = 1
        return np.asarray(np.einsum("sdm,ds->dm", each, chosen) / len(seeds))

    own, over = mean_over_seeds(ours), "sequences" if by_sequence else "tracks"
    return [
        {
            name: Difference(float(column[0]), _quantile(column[1:], 0.025), _quantile(column[1:], 0.975), over)
            for name, column in zip(names, (own - mean_over_seeds(rival)).T, strict=True)
        }
        for rival in rivals
    ]


def _quantile(values: Array, share: float) -> float:
    """A draw of sequences may hold no novel box, and then gives NaN."""
    return float(np.nanquantile(values, share))


def _track_draws(scored: Predictions) -> tuple[Array, Array]:
    """Each row's unit, and the draws. Known and novel tracks are drawn apart, so that no resample lacks either."""
    keys, unit = np.unique(scored.track * 2 + scored.is_ood, return_inverse=True)
    return unit, _draws(keys % 2, len(unit))


def _draws(stratum: Array, rows: int) -> Array:
    """Resamples by units: how often each is drawn."""
    rng, strata = np.random.default_rng(0), [np.flatnonzero(stratum == one) for one in np.unique(stratum)]
    resamples = range(int(np.clip(_RESAMPLING_BUDGET / rows, *_RESAMPLES)))
    drawn = (np.concatenate([rng.choice(members, len(members)) for members in strata]) for _ in resamples)
    return np.array([np.bincount(units, minlength=len(stratum)) for units in drawn], np.float32)


def _resampled(scored: Predictions, unit: Array, draws: Array, scores: Sequence[str]) -> pd.DataFrame:
    curves = {name: scored.rankings[name].weighted_by(unit) for name in scores if name in scored.scores}
    known, figures = unit[scored.is_known], []
    for counts in (draw.astype(np.float64) for draw in draws):
        found = {f"{kind}_{n}": value for n, curve in curves.items() for kind, value in curve(counts).metrics().items()}
        figures.append(scored.classification.metrics(counts[known]) | found)
    return pd.DataFrame(figures, dtype=float)
