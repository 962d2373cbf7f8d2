"""An encoder and a head."""

import torch
from torch import Tensor, nn

from road_graphs.nn.batches import Batch
from road_graphs.nn.encoder import Encoder, OwnEncoder
from road_graphs.nn.heads import Head


class Network(nn.Module):
    def __init__(self, encoder: Encoder | OwnEncoder, head: Head) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def read_out(self, layers: list[Tensor]) -> Tensor:
        """Logits, for the last layer's nodes."""
        logits: Tensor = self.head(layers[-1])
        return logits

    def logits(self, batch: Batch) -> Tensor:
        return self.read_out(self.encoder(batch.x, batch.adjacencies))

    def forward(self, batch: Batch) -> Tensor:
        """The loss, which is what the trainer asks of any model."""
        return self.head.loss(self.logits(batch), batch.y, batch.weights)
