"""A predictions table, in the arrays that metrics and figures need."""

from functools import cached_property

import numpy as np
import pandas as pd

from road_graphs.arrays import Array
from road_graphs.evaluation.metrics import Classification


class Scored:
    def __init__(self, predictions: pd.DataFrame) -> None:
        self.rows = predictions
        self.class_names = [name.removeprefix("p_") for name in predictions if name.startswith("p_")]
        self.probabilities: Array = predictions[[f"p_{name}" for name in self.class_names]].to_numpy()
        self.is_ood: Array = predictions["is_ood"].to_numpy()
        self.is_known = ~self.is_ood
        self.flagged: Array = predictions["flagged"].to_numpy()
        self.known_y: Array = pd.Index(self.class_names).get_indexer(predictions["label"][self.is_known])

    @cached_property
    def scores(self) -> dict[str, Array]:
        columns = {"ood_score": "ood_score", "entropy": "entropy", "width": "width", "ignorance": "ignorance"}
        columns["size_only"] = "size_only_score"
        found = {name: self.rows[column].to_numpy() for name, column in columns.items() if column in self.rows}
        return found | {"msp": 1 - self.probabilities.max(axis=1)}

    @cached_property
    def classification(self) -> Classification:
        return Classification(self.probabilities[self.is_known], self.known_y)

    @cached_property
    def sequence(self) -> Array:
        return self.group("is_foreign", "sequence")

    @cached_property
    def track(self) -> Array:
        return self.group("is_foreign", "sequence", "track")

    def group(self, *columns: str) -> Array:
        return np.asarray(self.rows.groupby(list(columns)).ngroup())

    def tracks_in(self, rows: Array) -> int:
        return len(np.unique(self.track[rows]))
