"""A model's verdicts on driving data, as the rows of `predictions.parquet`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa

from road_graphs.arrays import Array
from road_graphs.errors import RsgError, listing
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.shards import window_numbers
from road_graphs.graphs.topology import Topology
from road_graphs.graphs.windows import Windowing
from road_graphs.model.model import Model
from road_graphs.nn.node_sets import NodeSet
from road_graphs.storage.columns import named
from road_graphs.storage.features import DETECTOR_SCORE, Feature
from road_graphs.storage.prediction_files import EVIDENCE_PREFIX, FEATURE_PREFIX, LARGEST_MASSES, SET_SEPARATOR
from road_graphs.tasks.driving.batching import Prepared, side_by_side, window_of
from road_graphs.tasks.driving.matching import as_needed, counterpart, require_features, zero_padded
from road_graphs.tasks.driving.spec import DrivingSpec
from road_graphs.tasks.driving.subsets import Subset
from road_graphs.training.config import Config

_PASSED_ON = {"source_id": pa.string(), DETECTOR_SCORE.name: pa.float64(), "is_clutter": pa.bool_()}


@dataclass(frozen=True)
class DrivingTest:
    """The test sequences, and any other dataset's, all of whose agents count as novel."""

    spec: DrivingSpec
    own: Subset
    config: Config

    def predictions(self, model: Model) -> pa.Table:
        """A row for each scored node that is labelled, or that is known to be a false detection."""
        subsets = filter(None, (self.own, self.spec.foreign_test()))
        tables = [table for subset in subsets for table in self._rows(model, subset)]
        if not any(map(len, tables)):
            raise RsgError(
                f"The test sequences {listing(sorted(self.own.sequences))} have no labelled agent. Label some."
            )
        return pa.concat_tables([table for table in tables if len(table)], promote_options="permissive")

    def _rows(self, model: Model, subset: Subset) -> list[pa.Table]:
        spec, manifest, is_foreign, tables = self.spec, subset.graphs.manifest, subset is not self.own, []
        novel = [*spec.ood_classes, *model.record.untrained_classes]
        names, ours = manifest.class_names, [*model.record.class_names, *novel]
        if not is_foreign:
            names = [counterpart(name, manifest.class_aliases, ours, spec.graphs.class_aliases) for name in names]
        is_novel = np.array([*(is_foreign or name in novel or name not in ours for name in names), False])
        for nodes, topology in subset.scoring_windows(self.config.causal):
            if is_foreign and spec.zero_padded:
                matched = zero_padded(nodes, spec.feature_names)
            else:
                matched = as_needed(nodes, require_features(spec.features, manifest.features, subset.graphs.folder))
            outputs = outputs_of(model, matched, topology, subset.windowing, self.config.causal, self.config.edges)
            # The baselines and the paper's model are measured as they were published.
            table = prediction_rows(
                model, replace(nodes, class_names=names), topology, outputs, manifest.features, model.discounts
            )
            rows = topology.rows[outputs.nodes]
            extra = {
                "dataset": pa.repeat(manifest.dataset, len(outputs)),
                "is_foreign": pa.repeat(is_foreign, len(outputs)),
                "is_ood": is_novel[nodes.label[rows]],
            }
            table = pa.table(extra | dict(zip(table.column_names, table.columns, strict=True)))
            tables.append(table.filter((nodes.label[rows] >= 0) | (nodes.is_clutter[rows] & (not is_foreign))))
        if not tables:
            raise RsgError(f"The test split of {subset.graphs.folder} is empty ({manifest.split_rule}). Add sequences.")
        return tables


def outputs_of(
    model: Model, nodes: Nodes, topology: Topology, windowing: Windowing, causal: bool, edges: bool
) -> NodeSet:
    """Every agent, without its label. `nodes` has the model's features."""
    prepared = Prepared.of(model.inputs, nodes, windowing, nodes.is_agent - 1)
    outputs = side_by_side([(prepared, topology)], model.inputs, causal, edges)
    return NodeSet(outputs.graph, outputs.nodes)


def prediction_rows(
    model: Model, nodes: Nodes, topology: Topology, outputs: NodeSet, features: Sequence[Feature], guarded: bool
) -> pa.Table:
    """`features` are those of `nodes`."""
    rows, classes, verdicts = topology.rows[outputs.nodes], model.record.class_names, model.predict(outputs, guarded)
    beliefs = verdicts.beliefs
    columns = {
        "sequence": _texts(nodes.sequence[rows], nodes.sequence_names),
        "window": window_numbers(nodes, topology)[window_of(outputs)],
        "frame": nodes.frame[rows],
        "timestamp_s": nodes.timestamp_s[rows],
        "track": _texts(nodes.track[rows], nodes.track_names),
        "label": _texts(nodes.label[rows], nodes.class_names),
        "category": _texts(nodes.category[rows], nodes.category_names),
        "predicted": _texts(beliefs.predicted.numpy(), classes),
        "ood_score": verdicts.ood_score,
        "flagged": verdicts.flagged,
        "plausible": _set_names(verdicts.plausible, classes),
        "entropy": beliefs.entropy.numpy(),
        **_by_class("p", beliefs.pignistic.numpy(), classes),
    }
    if model.has_beliefs:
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
    columns |= verdicts.further
    columns |= {EVIDENCE_PREFIX + name: values for name, values in verdicts.parts.items()}
    if model.record.size_only_density:
        columns["size_only_score"] = model.record.size_only_density.score(outputs.x)
    columns["out_of_range"] = model.scaler.outside(outputs.x).any(axis=1)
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
