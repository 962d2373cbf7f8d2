"""Deciding, from the frames alone, which stretch of which sequence goes to which split."""

from dataclasses import replace

import numpy as np

from road_graphs.arrays import Array, run_starts
from road_graphs.errors import RsgError
from road_graphs.graphs.nodes import ticks_of
from road_graphs.graphs.options import GraphOptions
from road_graphs.graphs.parts import Stretch
from road_graphs.graphs.splits import assign_splits
from road_graphs.graphs.windows import Windowing
from road_graphs.storage.columns import codes_and_names
from road_graphs.storage.tracks import Tracks


def plan_stretches(tracks: Tracks, options: GraphOptions) -> tuple[list[Stretch], str]:
    """The stretches, and the split rule in words."""
    content, source = tracks.manifest.content, tracks.manifest.source or tracks.folder
    windowing = Windowing.of(options, content)
    split_of, rule = assign_splits(content.conventions.split_rule, content.sequences, options.fold)
    if not split_of:
        raise RsgError(f"No sequence of {source} is in any split ({rule}). Check its split ids, or --fold.")
    windowing.name_slower(split_of)
    stretches, window_starts = [], {}
    for part in tracks.parts:
        frames = tracks.read("frames", part)
        codes, names = codes_and_names(frames["sequence"])
        ticks, annotated = ticks_of(frames, content.frame_unit), frames["annotated"].to_numpy()
        starts = np.flatnonzero(run_starts(codes))
        for start, stop in zip(starts, [*starts[1:], len(codes)], strict=False):
            if (name := names[codes[start]]) in split_of:
                stretches.append(Stretch(name, split_of[name], int(ticks[start]), int(ticks[stop - 1])))
                usable = ticks[start:stop][annotated[start:stop]]
                windows = windowing.complete(np.zeros_like(usable), usable, [name], ticks[start:])
                window_starts[name] = usable[windows[:, 0]]
    if not any(map(len, window_starts.values())):
        longest = max(stretches, key=lambda stretch: stretch.last_tick - stretch.first_tick)
        raise RsgError(
            f"No window fits {source}: one spans {windowing.span(longest.sequence) + 1} annotated frames, and the "
            f"longest sequence has {longest.last_tick - longest.first_tick + 1}, gaps included. "
            "Use a smaller --window or --step."
        )
    if options.fold == "paper":
        stretches = _halve_validation(stretches, window_starts, windowing)
    return stretches, rule


def _halve_validation(stretches: list[Stretch], starts: dict[str, Array], windowing: Windowing) -> list[Stretch]:
    result = [stretch for stretch in stretches if stretch.split != "val"]
    pool = [stretch for stretch in stretches if stretch.split == "val"]
    wanted = (sum(len(starts[stretch.sequence]) for stretch in pool) + 1) // 2
    for stretch in pool:
        own = starts[stretch.sequence]
        if wanted >= len(own):
            result.append(stretch)
        elif wanted <= 0:
            result.append(replace(stretch, split="test"))
        else:
            result.append(replace(stretch, last_tick=int(own[wanted - 1]) + windowing.span(stretch.sequence)))
            result.append(replace(stretch, split="test", first_tick=int(own[wanted])))
        wanted -= len(own)
    return result
