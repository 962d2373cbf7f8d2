"""What a detector has said about a track: how sure it was, what it called it, and how steadily it saw it."""

import numpy as np

from road_graphs.arrays import Array
from road_graphs.context.boxes import Boxes, Described
from road_graphs.context.memory import LONG_S, SHORT_S, Memory
from road_graphs.context.plan import ContextPlan
from road_graphs.storage.features import with_role

CONFIDENCE = "confidence"
_LEAST_RESIZING = 0.003


class ByTheDetector:
    def __init__(self, plan: ContextPlan) -> None:
        self._plan = plan
        self._confidence = Memory([LONG_S, SHORT_S], steady=True)
        self._categories = Memory([LONG_S] * len(plan.categories))

    def __call__(self, boxes: Boxes, gap_s: Array, resizing: Array) -> Described:
        """`gap_s` and `resizing` are the track's usual time and change of size from one box to the next."""
        plan = self._plan
        if plan.confidence:
            scored = with_role(plan.features, "confidence")
            confidence = boxes.features[scored.name] if scored else boxes.confidence
            usual, recent = self._confidence(boxes, [confidence] * 2)
            yield CONFIDENCE, ("network", "scene"), usual
            yield "recent confidence", ("network",), recent
            yield "gaps", ("network",), np.log(gap_s)
            yield "unsteadiness", ("network",), np.log(resizing + _LEAST_RESIZING)
        if plan.categories:
            called = np.where(boxes.category < 0, np.nan, boxes.category == np.arange(len(plan.categories))[:, None])
            for name, share in zip(plan.categories, self._categories(boxes, called), strict=True):
                yield f"called {name}", ("network",), share
