"""Every detector by name, with the settings that `--select ood-val` searches. Importing this needs no torch."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from road_graphs.errors import RsgError, choose

if TYPE_CHECKING:
    from road_graphs.detectors.interface import Detector


class Method(NamedTuple):
    module: str
    function: str
    search: Mapping[str, tuple[float, float]]
    """Ranges of the function's settings, or of configuration keys. Whole-number ranges give whole numbers."""

    def load(self) -> "Detector":
        detector: Detector = getattr(import_module(f"road_graphs.detectors.{self.module}"), self.function)
        return detector


_TRAINING = {"learning_rate": (1e-3, 3e-2), "weight_decay": (1e-6, 1e-2), "dropout": (0.0, 0.7)}
_CREDAL = {"delta": (0.5, 1.0)}
_SPREADING = {"steps": (1, 16), "own_share": (0.1, 0.9)}
BASELINES = {
    "energy": Method("baselines.energy", "energy", {"temperature": (0.1, 100.0)}),
    "knn": Method("baselines.knn", "knn", {"k": (1, 100)}),
    "odin": Method("baselines.odin", "odin", {"temperature": (1.0, 1000.0), "epsilon": (1e-5, 1e-1)}),
    "mahalanobis": Method("baselines.mahalanobis", "mahalanobis", {"ridge": (1e-8, 1.0)}),
    "gnnsafe": Method("baselines.energy", "gnnsafe", _SPREADING),
    "jlde": Method("baselines.jlde", "jlde", {"k": (1, 50), "variance": (0.8, 0.999)}),
    "gebm": Method("baselines.gebm", "gebm", _SPREADING),
    "cagcn": Method("baselines.cagcn", "cagcn", {"decay": (1e-4, 1e-1)}),
    "credal-frozen": Method("baselines.credal", "credal_frozen", _CREDAL),
    "ensemble": Method("baselines.ensembles", "ensemble", {"members": (2, 10)}),
    "credal-ensemble": Method("baselines.ensembles", "credal_ensemble", {"members": (2, 10)}),
    "credal-final": Method("baselines.credal", "credal_final", _CREDAL | _TRAINING),
    "credal-lj": Method("baselines.credal", "credal_lj", _CREDAL | _TRAINING),
}
METHODS = {
    "vanilla": Method("baselines.softmax", "vanilla", _TRAINING),
    **BASELINES,
    "rsgnn-paper": Method("random_set", "rsgnn_paper", {"alpha": (1e-4, 1.0), "beta": (1e-4, 1.0)} | _TRAINING),
    "rsgnn": Method("random_set", "rsgnn", {"steps": (0, 20)}),
    "rsgnn-pool": Method("random_set", "rsgnn_pool", {"steps": (0, 20)}),
}


def method_names(wanted: Iterable[str], among: Iterable[str] = METHODS) -> list[str]:
    """In the order of `among`, which puts methods that share a network together."""
    names = list(among)
    chosen = {choose("model", name.replace("_", "-"), [*names, "all"]) for name in wanted}
    if not chosen:
        raise RsgError("No model is named. Name one, or all.")
    return [name for name in names if name in chosen or "all" in chosen]
