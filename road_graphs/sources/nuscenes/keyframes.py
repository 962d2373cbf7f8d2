"""Scenes, their keyframes in time order, and where the vehicle and its front camera were."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from road_graphs.arrays import Array, offsets, pair_keys, previous_in_group, run_starts
from road_graphs.errors import RsgError
from road_graphs.sources.geometry import Poses, rotation_matrices
from road_graphs.sources.nuscenes.tables import Table, Tables

# nuScenes and Lyft have the first; T4 and V2X-Sim name their main lidar otherwise. Failing these, any lidar serves.
_EGO_CHANNELS = ("LIDAR_TOP", "LIDAR_CONCAT", "LIDAR_TOP_id_1")
_CAMERA_CHANNELS = ("CAM_FRONT", "CAM_FRONT_id_1")


@dataclass(frozen=True)
class Camera:
    """One row for each keyframe that has a front image."""

    row_of_keyframe: Array
    ego: Poses
    mount: Poses
    intrinsics: Array
    image_sizes: Array


@dataclass(frozen=True)
class Keyframes:
    """Sorted by scene name, then time."""

    samples: Table
    scene_names: list[str]
    scene_logs: list[str]
    scene: Array
    frame: Array
    timestamp_s: Array
    absolute_time_s: Array
    ego_row: Array
    """Row of `ego`, or -1 for a keyframe without a lidar pose."""
    ego: Poses
    camera: Camera | None
    samples_without_scene: int


def poses_of(table: Table) -> Poses:
    quaternions = table.numbers("rotation", 4)
    table.check(np.linalg.norm(quaternions, axis=1) < 1e-6, "'rotation' is not a unit quaternion")
    return Poses(table.numbers("translation", 3), rotation_matrices(quaternions))


def read_keyframes(tables: Tables) -> Keyframes:
    scenes = tables.read("scene")
    scenes = scenes.take(np.argsort(scenes.texts("name")))
    names = scenes.texts("name")
    scenes.check(~run_starts(np.array(names)), "another scene has the same name")
    samples = tables.read("sample")
    scene, microseconds = samples.links("scene_token", scenes), samples.numbers("timestamp")
    order = np.lexsort((microseconds, scene))[(scene < 0).sum() :]
    if len(order) == 0:
        raise RsgError(f"{samples.where} has no sample of any scene. Check that the tables belong together.")
    orphans = len(samples) - len(order)
    samples, scene, microseconds = samples.take(order), scene[order], microseconds[order]
    samples.check(~(run_starts(scene) | run_starts(microseconds)), "another sample has the same timestamp")
    first = offsets(np.bincount(scene, minlength=len(scenes)))[scene]

    sensors, mounts = tables.read("sensor"), tables.read("calibrated_sensor")
    channels = np.array([*sensors.texts("channel"), ""])[mounts.links("sensor_token", sensors)]
    kinds = zip(sensors.texts("channel"), sensors.rows["modality"].to_pylist(), strict=True)
    lidars = [*_EGO_CHANNELS, *sorted(name for name, kind in kinds if "lidar" in f"{name} {kind}".lower())]
    captures = tables.read("sample_data", "is_key_frame", pa.array([True]))
    mount = captures.links("calibrated_sensor_token", mounts)
    channel, keyframe = np.append(channels, "")[mount], captures.links("sample_token", samples)
    lidar = next((name for name in lidars if (channel == name).any()), None)
    if lidar is None:
        raise RsgError(f"{sensors.where} has no lidar with keyframes, which give the vehicle's pose. Check the tables.")
    is_camera = np.isin(channel, _CAMERA_CHANNELS)
    wanted = np.flatnonzero((keyframe >= 0) & (is_camera | (channel == lidar)))
    captures, mount, keyframe, is_camera = captures.take(wanted), mount[wanted], keyframe[wanted], is_camera[wanted]
    poses = tables.read("ego_pose", "token", captures.required("ego_pose_token"))
    pose = captures.links("ego_pose_token", poses)
    usable = (pose >= 0) & (previous_in_group(pair_keys(keyframe, is_camera)) < 0)

    def row_of_keyframe(rows: Array) -> Array:
        found = np.full(len(samples), -1)
        found[keyframe[rows]] = np.arange(len(rows))
        return found

    scans, images = np.flatnonzero(usable & ~is_camera), np.flatnonzero(usable & is_camera)
    if len(scans) == 0:
        raise RsgError(f"{poses.where} has no pose of any {lidar} keyframe. Check that the tables belong together.")
    camera = None
    if len(images):
        shots, cameras = captures.take(images), mounts.take(mount[images])
        sizes = np.stack([shots.numbers("width"), shots.numbers("height")], axis=1)
        shots.check((sizes <= 0).any(axis=1), "the image's 'width' and 'height' must be positive")
        ego = poses_of(poses.take(pose[images]))
        intrinsics = cameras.numbers("camera_intrinsic", 3, 3)
        camera = Camera(row_of_keyframe(images), ego, poses_of(cameras), intrinsics, sizes)
    return Keyframes(
        samples=samples,
        scene_names=names,
        scene_logs=[log or name for log, name in zip(scenes.rows["log_token"].to_pylist(), names, strict=True)],
        scene=scene,
        frame=(np.arange(len(samples)) - first).astype(np.int32),
        timestamp_s=(microseconds - microseconds[first]) / 1e6,
        absolute_time_s=microseconds / 1e6,
        ego_row=row_of_keyframe(scans),
        ego=poses_of(poses.take(pose[scans])),
        camera=camera,
        samples_without_scene=orphans,
    )
