"""Every metric. Measuring, the tables and the regression check all read this list."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from road_graphs.arrays import Array, pair_keys, run_starts
from road_graphs.metrics.curves import detection_metrics

if TYPE_CHECKING:
    from road_graphs.metrics.predictions import Predictions

_UNBOUNDED = (0, math.inf)
_TOP_TRACKS = 50
_CURVE_TITLES = {"auroc": "AUROC", "auprc": "AUPRC", "fpr95": "FPR95"}
_SCORE_TITLES = {"ood_score": "", "msp": "MSP", "size_only": "size only"}


class Metric(NamedTuple):
    name: str
    title: str
    function: Callable[["Predictions"], float | None]
    """None where it is undefined."""
    table: str = ""
    """table6, table7, detection or gate; or none, to be in the files only."""
    higher_is_better: bool = True
    range: tuple[float, float] = (0, 1)
    applies: Callable[["Predictions"], bool] = lambda _: True

    @property
    def worst(self) -> float:
        return self.range[0 if self.higher_is_better else 1]


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None


def _classified(name: str, title: str, higher_is_better: bool, range: tuple[float, float] = (0, 1)) -> Metric:
    return Metric(name, title, lambda p: p.classified[name], "table6", higher_is_better, range)


def _level(score: str, novel: bool, table: str = "") -> Metric:
    name, title = f"{score}_{'ood' if novel else 'id'}", f"{score.capitalize()} {'OOD' if novel else 'ID'}"
    range = _UNBOUNDED if score == "entropy" else (0, 1)
    return Metric(
        name,
        title,
        lambda p: _mean(p.scores[score][p.is_ood == novel]),
        table,
        novel,
        range,
        lambda p: score in p.scores,
    )


def detection(kind: str, score: str, table: str = "") -> Metric:
    title = f"{_CURVE_TITLES[kind]} {_SCORE_TITLES.get(score, score)}".strip()
    return Metric(
        f"{kind}_{score}",
        title,
        lambda p: p.detection[score][kind],
        table,
        kind != "fpr95",
        applies=lambda p: score in p.scores,
    )


def _of_gate(
    name: str,
    title: str,
    function: Callable[["Predictions"], float | None],
    higher_is_better: bool,
    range: tuple[float, float] = (0, 1),
) -> Metric:
    return Metric(name, title, function, "gate", higher_is_better, range, lambda p: p.has_tracks)


def _commonest_share(p: "Predictions") -> float | None:
    """The best accuracy that a model could reach by always giving the same answer."""
    return float(np.bincount(p.known_y).max() / len(p.known_y)) if len(p.known_y) else None


def _tracks_flagged(p: "Predictions", rows: Array) -> float | None:
    """A track counts as flagged if any of its boxes is."""
    return p.tracks_in(rows & p.flagged) / p.tracks_in(rows) if rows.any() else None


def _alarms_per_minute(p: "Predictions") -> float | None:
    """An alarm is a known track going from unflagged, or unseen, to flagged."""
    own = ~p.rows["is_foreign"].to_numpy()
    times = p.rows["timestamp_s"][own].groupby(p.sequence[own])
    minutes = float((times.max() - times.min()).sum()) / 60
    if not minutes or not p.is_known.any():
        return None
    track = p.track[p.is_known]
    _, first, box = np.unique(pair_keys(track, p.rows["frame"].to_numpy()[p.is_known]), True, True)
    flagged = np.bincount(box, p.flagged[p.is_known]) > 0  # The paper preset scores a box once for each window.
    return int(np.sum(flagged & (run_starts(flagged) | run_starts(track[first])))) / minutes


def _over_class_sets(p: "Predictions", value: Callable[[str, str], float]) -> float | None:
    answers = p.rows.loc[p.is_known, ["label", "plausible"]].value_counts()
    return float(sum(n * value(*answer) for answer, n in answers.items()) / answers.sum()) if len(answers) else None


def _auroc_with_clutter(p: "Predictions") -> float | None:
    rows = p.with_clutter
    return detection_metrics(rows["ood_score"], rows["is_ood"])["auroc"]


def _clutter_auroc(p: "Predictions") -> float | None:
    """How well the belief in clutter tells false detections from all real agents."""
    return detection_metrics(p.with_clutter["clutter"].fillna(0), p.with_clutter["label"].isna())["auroc"]


def _novel_in_the_top(p: "Predictions") -> float | None:
    """Tracks are ranked as `predict` ranks them, false ones included. One is novel if most of its boxes are."""
    by_track = p.with_clutter.groupby(["is_foreign", "sequence", "track"])
    tracks = by_track.agg(score=("ood_score", "median"), novel=("is_ood", "mean"))
    return float((tracks.nlargest(_TOP_TRACKS, "score")["novel"] > 0.5).sum()) if p.is_ood.any() else None


def _sequences_shifted(p: "Predictions", foreign: bool) -> float:
    """Those in which most boxes are called so."""
    rows = p.rows[p.rows["is_foreign"] == foreign]
    return float((rows["scene_shifted"].astype(float).groupby(rows["sequence"]).mean() > 0.5).sum())


def _transfer_accuracy(p: "Predictions") -> float | None:
    """Accuracy on the other dataset's agents whose class the model knows, under either dataset's name."""
    own_aliases, other_aliases = p.class_aliases

    def same(label: str, own: str) -> bool:
        theirs, ours = (label, other_aliases.get(label, label)), (own, own_aliases.get(own, own))
        return not set(map(str.casefold, theirs)).isdisjoint(map(str.casefold, ours))

    answers = p.rows.loc[p.rows["is_foreign"], ["label", "predicted"]].value_counts()
    total = sum(n for (label, _), n in answers.items() if any(same(label, name) for name in p.class_names))
    return float(sum(n for pair, n in answers.items() if same(*pair)) / total) if total else None


METRICS = {
    metric.name: metric
    for metric in [
        _classified("accuracy", "Accuracy", True),
        _classified("ece", "ECE", False),
        _classified("nll", "NLL", False, _UNBOUNDED),
        _classified("brier", "Brier", False, (0, 2)),
        _classified("macro_accuracy", "Macro acc.", True),
        Metric("commonest_share", "Commonest class", _commonest_share),
        *(_level(score, novel, "table7") for novel in (False, True) for score in ("entropy", "width")),
        *(_level("ignorance", novel) for novel in (False, True)),
        *(detection(kind, score, "table7") for score in ("entropy", "width") for kind in ("auroc", "auprc")),
        *(detection(kind, "ood_score", "detection") for kind in _CURVE_TITLES),
        *(detection("fpr95", score, "detection") for score in ("entropy", "width")),
        *(detection(kind, "msp", "detection") for kind in _CURVE_TITLES),
        detection("auroc", "size_only", "detection"),
        Metric(
            "novel_in_top_50",
            f"Novel in top {_TOP_TRACKS}",
            _novel_in_the_top,
            "detection",
            range=(0, _TOP_TRACKS),
            applies=lambda p: p.has_tracks,
        ),
        Metric(
            "auroc_with_clutter",
            "AUROC with clutter",
            _auroc_with_clutter,
            "detection",
            applies=lambda p: p.has_clutter,
        ),
        Metric(
            "clutter_auroc", "AUROC of clutter", _clutter_auroc, applies=lambda p: p.has_clutter and "clutter" in p.rows
        ),
        Metric(
            "own_sequences_shifted",
            "Own sequences shifted",
            lambda p: _sequences_shifted(p, foreign=False),
            "gate",
            False,
            _UNBOUNDED,
            lambda p: "scene_shifted" in p.rows,
        ),
        Metric(
            "other_sequences_shifted",
            "Other set's shifted",
            lambda p: _sequences_shifted(p, foreign=True),
            "gate",
            True,
            _UNBOUNDED,
            lambda p: "scene_shifted" in p.rows and p.rows["is_foreign"].any(),
        ),
        Metric(
            "conduct_alarms_by_box",
            "Conduct alarms/box",
            lambda p: _mean(p.rows["conduct_flagged"].to_numpy(bool)[p.is_known]),
            "gate",
            False,
            applies=lambda p: "conduct_flagged" in p.rows,
        ),
        Metric(
            "transfer_accuracy",
            "Acc. on other set",
            _transfer_accuracy,
            "detection",
            applies=lambda p: p.has_tracks and p.rows["is_foreign"].any(),
        ),
        _of_gate("false_alarms_by_box", "False alarms/box", lambda p: _mean(p.flagged[p.is_known]), False),
        _of_gate("false_alarms_by_track", "False alarms/track", lambda p: _tracks_flagged(p, p.is_known), False),
        _of_gate("false_alarms_per_minute", "Alarms/minute", _alarms_per_minute, False, _UNBOUNDED),
        _of_gate("recall_by_box", "Recall/box", lambda p: _mean(p.flagged[p.is_ood]), True),
        _of_gate("recall_by_track", "Recall/track", lambda p: _tracks_flagged(p, p.is_ood), True),
        _of_gate(
            "coverage",
            "Set coverage",
            lambda p: _over_class_sets(p, lambda label, names: f"|{label}|" in f"|{names}|"),
            True,
        ),
        _of_gate(
            "set_size",
            "Set size",
            lambda p: _over_class_sets(p, lambda _, names: names.count("|") + 1),
            False,
            (1, math.inf),
        ),
    ]
}


def metrics_of(scores: Iterable[str]) -> list[Metric]:
    """The listed ones, and the three of detection for every one of these scores."""
    further = [detection(kind, score) for score in scores for kind in _CURVE_TITLES]
    return [*METRICS.values(), *(metric for metric in further if metric.name not in METRICS)]


def in_table(table: str) -> list[Metric]:
    return [metric for metric in METRICS.values() if metric.table == table]
