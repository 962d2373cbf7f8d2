"""Synthetic annotation files in the ROAD format."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from road_graphs.executors import Executor
from road_graphs.sources.synthetic.json_pieces import join_pieces
from road_graphs.sources.synthetic.road_layouts import ALL_ACTIONS, ALL_AGENTS, Layout, VideoSlot
from road_graphs.sources.synthetic.road_tracks import (
    Appearance,
    Situation,
    draw_boxes,
    draw_situations,
    ego_speeds,
    plan_appearances,
)

_LABEL_TYPES = ["agent", "action", "loc", "duplex", "triplet"]
_EGO_ACTIONS = ["AV-Stop", "AV-Mov", "AV-TurRht", "AV-TurLft", "AV-MovRht", "AV-MovLft", "AV-Ovtak"]
_UNANNOTATED_LAST_FRAMES = 6
_WAYMO_PEDESTRIAN_GAP_RATE = 0.39


@dataclass(frozen=True)
class _VideoTask:
    name: str
    slot: VideoSlot
    appearances: list[Appearance]
    layout: Layout
    seed: tuple[int, int]
    piece: Path


def write_road(folder: Path, layout: Layout, seed: int, executor: Executor) -> None:
    annotated = [_annotated_frames(slot, layout) for slot in layout.videos]
    boxes = round(sum(annotated) * layout.boxes_per_frame)
    plans = plan_appearances(annotated, boxes, np.random.default_rng(seed))
    tasks = [
        _VideoTask(f"synthetic-{seed}-{index:04d}", slot, plan, layout, (seed, index + 1), folder / f".{index}")
        for index, (slot, plan) in enumerate(zip(layout.videos, plans, strict=True))
    ]
    executor.map(_write_video, tasks)
    header = msgspec.json.encode({"synthetic": True, "label_types": _LABEL_TYPES, **_label_lists(layout)})
    for name in dict.fromkeys(slot.file for slot in layout.videos):
        pieces = [task.piece for task in tasks if task.slot.file == name]
        join_pieces(folder / name, header[:-1] + b', "db": {', pieces, b"}}")


def _annotated_frames(slot: VideoSlot, layout: Layout) -> int:
    return slot.frames - (0 if layout.is_waymo else _UNANNOTATED_LAST_FRAMES)


def _label_lists(layout: Layout) -> dict[str, list[str]]:
    every = (ALL_AGENTS, ALL_ACTIONS, layout.locations)
    lists = {}
    for prefix, names in (("", (layout.agents, layout.actions, layout.locations)), ("all_", every)):
        combined = [["-".join(parts) for parts in product(*names[:size])] for size in (2, 3)]
        for kind, labels in zip([*_LABEL_TYPES, "av_action"], [*names, *combined, _EGO_ACTIONS], strict=True):
            lists[f"{prefix}{kind}_labels"] = labels
    return lists


def _label_ids(agent: str, situation: Situation, layout: Layout) -> dict[str, list[int]]:
    """Positions in the `all_*` lists of `_label_lists`."""
    agent_id = ALL_AGENTS.index(agent if agent in layout.agents else "TL")
    actions = [ALL_ACTIONS.index(name) for name in situation.actions]
    locations = [layout.locations.index(name) for name in situation.locations]
    duplexes = [agent_id * len(ALL_ACTIONS) + action for action in actions]
    triplets = [duplex * len(layout.locations) + location for duplex, location in product(duplexes, locations)]
    return dict(zip(_LABEL_TYPES, ([agent_id], actions, locations, duplexes, triplets), strict=True))


def _write_video(task: _VideoTask) -> None:
    rng, layout = np.random.default_rng(task.seed), task.layout
    speeds = ego_speeds(task.slot.frames, rng)
    annos: list[dict[str, Any]] = [{} for _ in speeds]
    tubes: dict[str, dict[str, Any]] = {f"{kind}_tubes": {} for kind in _LABEL_TYPES}
    box_count = 0
    for appearance in task.appearances:
        uid, first = rng.bytes(4).hex(), appearance.first_frame
        situations = draw_situations(appearance, rng)
        boxes = draw_boxes(appearance.agent, situations, speeds[first : first + appearance.frames], rng).tolist()
        gap = range(0)
        if layout.is_waymo and appearance.agent == "Ped" and rng.random() < _WAYMO_PEDESTRIAN_GAP_RATE:
            gap = range(appearance.frames // 2, appearance.frames // 2 + appearance.frames // 10)
        for situation in situations:
            ids = _label_ids(appearance.agent, situation, layout)
            fields = {f"{kind}_ids": values for kind, values in ids.items()} | {"tube_uid": uid}
            keys = {}
            for position in situation.frames:
                if position not in gap:
                    box_count += 1
                    key = keys[str(first + position + 1)] = f"b{box_count:02d}"
                    annos[first + position][key] = {"box": boxes[position], **fields}
            for kind, values in ids.items():
                for label in values:
                    tube = tubes[f"{kind}_tubes"].setdefault(f"{uid}-{label:03d}", {"label_id": label, "annos": {}})
                    tube["annos"].update(keys)

    width, height = layout.image_size
    frames = {
        str(index + 1): {
            "annotated": int(index < _annotated_frames(task.slot, layout)),
            "rgb_image_id": str(index + 1) if layout.is_waymo else index + 1,
            "width": width,
            "height": height,
            **({} if layout.is_waymo else {"av_action_ids": [int(speeds[index] > 0)]}),
            **({"annos": boxes} if boxes else {}),
        }
        for index, boxes in enumerate(annos)
    }
    video = {"split_ids": task.slot.split_ids, "numf": len(frames), "frames": frames}
    content = msgspec.json.encode({task.name: video if layout.is_waymo else video | tubes})
    task.piece.write_bytes(msgspec.json.format(content, indent=0)[1:-1])
