"""The one trainer, for every model and dataset."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from road_graphs.errors import RsgError
from road_graphs.jit import kernel_threads
from road_graphs.nn.batches import Batch
from road_graphs.nn.compiled import CompiledGradient, can_compile
from road_graphs.progress import progress_bar
from road_graphs.storage.fingerprints import value_digest
from road_graphs.training.adam import Adam
from road_graphs.training.checkpoints import Progress, load_checkpoint, save_checkpoint
from road_graphs.training.config import Config
from road_graphs.training.devices import rank_and_world
from road_graphs.training.history import Epoch


class Batches(Protocol):
    def __len__(self) -> int:
        """Steps in an epoch."""

    def epoch(self, rng: np.random.Generator) -> Iterable[Batch]: ...


@dataclass(frozen=True)
class Job:
    """One network's training. Its name and seed fix every random draw, whatever ran before it."""

    name: str
    seed: int
    device: torch.device
    checkpoints: Path | None = None

    def part(self, name: str) -> "Job":
        return replace(self, name=f"{self.name} {name}")

    def seed_for(self, *purpose: object) -> int:
        return int(value_digest(self.name, self.seed, *purpose), 16) % 2**31

    @contextmanager
    def seeded(self, *purpose: object) -> Iterator[None]:
        """Seed torch for a block, leaving the caller's random state as it was."""
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            seed = self.seed_for(*purpose)
            torch.default_generator.manual_seed(seed)
            if self.device.type == "cuda":
                torch.cuda.manual_seed(seed)
            yield


def fit(
    model: nn.Module, batches: Batches, config: Config, job: Job, validate: Callable[[], float] | None = None
) -> list[Epoch]:
    """Train a model whose `forward(batch)` is its loss, and leave it in evaluation mode.

    With `config.patience`, it stops when `validate` has not improved for that long, and keeps the best weights.
    """
    model.to(job.device)
    rank, world = rank_and_world()
    optimiser = Adam(model.parameters(), config.weight_decay)
    checkpoint = job.checkpoints and job.checkpoints / job.name.replace(" ", "-")
    progress = load_checkpoint(checkpoint, model, optimiser) if checkpoint and checkpoint.exists() else Progress()
    differentiate = _differentiator(model, optimiser, job.device)
    steps = max(1, len(batches))
    epochs = config.epochs_for(steps)
    with progress_bar(job.name, (epochs - len(progress.history)) * steps) as advance:
        while len(progress.history) < epochs and not _out_of_patience(progress.history, config.patience):
            epoch, losses = len(progress.history), []
            model.train()
            with job.seeded(epoch, rank), kernel_threads() as threads:
                for step, batch in enumerate(batches.epoch(np.random.default_rng(job.seed_for(epoch)))):
                    losses.append(differentiate(batch, threads))
                    optimiser.step(_learning_rate(config, (epoch + step / steps) / epochs))
                    advance()
            total = torch.as_tensor(sum(losses), dtype=torch.float32, device=job.device)
            if world > 1:
                torch.distributed.all_reduce(total)
            if not total.isfinite():
                raise RsgError(
                    f"Training diverged in epoch {epoch + 1}. Lower learning_rate, or check the features' scale."
                )
            model.eval()
            with torch.no_grad():
                progress.history.append(Epoch(float(total) / steps / world, validate() if validate else None))
            if config.patience and validate and _best_epoch(progress.history) == epoch:
                progress.best_weights = {name: value.clone() for name, value in model.state_dict().items()}
            if checkpoint and rank == 0:
                save_checkpoint(checkpoint, model, optimiser, progress)
    if progress.best_weights:
        model.load_state_dict(progress.best_weights)
    model.eval()
    return progress.history


def _differentiator(model: nn.Module, optimiser: Adam, device: torch.device) -> Callable[[Batch, int], Any]:
    """A function that gives the optimiser a batch's gradient, and returns the loss."""
    is_parallel = rank_and_world()[1] > 1
    if not is_parallel and can_compile(model):
        return CompiledGradient(model, optimiser.gradient_of)
    wrapped = DistributedDataParallel(model) if is_parallel else model

    def by_autograd(batch: Batch, _: int) -> Any:
        loss = wrapped(batch.to(device))
        loss.backward()
        optimiser.take_gradients()
        return loss.detach()

    return by_autograd


def _learning_rate(config: Config, share_done: float) -> float:
    return config.learning_rate * ((1 + math.cos(math.pi * share_done)) / 2 if config.cosine_decay else 1)


def _best_epoch(history: list[Epoch]) -> int:
    return int(np.argmin([epoch.validation_error or 0.0 for epoch in history]))


def _out_of_patience(history: list[Epoch], patience: int) -> bool:
    if not patience or not history or history[-1].validation_error is None:
        return False
    return len(history) - 1 - _best_epoch(history) >= patience
