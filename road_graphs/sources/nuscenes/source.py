"""nuScenes tables to tracks. Needs no images, point clouds or maps."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

from road_graphs.arrays import Array, offsets, pair_keys, previous_in_group
from road_graphs.errors import RsgError, listing
from road_graphs.executors import Executor, usable_cores
from road_graphs.sources.boxes import box_features
from road_graphs.sources.nuscenes.annotations import Boxes, annotated_boxes
from road_graphs.sources.nuscenes.classes import ClassMap
from road_graphs.sources.nuscenes.detections import detected_boxes
from road_graphs.sources.nuscenes.geometry import Poses, image_boxes
from road_graphs.sources.nuscenes.keyframes import Camera, Keyframes, poses_of, read_keyframes
from road_graphs.sources.nuscenes.official_splits import split_ids
from road_graphs.sources.nuscenes.tables import COLUMNS, TableFiles, Tables
from road_graphs.storage.columns import named
from road_graphs.storage.tracks import (
    BOX_FEATURES,
    Description,
    IngestOptions,
    PartWriter,
    SequenceInfo,
    divide_into_parts,
)

EGO_FEATURES = ["x_m", "y_m", "z_m", "heading_rad", "width_m", "length_m", "height_m", "speed_mps"]
_PREFERRED_VERSIONS = ("v1.0-trainval", "v1.0-mini")
_MAX_THREADS = 4  # Each holds one part's corners in memory.


class NuScenesSource:
    where_to_get = (
        "the metadata of v1.0-mini or v1.0-trainval (the folder of JSON tables) from https://www.nuscenes.org/download"
    )
    options = ("detections", "min_score", "class_map")

    def files(self, path: Path) -> list[Path]:
        """`path` is the dataroot or the version folder."""
        folders = [path] if (path / "scene.json").exists() else sorted(f.parent for f in path.glob("*/scene.json"))
        preferred = [path / name for name in _PREFERRED_VERSIONS if path / name in folders]
        if len(folders) > 1 and not preferred:
            raise RsgError(f"{path} holds several sets of tables: {listing(folders)}. Pass one as --source.")
        files = [folder / f"{name}.json" for folder in (preferred or folders)[:1] for name in COLUMNS]
        if missing := [file.name for file in files if not file.is_file()]:
            raise RsgError(f"{files[0].parent} lacks {listing(missing)}. Unpack all of {self.where_to_get}.")
        return files

    def read(self, files: list[Path], options: IngestOptions, writer: PartWriter, _: Executor) -> Description:
        return convert(TableFiles(files[0].parent), options, writer)


def convert(tables: Tables, options: IngestOptions, writer: PartWriter) -> Description:
    counts: Counter[str] = Counter()
    classes = ClassMap(options.class_map)
    # Threads suffice here: parsing and the array maths both release the interpreter.
    with ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS)) as pool:
        if options.detections:
            keyframes = read_keyframes(tables)
            boxes, covered = detected_boxes(Path(options.detections), options.min_score, keyframes, counts)
        else:
            annotations = pool.submit(tables.read, "sample_annotation")
            keyframes = read_keyframes(tables)
            boxes = annotated_boxes(tables, annotations.result(), keyframes, counts)
            covered = np.ones(len(keyframes.scene), bool)
        annotated = covered & (keyframes.ego_row >= 0)
        rows = _rows_in_order(boxes, annotated, counts)
        frame_counts = np.bincount(keyframes.scene, minlength=len(keyframes.scene_names))
        parts, first_keyframes = divide_into_parts(frame_counts.tolist()), offsets(frame_counts)
        labels = np.array([classes.label(name) for name in boxes.category_names], np.int64)
        keyframe_of_row = boxes.keyframe[rows]

        def write(number: int) -> int:
            start, stop = first_keyframes[[parts[number].start, parts[number].stop]]
            frames = {
                "sequence": named(keyframes.scene[start:stop], keyframes.scene_names),
                "frame": keyframes.frame[start:stop],
                "timestamp_s": keyframes.timestamp_s[start:stop],
                "annotated": annotated[start:stop],
            }
            part_rows = rows[slice(*np.searchsorted(keyframe_of_row, [start, stop]))]
            agents = _agents(boxes, part_rows, keyframes, named(labels[boxes.category[part_rows]], classes.class_names))
            writer.write(number, pa.table(frames), agents)
            return int((agents["length_m"].to_numpy() * agents["width_m"].to_numpy() == 0).sum())

        counts["boxes_kept_with_zero_size"] += sum(pool.map(write, range(len(parts))))

    counts.update(
        frames=len(annotated),
        agents=len(rows),
        frames_unannotated=int((~annotated).sum()),
        samples_dropped_for_broken_links=keyframes.samples_without_scene,
    )
    intervals = np.diff(keyframes.timestamp_s)[keyframes.frame[1:] > 0]
    outside = [name for name in boxes.category_names if classes.label(name) < 0]
    splits = split_ids(keyframes.scene_names)
    return Description(
        synthetic=any(tables.read("log").rows["synthetic"].to_pylist()),
        class_names=classes.class_names,
        views={"ego": EGO_FEATURES} | ({"camera": BOX_FEATURES} if keyframes.camera else {}),
        frame_rate_hz=round(float(1 / np.median(intervals)), 2) if len(intervals) else None,
        unmapped_categories=[name for name in outside if not classes.is_object(name)],
        object_categories=[name for name in outside if classes.is_object(name)],
        counts=dict(counts),
        sequences=[
            SequenceInfo(keyframes.scene_names[scene], number, splits[scene], keyframes.scene_logs[scene])
            for number, scenes in enumerate(parts)
            for scene in scenes
            if annotated[first_keyframes[scene] : first_keyframes[scene + 1]].any()
        ],
    )


def _rows_in_order(boxes: Boxes, annotated: Array, counts: Counter[str]) -> Array:
    """The boxes to keep, by keyframe and then track name, so that the files' order does not matter."""
    linked = boxes.keyframe >= 0
    rows = np.flatnonzero(linked & annotated[boxes.keyframe])
    counts["boxes_dropped_in_frames_without_a_pose"] += int(linked.sum()) - len(rows)
    name_rank = np.argsort(np.argsort(np.array(boxes.track_names, dtype=str)))
    keys = pair_keys(boxes.keyframe[rows], name_rank[boxes.track[rows]])
    _, first = np.unique(keys, return_index=True)
    counts["boxes_dropped_as_repeats_of_a_track"] += len(rows) - len(first)
    return rows[first]


def _agents(boxes: Boxes, rows: Array, keyframes: Keyframes, label: pa.Array) -> pa.Table:
    records, keyframe = boxes.records.take(rows), boxes.keyframe[rows]
    world, sizes = poses_of(records), records.numbers("size", 3)
    records.check((sizes < 0).any(axis=1), "'size' is negative")
    ego = world.seen_from(keyframes.ego[keyframes.ego_row[keyframe]])
    tracks, track = np.unique(boxes.track[rows], return_inverse=True)
    speed = _speed(world.translation, keyframes.timestamp_s[keyframe], pair_keys(keyframes.scene[keyframe], track))
    features = [*ego.translation.T, ego.heading(), *sizes.T, speed]
    columns = {
        "sequence": named(keyframes.scene[keyframe], keyframes.scene_names),
        "frame": keyframes.frame[keyframe],
        "track": named(track, [boxes.track_names[index] for index in tracks]),
        "label": label,
        "category": named(boxes.category[rows], boxes.category_names),
        **{name: values.astype(np.float32) for name, values in zip(EGO_FEATURES, features, strict=True)},
    }
    if keyframes.camera:
        columns |= box_features(_camera_boxes(world, sizes, keyframe, keyframes.camera))
    return pa.table(columns)


def _speed(position: Array, timestamp_s: Array, track: Array) -> Array:
    """Ground speed since the track's previous box, 0 for its first. The devkit's velocity looks ahead."""
    previous = previous_in_group(track)
    distance = np.linalg.norm((position - position[previous])[:, :2], axis=1)
    elapsed = timestamp_s - timestamp_s[previous]
    speed: Array = np.divide(distance, elapsed, out=np.zeros(len(track)), where=previous >= 0)
    return speed


def _camera_boxes(world: Poses, sizes: Array, keyframe: Array, camera: Camera) -> Array:
    corners = np.full((len(keyframe), 4), np.nan)
    rows = np.flatnonzero(camera.row_of_keyframe[keyframe] >= 0)
    for chunk in np.array_split(rows, len(rows) // 16_384 + 1):  # Keeps the corners in cache.
        shot = camera.row_of_keyframe[keyframe[chunk]]
        seen = world[chunk].seen_from(camera.ego[shot]).seen_from(camera.mount[shot])
        corners[chunk] = image_boxes(seen, sizes[chunk], camera.intrinsics[shot], camera.image_sizes[shot])
    return corners
