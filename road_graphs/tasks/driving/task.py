"""Learning from driving graphs. Held-out classes reach no step of it."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from road_graphs.arrays import Array, pair_keys, previous_in_group
from road_graphs.errors import RsgError, listing
from road_graphs.evidence.density import ClassDensity
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.options import ShardInfo
from road_graphs.graphs.topology import Topology
from road_graphs.model.inputs import Input, InputScaler, describing_columns, fit_inputs
from road_graphs.model.record import ModelRecord
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.batches import Batch
from road_graphs.nn.graph import Graph
from road_graphs.nn.node_sets import NodeSet
from road_graphs.storage.features import SPEED, Feature
from road_graphs.tasks.driving.batching import Prepared, TrainingBatches, distinct_tracks, side_by_side
from road_graphs.tasks.driving.subsets import Subset
from road_graphs.training.config import Config
from road_graphs.training.task import Task

log = logging.getLogger(__name__)
# With this many validation sequences, calibration needs no extra networks for the training sequences.
_ENOUGH_VALIDATION_SEQUENCES = 20
_NODES_VALIDATED_EACH_EPOCH = 1000


class DrivingTask(Task):
    has_gate, is_fold = True, False

    def __init__(
        self,
        train: Subset,
        val: Subset | None,
        held_out: Collection[str],
        features: Sequence[Feature],
        config: Config,
        inputs: Sequence[Input] | None = None,
    ) -> None:
        """`inputs` are fitted on the training agents, unless given."""
        names = train.graphs.manifest.class_names
        removed = held_out if config.held_out == "remove" else ()
        self.class_names = [name for name in names if name not in removed]
        self._position = np.array([*(-1 if n in held_out else self.class_names.index(n) for n in names), -1])
        self._train, self._val = train.without_classes(removed), val and val.without_classes(removed)
        self._held_out, self._features, self._config = held_out, features, config
        self.inputs = list(inputs or self._fitted_inputs())
        self.features, self._scaler = len(self.inputs), InputScaler(self.inputs)
        self.describing_columns = describing_columns(self.inputs, features)
        self.deviations = [one.deviation for one in self.inputs]
        for column, one in enumerate(self.inputs):
            if one.feature == SPEED.name and SPEED in features:
                self.derived_speed = column, -one.mean / one.deviation

    def record(self, untrained: list[str]) -> ModelRecord:
        """What is fixed before any network is trained."""
        if not len(self._batches):
            raise self._nothing_to_learn()
        sizes = [column for column, one in enumerate(self.inputs) if one.transform == "size"]
        agents = self.known_alone
        size_only = ClassDensity.fit(agents.x, agents.y, agents.track, columns=sizes) if sizes else None
        return ModelRecord(
            class_names=self.class_names,
            inputs=self.inputs,
            size_only_density=size_only and size_only.in_units(self.deviations),
            fitted_sequences=sorted(self._train.sequences | (self._val.sequences if self._val else set())),
            untrained_classes=untrained,
        )

    @cached_property
    def known(self) -> NodeSet:
        return self._scored(self._train, causal=True)

    @cached_property
    def known_alone(self) -> NodeSet:
        agents = self._agents()
        x = np.concatenate([self._scaler.of(nodes) for nodes in agents])
        y = np.concatenate([self._position[nodes.label] for nodes in agents])
        track = distinct_tracks([pair_keys(nodes.sequence, nodes.track) for nodes in agents])
        graph = Graph(
            torch.from_numpy(x), Adjacency.loops_only(len(x)), measured=x, is_new=previous_in_group(track) < 0
        )
        return NodeSet(graph, graph.all_nodes, y, track)

    @cached_property
    def validation(self) -> NodeSet:
        return self._scored(self._val or self._train.only(()), self._config.causal)

    def batches(self, hops: int | None) -> TrainingBatches:
        self._batches.hops = hops
        return self._batches

    def validation_batches(self, hops: int | None) -> list[Batch]:
        """Nothing stops on them, so the extra networks of calibration do without."""
        sample = self.validation.thinned(_NODES_VALIDATED_EACH_EPOCH)
        return [sample.graph.batch(sample.nodes, sample.y, hops)] if len(sample) and not self.is_fold else []

    def folds(self) -> Iterator[tuple[str, Task, NodeSet]]:
        """They keep this task's scaling of the inputs, and its noise."""
        train, config = self._train, self._config
        is_needed = (
            config.calibration_folds and len(self._val.sequences if self._val else ()) < _ENOUGH_VALIDATION_SEQUENCES
        )
        folds = train.folds(config.calibration_folds) if is_needed else []
        for number, fold in enumerate(folds if len(folds) > 1 else [], 1):
            rest = DrivingTask(
                train.only(train.sequences - set(fold)), self._val, self._held_out, self._features, config, self.inputs
            )
            rest.is_fold, rest.validation, rest._jitter = True, self.validation, self._jitter
            if len(rest._batches) and len(left_out := self._scored(train.only(fold), config.causal)):
                yield f"fold {number}", rest, left_out

    def job_name(self, network: str, member: int) -> str:
        return super().job_name(network, member) if member else network

    @cached_property
    def _batches(self) -> TrainingBatches:
        def load(shards: Sequence[ShardInfo]) -> NodeSet:
            outputs = self._joined(map(self._train.windows, shards), self._config.causal)
            return NodeSet(replace(outputs.graph, measured=None), outputs.nodes, outputs.y)

        batches = TrainingBatches(self._train, load, len(self.class_names), self._config)
        batches.jitter = self._jitter
        return batches

    def _agents(self) -> list[Nodes]:
        tables = self._train.sample(self._config.shards_in_memory).node_tables()
        return [nodes.select(self._position[nodes.label] >= 0) for nodes in tables]

    def _fitted_inputs(self) -> list[Input]:
        agents = self._agents()
        if not any(map(len, agents)):
            raise self._nothing_to_learn()
        return fit_inputs(self._features, agents, engineered=self._config.features == "engineered")

    def _scored(self, subset: Subset, causal: bool) -> NodeSet:
        return self._joined(subset.sample(self._config.shards_in_memory).scoring_windows(causal), causal)

    def _joined(self, shards: Iterable[tuple[Nodes, Topology]], causal: bool) -> NodeSet:
        prepared = [Prepared.of(self._scaler, *shard, self._position[shard[0].label], causal) for shard in shards]
        if not prepared:
            return NodeSet(Graph(torch.empty(0, self.features), Adjacency.loops_only(0)), np.empty(0, np.int64))
        return side_by_side(prepared, self._scaler, self._config.edges)

    @cached_property
    def _jitter(self) -> Array | None:
        """Noise as large as the spread within a class blurs what says little about it, and spares the rest."""
        if not self._config.feature_noise:
            return None
        x, y = self._scaler.filled(self.known_alone.x), self.known_alone.y
        variance = sum((y == label).mean() * x[y == label].var(axis=0, dtype=np.float64) for label in np.unique(y))
        is_noisy = [one.transform not in ("flag", "missing") for one in self.inputs]
        return self._config.feature_noise * np.asarray(np.sqrt(variance) * is_noisy, np.float32)

    def _nothing_to_learn(self) -> RsgError:
        return RsgError(
            f"The train split of {self._train.graphs.folder} has no window with a labelled agent of a known class. "
            "Check the labels, or hold out fewer classes."
        )


def untrained_classes(train: Subset, held_out: Collection[str]) -> list[str]:
    """The classes that are not held out, but that no training agent has."""
    manifest = train.graphs.manifest
    known = [name for name in manifest.class_names if name not in held_out]
    untrained = train.lacking(known)
    if len(known) - len(untrained) < 2:
        raise RsgError(
            f"Training needs at least two known classes, but the training sequences of {train.graphs.folder} have "
            f"{listing(name for name in known if name not in untrained) or 'none'}. "
            "Check the labels, or hold out fewer classes."
        )
    counts = zip(*(split.labelled_nodes_by_class for split in manifest.splits.values()), strict=True)
    if elsewhere := [
        name for name, n in zip(manifest.class_names, counts, strict=True) if name in untrained and any(n)
    ]:
        log.warning("No training agent is of the class %s, so it counts as novel.", listing(elsewhere))
    return untrained
