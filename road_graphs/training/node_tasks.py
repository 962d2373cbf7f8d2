"""Learning on the nodes of one graph. A task holds no held-out label, and no split of an unlabelled node."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from road_graphs.arrays import Array
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.batches import Batch, Neighbourhoods
from road_graphs.nn.encoder import Encoder
from road_graphs.nn.heads import Head
from road_graphs.nn.sparse import Features, dense, take_rows

_NODES_PER_CHUNK = 65_536
_VALIDATION_NODES = 10_000


@dataclass(frozen=True)
class Labelled:
    nodes: Array
    y: Array


@dataclass(frozen=True)
class NodeTask:
    x: Features
    graph: Adjacency
    """With one self-loop for each node."""
    classes: int
    train: Labelled
    val: Labelled
    batch_size: int = 0
    """0 trains on all nodes at each step."""
    fan_out: int = 0
    given_edges: Array | None = None
    """The edges as shipped, if `graph` has added their reverses."""

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods(self.graph)

    def batch(self, labelled: Labelled, rows: Array | slice = slice(None), seed: int = 0) -> Batch:
        nodes, adjacencies = self.neighbourhoods.around(labelled.nodes[rows], fan_out=self.fan_out, seed=seed)
        return Batch(take_rows(self.x, nodes), adjacencies, torch.from_numpy(labelled.y[rows]))

    @cached_property
    def whole_batch(self) -> Batch:
        return self.batch(self.train)

    @property
    def validation_rows(self) -> Array:
        """All of `val`, or an even sample of a large one."""
        return np.arange(0, len(self.val.y), len(self.val.y) // _VALIDATION_NODES + 1)

    @cached_property
    def validation_batches(self) -> list[Batch]:
        """Fixed, so that epochs compare."""
        rows = self.validation_rows
        return [self.batch(self.val, part) for part in np.array_split(rows, self._steps(len(rows)))]

    def validation_error(self, logits_of: Callable[[Batch], Tensor], head: Head, device: torch.device) -> float:
        """The error rate, with ties broken by the loss. The loss alone turns upward long before accuracy peaks."""
        logits = torch.cat([logits_of(batch.to(device)) for batch in self.validation_batches])
        y = torch.from_numpy(self.val.y[self.validation_rows]).to(device)
        return float((head.predicted(logits) != y).sum() + head.loss(logits, y).double().atan() / 2) / len(y)

    def training_batches(self) -> "SampledBatches | OneBatch":
        return SampledBatches(self, self._steps(len(self.train.y))) if self.batch_size else OneBatch(self.whole_batch)

    @torch.no_grad()
    def embed(self, encoder: Encoder, edges: bool = True) -> list[Tensor]:
        """Every node's output of each layer, on the CPU: layer by layer, with all neighbours."""
        device, x, outputs = next(encoder.parameters()).device, self.x, []
        for index, width in enumerate(encoder.widths):
            out = torch.empty(len(self), width)
            for start in range(0, len(self), _NODES_PER_CHUNK):
                chunk = np.arange(start, min(start + _NODES_PER_CHUNK, len(self)))
                nodes, adjacency = chunk, Adjacency.loops_only(len(chunk))
                if edges:
                    nodes, (adjacency,) = self.neighbourhoods.around(chunk, hops=1)
                rows = take_rows(x, nodes)
                rows = rows if device.type == "cpu" else dense(rows).to(device)
                out[start : start + len(chunk)] = encoder.layer(index, rows, adjacency).cpu()
            outputs.append(x := out)
        return outputs

    def _steps(self, nodes: int) -> int:
        return math.ceil(nodes / self.batch_size) if self.batch_size else 1


@dataclass(frozen=True)
class OneBatch:
    batch: Batch

    def __len__(self) -> int:
        return 1

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        yield self.batch


@dataclass(frozen=True)
class SampledBatches:
    task: NodeTask
    steps: int

    def __len__(self) -> int:
        return self.steps

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        for rows in np.array_split(rng.permutation(len(self.task.train.y)), self.steps):
            yield self.task.batch(self.task.train, rows, int(rng.integers(2**31)))
