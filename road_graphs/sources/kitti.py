"""The KITTI tracking benchmark (Geiger, Lenz and Urtasun, 2012), and results in its format."""

import logging
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array
from road_graphs.errors import RsgError, listing
from road_graphs.limits import MAX_FRAMES_PER_FILE
from road_graphs.sources.boxes import ego_columns, pixel_box_features, solid_columns
from road_graphs.sources.classes import ClassMap
from road_graphs.sources.conversion import Conversion
from road_graphs.sources.files import Found, files_under, one_for_each
from road_graphs.sources.geometry import EARTH_RADIUS_M, Poses, turns_about
from road_graphs.sources.interface import Reading
from road_graphs.sources.recordings import Recording, frame_table
from road_graphs.sources.text_lines import Lines, read_text
from road_graphs.storage.features import CAMERA_VIEW, DETECTOR_SCORE, EGO_VIEW
from road_graphs.storage.tracks import Conventions, Description, IngestOptions, SequenceInfo

log = logging.getLogger(__name__)
_CLASSES = ClassMap(
    ["Car", "Van", "Truck", "Tram", "Pedestrian", "Person", "Cyclist", "Misc"], merged={"Person_sitting": "Person"}
)
_CONVENTIONS = Conventions(class_aliases={"Van": "car", "Person": "pedestrian", "Cyclist": "bicycle"})
_FOLDERS = ("label_02", "oxts", "calib")
_FIELDS = "frame id type truncated occluded alpha x1 y1 x2 y2 h w l x y z ry"
_FRAME_RATE_HZ = 10.0
_USUAL_FRAMES = 380
_IMAGE_SIZE = (1242, 375)  # No file gives it, and sequences differ from it by up to 1.5%.
_IMU_HEIGHT_M = 0.93  # The ego frame starts on the road below it, as nuScenes' does.
_UNKNOWN_PLACE, _UNKNOWN_ANGLE = -1000, -10
_BOX_AXES_IN_CAMERA = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
# The tracking files' names for each step from the IMU to the rectified camera, then the object benchmark's.
_CALIBRATION_STEPS = (("R_rect", "R0_rect"), ("Tr_velo_cam", "Tr_velo_to_cam"), ("Tr_imu_velo", "Tr_imu_to_velo"))


@dataclass(frozen=True)
class _Drive:
    name: str
    labels: Path | None
    oxts: Path | None
    calib: Path | None
    results: Path | None


class KittiSource:
    where_to_get = (
        "the tracking benchmark's labels, GPS/IMU data and calibration from https://www.cvlibs.net/datasets/kitti"
    )
    options = ("fps", "image_size")

    def files(self, path: Path) -> Found:
        """`path` holds `training/`, or is that folder, its `label_02`, or one file of labels."""
        root = path / "training" if (path / "training").is_dir() else path
        places = {name: root / name for name in _FOLDERS}
        if not any(place.is_dir() for place in places.values()):
            labels = path.resolve().parent if path.is_file() else path.resolve()
            places = {name: labels.parent / name for name in _FOLDERS if labels.name == _FOLDERS[0]}
            places[_FOLDERS[0]] = path
        found = {name: self.detection_files(place) for name, place in places.items() if place.exists()}
        files = {f"{name}/{sequence}": file for name, one in found.items() for sequence, file in one.files.items()}
        return Found(files, [file for one in found.values() for file in one.passed_over])

    def detection_files(self, path: Path) -> Found:
        return one_for_each(files_under(path, lambda file: file.suffix.lower() == ".txt"), lambda file: file.stem)

    def read(self, reading: Reading) -> Description:
        files, results = reading.files, reading.detection_files
        known = {name.partition("/")[2] for name in files}
        if strays := sorted(results.keys() - known):
            raise RsgError(f"{reading.where} has no sequence {listing(strays)}, but the detections do. Check both.")
        names = sorted(results or (name for name in known if f"label_02/{name}" in files))
        drives = [
            _Drive(n, files.get(f"label_02/{n}"), files.get(f"oxts/{n}"), files.get(f"calib/{n}"), results.get(n))
            for n in names
        ]
        lost = [drive.name for drive in drives if not (drive.oxts and drive.calib)]
        if 0 < len(lost) < len(drives):
            raise RsgError(
                f"{reading.where} lacks oxts or calib for {listing(lost)}. Add them, or remove those labels."
            )
        if lost:
            log.warning("%s has no oxts and calib, so it gives only the camera view.", reading.where)
        if results and (idle := sorted(known - results.keys())):
            log.warning("The detections have no file for %s, so those sequences are left out.", listing(idle))
        views = ({} if lost else {"ego": EGO_VIEW}) | {"camera": CAMERA_VIEW}
        conversion = Conversion(reading.where, _CLASSES, _CONVENTIONS, views, reading.options, reading.writer)
        read = partial(_read_drive, reading.options)
        return conversion.of_each(drives, [_USUAL_FRAMES] * len(drives), read, reading.executor)


def _read_drive(options: IngestOptions, drive: _Drive) -> list[Recording]:
    ego = _ego_poses(drive.oxts) if drive.oxts and drive.calib else None
    camera = _camera_mount(drive.calib) if drive.oxts and drive.calib else None
    labels, results = (
        _boxes(Lines.read(path, _FIELDS), ego, camera, options) if path else None
        for path in (drive.labels, drive.results)
    )
    last_frames = [table["frame_row"].to_numpy().max(initial=0) for table in (labels, results) if table is not None]
    numbers, rate = np.arange(len(ego.translation) if ego else max(last_frames) + 1), options.fps or _FRAME_RATE_HZ
    labels, regions = _without_regions(labels)
    return [
        Recording(
            [SequenceInfo(drive.name, 0, [], drive.name, rate)],
            frame_table(numbers, numbers / rate, ego_columns(ego) if ego else None),
            labels,
            _without_regions(results)[0],
            regions,
            Counter(dont_care_regions=0 if regions is None else len(regions)),
        )
    ]


def _without_regions(boxes: pa.Table | None) -> tuple[pa.Table | None, pa.Table | None]:
    if boxes is None:
        return None, None
    is_region = pc.equal(pc.ascii_lower(boxes["category"]), "dontcare")
    return boxes.filter(pc.invert(is_region)), boxes.filter(is_region)


def _boxes(lines: Lines, ego: Poses | None, camera: Poses | None, options: IngestOptions) -> pa.Table:
    last_frame = len(ego.translation) - 1 if ego else MAX_FRAMES_PER_FILE
    frame = lines.whole_numbers(0, "frame, which needs a line in oxts," if ego else "frame", highest=last_frame)
    corners, solid, score = np.split(lines.numbers(6, 12), [4, 11], axis=1)
    corners[(corners == -1).all(axis=1)] = np.nan
    lines.check((corners[:, 2:] < corners[:, :2]).any(axis=1), "its image box is not ordered x1, y1, x2, y2")
    columns = {"frame_row": frame, "track": lines.track_ids(1), "category": lines.texts(2)}
    columns |= {"source_id": lines.source_ids(), **pixel_box_features(corners, options.image_size or _IMAGE_SIZE)}
    if not np.isnan(score).all():
        columns[DETECTOR_SCORE.name] = score[:, 0]
    if ego and camera:
        solid[(solid == _UNKNOWN_PLACE).any(axis=1)] = np.nan
        sizes = np.where(solid[:, :3] == -1, np.nan, solid[:, :3])
        angle = np.where(solid[:, 6] == _UNKNOWN_ANGLE, np.nan, solid[:, 6])
        if not options.detections:
            lines.check((sizes < 0).any(axis=1), "a size is negative")
        centre = solid[:, 3:6] - np.outer(np.nan_to_num(sizes[:, 0]) / 2, [0, 1, 0])  # The file gives the bottom's.
        from_ego = Poses(centre, turns_about(1, angle) @ _BOX_AXES_IN_CAMERA).placed_in(camera[np.zeros_like(frame)])
        columns |= solid_columns(from_ego.placed_in(ego[frame]), from_ego, sizes[:, [1, 2, 0]])
    return pa.table(columns)


def _ego_poses(path: Path) -> Poses:
    """In a Mercator projection that is true to scale at the first frame, and starts there."""
    lines = Lines.read(path, "lat lon alt roll pitch yaw")
    if not len(lines):
        raise RsgError(f"{path} is empty. Download the GPS/IMU data again.")
    values = lines.numbers(0, 6)
    lines.check(np.isnan(values).any(axis=1) | (np.abs(values[:, 0]) >= 90), "it is no place on Earth")
    (latitude, longitude), (altitude, roll, pitch, yaw) = np.radians(values[:, :2].T), values[:, 2:].T
    scale = EARTH_RADIUS_M * np.cos(latitude[0])
    imu = np.column_stack([scale * longitude, scale * np.arcsinh(np.tan(latitude)), altitude])
    rotation = turns_about(2, yaw) @ turns_about(1, pitch) @ turns_about(0, roll)
    return Poses(imu - imu[0] - _IMU_HEIGHT_M * rotation[:, :, 2], rotation)


def _camera_mount(path: Path) -> Poses:
    """The rectified camera's pose in the ego frame."""
    rows = {words[0].rstrip(":"): words[1:] for words in map(str.split, read_text(path).splitlines()) if words}
    imu_to_camera = np.eye(4)
    try:
        for name, other_name in _CALIBRATION_STEPS:
            step, values = np.eye(4), np.array(rows.get(name) or rows[other_name], float).reshape(3, -1)
            step[:3, : values.shape[1]] = values
            imu_to_camera = imu_to_camera @ step
        mount: Array = np.linalg.inv(np.asarray_chkfinite(imu_to_camera))
    except (KeyError, ValueError) as error:
        needed = listing(name for name, _ in _CALIBRATION_STEPS)
        raise RsgError(f"{path} is not a KITTI calibration with {needed} ({error}). Download it again.") from error
    return Poses(mount[None, :3, 3] + [0, 0, _IMU_HEIGHT_M], mount[None, :3, :3])
