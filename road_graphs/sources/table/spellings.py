"""What the usual column names mean. Letter case and punctuation do not count, and a final unit is split off."""

import re
from collections.abc import Iterable

from road_graphs.storage.features import Role


def _by_axis(axis: str, patterns: str) -> str:
    return patterns.replace("*", axis)


_POSITION = (
    "* t* pos_* position_* *_pos translation_* loc_* location_* world_* *_world global_* *_global utm_* c* "
    "center_* centre_* *_center *_centre box_center_* box_*"
)
_SIZE = "dim_* dims_* dimension_* dimensions_* extent_* size_* scale_* box_size_* s*"
# Each meaning goes to one column: of several, the one with the earliest spelling here.
_SPELLINGS = {
    "sequence": "sequence sequence_id sequence_name seq seq_id scene scene_id scene_name scene_token segment "
    "segment_id video video_name video_id clip clip_id drive drive_id recording recording_id log log_id",
    "log": "log log_id log_name log_token drive drive_id recording recording_id",
    "frame": "frame frame_id frame_index frame_idx frame_number frame_num frame_no",
    "timestamp": "timestamp time_stamp time ts t stamp datetime date_time utime epoch unix_time",
    "track": "track track_id track_uuid tracking_id tracker_id track_token instance instance_id instance_token "
    "object_id obj_id agent_id tube_uid id",
    "label": "label label_name class class_name category category_name object_type agent_type object_class type kind "
    "cls class_id category_id label_id type_id",
    "category": "category detection_name tracking_name detector_class",
    "split": "split",
    "source_id": "source_id token annotation_token annotation_id box_id detection_id uuid",
    **{f"ego_{axis}": _by_axis(axis, "ego_* ego_t* ego_pos_* ego_translation_*") for axis in "xyz"},
    "ego_yaw": "ego_yaw ego_heading",
    "x": _by_axis("x", _POSITION) + " easting east",
    "y": _by_axis("y", _POSITION) + " northing north",
    "z": _by_axis("z", _POSITION) + " altitude alt elevation",
    "lon": "lon lng longitude",
    "lat": "lat latitude",
    "heading": "heading yaw world_heading heading_angle yaw_angle psi theta rz rot_z rotation_z orientation",
    "ry": "ry rotation_y rot_y",
    **{f"q{axis}": _by_axis(axis, "q* quat_* quaternion_*") for axis in "wxyz"},
    "length": "length l len " + _by_axis("x", _SIZE) + " box_length dim_l size_l",
    "width": "width w " + _by_axis("y", _SIZE) + " dim_w size_w",
    "height": "height h " + _by_axis("z", _SIZE) + " dim_h size_h",
    "speed": "speed ground_speed velocity vel v",
    **{f"v{axis}": _by_axis(axis, "v* vel_* velocity_* *_velocity speed_*") for axis in "xyz"},
    "x1": "x1 xmin left xtl bb_left bbox_left box_left bbox_x1 box_x1 bbox_xmin bbox_x",
    "y1": "y1 ymin top ytl bb_top bbox_top box_top bbox_y1 box_y1 bbox_ymin bbox_y",
    "x2": "x2 xmax right xbr bb_right bbox_right box_right bbox_x2 box_x2 bbox_xmax",
    "y2": "y2 ymax bottom ybr bb_bottom bbox_bottom box_bottom bbox_y2 box_y2 bbox_ymax",
    "box_x": "bbox_cx bbox_center_x",
    "box_y": "bbox_cy bbox_center_y",
    "box_width": "box_width bbox_width bb_width box_w bbox_w",
    "box_height": "box_height bbox_height bb_height box_h bbox_h",
    "image_width": "image_width img_width im_width frame_width img_w",
    "image_height": "image_height img_height im_height frame_height img_h",
    "confidence": "score confidence conf detection_score detector_score det_score tracking_score probability prob",
}
IDENTITY = ("sequence", "log", "frame", "timestamp", "track", "label", "category", "split", "source_id")
MEANINGS = tuple(_SPELLINGS)
CORNERS, CENTRED_BOX = ("x1", "y1", "x2", "y2"), ("box_x", "box_y", "box_width", "box_height")
MEANINGS_OF_ROLE: dict[Role, tuple[str, ...]] = {
    "size": ("length", "width", "height"),
    "position": ("x", "y", "z", "lon", "lat"),
    "heading": ("heading", "ry", "qw", "qx", "qy", "qz"),
    "velocity": ("vx", "vy", "vz"),
    "speed": ("speed",),
    "image_box": (*CORNERS, *CENTRED_BOX),
    "confidence": ("confidence",),
    "flag": (),
    "embedding": (),
    "trait": (),
}
_UNITS = {
    "m": "m metres meters m_s mps",
    "cm": "cm",
    "mm": "mm",
    "ft": "ft feet",
    "kmh": "kmh kph km_h kmph",
    "mph": "mph",
    "rad": "rad radians",
    "deg": "deg degrees",
    "px": "px pixels",
    "frac": "frac norm",
    "s": "s sec secs seconds",
    "ms": "ms millis milliseconds",
    "us": "us usec micros microseconds",
    "ns": "ns nsec nanos nanoseconds",
}
_UNIT_OF = {spelling: unit for unit, spellings in _UNITS.items() for spelling in spellings.split()}
_FINAL_UNIT = re.compile(rf"(.+?)_({'|'.join(_UNIT_OF)})")
_ID_WORDS = {"id", "ids", "idx", "index", "uid", "uuid", "token", "row", "unnamed", "counter", "no", "level"}
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "stamp", "frame"}
_OTHER_THINGS = {"ego", "image", "img", "track", "lane", "road", "file", "batch", "limit", "std", "var", "error"}
_ROLE_OF_WORD: dict[str, Role] = {
    **dict.fromkeys(["width", "length", "height", "size"], "size"),
    "speed": "speed",
    **dict.fromkeys(["emb", "embedding"], "embedding"),
    **dict.fromkeys(["velocity", "vel"], "velocity"),
    **dict.fromkeys(["x", "y", "z", "position", "translation", "location", "center", "centre"], "position"),
    **dict.fromkeys(["heading", "yaw", "rotation"], "heading"),
}


def plain_name(header: str) -> str:
    return re.sub(r"\s+", "_", header.strip().lower())


def stem_and_unit(name: str) -> tuple[str, str]:
    words = "_".join(re.findall(r"[^\W_]+", name.lower()))
    match = _FINAL_UNIT.fullmatch(words)
    return (match[1], _UNIT_OF[match[2]]) if match else (words, "")


def spelling(meaning: str, names: Iterable[str]) -> str | None:
    """Which of the names spells this meaning best."""
    by_stem = {stem_and_unit(name)[0].replace("_", ""): name for name in reversed(list(names))}
    return next(
        (by_stem[key] for word in _SPELLINGS[meaning].split() if (key := word.replace("_", "")) in by_stem), None
    )


def why_never_a_feature(name: str) -> str | None:
    words = re.findall(r"[a-z]+", name.lower())
    if _TIME_WORDS & set(words[-2:]) or spelling("timestamp", [name]):
        return "a time"
    if spelling("label", [name]) or {"label", "class"} & set(words):
        return "a copy of the label"
    if _ID_WORDS & set(words[-1:]) or any(spelling(meaning, [name]) for meaning in IDENTITY):
        return "an id or a row counter"
    return None


def hinted_role(name: str) -> Role | None:
    """For names such as `mean_length`, which are no usual spelling but hold a telling word."""
    words = set(re.findall(r"[a-z]+", name.lower()))
    role = next((role for word, role in _ROLE_OF_WORD.items() if word in words), None)
    if "ego" in words and role in ("position", "heading", "velocity"):
        return role
    return None if words & (_OTHER_THINGS | {"rate"}) else role
