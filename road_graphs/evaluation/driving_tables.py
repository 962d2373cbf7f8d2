"""Tables 3, 6 and 7 of the paper, and ours that go with them."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from road_graphs.evaluation.published import TABLE_3
from road_graphs.evaluation.records import FEWEST_TRACKS
from road_graphs.evaluation.rendering import Table, number
from road_graphs.evaluation.results import BuildRow, Row, mean_and_deviation

TABLE_6 = {"accuracy": "Accuracy", "ece": "ECE", "nll": "NLL", "brier": "Brier", "macro_accuracy": "Macro acc."}
TABLE_7 = {
    "entropy_id": "Entropy ID",
    "width_id": "Width ID",
    "entropy_ood": "Entropy OOD",
    "width_ood": "Width OOD",
    "auroc_entropy": "AUROC entropy",
    "auprc_entropy": "AUPRC entropy",
    "auroc_width": "AUROC width",
    "auprc_width": "AUPRC width",
}
DETECTION = {
    "accuracy": "Accuracy",
    "auroc_ood_score": "AUROC",
    "auprc_ood_score": "AUPRC",
    "fpr95_ood_score": "FPR95",
    "fpr95_entropy": "FPR95 entropy",
    "fpr95_width": "FPR95 width",
    "auroc_msp": "AUROC MSP",
    "auprc_msp": "AUPRC MSP",
    "fpr95_msp": "FPR95 MSP",
    "auroc_size_only": "AUROC size only",
    "transfer_accuracy": "Acc. on other set",
}
GATE = {
    "false_alarms_by_box": "False alarms/box",
    "false_alarms_by_track": "/track",
    "false_alarms_per_minute": "/minute",
    "recall_by_box": "Recall/box",
    "recall_by_track": "/track",
    "coverage": "Set coverage",
    "set_size": "Set size",
}
_INTERVALS = {
    "accuracy": "Accuracy",
    "ece": "ECE",
    "auroc_ood_score": "AUROC",
    "fpr95_ood_score": "FPR95",
    "auroc_entropy": "AUROC entropy",
    "auroc_width": "AUROC width",
}
_WHOSE_BOXES = "Boxes are the annotations, unless Data names a detector's."
_LABELS = ["Setting", "Data", "Model", "Preset"]


def spread(values: Sequence[float | None], digits: int = 3, scale: float = 1) -> str:
    mean, deviation = mean_and_deviation([None if value is None else value * scale for value in values])
    return number(mean, digits) + ("" if deviation is None else f" ±{deviation:.{digits}f}")


def driving_tables(rows: Sequence[Row]) -> dict[str, Table]:
    if not rows:
        return {}
    reasons = dict.fromkeys(reason for row in rows for metrics in row.seeds for reason in metrics.undefined.values())
    undefined = f"Undefined where {'; '.join(reasons)}." if reasons else ""
    seeds = sorted({len(row.seeds) for row in rows})
    over_seeds = f"Mean ± deviation over {' or '.join(map(str, seeds))} seeds." if seeds != [1] else ""
    rates = " or ".join(dict.fromkeys(f"{row.about.false_alarm_rate:g}" for row in rows))
    gate_note = f"Nominal rate {rates}. Frames are correlated, so this is measured and not guaranteed."
    return {
        "table6": _metric_table(
            "Table 6: known classes", TABLE_6, rows, f"{_WHOSE_BOXES} {over_seeds}".strip(), with_published=True
        ),
        "table7": _metric_table("Table 7: uncertainty and detection", TABLE_7, rows, undefined, with_published=True),
        "detection": _metric_table("Detection by ood_score, and other scores", DETECTION, rows),
        "gate": _metric_table("The gate on the test data", GATE, rows, gate_note),
        "intervals": _interval_table(rows),
        "classes": _class_table(rows),
    }


def table_3(builds: Sequence[BuildRow]) -> Table:
    lines = []
    for build in builds:
        published = TABLE_3.get(build.dataset) if not build.detector else None
        data = ("synthetic" if build.synthetic else "real") + (f", boxes of {build.detector}" if build.detector else "")
        cells = [f"{n:,}" + (f" ({published[i]:,})" if published else "") for i, n in enumerate(build.counts)]
        lines.append([build.dataset, data, build.windowing, *cells])
    header = ["Dataset", "Data", "Windows", "Train graphs", "Val graphs", "Test graphs", "Labelled test nodes"]
    return Table("Table 3: graphs", header, lines, 3, "Published figures are in brackets.")


def _labels(row: Row) -> list[str]:
    about = row.about
    return [about.setting, about.data, about.model, ", ".join(filter(None, [about.preset, row.variant]))]


def _metric_table(
    title: str, columns: Mapping[str, str], rows: Sequence[Row], note: str = "", with_published: bool = False
) -> Table:
    names = [name for name in columns if with_published or any(name in row.about.values for row in rows)]
    lines, has_published = [], False
    for row in rows:
        about = row.about
        published = row.published if with_published else {}
        has_published |= bool(published)
        cells = [spread(row.values(name)) if name in about.values else "-" for name in names]
        beside = [f" ({number(published[name])})" if name in published else "" for name in names]
        lines.append([*_labels(row), *map(str.__add__, cells, beside)])
    note = " ".join(filter(None, [note, "Published figures are in brackets." if has_published else ""]))
    return Table(title, [*_LABELS, *(columns[name] for name in names)], lines, len(_LABELS), note)


def _interval_table(rows: Sequence[Row]) -> Table:
    def interval(row: Row, name: str) -> str:
        if not all(name in metrics.intervals for metrics in row.seeds):
            return "undefined" if name in row.about.values else "-"
        low, high = (fmean(metrics.intervals[name][end] for metrics in row.seeds) for end in (0, 1))
        return f"{low:.3f} to {high:.3f}"

    lines = [
        [
            *_labels(row),
            *(f"{row.about.counts[name]:,}" for name in ("known_tracks", "novel_tracks")),
            *(interval(row, name) for name in _INTERVALS),
        ]
        for row in rows
    ]
    header = [*_LABELS, "Known tracks", "Novel tracks", *_INTERVALS.values()]
    note = f"Undefined with under {FEWEST_TRACKS} known or novel tracks." * any("undefined" in line for line in lines)
    return Table("95% intervals, from resampling whole tracks", header, lines, len(_LABELS), note)


def _class_table(rows: Sequence[Row]) -> Table:
    lines = []
    for row in rows:
        for seeds in zip(*(metrics.by_class for metrics in row.seeds), strict=True):
            if seeds[0].is_ood:
                figures = (spread([getattr(one, name) for one in seeds]) for name in ("auroc", "fpr95", "flagged"))
                lines.append([*_labels(row), seeds[0].name, f"{seeds[0].boxes:,}", f"{seeds[0].tracks:,}", *figures])
    header = [*_LABELS, "Class", "Boxes", "Tracks", "AUROC", "FPR95", "Flagged"]
    untrained = dict.fromkeys(
        one.name
        for about in (row.about for row in rows if "transfer_accuracy" not in row.about.values)
        for one in about.by_class
        if one.is_ood and one.name not in about.ood_classes
    )
    note = f"Not held out, but novel where training had no such agent: {', '.join(untrained)}." if untrained else ""
    return Table("Each held-out class", header, lines, len(_LABELS) + 1, note)
