"""RS-GNN as people usually write it, on PyG's `GATv2Conv`. It loads the package's weights, and shares no code."""

import torch
from torch import nn
from torch.nn import functional
from torch_geometric.nn import GATv2Conv


class ReferenceRSGNN(nn.Module):
    def __init__(self, features, classes, focal_sets, head_size=128, hidden=128, heads=4, dropout=0.2, skip=False):
        super().__init__()
        # The graphs come with their self-loops, so PyG need not spend time adding them.
        self.first = GATv2Conv(features, head_size, heads, add_self_loops=False, residual=skip)
        self.second = GATv2Conv(heads * head_size, hidden, add_self_loops=False, residual=skip)
        self.hidden, self.output = nn.Linear(hidden, hidden), nn.Linear(hidden, len(focal_sets))
        self.dropout, self.classes = dropout, classes
        sets = [set(members) for members in focal_sets]
        self.register_buffer("member", torch.tensor([[float(c in s) for c in range(classes)] for s in sets]))
        self.register_buffer("moebius", torch.tensor([[float(a <= b) for b in sets] for a in sets]).inverse().round())

    def load_network(self, network):
        ours = (*network.encoder.layers, network.head.hidden, network.head.output)
        for mine, theirs in zip((self.first, self.second, self.hidden, self.output), ours, strict=True):
            mine.load_state_dict(theirs.state_dict())
        return self

    def forward(self, x, edge_index):
        x = functional.dropout(self.first(x, edge_index).relu(), self.dropout, self.training)
        return self.output(self.hidden(self.second(x, edge_index).relu()).relu())

    def loss(self, logits, y, alpha=1e-3, beta=1e-3):
        masses = logits.sigmoid() @ self.moebius
        fit = functional.binary_cross_entropy_with_logits(logits, self.member.T[y], reduction="none").sum(1)
        return (fit + alpha * (-masses).relu().sum(1) + beta * (masses.sum(1) - 1).relu()).mean()

    def scores(self, logits):
        masses = (logits.sigmoid() @ self.moebius).clamp(min=0)
        total = masses.sum(1, keepdim=True)
        ignorance, masses = (1 - total).clamp(min=0), masses / total.clamp(min=1)
        probabilities = masses @ (self.member / self.member.sum(1, keepdim=True)) + ignorance / self.classes
        predicted = probabilities.argmax(1, keepdim=True)
        lower, upper = masses[:, : self.classes], masses @ self.member + ignorance
        return {
            "probabilities": probabilities,
            "entropy": torch.special.entr(probabilities).sum(1),
            "lower": lower,
            "upper": upper,
            "width": (upper - lower).gather(1, predicted)[:, 0],
            "ignorance": ignorance[:, 0],
        }
