"""Saying which inputs lie far outside what a run was trained on, and what may have happened to them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from road_graphs.arrays import Array
from road_graphs.model.inputs import Input, InputScaler

_SHARE_WORTH_A_WARNING = 0.2


@dataclass
class OutOfRange:
    """Counts of boxes, by the run's names for the features."""

    by_feature: Counter[str] = field(default_factory=Counter)
    if_swapped: Counter[tuple[str, str]] = field(default_factory=Counter)
    """For a pair of sizes: how many of the first's values would be out of the second's range."""

    @classmethod
    def of(cls, inputs: Sequence[Input], x: Array) -> "OutOfRange":
        counts = InputScaler(inputs).outside(x).sum(axis=0)
        found = cls(Counter({one.feature: int(count) for one, count in zip(inputs, counts, strict=True) if count}))
        sizes = [(one, x[:, column]) for column, one in enumerate(inputs) if one.transform == "size" and one.usual]
        for (one, scaled), (other, _) in permutations(sizes, 2):
            values, (lowest, highest) = scaled * one.deviation + one.mean, other.usual or (-np.inf, np.inf)
            found.if_swapped[one.feature, other.feature] = int(((values < lowest) | (values > highest)).sum())
        return found

    def __add__(self, other: "OutOfRange") -> "OutOfRange":
        return OutOfRange(self.by_feature + other.by_feature, self.if_swapped + other.if_swapped)

    def warning(self, boxes: int, inputs: Sequence[Input], column_names: Mapping[str, str]) -> str | None:
        """None unless so many boxes are out of range that rare agents cannot explain it."""
        many = _SHARE_WORTH_A_WARNING * boxes
        if not (far := {name: count for name, count in self.by_feature.most_common() if count >= many}):
            return None
        sizes = [one.feature for one in inputs if one.transform == "size"]
        pairs = [
            (name, other)
            for name, other in permutations(sizes, 2)
            if name in far and self.if_swapped[name, other] + self.if_swapped[other, name] < many / 4
        ]
        advice = "Check their units and their frame of reference, or train on data like this."
        if pairs:
            advice = f"{column_names[pairs[0][0]]} and {column_names[pairs[0][1]]} look swapped."
        shares = ", ".join(f"{column_names[name]} in {count / boxes:.0%}" for name, count in list(far.items())[:10])
        return (
            f"Inputs lie far outside what the run was trained on: {shares} of the boxes. {advice} "
            "Until then, these scores say little."
        )
