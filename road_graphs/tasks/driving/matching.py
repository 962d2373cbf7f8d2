"""Feeding one dataset's nodes to a model that was trained on another's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from road_graphs.errors import RsgError, listing
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.options import NODE_TYPE_FEATURES
from road_graphs.graphs.windows import Windowing
from road_graphs.storage.features import DETECTOR_SCORE, Feature, names_of, to_si

CATEGORY = "category"
"""The one name under which a table or a live frame gives a detector's class. Any other may hold the truth."""
_SLOWEST_PACE = 0.75
_ONE_OF_A_KIND = ("heading", "speed", "confidence")


class Match(NamedTuple):
    feature: Feature
    factor: float
    """From its unit to the model's."""


def find_features(needed: Sequence[Feature], available: Sequence[Feature]) -> dict[str, Match]:
    """By the needed names: the feature of that name, or else of that meaning. Tables' names are in lower case."""
    by_name = {one.name.lower(): one for one in available} | {one.name: one for one in available}
    by_meaning = {_meaning(one): one for one in reversed(available) if one.axis or one.role in _ONE_OF_A_KIND}
    matches = {}
    for one in needed:
        if same := by_name.get(one.name) or by_name.get(one.name.lower()):
            matches[one.name] = Match(same, 1)
        elif alike := by_meaning.get(_meaning(one)):
            matches[one.name] = Match(alike, to_si(alike.unit) / to_si(one.unit))
    return matches


def require_features(needed: Sequence[Feature], available: Sequence[Feature], where: object) -> dict[str, Match]:
    matches = find_features(needed, available)
    if missing := [name for name in names_of(needed) if name not in matches]:
        has_pixels = any(one.unit == "px" for one in available)
        advice = "Give --image-size for boxes in pixels" if has_pixels else "Name such columns' roles with --roles"
        raise RsgError(
            f"The model needs the features {listing(missing)}, which {where} lacks; it has "
            f"{listing(names_of(available))}. {advice}, or train on data like this."
        )
    return matches


def require_pace(pace: float, rate_hz: float | None, where: object) -> None:
    """Frames can be passed over, but not made up."""
    if rate_hz and pace < _SLOWEST_PACE:
        raise RsgError(
            f"The model was trained at a frame rate of {rate_hz:g} Hz, but {where} is at {pace * rate_hz:.3g} Hz. "
            "Supply more frames, or train at that rate."
        )


def require_paces(windowing: Windowing, sequences: Sequence[str], where: object) -> None:
    require_pace(max(map(windowing.pace, sequences), default=1), windowing.rate_hz, where)
    windowing.name_slower(sequences)


def as_needed(nodes: Nodes, matches: Mapping[str, Match]) -> Nodes:
    """With the model's features, in its names and units."""
    features = {
        name: nodes.features[found.name] if factor == 1 else nodes.features[found.name] * factor
        for name, (found, factor) in matches.items()
    }
    kept = [name for name in (DETECTOR_SCORE.name, *NODE_TYPE_FEATURES) if name in nodes.features]
    return replace(nodes, features={name: nodes.features[name] for name in kept} | features)


def counterpart(name: str, aliases: Mapping[str, str], classes: Sequence[str], class_aliases: Mapping[str, str]) -> str:
    """Which of `classes` another dataset's class is; or, if none, its own name."""
    alias = aliases.get(name, name).casefold()
    same = [one for one in classes if one == name]
    spelt = [one for wanted in (name.casefold(), alias) for one in classes if one.casefold() == wanted]
    return next(
        iter([*same, *spelt, *(one for one in classes if class_aliases.get(one, "").casefold() == alias)]), name
    )


def _meaning(feature: Feature) -> tuple[str, str, bool]:
    return feature.role, feature.axis, feature.unit == "px"


def zero_padded(nodes: Nodes, needed: Sequence[str]) -> Nodes:
    """The paper's way: columns by position, whatever they mean."""
    columns = [*nodes.features.values(), *[np.zeros(len(nodes), np.float32)] * len(needed)]
    return replace(nodes, features=dict(zip(needed, columns, strict=False)))
