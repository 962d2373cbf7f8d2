"""Fitting a scorer to driving graphs. Held-out classes reach no step of it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from road_graphs.arrays import Array, offsets, pair_keys
from road_graphs.detectors.class_density import ClassDensity
from road_graphs.driving.batching import Prepared, TrainingBatches, output_nodes
from road_graphs.driving.calibration import calibrate, unseen_nodes
from road_graphs.driving.features import Input, InputScaler, describing_columns, fit_inputs, input_matrix
from road_graphs.driving.scorer import Scorer
from road_graphs.driving.specs import ModelSpec, Plan
from road_graphs.driving.subsets import Subset
from road_graphs.errors import RsgError
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.shards import Graphs
from road_graphs.graphs.topology import Topology
from road_graphs.nn.heads import BeliefHead
from road_graphs.storage.features import Feature
from road_graphs.training.config import Config
from road_graphs.training.history import Epoch
from road_graphs.training.networks import train_network
from road_graphs.training.trainer import Job

# With this many validation sequences, calibration needs no extra networks for the training sequences.
_ENOUGH_VALIDATION_SEQUENCES = 20


class NothingToLearn(RsgError):
    pass


class Fitter:
    def __init__(
        self,
        class_names: Sequence[str],
        held_out: Collection[str],
        features: Sequence[Feature],
        config: Config,
        untrained: Sequence[str] = (),
    ) -> None:
        self.config, self.features, self.untrained = config, features, untrained
        held_out = [*held_out, *untrained]
        self.removed = held_out if config.held_out == "remove" else ()
        self.head_classes = [name for name in class_names if name not in self.removed]
        positions = [-1 if name in held_out else self.head_classes.index(name) for name in class_names]
        self.head_position = np.array([*positions, -1])
        """By label, with a last entry for the label -1."""

    @classmethod
    def of(cls, plan: Plan, graphs: Graphs, untrained: Sequence[str]) -> "Fitter":
        return cls(graphs.manifest.class_names, plan.ood_classes, plan.features, plan.config, untrained)

    def fit(self, train: Subset, val: Subset, job: Job) -> tuple[Scorer, list[Epoch]]:
        config = self.config
        train, val = train.without_classes(self.removed), val.without_classes(self.removed)
        scorer, history = self._uncalibrated(train, job)
        samples = list(unseen_nodes(scorer, val.sample(config.shards_in_memory), self.head_position))
        needs_folds = config.calibration_folds and len(val.sequences) < _ENOUGH_VALIDATION_SEQUENCES
        folds = train.folds(config.calibration_folds) if needs_folds else []
        for index, fold in enumerate(folds if len(folds) > 1 else []):
            try:
                other, _ = self._uncalibrated(train.only(train.sequences - set(fold)), job.part(f"fold {index + 1}"))
            except NothingToLearn:
                continue  # This fold holds all the labels.
            samples += unseen_nodes(other, train.only(fold).sample(config.shards_in_memory), self.head_position)
        if not samples:
            raise RsgError(
                f"The val split of {val.graphs.folder} has no agent of a known class to calibrate on "
                f"({val.graphs.manifest.split_rule}). Add sequences, or hold out other classes."
            )
        spec = msgspec.structs.replace(
            scorer.spec,
            calibration=calibrate(samples, config),
            fitted_sequences=sorted(train.sequences | val.sequences),
            untrained_classes=list(self.untrained),
        )
        return replace(scorer, spec=spec), history

    def batches(self, train: Subset, inputs: Sequence[Input], jitter: Array | None = None) -> TrainingBatches:
        return TrainingBatches(train, partial(self.prepared, inputs), len(self.head_classes), self.config, jitter)

    def prepared(self, inputs: Sequence[Input], nodes: Nodes, topology: Topology) -> Prepared:
        """With the labelled agents of known classes as outputs."""
        y = self.head_position[nodes.label]
        is_output = output_nodes(nodes, topology, y >= 0, self.config.causal)
        return Prepared(input_matrix(inputs, nodes), y, topology, is_output)

    def _uncalibrated(self, train: Subset, job: Job) -> tuple[Scorer, list[Epoch]]:
        config = self.config
        tables = train.sample(config.shards_in_memory).node_tables()
        agents = [nodes.select(self.head_position[nodes.label] >= 0) for nodes in tables]
        nothing = NothingToLearn(
            f"The train split of {train.graphs.folder} has no window with a labelled agent of a known class. "
            "Check the labels, or hold out fewer classes."
        )
        if not any(map(len, agents)):
            raise nothing
        inputs = fit_inputs(self.features, agents, engineered=config.features == "engineered")
        scaler = InputScaler(inputs)
        x = np.concatenate([scaler.of(nodes) for nodes in agents])
        y = np.concatenate([nodes.label for nodes in agents])
        density, size_only = self._densities(inputs, x, y, agents)
        noise = config.feature_noise
        jitter = noise * _spread_within_classes(inputs, scaler.filled(x), y) if noise else None
        batches = self.batches(train, inputs, jitter)
        if len(batches) == 0:
            raise nothing
        network, history = train_network(batches, len(inputs), len(self.head_classes), config, job)
        spec = ModelSpec(
            class_names=self.head_classes,
            inputs=inputs,
            focal_sets=network.head.focal_sets.sets if isinstance(network.head, BeliefHead) else [],
            density=density,
            size_only_density=size_only,
        )
        return Scorer(spec, config, network), history

    def _densities(
        self, inputs: Sequence[Input], x: Array, y: Array, agents: list[Nodes]
    ) -> tuple[ClassDensity | None, ClassDensity | None]:
        if not self.config.novelty or self.config.model != "rsgnn":
            return None, None
        shifts = offsets(np.array([len(nodes.sequence_names) for nodes in agents]))
        tracks: Array = np.concatenate(
            [pair_keys(nodes.sequence + shift, nodes.track) for nodes, shift in zip(agents, shifts, strict=False)]
        )
        sizes = [column for column, one in enumerate(inputs) if one.transform == "size"]
        traits = describing_columns(inputs, self.features)
        size_only = ClassDensity.fit(x, y, tracks, columns=sizes) if sizes else None
        return ClassDensity.fit(x, y, tracks, columns=traits), size_only


def _spread_within_classes(inputs: Sequence[Input], x: Array, y: Array) -> Array:
    """Noise of this size blurs what says little about the class, such as position, and spares the rest."""
    variance = sum((y == label).mean() * x[y == label].var(axis=0, dtype=np.float64) for label in np.unique(y))
    return np.asarray(np.sqrt(variance) * [one.transform not in ("flag", "missing") for one in inputs], np.float32)
