"""One synthetic nuScenes scene: the drive, its sensors' captures and its annotated objects."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash

from road_graphs.arrays import Array
from road_graphs.sources.synthetic.json_pieces import on_a_grid

Record = dict[str, Any]
KEYFRAMES = 40
_KEYFRAME_INTERVAL_S = 0.5
_OBJECTS_PER_SCENE = 76
_MEAN_TRACK_KEYFRAMES = 18


class Category(NamedTuple):
    share: float
    size_m: tuple[float, float, float]
    size_sigma: float
    speed_mps: float
    moving_share: float


# Rough shares of the real annotations, and typical sizes and speeds.
CATEGORIES = {
    "vehicle.car": Category(42, (1.95, 4.6, 1.72), 0.1, 7, 0.25),
    "human.pedestrian.adult": Category(18, (0.67, 0.73, 1.76), 0.17, 1.3, 0.7),
    "movable_object.barrier": Category(13, (2.5, 0.5, 1.0), 0.25, 0, 0),
    "movable_object.trafficcone": Category(8.5, (0.41, 0.41, 1.05), 0.25, 0, 0),
    "vehicle.truck": Category(7.5, (2.45, 6.7, 2.75), 0.24, 6, 0.25),
    "vehicle.trailer": Category(2.1, (2.9, 12, 3.85), 0.22, 5, 0.15),
    "movable_object.pushable_pullable": Category(2.1, (0.6, 0.67, 1.06), 0.25, 0, 0),
    "vehicle.construction": Category(1.3, (2.8, 6.4, 3.2), 0.3, 2, 0.1),
    "vehicle.bus.rigid": Category(1.3, (2.93, 11.2, 3.47), 0.12, 6, 0.55),
    "vehicle.motorcycle": Category(1.1, (0.77, 2.1, 1.47), 0.17, 7, 0.3),
    "vehicle.bicycle": Category(1.0, (0.6, 1.7, 1.28), 0.2, 4, 0.25),
    "human.pedestrian.construction_worker": Category(0.8, (0.72, 0.71, 1.74), 0.17, 1, 0.3),
    "vehicle.bus.bendy": Category(0.2, (2.96, 16, 3.45), 0.12, 6, 0.55),
    "human.pedestrian.wheelchair": Category(0.1, (0.77, 1.09, 1.37), 0.15, 1, 0.7),
    "animal": Category(0.1, (0.37, 0.73, 0.51), 0.3, 1.2, 0.7),
}
# Captures from one keyframe to the next, which give the real share of sweeps.
CHANNELS = {
    "LIDAR_TOP": 10,
    **dict.fromkeys([f"CAM_{end}{side}" for end in ("FRONT", "BACK") for side in ("", "_LEFT", "_RIGHT")], 6),
    "RADAR_FRONT": 7,
    **dict.fromkeys([f"RADAR_{end}_{side}" for end in ("FRONT", "BACK") for side in ("LEFT", "RIGHT")], 6),
}
_FORWARD_CAMERA = [0.5, -0.5, 0.5, -0.5]
_INTRINSICS = [[1260.0, 0.0, 800.0], [0.0, 1260.0, 470.0], [0.0, 0.0, 1.0]]


def token(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


@dataclass(frozen=True)
class SceneSlot:
    name: str
    log_token: str
    seed: int
    index: int


class _Drive:
    """An arc at constant speed."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.times = np.linspace(-10, 30, 401)
        self.yaws = rng.uniform(-np.pi, np.pi) + rng.normal(0, 0.03) * self.times
        steps = max(0.0, rng.normal(5, 3.5)) * 0.1 * np.exp(1j * self.yaws)
        self.places = complex(*rng.uniform(300, 2000, 2)) + np.cumsum(steps)

    def at(self, seconds: Array) -> tuple[Array, Array]:
        """Positions as complex numbers, and headings."""
        return np.interp(seconds, self.times, self.places), np.interp(seconds, self.times, self.yaws)


def scene_records(slot: SceneSlot) -> dict[str, list[Record]]:
    rng = np.random.default_rng((slot.seed, slot.index))
    drive, scene = _Drive(rng), token(slot.seed, slot.name)
    start_us = 1_530_000_000_000_000 + slot.index * 60_000_000
    samples = _chained(
        [
            {"token": token(scene, index), "timestamp": start_us + index * 500_000, "scene_token": scene}
            for index in range(KEYFRAMES)
        ]
    )
    tables: dict[str, list[Record]] = {
        "scene": [
            {
                "token": scene,
                "log_token": slot.log_token,
                "nbr_samples": KEYFRAMES,
                "first_sample_token": samples[0]["token"],
                "last_sample_token": samples[-1]["token"],
                "name": slot.name,
                "description": "Synthetic",
            }
        ],
        "sample": samples,
    }
    for name, records in (*_captures(scene, samples, drive), *_objects(scene, samples, drive, rng)):
        tables.setdefault(name, []).extend(records)
    return tables


def _chained(records: list[Record]) -> list[Record]:
    tokens = ["", *(record["token"] for record in records), ""]
    return [record | {"prev": tokens[i], "next": tokens[i + 2]} for i, record in enumerate(records)]


def _poses(places: Array, height: float, yaws: Array) -> list[Record]:
    translations = np.stack([places.real, places.imag, np.full(len(places), height)], axis=1)
    rotations = np.stack([np.cos(yaws / 2), 0 * yaws, 0 * yaws, np.sin(yaws / 2)], axis=1)
    return [
        {"translation": translation, "rotation": rotation}
        for translation, rotation in zip(
            on_a_grid(translations, 7_000).tolist(), on_a_grid(rotations, 700_000).tolist(), strict=True
        )
    ]


def _captures(scene: str, samples: list[Record], drive: _Drive) -> Iterator[tuple[str, list[Record]]]:
    for channel, per_keyframe in CHANNELS.items():
        is_camera, mount = channel.startswith("CAM"), token(scene, channel)
        calibration = {
            "token": mount,
            "sensor_token": token(channel),
            "translation": [1.7, 0.0, 1.5],
            "rotation": _FORWARD_CAMERA if is_camera else [1.0, 0.0, 0.0, 0.0],
            "camera_intrinsic": _INTRINSICS if is_camera else [],
        }
        yield "calibrated_sensor", [calibration]
        seconds = np.arange(KEYFRAMES * per_keyframe) * _KEYFRAME_INTERVAL_S / per_keyframe - 0.035 * is_camera
        places, yaws = drive.at(seconds)
        poses, captures = [], []
        for index, pose in enumerate(_poses(places, 0.0, yaws)):
            capture, timestamp = token(mount, index), samples[0]["timestamp"] + round(seconds[index] * 1e6)
            is_key, kind = index % per_keyframe == 0, "jpg" if is_camera else "pcd"
            folder = "samples" if is_key else "sweeps"
            poses.append({"token": capture, "timestamp": timestamp, **pose})
            captures.append(
                {
                    "token": capture,
                    "sample_token": samples[index // per_keyframe]["token"],
                    "ego_pose_token": capture,
                    "calibrated_sensor_token": mount,
                    "timestamp": timestamp,
                    "fileformat": kind,
                    "is_key_frame": is_key,
                    "height": 900 * is_camera,
                    "width": 1600 * is_camera,
                    "filename": f"{folder}/{channel}/synthetic-{scene[:19]}__{channel}__{timestamp}.{kind}",
                }
            )
        yield "ego_pose", poses
        yield "sample_data", _chained(captures)


def _objects(
    scene: str, samples: list[Record], drive: _Drive, rng: np.random.Generator
) -> Iterator[tuple[str, list[Record]]]:
    shares = np.array([category.share for category in CATEGORIES.values()])
    for number, name in enumerate(rng.choice(list(CATEGORIES), _OBJECTS_PER_SCENE, p=shares / shares.sum())):
        category, instance = CATEGORIES[name], token(scene, "object", number)
        count = int(rng.integers(1, 2 * _MEAN_TRACK_KEYFRAMES))
        keyframes = rng.integers(KEYFRAMES - count + 1) + np.arange(count)
        seconds = keyframes * _KEYFRAME_INTERVAL_S
        place, yaw = drive.at(seconds.mean(keepdims=True))
        place = place + complex(rng.normal(5, 20), rng.normal(0, 13)) * np.exp(1j * yaw)
        heading = yaw + rng.choice([0, np.pi, rng.uniform(-np.pi, np.pi)]) + rng.normal(0, 0.03, count)
        speed = category.speed_mps * rng.lognormal(0, 0.35) * (rng.random() < category.moving_share)
        places = place + speed * (seconds - seconds.mean()) * np.exp(1j * heading.mean())
        places = places + rng.normal(0, 0.04, count) + 1j * rng.normal(0, 0.04, count)
        size = np.array(category.size_m) * rng.lognormal(0, category.size_sigma * 0.7, 3)
        size = (size * rng.lognormal(0, category.size_sigma * 0.7)).round(3).tolist()
        poses = _poses(places.round(3), round(size[2] / 2 + rng.normal(0, 0.3), 3), heading)
        annotations = [
            {
                "token": token(instance, index),
                "sample_token": samples[keyframe]["token"],
                "instance_token": instance,
                "visibility_token": "4",
                "attribute_tokens": [token("moving" if speed else "still")],
                "size": size,
                **pose,
                "num_lidar_pts": 10,
                "num_radar_pts": 1,
            }
            for index, (keyframe, pose) in enumerate(zip(keyframes, poses, strict=True))
        ]
        yield "sample_annotation", _chained(annotations)
        record = {
            "token": instance,
            "category_token": token(str(name)),
            "nbr_annotations": count,
            "first_annotation_token": annotations[0]["token"],
            "last_annotation_token": annotations[-1]["token"],
        }
        yield "instance", [record]
