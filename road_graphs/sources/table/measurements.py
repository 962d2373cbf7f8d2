"""A table's features, and its numbers turned into them. Stored tables and live frames both pass through here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from road_graphs.arrays import Array
from road_graphs.sources.boxes import box_features, corners_of
from road_graphs.sources.geometry import EARTH_RADIUS_M, Poses, rotation_matrices, turns_about
from road_graphs.sources.recordings import VELOCITY
from road_graphs.sources.table.layout import EGO, Layout
from road_graphs.sources.table.spellings import CENTRED_BOX, CORNERS, stem_and_unit
from road_graphs.storage.features import CAMERA_VIEW, DETECTOR_SCORE, EGO_VIEW, SPEED, Feature, names_of, to_si
from road_graphs.storage.tracks import EGO_POSE, WORLD_POSE

_QUATERNION = ("qw", "qx", "qy", "qz")
_HEADINGS = (("heading",), ("ry",), _QUATERNION)
_AXES = ("x", "y", "z", "lon", "lat", "length", "width", "height")
_PLAIN_UNITS = ("m", "frac", "s", "ms")  # The last is metres a second, since no feature is a time.
_ECCENTRICITY_SQUARED = 0.00669437999014
LARGEST_FRACTION = 2  # Real boxes overshoot the image a little.
Values = Mapping[str, Array]


@dataclass(frozen=True)
class Measurements:
    layout: Layout
    image_size: tuple[int, int] | None = None
    boxes_are_fractions: bool = False

    @cached_property
    def sources(self) -> dict[Feature, tuple[str, ...]]:
        """Every feature that the table gives, with the columns that it comes from."""
        layout = self.layout
        features = self._converted()
        used = {name for names in features.values() for name in names}
        for name in [name for name in layout.measured if name not in used and layout.role_of(name)]:
            parts = [f"{name}_{index}" for index in range(layout.widths[name])] if name in layout.widths else [name]
            features |= {replace(self._as_it_stands(name), name=part): (name,) for part in parts}
        order = {name: position for position, name in enumerate(layout.names)}
        if not layout.has(*EGO):
            features = dict(sorted(features.items(), key=lambda item: min(map(order.__getitem__, item[1]))))
        if not layout.has("speed") and SPEED.name not in layout.names:
            if layout.has("vx", "vy"):
                features[replace(SPEED, derived=False)] = ()
            elif self.has_places:
                features[SPEED] = ()
        ego_order = {name: position for position, name in enumerate(names_of(EGO_VIEW)) if layout.has(*EGO)}
        return dict(sorted(features.items(), key=lambda item: ego_order.get(item[0].name, len(ego_order))))

    def columns_behind(self, features: Collection[Feature]) -> list[str]:
        layout, named = self.layout, {name for feature in features for name in self.sources[feature]}
        if SPEED in features:
            named |= {layout.column_of.get(axis, "") for axis in ("x", "y", "z", "lon", "lat")}
        elif not all(self.sources[feature] for feature in features):
            named |= {name for name in layout.measured if layout.role_of(name) == "velocity"}
        return [name for name in layout.measured if name in named or not layout.role_of(name)]

    def is_plain(self, feature: Feature) -> bool:
        """Whether the feature is a column as it stands."""
        return bool(self.sources[feature]) and feature not in self._converted_features

    @property
    def has_places(self) -> bool:
        return self.layout.has("x") or self.layout.has("lon", "lat")

    def of(self, values: Values, latitude: Array | float = 0) -> dict[str, Array]:
        """Every feature but a speed from positions, and the world pose, velocity and score where there are any.

        `latitude` is where a map of longitudes and latitudes is true to scale.
        """
        layout, columns = self.layout, self._world(values, latitude) if self.has_places else {}
        if layout.has("vx", "vy"):
            columns |= dict(zip(VELOCITY, (self._si(values, "vx"), self._si(values, "vy")), strict=True))
            if self._is_camera_frame and layout.has("vz"):
                columns |= dict(zip(VELOCITY, (self._si(values, "vz"), -self._si(values, "vx")), strict=True))
            columns[SPEED.name] = np.hypot(*(columns[name] for name in VELOCITY)).astype(np.float32)
        if layout.has("confidence"):
            columns[DETECTOR_SCORE.name] = self._si(values, "confidence")
        if layout.box_form:
            boxes = self._image_boxes(values).values()
            columns |= dict(zip(names_of(self._box_features), boxes, strict=True))
        columns |= self._standard(values, columns)
        for feature in filter(self.is_plain, self.sources):
            exact = np.float64 if feature.moves_with_the_world else np.float32
            columns[feature.name] = np.asarray(values[feature.name], exact)
        return columns

    def ego_pose(self, values: Values) -> dict[str, Array]:
        poses = (self._si(values, meaning) for meaning in ("ego_x", "ego_y", "ego_z", "ego_yaw"))
        return dict(zip(EGO_POSE, poses, strict=True)) if self.layout.has(*EGO) else {}

    def footprint(self, values: Values) -> dict[str, Array]:
        return {f"{axis}_m": self._si(values, axis) for axis in ("length", "width") if self.layout.has(axis)}

    @property
    def _is_camera_frame(self) -> bool:
        """A heading about y is KITTI's way: x right, y down and z forward."""
        return self.layout.has("ry", "x", "y", "z") and not self.layout.has(*EGO)

    @cached_property
    def _heading(self) -> tuple[str, ...]:
        return next((form for form in _HEADINGS if self.layout.has(*form)), ())

    @cached_property
    def _box_features(self) -> list[Feature]:
        if self.boxes_are_fractions or self.image_size or self.layout.has("image_width", "image_height"):
            return CAMERA_VIEW
        return [replace(one, name=one.name.replace("_frac", "_px"), unit="px") for one in CAMERA_VIEW]

    @cached_property
    def _converted_features(self) -> set[Feature]:
        return set(self._converted())

    def _converted(self) -> dict[Feature, tuple[str, ...]]:
        """The features that are worked out under standard names. All others keep their column's name and values."""
        layout, has_ego = self.layout, self.layout.has(*EGO)
        x, y, z, heading, width, length, height, speed = EGO_VIEW
        meanings: dict[Feature, tuple[str, ...]] = {}
        if has_ego or self._is_camera_frame:
            meanings = {x: ("x",), y: ("y",), z: ("z",), heading: self._heading}
        elif self._heading == _QUATERNION:
            meanings = {heading: _QUATERNION}
        if has_ego:
            meanings |= {one: (one.axis,) for one in (width, length, height)} | {
                replace(speed, derived=False): ("speed",)
            }
        else:
            meanings = {replace(one, in_ego_frame=False): form for one, form in meanings.items()}
        meanings |= dict.fromkeys(self._box_features, layout.box_form)
        return {
            feature: tuple(layout.column_of[meaning] for meaning in form)
            for feature, form in meanings.items()
            if form and layout.has(*form)
        }

    def _as_it_stands(self, name: str) -> Feature:
        role, meaning, unit = self.layout.role_of(name), self.layout.meaning_of.get(name, ""), stem_and_unit(name)[1]
        assert role is not None
        axis = meaning if meaning in _AXES else meaning[1:] if role == "velocity" or meaning in _QUATERNION else ""
        is_plain = unit in _PLAIN_UNITS or (unit == "rad" and role == "heading")
        return Feature(name, role, axis, "" if is_plain else unit)

    def _si(self, values: Values, meaning: str) -> Array:
        """Zeros if the table has no such column."""
        if not self.layout.has(meaning):
            return np.zeros(len(next(iter(values.values()))))
        return np.asarray(values[self.layout.column_of[meaning]], np.float64) * to_si(self.layout.unit(meaning))

    def _world(self, values: Values, latitude: Array | float) -> dict[str, Array]:
        x, y, z = (self._si(values, axis) for axis in "xyz")
        if not self.layout.has("x"):
            origin = np.radians(latitude)
            flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(origin) ** 2
            east, north = (np.radians(values[self.layout.column_of[axis]]) * EARTH_RADIUS_M for axis in ("lon", "lat"))
            x, y = east * np.cos(origin) / np.sqrt(flattening), north * (1 - _ECCENTRICITY_SQUARED) / flattening**1.5
        place = (z, -x, -y) if self._is_camera_frame else (x, y, z)
        return dict(zip(WORLD_POSE, (*place, self._world_heading(values)), strict=True))

    def _world_heading(self, values: Values) -> Array:
        if self._heading == _QUATERNION:
            with np.errstate(invalid="ignore"):
                turns = rotation_matrices(np.column_stack([self._si(values, part) for part in _QUATERNION]))
            return Poses(turns[:, 0], turns).heading()
        if self._heading == ("ry",):
            return _wrapped(-self._si(values, "ry") - np.pi / 2)
        return _wrapped(self._si(values, "heading")) if self._heading else self._si(values, "heading") * np.nan

    def _standard(self, values: Values, columns: Mapping[str, Array]) -> dict[str, Array]:
        wanted = [one for one in self._converted_features if one.role != "image_box"]
        if not wanted:
            return {}
        *place, heading = (columns[name] for name in WORLD_POSE) if self.has_places else [self._world_heading(values)]
        if self.layout.has(*EGO):
            *origin, yaw = self.ego_pose(values).values()
            offset = np.column_stack(place) - np.column_stack(origin)
            place, heading = list(np.einsum("nji,nj->in", turns_about(2, yaw), offset)), _wrapped(heading - yaw)
        placement = dict(zip(names_of(EGO_VIEW), place, strict=False)) | {"heading_rad": heading}
        return {
            one.name: (placement[one.name] if one.name in placement else self._si(values, one.axis or one.role)).astype(
                np.float32
            )
            for one in wanted
        }

    def _image_boxes(self, values: Values) -> dict[str, Array]:
        layout = self.layout
        box = np.column_stack([self._si(values, meaning) for meaning in layout.box_form])
        if layout.box_form != CORNERS:
            box = (
                corners_of(box) if layout.box_form == CENTRED_BOX else np.hstack([box[:, :2], box[:, :2] + box[:, 2:]])
            )
        if not self.boxes_are_fractions and self._box_features is CAMERA_VIEW:
            size = self.image_size or np.column_stack([self._si(values, f"image_{n}") for n in ("width", "height")])
            with np.errstate(divide="ignore", invalid="ignore"):
                box = (box / np.tile(size, 2)).clip(0, 1)
        return box_features(box)


def _wrapped(angles: Array) -> Array:
    return np.asarray(np.arctan2(np.sin(angles), np.cos(angles)))
