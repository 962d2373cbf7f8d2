"""The label lists, videos and folds of ROAD and ROAD-Waymo."""

import math
from dataclasses import dataclass

ALL_AGENTS = "Ped Car Cyc Mobike SmalVeh MedVeh LarVeh Bus EmVeh TL OthTL".split()
ALL_ACTIONS = (
    "Red Amber Green MovAway MovTow Mov Rev Brake Stop IncatLft IncatRht HazLit TurLft TurRht MovRht MovLft "
    "Ovtak Wait2X XingFmLft XingFmRht Xing PushObj"
).split()
_ROAD_LOCATIONS = (
    "VehLane OutgoLane OutgoCycLane IncomLane IncomCycLane Pav LftPav RhtPav Jun xing BusStop parking"
).split()
_WAYMO_LOCATIONS = (
    "VehLane OutgoLane OutgoCycLane OutgoBusLane IncomLane IncomCycLane IncomBusLane Pav LftPav RhtPav Jun xing "
    "BusStop parking LftParking rightParking"
).split()

# Frames and validation fold (0 for none) of the 18 trainval videos, and frames of the 4 test videos.
_ROAD_TRAINVAL = [(4734, 3), (1168, 0), *[(6000, fold) for fold in (1, 2, 3, 1, 2, 3, 1, 2)], *[(6000, 0)] * 8]
_ROAD_TEST = [6000, 6000, 3000, 6000]
_MIN_FRAMES = 40


@dataclass(frozen=True)
class VideoSlot:
    file: str
    frames: int
    split_ids: list[str]


@dataclass(frozen=True)
class Layout:
    agents: list[str]
    actions: list[str]
    locations: list[str]
    image_size: tuple[int, int]
    boxes_per_frame: float
    videos: list[VideoSlot]
    is_waymo: bool


def road_layout(scale: float) -> Layout:
    """Below scale 1 the videos get shorter; above it there are more of them."""
    copies = math.ceil(scale)

    def length(frames: int) -> int:
        return max(_MIN_FRAMES, round(frames * scale / copies))

    trainval = [
        VideoSlot(
            "road_trainval_v1.0.json",
            length(frames),
            ["all", *(f"{'val' if k == fold else 'train'}_{k}" for k in (1, 2, 3))],
        )
        for frames, fold in _ROAD_TRAINVAL
    ]
    test = [VideoSlot("road_test_v1.0.json", length(frames), ["all", "test"]) for frames in _ROAD_TEST]
    return Layout(
        agents=[name for name in ALL_AGENTS if name != "SmalVeh"],
        actions=[name for name in ALL_ACTIONS if name not in ("Rev", "MovRht", "MovLft")],
        locations=_ROAD_LOCATIONS,
        image_size=(1280, 960),
        boxes_per_frame=4.55,
        videos=trainval * copies + test * copies,
        is_waymo=False,
    )


def road_waymo_layout(scale: float) -> Layout:
    videos = [
        VideoSlot("road_waymo_trainval_v1.0.json", 198, ["all", "val" if index % 4 == 3 else "train"])
        for index in range(max(4, round(798 * scale)))
    ]
    agents = [name for name in ALL_AGENTS if name != "OthTL"]
    return Layout(agents, ALL_ACTIONS, _WAYMO_LOCATIONS, (1920, 1280), 20.9, videos, is_waymo=True)
