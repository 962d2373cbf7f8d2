"""The second stage: tracks to graph shards."""

import logging
from collections import Counter, defaultdict
from pathlib import Path

from road_graphs.executors import Executor, LocalExecutor
from road_graphs.graphs.options import EDGE_TYPES, SPLITS, Counts, GraphOptions, GraphsManifest
from road_graphs.graphs.parts import PartTask, build_part
from road_graphs.graphs.shards import Graphs
from road_graphs.graphs.stretches import plan_stretches
from road_graphs.storage.fingerprints import code_digest, value_digest
from road_graphs.storage.publishing import publish
from road_graphs.storage.tracks import Tracks

log = logging.getLogger(__name__)


def build_fingerprint(tracks: Tracks, options: GraphOptions) -> str:
    """It follows what the tracks hold, so a change of a reader that leaves them as they were rebuilds nothing."""
    manifest = tracks.manifest
    return value_digest(
        manifest.data_fingerprint, list(manifest.files.values()), manifest.content, options, code_digest("graphs")
    )


def build_from_tracks(tracks: Tracks, options: GraphOptions, folder: Path, executor: Executor | None = None) -> Graphs:
    """Build the shards in `folder`, or reuse them if the tracks and options are unchanged."""
    fingerprint = build_fingerprint(tracks, options)
    manifest, reused = publish(
        folder,
        GraphsManifest,
        fingerprint,
        lambda staging: _write(tracks, options, staging, fingerprint, executor or LocalExecutor()),
    )
    mark = " (SYNTHETIC data)" if manifest.synthetic else ""
    log.info("%s graphs %s%s", "Reusing" if reused else "Wrote", folder, mark)
    for split, counts in manifest.splits.items():
        if counts.graphs == 0 and not reused:
            log.warning("The %s split has no graphs (%s).", split, manifest.split_rule)
    return Graphs(folder, manifest)


def _write(
    tracks: Tracks, options: GraphOptions, staging: Path, fingerprint: str, executor: Executor
) -> GraphsManifest:
    content = tracks.manifest.content
    stretches, rule = plan_stretches(tracks, options)
    part_of = {sequence.name: sequence.part for sequence in content.sequences}
    by_part = defaultdict(list)
    for stretch in stretches:
        by_part[part_of[stretch.sequence]].append(stretch)
    shared = Tracks(tracks.folder.resolve(), tracks.manifest)
    tasks = [
        PartTask(shared, part, members, options, staging, f"shards-{fingerprint[:8]}")
        for part, members in sorted(by_part.items())
    ]
    results = [result for results in executor.map(build_part, tasks) for result in results]
    splits = {
        split: _total([counts for shard, counts in results if shard.split == split], len(content.class_names))
        for split in SPLITS
    }
    unused = len(content.sequences) - len({stretch.sequence for stretch in stretches})
    return GraphsManifest(
        fingerprint=fingerprint,
        dataset=tracks.manifest.dataset,
        synthetic=content.synthetic,
        source=tracks.manifest.source,
        ingest_options=tracks.manifest.options,
        data_fingerprint=value_digest(tracks.manifest.data_fingerprint, options),
        tracks_fingerprint=tracks.manifest.data_fingerprint,
        options=options,
        is_default_view=options.view == next(iter(content.views)),
        features=content.views[options.view],
        columns=content.columns,
        measured_columns=content.measured_columns,
        detected=content.detected,
        class_names=content.class_names,
        class_aliases=content.conventions.class_aliases,
        edge_types=EDGE_TYPES,
        frame_rate_hz=content.frame_rate_hz,
        other_rates=content.other_rates,
        frame_unit=content.frame_unit,
        logs={one.name: one.group for one in content.sequences if one.group != one.name},
        split_rule=rule,
        frame_coverage=sum(c.frames_in_windows for c in splits.values()) / sum(c.frames for c in splits.values()),
        splits=splits,
        source_counts=content.counts | {"sequences_in_no_split": unused},
        shards=[shard for shard, _ in results],
    )


def _total(shards: list[Counts], classes: int) -> Counts:
    plain = ("graphs", "nodes", "edges", "labelled_nodes", "frames", "frames_in_windows", "windows_skipped")
    left_out = sum((Counter(counts.agents_left_out) for counts in shards), Counter[str]())
    return Counts(
        **{name: sum(getattr(counts, name) for counts in shards) for name in plain},
        labelled_nodes_by_class=[sum(c.labelled_nodes_by_class[i] for c in shards) for i in range(classes)],
        agents_left_out=dict(sorted(left_out.items())),
    )
