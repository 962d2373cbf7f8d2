"""Everything that is derived for the boxes of one stream, frame after frame."""

from collections.abc import Mapping

import numpy as np

from road_graphs.arrays import Array
from road_graphs.context.boxes import Boxes, Derived, Described
from road_graphs.context.image import InTheImage, image_features
from road_graphs.context.memory import INSTANT_S, LONG_S, SHORT_S, Change, Memory
from road_graphs.context.movement import Movement
from road_graphs.context.neighbours import among_neighbours
from road_graphs.context.plan import ContextPlan
from road_graphs.motion import MEMORY_S
from road_graphs.storage.features import Role, to_si, with_role

PACE, CONFIDENCE = "pace", "confidence"
_LARGEST_RESIZING = 0.5
_SLOPING_FROM_M = 30


class Context:
    """A stream is a sequence at the run's frame rate. Giving it frames singly or together makes no difference."""

    def __init__(self, plan: ContextPlan, stream: int = 0) -> None:
        self._plan, self._stream = plan, stream
        self._averaged = [column for column, span in enumerate(plan.spans) if span]
        self._inputs = Memory([span for span in plan.spans if span], steady=True)
        self._clock, self._gaps, self._pace = Change(1), Memory([LONG_S]), Memory([SHORT_S], steady=True)
        self._sizes, self._resized = Memory([INSTANT_S] * len(plan.sizes), steady=True), Change(len(plan.sizes))
        self._resizing, self._height = Memory([LONG_S]), Memory([LONG_S], steady=True)
        self._count = Memory([np.inf])
        self._among = Memory([LONG_S] * 2)
        self._confidence = Memory([LONG_S, SHORT_S], steady=True)
        self._categories = Memory([LONG_S] * len(plan.categories))
        is_flat = plan.image is not None and not any(one.role == "size" for one in plan.features)
        movement = Movement(plan.neighbours)
        self._on_the_ground = None if is_flat else movement
        names = image_features(plan.features)
        self._image = plan.image and InTheImage(plan.image, names, plan.neighbours, movement if is_flat else None)

    def advance(self, boxes: Boxes) -> Derived:
        remembered, described = self.describe(boxes)
        found = {name: values for name, _, values in described}
        columns = np.empty((len(remembered), len(self._plan.columns)), np.float32)
        for position, column in enumerate(self._plan.columns):
            columns[:, position] = found.get(column.name, np.nan)
        stream = np.full(len(columns), self._stream)
        _, boxes_seen = self._count.with_weights(boxes.slot, boxes.elapsed_s, [boxes.time_s])
        return Derived(remembered, columns, stream, boxes.time_s, boxes_seen)

    def describe(self, boxes: Boxes) -> tuple[Array, Described]:
        """The remembered inputs, and every column that could be had. Use up the second before the next frames."""
        (elapsed_s,) = self._clock(boxes.slot, [boxes.time_s])
        boxes.elapsed_s = np.where((elapsed_s <= MEMORY_S) & self._plan.memory, elapsed_s, np.nan)
        x, speed = boxes.x.copy(), self._measured(boxes.features, "speed")
        if (column := self._plan.derived_speed) is not None:
            is_unmeasured = np.isnan(boxes.elapsed_s) & (speed == 0)  # A track's first box has a speed of 0.
            x[is_unmeasured, column] = speed[is_unmeasured] = np.nan
        if self._averaged:
            x[:, self._averaged] = self._inputs(boxes, x.T[self._averaged]).T
        return x, self._columns(boxes, speed)

    def _columns(self, boxes: Boxes, speed: Array) -> Described:
        plan = self._plan
        (gap_s,), weight = self._gaps.with_weights(boxes.slot, boxes.elapsed_s, [boxes.elapsed_s])
        yield "age", ("network",), np.log1p(weight)
        yield PACE, ("network", "conduct"), self._pace(boxes, [np.log1p(np.abs(speed))])[0]
        if plan.sizes:
            logs = boxes.x.T[plan.sizes] * np.array(plan.deviations)[plan.sizes, None]
            resized = np.abs(self._resized(boxes.slot, self._sizes(boxes, logs))).mean(axis=0) + 0 * boxes.elapsed_s
            (resizing,) = self._resizing(boxes, [np.minimum(resized, _LARGEST_RESIZING)])
            yield "resizing", ("conduct",), 3 * resizing
        if plan.confidence:
            usual, recent = self._confidence(boxes, [boxes.confidence] * 2)
            yield CONFIDENCE, ("network", "scene"), usual
            yield "recent confidence", ("network",), recent
            yield "gaps", ("network",), np.log(gap_s)
            if plan.sizes:
                yield "unsteadiness", ("network",), np.log(resizing + 0.003)
        if plan.categories:
            called = np.where(boxes.category < 0, np.nan, boxes.category == np.arange(len(plan.categories))[:, None])
            for name, share in zip(plan.categories, self._categories(boxes, called), strict=True):
                yield f"called {name}", ("network",), share
        if self._image:
            yield from self._image(boxes)
        if self._on_the_ground:
            yield from self._in_space(boxes, self._on_the_ground)

    def _in_space(self, boxes: Boxes, movement: Movement) -> Described:
        """The network reads only what the run's own features give, so a missing ego pose changes no class."""
        plan, world = self._plan, np.array(boxes.world.T, order="C")
        x, y, z = (self._measured(boxes.features, "position", axis) for axis in "xyz")
        height, girth = (self._measured(boxes.features, "size", axis) for axis in ("height", "width"))
        if with_role(plan.features, "position", "x"):
            world[:, np.isnan(boxes.ego[:, 0])] = np.nan  # Without the vehicle's pose, places are relative to it.
            distance = np.hypot(x, y)
            (above,) = self._height(boxes, [(z - np.nan_to_num(height) / 2) / (1 + distance / _SLOPING_FROM_M)])
            yield "distance", ("network",), np.log1p(distance)
            yield "above the vehicle", ("conduct", "network") if plan.confidence else ("conduct",), np.arcsinh(above)
        else:
            x, y, z, _ = world
        if plan.neighbours:
            found = among_neighbours(boxes.time_s, x, y, z - np.nan_to_num(height) / 2, girth)
            above, intruding = self._among(boxes, np.arcsinh(found))
            yield "above neighbours", ("conduct",), above
            yield "intruding", ("conduct",), intruding
        yield from movement(boxes, world, boxes.ego.T)

    def _measured(self, values: Mapping[str, Array], role: Role, axis: str = "") -> Array:
        """In metres and seconds."""
        if feature := with_role(self._plan.features, role, axis):
            return values[feature.name].astype(np.float64) * to_si(feature.unit)
        return np.full(len(next(iter(values.values()))), np.nan)
