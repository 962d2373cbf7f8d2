"""The figures of "Random-Set Graph Neural Networks" (Woodley et al.), to show beside ours."""

_DRIVING_METRICS = (
    *("accuracy", "ece", "nll", "brier", "entropy_id", "width_id", "entropy_ood", "width_ood"),
    *("auroc_entropy", "auprc_entropy", "auroc_width", "auprc_width"),
)
_TABLES_6_AND_7 = {
    ("road", "vanilla"): (0.754, 0.178, 1.849, 0.431, 0.180, None, 0.226, None, 0.425, 0.208, None, None),
    ("road", "rsgnn"): (0.746, 0.132, 1.478, 0.384, 0.158, 0.094, 0.354, 0.017, 0.662, 0.327, 0.342, 0.186),
    ("nuscenes", "vanilla"): (0.418, 0.452, 7.047, 0.905, 0.000124, None, 0.000098, None, 0.463, 0.071, None, None),
    ("nuscenes", "rsgnn"): (0.593, 0.422, 2.079, 0.875, 0.045, 2.057, 2.079, 2.061, 0.5, 0.077, 0.521, 0.076),
    ("cross", "vanilla"): (0.751, 0.122, 1.035, 0.381, 0.329, None, 2.48e-10, None, 0.001, 0.470, None, None),
    ("cross", "rsgnn"): (0.770, 0.157, 1.837, 0.398, 0.200, 0.065, 1.86e-7, 0.121, 0.053, 0.5, 0.083, 0.5),
}
PAPER_OOD_CLASSES = {"road": ["TL", "OthTL"], "nuscenes": ["motorcycle", "bicycle"], "cross": []}
TABLE_3 = {"road": (49_123, 26_302, 26_301, 291_197), "nuscenes": (307, 39, 38, 6_677)}
"""Train, val and test graphs, and labelled test nodes."""

_BENCHMARKS = (
    *("chameleon", "squirrel", "arxiv", "patents", "amazon-ratings", "roman-empire", "coauthor", "reddit2", "cora"),
)
_TABLES_1_AND_2 = {
    ("energy", "ood_score"): (58.25, 44.47, 50.16, 43.33, 51.42, 52.26, 94.47, 43.93, 12.59),
    ("knn", "ood_score"): (56.81, 52.79, 56.86, 52.55, 52.46, 29.32, 88.23, 65.63, 84.67),
    ("odin", "ood_score"): (57.98, 47.28, 48.16, 43.21, 46.23, 53.98, 94.17, 43.09, 71.65),
    ("mahalanobis", "ood_score"): (51.82, 53.79, 59.52, 58.72, 49.66, 67.26, 82.49, 68.98, 80.26),
    ("gnnsafe", "ood_score"): (50.42, 35.88, 35.30, 27.35, 49.50, 50.28, 94.82, 61.99, 88.85),
    ("ensemble", "aleatoric"): (74.00, 58.32, 58.20, 48.23, 48.51, 46.49, 95.30, 58.84, 75.85),
    ("ensemble", "epistemic"): (30.22, 59.13, 65.45, 60.35, 51.36, 55.39, 94.81, 72.09, 43.84),
    ("jlde", "ood_score"): (70.06, 71.06, 45.35, 46.74, 51.72, 31.01, 32.37, 36.55, 55.36),
    ("gebm", "ood_score"): (45.41, 43.00, 56.26, 54.49, 48.79, 62.62, 92.20, 54.49, 87.15),
    ("cagcn", "ood_score"): (73.77, 60.05, 58.30, 54.15, 51.52, 68.03, 96.38, 91.13, 81.03),
    ("credal-final", "aleatoric"): (76.29, 75.02, 64.65, 68.92, 51.89, 31.51, 74.80, 70.57, 43.79),
    ("credal-final", "epistemic"): (67.27, 65.85, 65.66, 69.73, 48.11, 68.48, 50.74, 69.35, 56.17),
    ("credal-ensemble", "aleatoric"): (74.98, 59.03, 58.05, 47.41, 48.59, 45.90, 93.85, 61.16, 75.17),
    ("credal-ensemble", "epistemic"): (29.54, 53.66, 50.97, 64.64, 51.17, 53.06, 93.72, 57.72, 36.42),
    ("credal-frozen", "aleatoric"): (48.97, 73.03, 42.36, 33.29, 52.41, 68.05, 93.38, 64.69, 84.97),
    ("credal-frozen", "epistemic"): (85.67, 26.96, 70.22, 68.97, 48.78, 69.75, 43.78, 73.63, 17.33),
    ("credal-lj", "aleatoric"): (72.37, 73.89, 65.77, 70.78, 52.82, 31.45, 86.58, 66.35, 83.26),
    ("credal-lj", "epistemic"): (77.67, 77.04, 63.79, 60.06, 47.27, 65.68, 70.88, 67.31, 21.95),
    ("rsgnn", "entropy"): (84.18, 63.57, 70.21, 49.32, 51.05, 69.58, 85.72, 67.38, 88.84),
    ("rsgnn", "width"): (84.10, 63.56, 69.39, 42.14, 50.81, 69.39, 74.56, 66.85, 88.51),
}


def published_driving(setting: str, model: str, ood_classes: list[str]) -> dict[str, float]:
    """Empty unless the paper held out the same classes."""
    if PAPER_OOD_CLASSES.get(setting) != ood_classes or (setting, model) not in _TABLES_6_AND_7:
        return {}
    figures = zip(_DRIVING_METRICS, _TABLES_6_AND_7[setting, model], strict=True)
    return {name: value for name, value in figures if value is not None}


def published_auroc(dataset: str, model: str, score: str) -> float | None:
    """As a fraction. The paper has one RS-GNN, which is shown beside each of ours."""
    row = _TABLES_1_AND_2.get(("rsgnn" if model in ("rsgnn-paper", "rsgnn-pool") else model, score))
    return row[_BENCHMARKS.index(dataset)] / 100 if row and dataset in _BENCHMARKS else None
