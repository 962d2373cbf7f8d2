"""The context of frames that arrive one at a time."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence

import numpy as np

from road_graphs.arrays import Array
from road_graphs.context.boxes import Boxes, Derived
from road_graphs.context.context import Context
from road_graphs.context.plan import ContextPlan
from road_graphs.motion import MEMORY_S
from road_graphs.storage.features import names_of
from road_graphs.tasks.driving.contexts import category_positions
from road_graphs.tasks.driving.live_features import Reading


class LiveContext:
    def __init__(self, plan: ContextPlan, rate_hz: float, streams: int) -> None:
        self._plan, self._rate_hz = plan, rate_hz
        self._contexts = [Context(plan, stream) for stream in range(streams)]
        self._slots: OrderedDict[Hashable, tuple[int, float]] = OrderedDict()
        """Each track's slot and when it was last seen; the track seen longest ago first."""

    def advance(self, frame: int, tracks: Sequence[Hashable], x: Array, reading: Reading | None) -> Derived:
        """`x` has the scene node's inputs, then the agents'. So has the result."""
        derived, time_s = Derived.blank(x, len(self._plan.columns)), frame / self._rate_hz
        if reading is None:
            return derived
        features = dict(zip(names_of(self._plan.features), reading.features, strict=True))
        boxes = Boxes(
            time_s=np.full(len(tracks), time_s),
            slot=np.array([self._slot_of(track, time_s) for track in tracks]),
            x=x[1:],
            features=features,
            confidence=reading.confidence,
            category=category_positions(reading.categories or [""] * len(tracks), self._plan),
            world=reading.world,
            ego=reading.ego,
        )
        derived.put(slice(1, None), self._contexts[frame % len(self._contexts)].advance(boxes))
        return derived

    def _slot_of(self, track: Hashable, time_s: float) -> int:
        if track in self._slots:
            slot = self._slots.pop(track)[0]
        elif self._slots and time_s - next(iter(self._slots.values()))[1] > MEMORY_S + 1:
            slot = self._slots.popitem(last=False)[1][0]  # After so long, a context starts the slot afresh.
        else:
            slot = len(self._slots)
        self._slots[track] = slot, time_s
        return slot
