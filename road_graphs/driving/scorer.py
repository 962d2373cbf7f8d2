"""A fitted model, from nodes to beliefs and scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from road_graphs.arrays import Array
from road_graphs.belief.masses import MassFunctions
from road_graphs.detectors.ambiguity import NO_AMBIGUITY, log_ambiguity
from road_graphs.driving.batching import Prepared, WindowBank, output_nodes
from road_graphs.driving.features import InputScaler
from road_graphs.driving.specs import Calibration, ModelSpec
from road_graphs.graphs.nodes import Nodes
from road_graphs.graphs.topology import Topology
from road_graphs.nn.batches import Batch
from road_graphs.nn.inference import Inference
from road_graphs.nn.network import Network
from road_graphs.training.config import Config

_OUTPUTS_PER_BATCH = 2048


class Outputs(NamedTuple):
    """What the network and the densities say about some nodes, before calibration."""

    rows: Array
    graphs: Array
    x: Array
    """The scaled inputs, NaN where missing."""
    logits: Tensor
    novelty: Array | None
    size_only: Array | None


class Assessment(NamedTuple):
    beliefs: MassFunctions
    ood_score: Array


@dataclass(frozen=True)
class Scorer:
    spec: ModelSpec
    config: Config
    network: Network

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self.network)

    @cached_property
    def scaler(self) -> InputScaler:
        return InputScaler(self.spec.inputs)

    def logits(self, batches: Iterable[Batch]) -> Tensor:
        return torch.cat([logits for _, logits in self._inference(batches)])

    def outputs(self, nodes: Nodes, topology: Topology, wanted_rows: Array, causal: bool) -> Outputs:
        x = self.scaler.of(nodes)
        is_output = output_nodes(nodes, topology, wanted_rows, causal)
        bank = WindowBank([Prepared(self.scaler.filled(x), nodes.label, topology, is_output)], self.config.edges)
        logits = self.logits(bank.in_order(_OUTPUTS_PER_BATCH) if len(bank) else [bank.batch(slice(0))])
        rows = bank.rows[bank.outputs]
        x = x[rows]
        size_only = self.spec.size_only_density.score(x) if self.spec.size_only_density else None
        graphs = np.searchsorted(topology.node_bounds, bank.outputs, side="right") - 1
        return Outputs(rows, graphs, x, logits, self.novelty(x, logits), size_only)

    def novelty(self, x: Array, logits: Tensor) -> Array | None:
        """High for an agent that looks like no known class, or to which the network commits no single class."""
        if self.spec.density is None:
            return None
        ambiguity = log_ambiguity(logits[:, : len(self.spec.class_names)].numpy())
        ambiguity[np.isnan(x).any(axis=1)] = NO_AMBIGUITY  # Hesitating over a gap is no sign of novelty.
        return self.spec.density.score(x) + self.config.ambiguity_weight * ambiguity

    def least_doubt(self, x: Array) -> Array:
        """A network can be sure of anything about inputs unlike all that it has seen."""
        is_unfamiliar = self.scaler.outside(x).any(axis=1) | self.scaler.is_blank(x)
        return np.asarray(is_unfamiliar * self.spec.doubt_out_of_range)

    @torch.inference_mode()
    def assess(
        self,
        logits: Tensor,
        novelty: Array | None,
        calibration: Calibration | None = None,
        least_doubt: Array | None = None,
    ) -> Assessment:
        """`ood_score` is the log-odds of novelty where the model has that evidence, and otherwise the entropy."""
        calibration = calibration or self.spec.calibration
        scaled = logits if calibration.temperature == 1 else logits / calibration.temperature
        beliefs, discount = self.network.head.mass_functions(scaled), calibration.discount
        if novelty is None or discount is None:
            beliefs = beliefs.discounted(least_doubt) if least_doubt is not None and least_doubt.any() else beliefs
            return Assessment(beliefs, beliefs.entropy.numpy())
        doubt = np.maximum(discount.doubt(novelty), 0 if least_doubt is None else least_doubt)
        return Assessment(beliefs.discounted(doubt), discount.log_odds(novelty))

    def flagged(self, assessment: Assessment) -> Array:
        threshold = self.spec.calibration.flag_above
        return assessment.ood_score > (np.inf if threshold is None else threshold)

    def plausible(self, assessment: Assessment) -> Array:
        """Nodes by classes. The predicted class is always among the plausible ones."""
        beliefs = assessment.beliefs
        plausible: Array = beliefs.upper.numpy() >= self.spec.calibration.plausible_from
        plausible[np.arange(len(plausible)), beliefs.predicted.numpy()] = True
        return plausible
