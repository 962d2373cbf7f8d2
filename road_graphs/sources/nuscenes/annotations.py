"""Global 3D boxes tied to keyframes and tracks."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array
from road_graphs.sources.boxes import box_features, solid_columns
from road_graphs.sources.geometry import Poses, image_boxes
from road_graphs.sources.nuscenes.keyframes import Camera, Keyframes, poses_of
from road_graphs.sources.nuscenes.tables import Table, Tables


@dataclass(frozen=True)
class Boxes:
    records: Table
    """With `translation`, `rotation` and `size`."""
    keyframe: Array
    """-1 for a box to leave out."""
    columns: pa.Table
    """What a recording needs besides the geometry."""
    is_detected: bool = False

    def between(self, start: int, stop: int, keyframes: Keyframes) -> pa.Table:
        """The boxes of these keyframes, as a recording holds them."""
        rows = np.flatnonzero((self.keyframe >= start) & (self.keyframe < stop))
        records, keyframe = self.records.take(rows), self.keyframe[rows]
        world, sizes = poses_of(records), records.numbers("size", 3)
        records.check((sizes < 0).any(axis=1) & (not self.is_detected), "'size' is negative")
        others = self.columns.take(rows)
        columns = {"frame_row": keyframe - start, **dict(zip(others.column_names, others.columns, strict=True))}
        columns |= solid_columns(world, world.seen_from(keyframes.ego[keyframes.ego_row[keyframe]]), sizes)
        if keyframes.camera:
            columns |= box_features(_camera_boxes(world, sizes, keyframe, keyframes.camera))
        return pa.table(columns)


def annotated_boxes(tables: Tables, annotations: Table, keyframes: Keyframes, counts: Counter[str]) -> Boxes | None:
    if not len(annotations):
        return None
    instances, categories = tables.read("instance"), tables.read("category")
    track = annotations.links("instance_token", instances)
    category = np.append(instances.links("category_token", categories), -1)[track]
    keyframe = np.where(category >= 0, annotations.links("sample_token", keyframes.samples), -1)
    counts["boxes_dropped_for_broken_links"] += int((keyframe < 0).sum())
    if (keyframe < 0).all():
        annotations.refuse(0, "its sample, instance or category is in no table, and the same holds for every box")
    columns = {
        "track": annotations.rows["instance_token"],
        "category": pc.utf8_trim_whitespace(categories.required("name")).take(category.clip(min=0)),
        "source_id": annotations.rows["token"],
    }
    return Boxes(annotations, keyframe, pa.table(columns))


def _camera_boxes(world: Poses, sizes: Array, keyframe: Array, camera: Camera) -> Array:
    corners = np.full((len(keyframe), 4), np.nan)
    rows = np.flatnonzero(camera.row_of_keyframe[keyframe] >= 0)
    for chunk in np.array_split(rows, len(rows) // 16_384 + 1):  # Keeps the corners in cache.
        shot = camera.row_of_keyframe[keyframe[chunk]]
        seen = world[chunk].seen_from(camera.ego[shot]).seen_from(camera.mount[shot])
        corners[chunk] = image_boxes(seen, sizes[chunk], camera.intrinsics[shot], camera.image_sizes[shot])
    return corners
