"""The counterparts of the paper's Figures 3 to 6."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from road_graphs.experiments.benchmark_tables import dataset_name, method_name, published
from road_graphs.experiments.results import Row
from road_graphs.report.style import KNOWN, MUTED, NOVEL, Plot, new_axes

_WIDE = (7, 4)


def benchmark_plots(rows: Sequence[Row]) -> Iterator[Plot]:
    runs = pd.DataFrame(
        {
            "dataset": dataset_name(row),
            "method": method_name(row),
            "auroc": seed.values["auroc_ood_score"],
            "accuracy": seed.values["accuracy"],
            "published": published(row, "entropy", "rsgnn"),
        }
        for row in rows
        for seed in row.seeds
        if seed.values["auroc_ood_score"] is not None
    )
    if runs.empty:
        return
    ours = runs["method"].str.startswith("rsgnn")
    shown = runs[ours] if ours.any() else runs
    yield _by_dataset(shown, runs[~ours] if ours.any() else runs[:0])
    yield _spread(
        "figure4", "Spread over seeds", shown, ["dataset", "method"], "Each point is one seed (cf. Figure 4)."
    )
    yield _spread("figure5", "By method", runs, ["method"], "Each point is one dataset and seed (cf. Figure 5).")
    yield _against_accuracy(runs, ours)


def _by_dataset(shown: pd.DataFrame, baselines: pd.DataFrame) -> Plot:
    axes = new_axes("Detection by dataset", "", "AUROC", _WIDE)
    means = shown.pivot_table("auroc", "dataset", "method", sort=False)
    if len(baselines):
        means["best baseline"] = baselines.pivot_table("auroc", "dataset", "method").max(axis=1)
    places, width = np.arange(len(means)), 0.8 / means.shape[1]
    for index, name in enumerate(means):
        axes.bar(places - 0.4 + (index + 0.5) * width, means[name], width * 0.92, label=name)
    papers = shown.groupby("dataset")["published"].first().reindex(means.index).astype(float)
    if papers.notna().any():
        axes.hlines(papers, places - 0.42, places + 0.42, "black", "--", linewidth=1, label="published RS-GNN")
    axes.set_xticks(places, [name.replace(" (", "\n(") for name in means.index], size=8)
    axes.set_ylim(0, 1)
    axes.figure.legend(loc="outside lower center", ncols=3)
    return Plot("figure3", "Means over seeds, not the best of a sweep (cf. the paper's Figure 3).", axes.figure)


def _spread(name: str, title: str, runs: pd.DataFrame, keys: list[str], caption: str) -> Plot:
    groups = list(runs.groupby(keys, sort=False)["auroc"])[::-1]
    axes = new_axes(title, "AUROC", size=(_WIDE[0], max(_WIDE[1], 0.2 * len(groups))))
    for place, (_, values) in enumerate(groups):
        axes.plot(values, np.full(len(values), place), "o", color=KNOWN, alpha=0.45, markersize=4)
        axes.plot(values.mean(), place, "|", color=NOVEL, markersize=11, markeredgewidth=2)
    axes.set_yticks(range(len(groups)), [": ".join(key) for key, _ in groups], size=8)
    axes.grid(axis="y", color=MUTED, alpha=0.2)
    return Plot(name, f"{caption} Bars are means.", axes.figure)


def _against_accuracy(runs: pd.DataFrame, ours: pd.Series) -> Plot:
    axes = new_axes("Detection against accuracy", "Accuracy on known classes", "AUROC", _WIDE)
    if not ours.all():
        axes.plot(runs["accuracy"][~ours], runs["auroc"][~ours], ".", color=MUTED, alpha=0.4, label="baselines")
    for method, group in runs[ours].groupby("method", sort=False):
        axes.plot(group["accuracy"], group["auroc"], "o", alpha=0.75, markersize=5, label=method)
    axes.legend()
    return Plot("figure6", "Each point is one dataset and seed (cf. Figure 6).", axes.figure)
