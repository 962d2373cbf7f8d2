"""Choosing the focal sets that are larger than one class."""

from collections.abc import Callable
from itertools import combinations
from math import comb

import numpy as np

from road_graphs.arrays import Array
from road_graphs.belief.focal_sets import ClassSet
from road_graphs.errors import RsgError
from road_graphs.limits import MAX_FOCAL_SETS

_EXHAUSTIVE_UP_TO = 20_000
_CHI_SQUARED_95_IN_3D = 7.815
_MAX_EMBEDDED_NODES = 1_500
_POINTS_PER_ELLIPSOID = 2_000


def power_set(classes: int) -> list[ClassSet]:
    if 2**classes - 1 > MAX_FOCAL_SETS:
        raise RsgError(
            f"The power set of {classes} classes has {2**classes - 1:,} focal sets, past the limit of "
            f'{MAX_FOCAL_SETS:,}. Use focal_sets = "confusion" or "tsne-gmm", which keep to a budget.'
        )
    return [members for size in range(2, classes + 1) for members in combinations(range(classes), size)]


def confusion_budget(confusion: Array, budget: int, max_size: int) -> list[ClassSet]:
    """The sets whose pairs of classes are, on average, most often mistaken for each other."""
    rates = confusion / confusion.sum(axis=1, keepdims=True).clip(min=1)
    mutual = (rates + rates.T).tolist()

    def score(members: ClassSet) -> float:
        return float(sum(mutual[a][b] for a, b in combinations(members, 2)) / comb(len(members), 2))

    return _best_sets(score, len(confusion), budget, max_size)


def overlap_budget(embeddings: Array, y: Array, classes: int, budget: int, max_size: int, seed: int) -> list[ClassSet]:
    """RS-NN's budget: the sets whose classes' 95% ellipsoids overlap most in a 3-D t-SNE embedding."""
    from sklearn.manifold import TSNE

    rng = np.random.default_rng(seed)
    share = max(30, _MAX_EMBEDDED_NODES // classes)
    rows = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:share] for c in range(classes)])
    tsne = TSNE(3, perplexity=min(30, (len(rows) - 1) / 3), max_iter=300, init="random", random_state=seed)
    score = ellipsoid_overlap(tsne.fit_transform(embeddings[rows]), y[rows], classes, rng)
    return _best_sets(score, classes, budget, max_size)


def ellipsoid_overlap(points: Array, y: Array, classes: int, rng: np.random.Generator) -> Callable[[ClassSet], float]:
    """A function that estimates, by sampling, the intersection over union of some classes' ellipsoids."""
    present = [c for c in range(classes) if (y == c).sum() > 1]
    centres = {c: points[y == c].mean(axis=0) for c in present}
    ridge = 1e-6 * points.var() * np.eye(3)
    axes = {c: np.linalg.cholesky(_CHI_SQUARED_95_IN_3D * np.cov(points[y == c].T) + ridge) for c in present}
    ball = rng.normal(size=(_POINTS_PER_ELLIPSOID, 3))
    ball *= rng.random((len(ball), 1)) ** (1 / 3) / np.linalg.norm(ball, axis=1, keepdims=True)
    inside = np.zeros((classes, classes, len(ball)), bool)  # Whose samples, in whose ellipsoid.
    volumes = np.zeros(classes)
    for own in present:
        volumes[own] = np.linalg.det(axes[own])
        for other in present:
            offsets = ball @ axes[own].T + centres[own] - centres[other]
            inside[own, other] = np.linalg.norm(np.linalg.solve(axes[other], offsets.T), axis=0) <= 1 + 1e-9

    def score(members: ClassSet) -> float:
        if not set(members) <= set(present):
            return 0.0
        covering = inside[np.ix_(members, members)].sum(axis=1)
        shares = volumes[list(members), None] / covering  # A point in k ellipsoids is sampled k times over.
        return float(shares[covering == len(members)].sum() / shares.sum())

    return score


def _best_sets(score: Callable[[ClassSet], float], classes: int, budget: int, max_size: int) -> list[ClassSet]:
    """Ties go to smaller sets. Where the sets of a size are too many, only the best so far are grown."""

    def best(sets: list[ClassSet]) -> list[ClassSet]:
        return sorted(sets, key=lambda members: (-round(score(members), 12), len(members), members))[:budget]

    kept: list[ClassSet] = []
    for size in range(2, min(max_size, classes) + 1):
        if size == 2 or comb(classes, size) <= _EXHAUSTIVE_UP_TO:
            candidates = list(combinations(range(classes), size))
        else:
            seeds = [members for members in kept if len(members) == size - 1]
            candidates = list({tuple(sorted({*s, c})) for s in seeds for c in range(classes) if c not in s})
        kept = best(kept + candidates)
    return kept
