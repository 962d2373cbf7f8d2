"""From the options of `rsg train` to a checked plan."""

from collections.abc import Iterable, Mapping
from typing import Any

from road_graphs.driving.matching import find_features
from road_graphs.driving.settings import SETTINGS, held_out_classes, require_splits
from road_graphs.driving.specs import DataRecord, Plan
from road_graphs.errors import RsgError, choose, listing
from road_graphs.graphs.shards import Graphs
from road_graphs.storage.features import Feature, names_of
from road_graphs.storage.workspace import PathLike, Workspace
from road_graphs.training.config import PRESETS, config_changes, preset_config
from road_graphs.workflows.building import latest_graphs, with_options


def make_plan(
    setting: str,
    *,
    graphs: PathLike | Graphs | None = None,
    ood_graphs: PathLike | Graphs | None = None,
    model: str | None = None,
    preset: str = "default",
    config: PathLike | Mapping[str, Any] | None = None,
    ood_classes: Iterable[str] | str | None = None,
    epochs: int | None = None,
    false_alarm_rate: float | None = None,
    seed: int = 0,
    data: PathLike | None = None,
) -> Plan:
    """The preset, then `config`, then the options named here; graphs left out come from the workspace."""
    setting, preset = choose("setting", setting, SETTINGS), choose("preset", preset, PRESETS)
    workspace, changes = Workspace(data), config_changes(config)
    named = {"epochs": epochs, "false_alarm_rate": false_alarm_rate}
    changes |= {key: value for key, value in named.items() if value is not None}
    model = model or changes.get("model", "rsgnn")
    changes.pop("model", None)
    preset_config(preset, setting, model).updated(changes)  # Refuse bad options before building anything.
    if not 0 <= seed < 2**32:
        raise RsgError(f"--seed must be between 0 and {2**32 - 1}, not {seed}.")
    if ood_graphs is not None and setting not in ("cross", "custom"):
        raise RsgError(f"--ood-graphs does not apply to --setting {setting}. Use --setting custom.")

    own = _own_graphs(setting, graphs, workspace)
    held_out = held_out_classes(setting, own, ood_classes)
    padded = setting == "cross" and _is_padded(own, preset)
    other = None if ood_graphs is None else Graphs.open(ood_graphs)
    if other is None and setting == "cross":
        other = cross_partner(own, latest_graphs("nuscenes", workspace), preset, workspace)
    features = _readable(own)
    if other is not None:
        require_splits(other, "test")
        _require_same_window(own, other)
        features = features if padded else _shared(features, own, other)
    return Plan(
        setting=setting,
        preset=preset,
        seed=seed,
        config=preset_config(preset, own.manifest.dataset, model).updated(changes),
        graphs=DataRecord.of(own),
        ood_graphs=None if other is None else DataRecord.of(other),
        ood_classes=held_out,
        features=features,
        zero_padded=padded,
    )


def cross_partner(own: Graphs, nuscenes: Graphs, preset: str, workspace: Workspace) -> Graphs:
    """nuScenes with the same window length and kind of box; or against ROAD in the ego frame, as the paper had it."""
    has_image_boxes = any(one.role == "image_box" for one in own.manifest.features)
    view = "camera" if has_image_boxes and not _is_padded(own, preset) else "ego"
    return with_options(nuscenes, workspace, window=own.manifest.options.window, view=view)


def _is_padded(own: Graphs, preset: str) -> bool:
    return preset.lower() == "paper" and own.manifest.dataset.startswith("road")


def _own_graphs(setting: str, graphs: PathLike | Graphs | None, workspace: Workspace) -> Graphs:
    dataset = "nuscenes" if setting == "nuscenes" else "road"
    if graphs is None:
        if setting == "custom":
            raise RsgError("--setting custom needs --graphs: a folder made by `rsg build-graphs`.")
        return latest_graphs(dataset, workspace, view="ego" if dataset == "nuscenes" else None)
    own = Graphs.open(graphs)
    if setting == "cross" and own.manifest.dataset == "nuscenes":
        raise RsgError(
            f"--setting cross tests on nuScenes, so it cannot train on {own.folder}. Use --setting nuscenes."
        )
    if setting == dataset and not own.manifest.dataset.startswith(dataset):
        raise RsgError(
            f"--setting {setting} trains on {dataset}, but {own.folder} holds {own.manifest.dataset} graphs. "
            "Use --setting custom."
        )
    return own


def _require_same_window(own: Graphs, other: Graphs) -> None:
    length, other_length = own.manifest.options.window, other.manifest.options.window
    if length != other_length:
        raise RsgError(
            f"{own.folder} has windows of {length} frames and {other.folder} of {other_length}, which alone could "
            f"tell them apart. Build the second with --window {length}."
        )


def _readable(graphs: Graphs) -> list[Feature]:
    if features := [one for one in graphs.manifest.features if not one.moves_with_the_world]:
        return features
    raise RsgError(
        f"{graphs.folder} has only {listing(names_of(graphs.manifest.features))}, which depend on where the origin "
        "and north are. Add sizes, an ego pose or other features."
    )


def _shared(features: list[Feature], own: Graphs, other: Graphs) -> list[Feature]:
    matches = find_features(features, other.manifest.features)
    if shared := [one for one in features if one.name in matches]:
        return shared
    raise RsgError(
        f"{own.folder} ({listing(names_of(features), 6)}) and {other.folder} "
        f"({listing(names_of(other.manifest.features), 6)}) share no feature. For image boxes, build both with "
        "--view camera."
    )
