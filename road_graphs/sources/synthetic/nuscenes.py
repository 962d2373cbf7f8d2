"""Synthetic tables in the nuScenes format, which the devkit also loads."""

from pathlib import Path

import msgspec
import numpy as np

from road_graphs.executors import Executor
from road_graphs.sources.nuscenes.official_splits import OFFICIAL_SPLITS
from road_graphs.sources.synthetic.json_pieces import join_pieces
from road_graphs.sources.synthetic.nuscenes_scenes import (
    CATEGORIES,
    CHANNELS,
    Record,
    SceneSlot,
    scene_records,
    token,
)

_MAP_FILE = "maps/synthetic.png"
_SCENES_PER_LOG = 12
_MODALITIES = {"LIDAR": "lidar", "CAM": "camera", "RADAR": "radar"}


def write_nuscenes(folder: Path, scale: float, seed: int, executor: Executor) -> None:
    from matplotlib.image import imsave

    tables = folder / "v1.0-trainval"
    tables.mkdir()
    slots = _slots(scale, seed)
    names = executor.map(_write_scene, [(slot, tables) for slot in slots])[0]
    for name in names:
        join_pieces(tables / f"{name}.json", b"[", [tables / f".{name}-{slot.index}" for slot in slots], b"\n]")
    for name, records in _shared_tables(list(dict.fromkeys(slot.log_token for slot in slots))).items():
        (tables / f"{name}.json").write_bytes(_encode(records))
    (folder / _MAP_FILE).parent.mkdir()
    imsave(folder / _MAP_FILE, np.zeros((8, 8)), metadata={"Software": "rsg"})  # The devkit insists on a map.


def _slots(scale: float, seed: int) -> list[SceneSlot]:
    """Official scene names while they last, so that the official split applies."""
    slots: list[SceneSlot] = []
    for split, least in (("train", 4), ("val", 2)):
        official = OFFICIAL_SPLITS[split]
        count = max(least, round(len(official) * scale))
        per_log = min(_SCENES_PER_LOG, count // 2)
        for index in range(count):
            name = official[index] if index < len(official) else f"synthetic-{split}-{index:05d}"
            slots.append(SceneSlot(name, token(seed, split, index // per_log), seed, len(slots)))
    return slots


def _encode(records: list[Record]) -> bytes:
    """One value a line, like the real files."""
    return b"\n".join(map(bytes.lstrip, msgspec.json.format(msgspec.json.encode(records), indent=1).split(b"\n")))


def _write_scene(task: tuple[SceneSlot, Path]) -> list[str]:
    slot, folder = task
    tables = scene_records(slot)
    for name, records in tables.items():
        (folder / f".{name}-{slot.index}").write_bytes(_encode(records)[1:-2])
    return list(tables)


def _shared_tables(logs: list[str]) -> dict[str, list[Record]]:
    about = {"logfile": "synthetic", "vehicle": "synthetic", "date_captured": "2018-06-26", "location": "synthetic"}
    return {
        "log": [{"token": log, **about, "synthetic": True} for log in logs],
        "map": [{"token": token("map"), "category": "semantic_prior", "filename": _MAP_FILE, "log_tokens": logs}],
        "sensor": [
            {"token": token(channel), "channel": channel, "modality": _MODALITIES[channel.split("_")[0]]}
            for channel in CHANNELS
        ],
        "category": [{"token": token(name), "name": name, "description": ""} for name in CATEGORIES],
        "attribute": [{"token": token(name), "name": name, "description": ""} for name in ("moving", "still")],
        "visibility": [{"token": "4", "level": "v80-100", "description": ""}],
    }
