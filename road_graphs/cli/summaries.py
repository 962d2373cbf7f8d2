"""Output folders in words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from road_graphs.errors import RsgError, listing
from road_graphs.evaluation.driving_tables import driving_tables
from road_graphs.evaluation.records import Metrics
from road_graphs.evaluation.rendering import Table, printable
from road_graphs.evaluation.results import Row
from road_graphs.graphs.options import GraphsManifest
from road_graphs.storage.manifests import pretty_json
from road_graphs.storage.tracks import TracksManifest


def tracks_summary(manifest: TracksManifest) -> str:
    content = manifest.content
    sizes = (
        f"{len(content.sequences):,} sequences, {content.counts['frames']:,} frames, {content.counts['agents']:,} boxes"
    )
    lines = [
        f"{_origin(manifest.dataset, content.synthetic)}: {sizes}",
        f"Classes: {listing(content.class_names) or 'none'}",
    ]
    lines += [f"Features ({view}): {listing(names, 10)}" for view, names in content.views.items()]
    return _joined([*lines, *tallies("In the source", content.counts)])


def graphs_summary(manifest: GraphsManifest) -> str:
    options = manifest.options
    columns = {
        "graphs": "Graphs",
        "nodes": "Nodes",
        "edges": "Edges",
        "labelled_nodes": "Labelled nodes",
        "windows_skipped": "Windows skipped",
    }
    rows = [
        [split, f"{len(manifest.sequences(split)):,}", *(f"{getattr(counts, name):,}" for name in columns)]
        for split, counts in manifest.splits.items()
    ]
    title = f"{_origin(manifest.dataset, manifest.synthetic)}: window {options.window}, stride {options.stride}, "
    title += f"step {options.step}, {options.view} view, {options.format}"
    left_out = sum((Counter(counts.agents_left_out) for counts in manifest.splits.values()), Counter[str]())
    lines = [
        f"{len(manifest.feature_names)} features: {listing(manifest.feature_names, 10)}",
        f"{len(manifest.class_names)} classes: {listing(manifest.class_names)}",
        f"Splits: {manifest.split_rule}",
        f"Windows cover {manifest.frame_coverage:.1%} of the annotated frames.",
        *tallies("In the source", manifest.source_counts),
        *tallies("Boxes left out", left_out),
    ]
    return Table(title, ["Split", "Sequences", *columns.values()], rows).text() + _joined(lines)


def metrics_summary(metrics: Metrics) -> str:
    return "\n".join(table.text() for table in driving_tables([Row(seeds=[metrics])]).values() if table.rows)


def tallies(title: str, counts: Mapping[str, int]) -> list[str]:
    """Whatever was dropped, clipped or merged."""
    shown = {name: count for name, count in counts.items() if count and name not in ("frames", "agents")}
    return [f"{title}: {listing((f'{name} {count:,}' for name, count in shown.items()), 40)}"] if shown else []


def describe_folder(folder: Path, as_json: bool) -> str:
    from road_graphs.driving.runs import RunManifest
    from road_graphs.evaluation.exports import Results
    from road_graphs.evaluation.records import Evaluation, EvaluationManifest
    from road_graphs.evaluation.results import ResultsManifest

    kinds = (GraphsManifest, TracksManifest, RunManifest, EvaluationManifest, ResultsManifest)
    present = [kind for kind in kinds if (folder / kind.FILE).is_file()]
    if not present:
        places = [folder, *(folder / stage for stage in ("tracks", "graphs", "runs", "demo/runs"))]
        outputs = {str(path): kind.KIND for place in places for kind in kinds for path, _ in kind.latest_first(place)}
        if not outputs:
            raise RsgError(f"{folder} holds nothing that rsg wrote. Name a folder of tracks, graphs, a run or results.")
        return pretty_json(outputs).decode() if as_json else _joined([f"{k:11}{p}" for p, k in outputs.items()])
    manifest = next((kind for kind in present if kind.is_kind_of(folder)), present[0]).read(folder)
    for name in manifest.damaged_files(folder)[:1]:
        manifest.read_file(folder, name)  # Raises the advice.
    if as_json:
        extra = {"metrics": Evaluation(folder, manifest).metrics} if isinstance(manifest, RunManifest) else {}
        return pretty_json(msgspec.structs.asdict(manifest) | extra).decode()
    match manifest:
        case GraphsManifest():
            return graphs_summary(manifest)
        case TracksManifest():
            return tracks_summary(manifest)
        case ResultsManifest():
            return Results(folder, manifest).text()
    return metrics_summary(Evaluation(folder, manifest).metrics)


def _origin(dataset: str, synthetic: bool) -> str:
    return f"SYNTHETIC {dataset}" if synthetic else dataset


def _joined(lines: Sequence[str]) -> str:
    return "\n".join(map(printable, lines))
