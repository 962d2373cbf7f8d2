"""Which nuScenes categories make up the eight classes."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from road_graphs.errors import RsgError
from road_graphs.storage.toml_files import read_toml

CLASS_NAMES = ["car", "truck", "bus", "trailer", "construction_vehicle", "pedestrian", "motorcycle", "bicycle"]

_CLASS_OF_CATEGORY = {
    "vehicle.car": "car",
    "vehicle.truck": "truck",
    "vehicle.bus.bendy": "bus",
    "vehicle.bus.rigid": "bus",
    "vehicle.trailer": "trailer",
    "vehicle.construction": "construction_vehicle",
    "human.pedestrian.adult": "pedestrian",
    "human.pedestrian.child": "pedestrian",
    "human.pedestrian.construction_worker": "pedestrian",
    "human.pedestrian.police_officer": "pedestrian",
    "vehicle.motorcycle": "motorcycle",
    "vehicle.bicycle": "bicycle",
    # Detection submissions and relatives such as T4 and Lyft use the class names themselves.
    **{name: name for name in CLASS_NAMES},
    "vehicle.bus": "bus",
    "pedestrian.adult": "pedestrian",
    "pedestrian.child": "pedestrian",
    "pedestrian.construction_worker": "pedestrian",
    "pedestrian.police_officer": "pedestrian",
}
_FLAT_OBJECT_NAMES = ("barrier", "traffic_cone")


class ClassMap:
    """The built-in map under a user's overrides. New class names follow the eight."""

    def __init__(self, overrides: Mapping[str, str]) -> None:
        self._class_of = _CLASS_OF_CATEGORY | {key.lower(): name for key, name in overrides.items()}
        self.class_names = list(dict.fromkeys([*CLASS_NAMES, *filter(None, overrides.values())]))

    def label(self, category: str) -> int:
        """The category's position in `class_names`, or -1."""
        name = self._class_of.get(category.lower())
        return self.class_names.index(name) if name else -1

    def is_object(self, category: str) -> bool:
        name = category.lower()
        is_furniture = name.startswith(("movable_object.", "static_object.")) or name in _FLAT_OBJECT_NAMES
        return is_furniture and self.label(category) < 0


def read_class_map(path: Path) -> dict[str, str]:
    """Lines of `category = "class"`. TOML reads an unquoted dotted category as nested tables."""

    def flattened(table: Mapping[str, object], prefix: str) -> Iterator[tuple[str, str]]:
        for key, value in table.items():
            if isinstance(value, dict):
                yield from flattened(value, f"{prefix}{key}.")
            elif isinstance(value, str):
                yield prefix + key, value.strip()
            else:
                raise RsgError(f'{path}: {prefix + key} is not a class name. Write it as {prefix + key} = "name".')

    return dict(flattened(read_toml(path), ""))
