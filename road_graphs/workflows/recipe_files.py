"""The recipe format. docs/recipes.md describes it."""

import os
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from road_graphs.errors import RsgError, choose
from road_graphs.sources.ingest import SOURCES
from road_graphs.storage.toml_files import read_toml
from road_graphs.storage.tracks import IngestOptions
from road_graphs.training.config import Config


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Synthetic(_Entry):
    scale: float = 1.0
    seed: int = 0


class GraphsEntry(IngestOptions, frozen=True, kw_only=True, forbid_unknown_fields=True):
    dataset: str
    source: str | None = None
    synthetic: Synthetic | None = None
    synthetic_if_missing: Synthetic | None = None
    window: int | None = None
    stride: int | None = None
    step: int | None = None
    view: str | None = None
    fold: str | int | None = None


class DrivingEntry(_Entry):
    setting: str
    graphs: str
    ood_graphs: str | None = None
    models: list[str] = msgspec.field(default_factory=lambda: ["vanilla", "rsgnn"])
    presets: list[str] = msgspec.field(default_factory=lambda: ["paper", "default"])
    ood_classes: list[str] | None = None
    hold_out_in_turn: list[str] = []
    cv: bool = False
    folds: int | None = None
    seeds: int | None = None
    variant: str = ""
    config: dict[str, Any] = {}


class BenchmarkEntry(_Entry):
    datasets: list[str]
    models: list[str]
    root: str | None = None
    ood_classes: list[int] | None = None
    select: str = "known-val"
    trials: int = 20
    seeds: int | None = None
    variant: str = ""
    config: dict[str, Any] = {}


class Recipe(_Entry):
    title: str = ""
    seeds: int = 1
    graphs: dict[str, GraphsEntry] = {}
    driving: list[DrivingEntry] = []
    benchmark: list[BenchmarkEntry] = []


def read_recipe(path: Path) -> Recipe:
    try:
        recipe = msgspec.convert(read_toml(path), Recipe)
    except msgspec.ValidationError as error:
        raise RsgError(f"{path} is not a recipe: {error}. See docs/recipes.md.") from error
    if not (recipe.graphs or recipe.benchmark):
        raise RsgError(f"{path} names nothing to run. Add [graphs.NAME] or [[benchmark]]; see docs/recipes.md.")
    for name, graphs in recipe.graphs.items():
        recipe.graphs[name] = msgspec.structs.replace(graphs, dataset=choose("dataset", graphs.dataset, SOURCES))
    for config in [*(entry.config for entry in recipe.driving), *(entry.config for entry in recipe.benchmark)]:
        Config().updated(config, path)
    return recipe


def expanded_path(text: str, recipe: Path) -> Path:
    """With environment variables filled in. A relative path written in the recipe starts at its folder."""
    try:
        path = Path(Template(text).substitute(os.environ)).expanduser()
    except (KeyError, ValueError) as error:
        raise RsgError(f"{recipe}: cannot fill in {text!r} ({error}). Set that environment variable.") from error
    return path if text.startswith("$") else recipe.parent / path
