"""One worker's share of a build: one part of the tracks to a shard for each split in it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from road_graphs.arrays import Array
from road_graphs.graphs.nodes import nodes_from_tracks
from road_graphs.graphs.options import SPLITS, Counts, GraphOptions, ShardInfo
from road_graphs.graphs.shards import write_shard
from road_graphs.graphs.topology import connect
from road_graphs.graphs.windows import Windowing, at_pace
from road_graphs.storage.tracks import Tracks


@dataclass(frozen=True)
class Stretch:
    """The frames of a sequence that go to one split: all of them, except where the paper's fold cuts a video."""

    sequence: str
    split: str
    first_tick: int
    last_tick: int


@dataclass(frozen=True)
class PartTask:
    tracks: Tracks
    part: int
    stretches: list[Stretch]
    options: GraphOptions
    folder: Path
    subfolder: str


def build_part(task: PartTask) -> list[tuple[ShardInfo, Counts]]:
    content = task.tracks.manifest.content
    windowing, view = Windowing.of(task.options, content), task.options.view
    unwanted = {*content.unmapped_categories, *content.object_categories}
    everything, left_out = nodes_from_tracks(task.tracks, task.part, view, unwanted)
    everything = at_pace(everything, content.views[view], windowing)
    results = []
    for split in SPLITS:
        stretches = {stretch.sequence: stretch for stretch in task.stretches if stretch.split == split}
        if not stretches:
            continue
        spans = [stretches.get(name, Stretch(name, split, 0, -1)) for name in everything.sequence_names]
        first, last = np.array([(span.first_tick, span.last_tick) for span in spans], np.int32).T
        tick, sequence = everything.tick, everything.sequence
        nodes = everything.select((tick >= first[sequence]) & (tick <= last[sequence]))
        scenes = nodes.frame_bounds[:-1]
        windows = windowing.complete(nodes.frame_sequence, nodes.tick[scenes], nodes.sequence_names, first)
        topology = connect(nodes, windows, windowing)
        path = f"{task.subfolder}/{split}-{task.part:05d}"
        write_shard(task.folder / path, task.options.format, nodes, topology)

        by_class: Array = np.bincount(nodes.label[topology.rows] + 1, minlength=len(nodes.class_names) + 1)[1:]
        possible = sum(windowing.possible(name, span.first_tick, span.last_tick) for name, span in stretches.items())
        counts = Counts(
            graphs=len(windows),
            nodes=len(topology.rows),
            edges=len(topology.source),
            labelled_nodes=int(by_class.sum()),
            labelled_nodes_by_class=by_class.tolist(),
            frames=len(scenes),
            frames_in_windows=int(np.count_nonzero(np.bincount(windows.ravel()))),
            windows_skipped=possible - len(windows),
            agents_left_out=dict(sum((left_out[name] for name in stretches), Counter[str]())),
        )
        shard = ShardInfo(split=split, path=path, graphs=len(windows), frames=len(scenes), sequences=list(stretches))
        results.append((shard, counts))
    return results
