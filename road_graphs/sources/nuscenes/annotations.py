"""Global 3D boxes tied to keyframes and tracks."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from road_graphs.arrays import Array
from road_graphs.sources.nuscenes.keyframes import Keyframes
from road_graphs.sources.nuscenes.tables import Table, Tables


@dataclass(frozen=True)
class Boxes:
    records: Table
    """With `translation`, `rotation` and `size`."""
    keyframe: Array
    """-1 for a box to leave out."""
    track: Array
    track_names: list[str]
    category: Array
    category_names: list[str]


def annotated_boxes(tables: Tables, annotations: Table, keyframes: Keyframes, counts: Counter[str]) -> Boxes:
    instances, categories = tables.read("instance"), tables.read("category")
    track = annotations.links("instance_token", instances)
    category = np.append(instances.links("category_token", categories), -1)[track]
    keyframe = np.where(category >= 0, annotations.links("sample_token", keyframes.samples), -1)
    counts["boxes_dropped_for_broken_links"] += int((keyframe < 0).sum())
    if len(annotations) and (keyframe < 0).all():
        annotations.refuse(0, "its sample, instance or category is in no table, and the same holds for every box")
    # Two categories may share a name, and a text column needs each name once.
    names, unique = np.unique(np.char.strip(np.array(categories.texts("name"), dtype=str)), return_inverse=True)
    category = np.append(unique, -1)[category]
    return Boxes(annotations, keyframe, track, instances.texts("token"), category, names.tolist())
