"""The figures of one run."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from road_graphs.arrays import Array
from road_graphs.metrics.curves import ECE_BINS
from road_graphs.metrics.predictions import Predictions
from road_graphs.report.style import KNOWN, MUTED, NOVEL, Plot, new_axes
from road_graphs.storage.prediction_files import LARGEST_MASSES, SET_SEPARATOR
from road_graphs.training.config import Epoch

_CURVE_POINTS = 1500
_SETS_SHOWN = 10
_CLASSES_WITH_COUNTS = 12


def run_plots(scored: Predictions, history: Sequence[Epoch], flag_above: float | None) -> Iterator[Plot]:
    if scored.is_ood.any() and scored.is_known.any():
        yield from _detection_curves(scored)
    yield _histogram(scored, flag_above)
    if scored.is_known.any():
        yield _reliability(scored)
        yield _confusion(scored)
    yield _risk_coverage(scored)
    if history:
        yield _training(history)
    if "set_1" in scored.rows:
        yield _focal_sets(scored)


def _thin(*curves: Array) -> list[Array]:
    rows = np.unique(np.linspace(0, len(curves[0]) - 1, _CURVE_POINTS).astype(int))
    return [curve[rows] for curve in curves]


def _detection_curves(scored: Predictions) -> Iterator[Plot]:
    roc = new_axes("ROC", "Known boxes flagged", "Novel boxes flagged")
    precision_recall = new_axes("Precision and recall", "Recall", "Precision")
    for index, name in enumerate(name for name in scored.scores if name != "ignorance"):
        curve = scored.rankings[name].curve()
        recall, found = curve.hits / curve.hits[-1], curve.metrics()
        rate, precision = curve.false_alarms / curve.false_alarms[-1], curve.hits / (curve.hits + curve.false_alarms)
        look = {"linewidth": 1.1 if index else 2.2, "zorder": 2 if index else 3}
        roc.plot(*_thin(np.append(0, rate), np.append(0, recall)), label=f"{name}  {found['auroc']:.3f}", **look)
        precision_recall.step(*_thin(recall, precision), label=f"{name}  {found['auprc']:.3f}", **look)
    roc.plot([0, 1], [0, 1], color=MUTED, linestyle=":", linewidth=0.8)
    precision_recall.axhline(scored.is_ood.mean(), color=MUTED, linestyle=":", linewidth=0.8)
    precision_recall.set(xlim=(-0.02, 1.02), ylim=(0, 1.03))
    roc.legend(loc="lower right", title="AUROC")
    precision_recall.legend(loc="lower left", title="AUPRC")
    yield Plot("roc", "How well each score separates novel from known boxes. Dotted is chance.", roc.figure)
    yield Plot("precision-recall", "Novel boxes are the positives. Dotted is chance.", precision_recall.figure)


def _histogram(scored: Predictions, flag_above: float | None) -> Plot:
    axes, score = new_axes("Known against novel", "ood_score", "Share of each group"), scored.scores["ood_score"]
    low, high = np.quantile(score, [0.001, 0.999])
    edges = np.linspace(low, max(high, low + 1e-6), 50)
    for name, rows, colour in (("known", scored.is_known, KNOWN), ("novel", scored.is_ood, NOVEL)):
        if rows.any():
            shares = np.histogram(score[rows].clip(low, high), edges)[0] / rows.sum()
            axes.stairs(shares, edges, fill=True, alpha=0.6, color=colour, label=f"{name} ({rows.sum():,} boxes)")
    if flag_above is not None:
        axes.axvline(flag_above, color="black", linestyle="--", linewidth=1, label="gate")
    axes.legend()
    return Plot("scores", "The gate flags everything to the right of its line.", axes.figure)


def _reliability(scored: Predictions) -> Plot:
    axes, terms = new_axes("Reliability", "Confidence", "Accuracy"), scored.classification
    counts = np.bincount(terms.bins, minlength=ECE_BINS)
    used = counts > 0
    confidence, accuracy = (
        np.bincount(terms.bins, v, ECE_BINS)[used] / counts[used] for v in (terms.confidence, terms.correct)
    )
    axes.bar((np.arange(ECE_BINS) + 0.5) / ECE_BINS, counts / counts.sum(), 0.9 / ECE_BINS, color=MUTED, alpha=0.3)
    axes.plot([0, 1], [0, 1], color=MUTED, linestyle=":", linewidth=0.8)
    axes.plot(confidence, accuracy, marker="o", markersize=4, label=f"ECE {terms.metrics()['ece']:.3f}")
    axes.legend(loc="center left")
    return Plot("reliability", "Known boxes in 15 bins. Bars show each bin's share.", axes.figure)


def _confusion(scored: Predictions) -> Plot:
    counts = pd.crosstab([scored.rows["is_ood"], scored.rows["label"]], scored.rows["predicted"])
    counts = counts.reindex(columns=sorted(scored.class_names), fill_value=0)
    shares, axes = counts.div(counts.sum(axis=1), axis=0).to_numpy(), new_axes("Confusion", "Predicted")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(counts.shape[1]), [name[:12] for name in counts.columns], rotation=35, ha="right", size=7)
    axes.set_yticks(range(len(counts)), [label[:12] + " *" * is_ood for is_ood, label in counts.index], size=7)
    for row, column in np.argwhere(shares >= 0.005) if counts.shape[1] <= _CLASSES_WITH_COUNTS else []:
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, f"{100 * shares[row, column]:.0f}", ha="center", va="center", color=colour, size=7)
    return Plot("confusion", "Per cent of each true class. * marks novel classes.", axes.figure)


def _risk_coverage(scored: Predictions) -> Plot:
    axes = new_axes("Risk and coverage", "Share of boxes accepted", "Errors among them")
    wrong = scored.is_ood | (scored.rows["label"] != scored.rows["predicted"]).to_numpy()
    accepted = np.arange(1, len(wrong) + 1)
    for name in ("ood_score", "entropy"):
        risk = np.cumsum(wrong[np.argsort(scored.scores[name], kind="stable")]) / accepted
        axes.plot(*_thin(accepted / len(wrong), risk), label=name)
    axes.plot(
        *_thin(accepted / len(wrong), np.cumsum(np.sort(wrong)) / accepted), ":", color=MUTED, label="best possible"
    )
    axes.legend()
    return Plot("risk-coverage", "Accepting the least uncertain first. A novel box counts as an error.", axes.figure)


def _training(history: Sequence[Epoch]) -> Plot:
    axes, epochs = new_axes("Training", "Epoch", "Loss"), np.arange(1, len(history) + 1)
    axes.plot(epochs, [epoch.loss for epoch in history], marker=".", label="train")
    if history[0].validation_loss is not None:
        axes.plot(epochs, [epoch.validation_loss for epoch in history], marker=".", label="validation")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend()
    return Plot("training", "The mean loss in each epoch, on known classes.", axes.figure)


def _focal_sets(scored: Predictions) -> Plot:
    ranks = [scored.rows[[f"set_{n}", f"mass_{n}", "is_ood"]] for n in range(1, LARGEST_MASSES + 1)]
    masses = pd.concat([rank.set_axis(["set", "mass", "is_ood"], axis=1) for rank in ranks])
    means = masses.pivot_table("mass", "set", "is_ood", "sum", fill_value=0) / scored.rows["is_ood"].value_counts()
    means = means.loc[means.sum(axis=1).nlargest(_SETS_SHOWN).index[::-1]]
    axes, everything = new_axes("Where the mass goes", "Mean mass"), SET_SEPARATOR.join(scored.class_names)
    for is_ood in means:
        look = {"color": NOVEL if is_ood else KNOWN, "label": "novel" if is_ood else "known"}
        axes.barh(np.arange(len(means)) + (-0.2 if is_ood else 0.2), means[is_ood], 0.4, **look)
    names = ["all classes" if name == everything else name.replace(SET_SEPARATOR, ", ")[:24] for name in means.index]
    axes.set_yticks(range(len(means)), names, size=7)
    axes.legend(loc="lower right")
    return Plot("focal-sets", "From each box's three largest masses. Mass on all classes is ignorance.", axes.figure)
