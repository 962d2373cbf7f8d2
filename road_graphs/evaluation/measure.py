"""Every metric of a run, from its predictions alone."""

from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from road_graphs.arrays import Array
from road_graphs.evaluation.gate import gate_metrics, mean
from road_graphs.evaluation.metrics import Curve, Ranking, detection_metrics
from road_graphs.evaluation.records import FEWEST_TRACKS, METRICS_FILE, PREDICTIONS_FILE, ClassMetrics, Metrics, Subject
from road_graphs.evaluation.resampling import TrackResampler
from road_graphs.evaluation.scored import Scored
from road_graphs.storage.manifests import pretty_json
from road_graphs.storage.publishing import atomic_file, write_file

Values = dict[str, float | None]
_RESAMPLED_SCORES = ("ood_score", "entropy", "width")


def write_evaluation(folder: Path, predictions: pa.Table, subject: Subject) -> None:
    text = [field.name for field in predictions.schema if field.type == pa.string()]
    with atomic_file(folder / PREDICTIONS_FILE) as partial:
        pq.write_table(predictions, partial, use_dictionary=text)
    write_file(folder / METRICS_FILE, pretty_json(measure(predictions.to_pandas(), subject)))


def measure(predictions: pd.DataFrame, subject: Subject) -> Metrics:
    scored = Scored(predictions)
    rankings = {name: Ranking(score, scored.is_ood) for name, score in scored.scores.items()}
    values = scored.classification.metrics() | _detection({name: one.curve() for name, one in rankings.items()})
    for name in [name for name in ("entropy", "width", "ignorance") if name in scored.scores]:
        values[f"{name}_id"] = mean(scored.scores[name][scored.is_known])
        values[f"{name}_ood"] = mean(scored.scores[name][scored.is_ood])
    values |= gate_metrics(scored)
    if predictions["is_foreign"].any():
        values["transfer_accuracy"] = _transfer_accuracy(scored, *subject.class_aliases)

    return Metrics(
        **msgspec.structs.asdict(subject),
        values=values,
        undefined={name: _why_undefined(name, scored) for name, value in values.items() if value is None},
        intervals=_intervals(scored, rankings),
        counts={
            "known_boxes": int(scored.is_known.sum()),
            "known_tracks": scored.tracks_in(scored.is_known),
            "novel_boxes": int(scored.is_ood.sum()),
            "novel_tracks": scored.tracks_in(scored.is_ood),
            "sequences": len(np.unique(scored.sequence)),
        },
        by_class=_by_class(scored),
    )


def _intervals(scored: Scored, rankings: dict[str, Ranking]) -> dict[str, tuple[float, float]]:
    tracks = TrackResampler(scored.track, scored.is_ood)
    if scored.tracks_in(scored.is_known) < FEWEST_TRACKS:
        return {}
    names = _RESAMPLED_SCORES if scored.tracks_in(scored.is_ood) >= FEWEST_TRACKS else ()
    curves = {name: rankings[name].weighted_by(tracks.unit) for name in names if name in rankings}
    known = tracks.unit[scored.is_known]

    def statistics(counts: Array) -> Values:
        detection = _detection({name: curve(counts) for name, curve in curves.items()})
        return scored.classification.metrics(counts[known]) | detection

    return tracks.intervals(statistics)


def _detection(curves: dict[str, Curve]) -> Values:
    return {f"{metric}_{name}": value for name, curve in curves.items() for metric, value in curve.metrics().items()}


def _why_undefined(name: str, scored: Scored) -> str:
    if name == "transfer_accuracy":
        return "no class of the other dataset has a counterpart among the model's"
    if not scored.is_known.any():
        return "the test data has no agent of a known class"
    if name == "false_alarms_per_minute":
        return "the scored frames span no time"
    return "the test data has no agent of a held-out class"


def _transfer_accuracy(scored: Scored, own_aliases: dict[str, str], other_aliases: dict[str, str]) -> float | None:
    """Accuracy on the other dataset's agents whose class the model knows, under either dataset's name."""

    def same(label: str, own: str) -> bool:
        theirs, ours = (label, other_aliases.get(label, label)), (own, own_aliases.get(own, own))
        return not set(map(str.casefold, theirs)).isdisjoint(map(str.casefold, ours))

    answers = scored.rows.loc[scored.rows["is_foreign"], ["label", "predicted"]].value_counts()
    total = sum(n for (label, _), n in answers.items() if any(same(label, name) for name in scored.class_names))
    return float(sum(n for pair, n in answers.items() if same(*pair)) / total) if total else None


def _by_class(scored: Scored) -> list[ClassMetrics]:
    results, score = [], scored.scores["ood_score"]
    correct = (scored.rows["label"] == scored.rows["predicted"]).to_numpy()
    for (is_ood, name), rows in sorted(scored.rows.groupby(["is_ood", "label"]).indices.items()):
        result = ClassMetrics(
            name=name,
            is_ood=bool(is_ood),
            boxes=len(rows),
            tracks=scored.tracks_in(rows),
            flagged=float(scored.flagged[rows].mean()),
        )
        if is_ood:
            compared = np.concatenate([rows, np.flatnonzero(scored.is_known)])
            found = detection_metrics(score[compared], scored.is_ood[compared])
            result.auroc, result.fpr95 = found["auroc"], found["fpr95"]
        else:
            result.accuracy = float(correct[rows].mean())
        results.append(result)
    return results
