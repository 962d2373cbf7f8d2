"""Feeding one dataset's nodes to a model that was trained on another's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from road_graphs.errors import RsgError, listing
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.options import NODE_TYPE_FEATURES

_FRAME_RATE_TOLERANCE = 0.1


def find_feature(name: str, available: Sequence[str]) -> str | None:
    """The feature of this name. Tables' names are in lower case, so case counts only if it must."""
    return name if name in available else next((n for n in available if n.lower() == name.lower()), None)


def shared_features(first: Sequence[str], second: Sequence[str]) -> list[str]:
    """Those of `first` that `second` has too; none if they share only the node types."""
    shared = [name for name in first if find_feature(name, second)]
    return shared if set(shared) - set(NODE_TYPE_FEATURES) else []


def require_features(needed: Sequence[str], available: Sequence[str], where: object) -> None:
    if missing := [name for name in needed if not find_feature(name, [*available, *NODE_TYPE_FEATURES])]:
        raise RsgError(
            f"The model needs the features {listing(missing)}, which {where} lacks; it has {listing(available)}. "
            "Supply them under those names, or train on data like this."
        )


def require_frame_rate(needed: float | None, found: float | None, where: object) -> None:
    if needed and found and abs(found / needed - 1) > _FRAME_RATE_TOLERANCE:
        raise RsgError(
            f"The model was trained at a frame rate of {needed:g} Hz, but {where} is at {found:g} Hz. "
            "Resample the data, or train at its rate."
        )


def by_name(nodes: Nodes, needed: Sequence[str]) -> Nodes:
    available = list(nodes.features)
    return replace(nodes, features={name: nodes.features[find_feature(name, available) or name] for name in needed})


def zero_padded(nodes: Nodes, needed: Sequence[str]) -> Nodes:
    """The paper's way: columns by position, whatever they mean."""
    columns = [*nodes.features.values(), *[np.zeros(len(nodes), np.float32)] * len(needed)]
    return replace(nodes, features=dict(zip(needed, columns, strict=False)))
