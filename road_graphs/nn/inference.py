"""A trained network's outputs, by the quickest way that its device allows."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from road_graphs.jit import kernel_threads
from road_graphs.nn.batches import Batch
from road_graphs.nn.compiled import CompiledNetwork, can_compile
from road_graphs.nn.network import Network


class Inference:
    def __init__(self, network: Network) -> None:
        self._network = network.eval()
        self._compiled = CompiledNetwork(network) if can_compile(network) else None

    def __call__(self, batches: Iterable[Batch]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each batch's embeddings and logits, on the CPU."""
        if self._compiled is None:
            yield from map(self._with_torch, batches)
            return
        with kernel_threads() as threads:
            for batch in batches:
                embeddings, logits = self._compiled.outputs(batch, threads)
                yield torch.from_numpy(embeddings), torch.from_numpy(logits)

    @torch.no_grad()
    def _with_torch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        batch = batch.to(self._network.device)
        layers = self._network.encoder(batch.x, batch.adjacencies)
        return layers[-1].cpu(), self._network.read_out(layers).cpu()
