"""Uncertainty-aware scene graphs for autonomous driving. docs/api.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from road_graphs.errors import RsgError
from road_graphs.version import __version__

# Each name is imported on first use: torch takes seconds to load, and building graphs does not need it.
_MODULE_OF = {
    "Adjacency": "nn.adjacency",
    "BeliefHead": "nn.heads",
    "BeliefLoss": "belief.loss",
    "ClassDensity": "detectors.class_density",
    "DaskExecutor": "executors",
    "Discount": "belief.discounting",
    "FocalSets": "belief.focal_sets",
    "FusedGATv2Conv": "nn.gatv2",
    "IngestOptions": "storage.tracks",
    "LiveScorer": "driving.live",
    "LocalExecutor": "executors",
    "MassFunctions": "belief.masses",
    "NearestNeighbours": "detectors.neighbours",
    "benchmark": "workflows.benchmarking",
    "build_graphs": "workflows.building",
    "classification_metrics": "evaluation.metrics",
    "detection_metrics": "evaluation.metrics",
    "evaluate": "workflows.evaluating",
    "ingest": "sources.ingest",
    "load_graphs": "graphs.dataset",
    "load_run": "driving.runs",
    "predict": "workflows.predicting",
    "regress": "evaluation.regression",
    "write_report": "report.page",
    "run_recipe": "workflows.recipes",
    "sweep": "workflows.sweeps",
    "synthesise": "sources.synthetic.synthesise",
    "train": "workflows.training",
}
__all__ = ["RsgError", "__version__", *_MODULE_OF]

if TYPE_CHECKING:
    from road_graphs.belief.discounting import Discount as Discount
    from road_graphs.belief.focal_sets import FocalSets as FocalSets
    from road_graphs.belief.loss import BeliefLoss as BeliefLoss
    from road_graphs.belief.masses import MassFunctions as MassFunctions
    from road_graphs.detectors.class_density import ClassDensity as ClassDensity
    from road_graphs.detectors.neighbours import NearestNeighbours as NearestNeighbours
    from road_graphs.driving.live import LiveScorer as LiveScorer
    from road_graphs.driving.runs import load_run as load_run
    from road_graphs.evaluation.metrics import classification_metrics as classification_metrics
    from road_graphs.evaluation.metrics import detection_metrics as detection_metrics
    from road_graphs.evaluation.regression import regress as regress
    from road_graphs.executors import DaskExecutor as DaskExecutor
    from road_graphs.executors import LocalExecutor as LocalExecutor
    from road_graphs.graphs.dataset import load_graphs as load_graphs
    from road_graphs.nn.adjacency import Adjacency as Adjacency
    from road_graphs.nn.gatv2 import FusedGATv2Conv as FusedGATv2Conv
    from road_graphs.nn.heads import BeliefHead as BeliefHead
    from road_graphs.report.page import write_report as write_report
    from road_graphs.sources.ingest import ingest as ingest
    from road_graphs.sources.synthetic.synthesise import synthesise as synthesise
    from road_graphs.storage.tracks import IngestOptions as IngestOptions
    from road_graphs.workflows.benchmarking import benchmark as benchmark
    from road_graphs.workflows.building import build_graphs as build_graphs
    from road_graphs.workflows.evaluating import evaluate as evaluate
    from road_graphs.workflows.predicting import predict as predict
    from road_graphs.workflows.recipes import run_recipe as run_recipe
    from road_graphs.workflows.sweeps import sweep as sweep
    from road_graphs.workflows.training import train as train
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
