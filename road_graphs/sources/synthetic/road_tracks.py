"""Agents that move before a perspective camera, with ROAD's label combinations."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import pairwise

import msgspec
import numpy as np

from road_graphs.arrays import Array
from road_graphs.sources.synthetic.json_pieces import on_a_grid

_FOCAL_LENGTHS = (0.76, 1.0)  # In image widths and heights.
_CAMERA_HEIGHT_M = 1.5
_HORIZON = 0.5
_TRACK_LENGTH_SIGMA = 1.1  # Of the log length, as in a real video.
_SITUATION_CHANGES = 0.3  # Per track.
_SECOND_LOCATION_RATE = 0.12
_ROAD_LANES = ("VehLane", "IncomLane", "OutgoLane")
_OPPOSITE_ACTIONS = {"IncatRht": "IncatLft", "TurRht": "TurLft", "MovRht": "MovLft"}
# Metres to the right of the camera, in left-hand traffic: mean and deviation.
_LATERAL_M = {
    "VehLane": (0, 0.6),
    "OutgoLane": (-2.5, 1.5),
    "OutgoCycLane": (-2, 0.5),
    "IncomLane": (3.3, 0.8),
    "IncomCycLane": (5, 0.7),
    "LftPav": (-4.5, 1.3),
    "RhtPav": (7, 1.8),
    "BusStop": (-3, 1),
}
_ANYWHERE_M = (0, 5)


class AgentClass(msgspec.Struct, frozen=True):
    share_of_boxes: float
    mean_track_frames: int
    size_m: tuple[float, float, float]
    situations: dict[str, float]
    extra_actions: dict[str, float]


@cache
def agent_classes() -> dict[str, AgentClass]:
    content = files(__package__).joinpath("road_classes.toml").read_bytes()
    return msgspec.toml.decode(content, type=dict[str, AgentClass])


@dataclass(frozen=True)
class Appearance:
    agent: str
    first_frame: int
    frames: int


@dataclass(frozen=True)
class Situation:
    frames: range
    """Positions within the track."""
    actions: list[str]
    locations: list[str]


def plan_appearances(video_frames: list[int], boxes: int, rng: np.random.Generator) -> list[list[Appearance]]:
    """Draw tracks for each video until every class has its share of the boxes."""
    plans: list[list[Appearance]] = [[] for _ in video_frames]
    cumulative = np.cumsum(video_frames)
    for agent, kind in agent_classes().items():
        remaining = round(boxes * kind.share_of_boxes / 100)
        log_median = np.log(kind.mean_track_frames) - _TRACK_LENGTH_SIGMA**2 / 2
        while remaining > 0:
            video = int(np.searchsorted(cumulative, rng.integers(cumulative[-1]), side="right"))
            length = min(round(rng.lognormal(log_median, _TRACK_LENGTH_SIGMA)) + 1, video_frames[video], remaining)
            plans[video].append(Appearance(agent, int(rng.integers(video_frames[video] - length + 1)), length))
            remaining -= length
    return [sorted(plan, key=lambda appearance: appearance.first_frame) for plan in plans]


def ego_speeds(frames: int, rng: np.random.Generator) -> Array:
    """Stop-and-go driving, as a share of cruising speed."""
    knots = rng.normal(0.5, 0.8, frames // 100 + 2)
    speeds: Array = np.interp(np.arange(frames) / 100, np.arange(len(knots)), knots).clip(0, 1)
    return speeds


def draw_situations(appearance: Appearance, rng: np.random.Generator) -> list[Situation]:
    kind = agent_classes()[appearance.agent]
    names, shares = list(kind.situations), np.array(list(kind.situations.values()))
    cuts = np.unique([0, *rng.integers(appearance.frames, size=rng.poisson(_SITUATION_CHANGES)), appearance.frames])
    situations = []
    for start, stop in pairwise(cuts):
        action, *locations = names[rng.choice(len(names), p=shares / shares.sum())].split("-")
        extras = [name for name, share in kind.extra_actions.items() if rng.random() < share / 100]
        extras = [name for name in extras if _OPPOSITE_ACTIONS.get(name) not in extras]
        if locations and locations[0] in _ROAD_LANES and rng.random() < _SECOND_LOCATION_RATE:
            locations.append("Jun")
        situations.append(Situation(range(start, stop), [action, *extras[:2]], locations))
    return situations


def draw_boxes(agent: str, situations: list[Situation], ego_speed: Array, rng: np.random.Generator) -> Array:
    """Rows of (xmin, ymin, xmax, ymax), which overshoot the image a little at its edges, as real ones do."""
    frames = len(ego_speed)
    width, length, height = np.array(agent_classes()[agent].size_m) * rng.lognormal(0, 0.12, 3)
    locations = situations[0].locations
    lateral = np.full(frames, rng.normal(*_LATERAL_M.get(locations[0] if locations else "", _ANYWHERE_M)))
    approach, sideways = np.zeros(frames), np.zeros(frames)
    for situation in situations:
        action, during = situation.actions[0], slice(situation.frames.start, situation.frames.stop)
        own_speed = {"MovTow": -1.0, "MovAway": 1.0}.get(action, 0.0) * min(length / 4, 1)
        approach[during] = ego_speed[during] - own_speed
        if action.startswith("Xing"):
            sideways[during] = -1 if action == "XingFmRht" else 1

    # Motion is slowed where needed to keep the agent in view for its whole track.
    nearest = max(rng.lognormal(2.1, 0.45), 1.5 * abs(lateral[0])) + length / 2
    travelled = np.cumsum(approach) * 0.7
    depth = nearest + (travelled.max() - travelled) * min(1, rng.uniform(15, 45) / (np.ptp(travelled) + 1e-9))
    crossed = np.cumsum(sideways) * 0.1 * max(length, 1)
    lateral += (crossed - crossed.mean()) * min(1, nearest / (np.ptp(crossed) + 1e-9))
    lateral = lateral.clip(-0.62 * depth, 0.62 * depth)

    angle = np.arctan2(lateral, depth) + np.abs(sideways) * np.pi / 2 + rng.normal(0, 0.2)
    visible = 1 - rng.beta(0.5, 4)  # The rest is occluded.
    seen_width = (width * np.abs(np.cos(angle)) + length * np.abs(np.sin(angle))) * visible
    elevation = (0 if locations else rng.uniform(2, 3)) + rng.normal(0, 0.015) * depth  # Lights hang; roads slope.
    centre = np.stack([lateral, _CAMERA_HEIGHT_M - elevation - height / 2], axis=1)
    centre = (centre * _FOCAL_LENGTHS / depth[:, None] + (0.5, _HORIZON)).clip(0.01, 0.99)
    size = np.stack([seen_width, np.full(frames, height)], axis=1) * _FOCAL_LENGTHS / depth[:, None]
    centre += rng.normal(0, 0.02, (frames, 2)) * size.clip(max=0.1)
    size *= rng.lognormal(0, 0.05, (frames, 2))
    return on_a_grid(np.hstack([centre - size / 2, centre + size / 2]).clip(0, 1.005), 70_000)
