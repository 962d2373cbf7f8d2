"""How an agent moves and where it stands, relative to itself and to the traffic before it."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.context.boxes import Boxes, Described
from road_graphs.context.memory import SHORT_S, Change, Memory
from road_graphs.context.plan import Use
from road_graphs.context.trails import Trails

_CONDUCT: tuple[Use, ...] = ("conduct",)
_SPAN_S = 1.5
_WALKING_MPS = 1.5
_LANE_M = 3.5
_FAINT_TRAFFIC = 0.1
_ASPECTS = ("forward", "sideways", "turning", "swerving", "climbing", "jolting")
_RELATIONS = ("with the flow", "facing the flow", "in traffic", "side of the road")


class Movement:
    """Every column is of the order of 1, and averaged along the track."""

    def __init__(self, neighbours: bool) -> None:
        self._change, self._velocity_change, self._velocity = Change(6), Change(2), Memory([SHORT_S] * 3)
        self._aspects, self._relations = (Memory([_SPAN_S] * len(names)) for names in (_ASPECTS, _RELATIONS))
        self._trails = Trails() if neighbours else None

    def __call__(self, boxes: Boxes, pose: Array, ego: Array) -> Described:
        """`pose` and `ego` are columns of x, y, z and heading, in metres."""
        moved = self._change(boxes, [*pose, *ego[:2]])
        moved[3] = (moved[3] + np.pi) % (2 * np.pi) - np.pi
        vx, vy, vz, turning, ego_vx, ego_vy = moved / boxes.elapsed_s
        cos, sin = np.cos(pose[3]), np.sin(pose[3])
        *velocity, ego_speed = self._velocity(boxes, [vx, vy, np.hypot(ego_vx, ego_vy)])
        jolt = np.hypot(*self._velocity_change(boxes, velocity)) / boxes.elapsed_s
        own = [vx * cos + vy * sin, vy * cos - vx * sin, turning, np.abs(turning), vz, np.log1p(jolt)]
        aspects = self._aspects(boxes, own)
        aspects[1:3] = np.abs(aspects[1:3])  # Left and right are alike.
        for name, values in zip(_ASPECTS, np.arcsinh(aspects), strict=True):
            yield name, _CONDUCT, values
        if self._trails is None:
            return
        frame_start = np.searchsorted(boxes.time_s, boxes.time_s)
        firsts = np.unique(frame_start)
        ego_speed[firsts] = np.fmax.reduceat(ego_speed, firsts)  # Any track that goes on has seen the vehicle move.
        traffic, east, north = self._trails(
            boxes, pose[:2], np.array(velocity), np.array([*ego[:2], ego[3], ego_speed])
        )
        east, north = east / (traffic + _FAINT_TRAFFIC), north / (traffic + _FAINT_TRAFFIC)
        briskness = np.hypot(np.hypot(*velocity), _WALKING_MPS)
        with_flow = (velocity[0] * east + velocity[1] * north) / briskness
        ahead_x, ahead_y = np.cos(ego[3]), np.sin(ego[3])
        left = (pose[1] - ego[1]) * ahead_x - (pose[0] - ego[0]) * ahead_y
        side = (velocity[0] * ahead_x + velocity[1] * ahead_y) / briskness * np.tanh(left / _LANE_M)
        related = np.array([with_flow, cos * east + sin * north, np.log1p(traffic), side])
        related[:, np.isnan(pose[0])] = np.nan
        for name, values in zip(_RELATIONS, self._relations(boxes, related), strict=True):
            yield name, _CONDUCT, values
