"""Scored nodes as the rows of `predictions.parquet`."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pyarrow as pa

from road_graphs.arrays import Array
from road_graphs.driving.predictions_format import FEATURE_PREFIX, LARGEST_MASSES, SET_SEPARATOR
from road_graphs.driving.scorer import Outputs, Scorer
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.shards import window_numbers
from road_graphs.graphs.topology import Topology
from road_graphs.nn.heads import BeliefHead
from road_graphs.storage.columns import named
from road_graphs.storage.features import DETECTOR_SCORE, Feature

_PASSED_ON = {"source_id": pa.string(), DETECTOR_SCORE.name: pa.float64(), "is_clutter": pa.bool_()}


def prediction_rows(
    scorer: Scorer, nodes: Nodes, topology: Topology, outputs: Outputs, features: Sequence[Feature], guarded: bool
) -> pa.Table:
    """`features` are those of `nodes`. If `guarded`, inputs unlike all training data get no confident class."""
    rows, classes = outputs.rows, scorer.spec.class_names
    assessment = scorer.assess(
        outputs.logits, outputs.novelty, None, scorer.least_doubt(outputs.x) if guarded else None
    )
    beliefs = assessment.beliefs
    columns = {
        "sequence": _texts(nodes.sequence[rows], nodes.sequence_names),
        "window": window_numbers(nodes, topology)[outputs.graphs],
        "frame": nodes.frame[rows],
        "timestamp_s": nodes.timestamp_s[rows],
        "track": _texts(nodes.track[rows], nodes.track_names),
        "label": _texts(nodes.label[rows], nodes.class_names),
        "category": _texts(nodes.category[rows], nodes.category_names),
        "predicted": _texts(beliefs.predicted.numpy(), classes),
        "ood_score": assessment.ood_score,
        "flagged": scorer.flagged(assessment),
        "plausible": _set_names(scorer.plausible(assessment), classes),
        "entropy": beliefs.entropy.numpy(),
        **_by_class("p", beliefs.pignistic.numpy(), classes),
    }
    if isinstance(scorer.network.head, BeliefHead):
        columns |= {
            "lower": beliefs.of_predicted(beliefs.lower).numpy(),
            "upper": beliefs.of_predicted(beliefs.upper).numpy(),
            "width": beliefs.width.numpy(),
            "ignorance": beliefs.ignorance.numpy(),
            **_by_class("lower", beliefs.lower.float().numpy(), classes),
            **_by_class("upper", beliefs.upper.float().numpy(), classes),
        }
        set_names = _set_names(beliefs.membership.numpy() > 0, classes)
        masses, sets = (found.numpy() for found in beliefs.masses.topk(LARGEST_MASSES, dim=1))
        for rank in range(LARGEST_MASSES):
            columns[f"set_{rank + 1}"] = set_names.take(sets[:, rank])
            columns[f"mass_{rank + 1}"] = masses[:, rank].astype(np.float32)
    if outputs.size_only is not None:
        columns["size_only_score"] = outputs.size_only
    columns["out_of_range"] = scorer.scaler.outside(outputs.x).any(axis=1)
    for name, kind in _PASSED_ON.items():
        if name in nodes.details.column_names:
            columns[name] = nodes.details[name].take(rows).cast(kind)
    shown = [one.name for one in features if one.role != "embedding" and nodes.features[one.name].dtype != bool]
    numbers = {FEATURE_PREFIX + name: nodes.features[name][rows] for name in shown}
    return pa.table(columns | numbers)


def _texts(codes: Array, names: Sequence[str]) -> pa.Array:
    """Plain text, since pandas refuses to compare categorical columns whose categories differ."""
    return named(codes, names).dictionary_decode()


def _by_class(prefix: str, values: Array, classes: Sequence[str]) -> dict[str, Array]:
    return {f"{prefix}_{name}": column for name, column in zip(classes, values.T, strict=True)}


def _set_names(membership: Array, classes: Sequence[str]) -> pa.Array:
    packed = np.ascontiguousarray(np.packbits(membership, axis=1))
    _, first, codes = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return _texts(codes, [SET_SEPARATOR.join(compress(classes, row)) for row in membership[first]])
