"""The trainer's state after an epoch, in one checksummed safetensors file."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from torch import Tensor, nn

from road_graphs.errors import RsgError
from road_graphs.storage.fingerprints import bytes_digest
from road_graphs.storage.publishing import atomic_file
from road_graphs.training.adam import Adam
from road_graphs.training.config import Epoch


@dataclass
class Progress:
    history: list[Epoch] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def save_checkpoint(path: Path, model: nn.Module, optimiser: Adam, progress: Progress) -> None:
    history = torch.frombuffer(bytearray(msgspec.json.encode(progress.history)), dtype=torch.uint8)
    groups = {"model": model.state_dict(), "best": progress.best_weights, "progress": {"history": history}}
    groups["adam"] = optimiser.state()
    content = safetensors.torch.save(
        {
            f"{group}/{name}": tensor.detach().clone().contiguous()
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }
    )
    with atomic_file(path) as partial:
        partial.write_bytes(bytes_digest(content).encode() + b"\n" + content)


def load_checkpoint(path: Path, model: nn.Module, optimiser: Adam) -> Progress:
    digest, _, content = path.read_bytes().partition(b"\n")
    if digest != bytes_digest(content).encode():
        raise RsgError(f"{path} is damaged (its checksum differs). Train again without --resume.")
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in safetensors.torch.load(content).items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    model.load_state_dict(groups["model"])
    for name, tensor in optimiser.state().items():
        tensor.copy_(groups["adam"][name])
    history = msgspec.json.decode(groups["progress"]["history"].numpy().tobytes(), type=list[Epoch])
    return Progress(history, groups.get("best", {}))
