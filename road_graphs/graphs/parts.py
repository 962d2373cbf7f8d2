"""One worker's share of a build: one part of the tracks to a shard for each split in it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from road_graphs.arrays import Array
from road_graphs.graphs.nodes import nodes_from_tracks
from road_graphs.graphs.options import SPLITS, Counts, GraphOptions, ShardInfo
from road_graphs.graphs.shards import windowing_of, write_shard
from road_graphs.graphs.topology import connect
from road_graphs.graphs.windows import complete_windows
from road_graphs.storage.tracks import Tracks


@dataclass(frozen=True)
class Stretch:
    """The frames of a sequence that go to one split: all of them, except where the paper's fold cuts a video."""

    sequence: str
    split: str
    first_frame: int
    last_frame: int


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
    windowing = windowing_of(task.options, content.frame_unit)
    everything, left_out = nodes_from_tracks(
        task.tracks.read("frames", task.part),
        task.tracks.read("agents", task.part),
        content.views[task.options.view],
        content.class_names,
        {*content.unmapped_categories, *content.object_categories},
    )
    results = []
    for split in SPLITS:
        stretches = {stretch.sequence: stretch for stretch in task.stretches if stretch.split == split}
        if not stretches:
            continue
        spans = [stretches.get(name, Stretch(name, split, 0, -1)) for name in everything.sequence_names]
        first, last = np.array([(span.first_frame, span.last_frame) for span in spans], np.int32).T
        frame, sequence = everything.frame, everything.sequence
        nodes = everything.select((frame >= first[sequence]) & (frame <= last[sequence]))
        scenes = nodes.frame_bounds[:-1]
        is_start = windowing.starts(nodes.frame[scenes], first[nodes.sequence[scenes]])
        windows = complete_windows(nodes.frame_keys, is_start, windowing)
        topology = connect(nodes, windows, windowing.step)
        path = f"{task.subfolder}/{split}-{task.part:05d}"
        write_shard(task.folder / path, task.options.format, nodes, topology)

        by_class: Array = np.bincount(nodes.label[topology.rows] + 1, minlength=len(nodes.class_names) + 1)[1:]
        possible = sum(windowing.possible(span.first_frame, span.last_frame) for span in stretches.values())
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
