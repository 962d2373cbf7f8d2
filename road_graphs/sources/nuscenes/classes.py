"""Which nuScenes categories make up the eight classes."""

from road_graphs.sources.classes import ClassMap

_PEDESTRIANS = "adult child construction_worker police_officer".split()
_OTHER_AGENTS = """animal human.pedestrian.wheelchair human.pedestrian.stroller human.pedestrian.personal_mobility
vehicle.emergency.ambulance vehicle.emergency.police""".split()
_OBJECTS = """movable_object.barrier movable_object.trafficcone movable_object.pushable_pullable movable_object.debris
static_object.bicycle_rack barrier traffic_cone movable_object.* static_object.*""".split()

# Submissions, and relatives such as T4 and Lyft, use the class names themselves.
CLASSES = ClassMap(
    ["car", "truck", "bus", "trailer", "construction_vehicle", "pedestrian", "motorcycle", "bicycle"],
    merged={f"vehicle.{name}": name for name in ("car", "truck", "bus", "trailer", "motorcycle", "bicycle")}
    | {"vehicle.bus.bendy": "bus", "vehicle.bus.rigid": "bus", "vehicle.construction": "construction_vehicle"}
    | {f"{prefix}pedestrian.{kind}": "pedestrian" for prefix in ("human.", "") for kind in _PEDESTRIANS}
    | dict.fromkeys(_OTHER_AGENTS, ""),
    objects=_OBJECTS,
    is_closed=True,
)
