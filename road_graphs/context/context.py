"""Everything that is derived for the boxes of one stream, frame after frame."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.context.boxes import Boxes, Derived, Described
from road_graphs.context.detector import ByTheDetector
from road_graphs.context.image import InTheImage
from road_graphs.context.memory import INSTANT_S, LONG_S, SHORT_S, Change, Memory
from road_graphs.context.plan import ContextPlan
from road_graphs.context.space import InSpace
from road_graphs.motion import MEMORY_S

PACE = "pace"
_LARGEST_RESIZING = 0.5


class Context:
    """A stream is a sequence at the run's frame rate. Giving it frames singly or together makes no difference."""

    def __init__(self, plan: ContextPlan, stream: int = 0) -> None:
        self._plan, self._stream = plan, stream
        self._averaged = [column for column, span in enumerate(plan.spans) if span]
        self._inputs = Memory([span for span in plan.spans if span], steady=True)
        self._clock, self._count, self._gaps = Change(1), Memory([np.inf]), Memory([LONG_S])
        self._pace = Memory([SHORT_S], steady=True)
        self._sizes = Memory([INSTANT_S] * len(plan.sizes), steady=True)
        self._resized, self._resizing = Change(len(plan.sizes)), Memory([LONG_S])
        self._detector = ByTheDetector(plan)
        is_flat = plan.image is not None and not any(one.role == "size" for one in plan.features)
        self._image = plan.image and InTheImage(plan, plan.image, follows_movement=is_flat)
        self._space = None if is_flat else InSpace(plan)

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
        (elapsed_s,) = self._clock.by_slot(boxes.slot, [boxes.time_s])
        boxes.elapsed_s = np.where((elapsed_s <= MEMORY_S) & self._plan.memory, elapsed_s, np.nan)
        x, speed = boxes.x.copy(), boxes.measured(self._plan, "speed")
        if (column := self._plan.derived_speed) is not None:
            is_unmeasured = np.isnan(boxes.elapsed_s) & (speed == 0)  # A track's first box has a speed of 0.
            x[is_unmeasured, column] = speed[is_unmeasured] = np.nan
        if self._averaged:
            x[:, self._averaged] = self._inputs(boxes, x.T[self._averaged]).T
        return x, self._columns(boxes, speed)

    def _columns(self, boxes: Boxes, speed: Array) -> Described:
        (gap_s,), weight = self._gaps.with_weights(boxes.slot, boxes.elapsed_s, [boxes.elapsed_s])
        resizing = self._usual_resizing(boxes)
        yield "age", ("network",), np.log1p(weight)
        yield PACE, ("network", "conduct"), self._pace(boxes, [np.log1p(np.abs(speed))])[0]
        yield "resizing", ("conduct",), 3 * resizing
        yield from self._detector(boxes, gap_s, resizing)
        if self._image:
            yield from self._image(boxes)
        if self._space:
            yield from self._space(boxes)

    def _usual_resizing(self, boxes: Boxes) -> Array:
        """The mean change in the sizes' logarithms from box to box."""
        if not (sizes := self._plan.sizes):
            return np.full(len(boxes.slot), np.nan)
        logs = self._sizes(boxes, boxes.x.T[sizes] * np.array(self._plan.deviations)[sizes, None])
        resized = np.abs(self._resized(boxes, logs)).mean(axis=0)
        return self._resizing(boxes, [np.minimum(resized, _LARGEST_RESIZING)]).ravel()
