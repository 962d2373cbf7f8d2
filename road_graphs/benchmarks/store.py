"""Benchmarks parsed once and kept in the workspace, where every worker loads them quickly."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
import xxhash

from road_graphs.benchmarks.catalogue import BENCHMARKS, Benchmark
from road_graphs.benchmarks.downloads import download
from road_graphs.benchmarks.graphs import NodeGraph
from road_graphs.benchmarks.readers import read_npz
from road_graphs.errors import RsgError, choose, listing
from road_graphs.storage.fingerprints import remembered_digest, value_digest
from road_graphs.storage.manifests import Manifest
from road_graphs.storage.publishing import publish
from road_graphs.storage.workspace import Workspace

_GRAPH_FILE = "graph.safetensors"
_SAMPLED_ABOVE_NODES = 100_000
SYNTHETIC_MARKER = "SYNTHETIC"
"""A file of this name beside the raw files marks them as generated."""


class BenchmarkManifest(Manifest, kw_only=True):
    KIND = "benchmark graph"
    MADE_BY = "`rsg benchmark`"

    name: str
    nodes: int
    classes: list[int]
    synthetic: bool


@dataclass(frozen=True)
class StoredGraph:
    folder: Path
    manifest: BenchmarkManifest
    held_out: list[int] | None
    """The paper's choice, if it made one."""
    sampled: bool

    def load(self) -> NodeGraph:
        return NodeGraph.from_arrays(safetensors.numpy.load_file(self.folder / _GRAPH_FILE))


def store_benchmark(dataset: Any, root: Path, workspace: Workspace) -> StoredGraph:
    """`dataset` is a benchmark's name, the path of a .npz file, or a PyG `Data`."""
    if hasattr(dataset, "edge_index"):
        graph = NodeGraph.from_pyg("The Data object", dataset)
        digests = [f"{name}{a.shape}{xxhash.xxh3_64_hexdigest(a.data)}" for name, a in graph.arrays().items()]
        name, synthetic = getattr(dataset, "name", "custom"), bool(getattr(dataset, "synthetic", False))
        return _store(str(name), digests, synthetic, lambda: graph, None, workspace)
    if str(dataset).lower().endswith(".npz"):
        benchmark, name, files = None, Path(dataset).stem, [Path(dataset)]
        if not files[0].is_file():
            raise RsgError(f"{dataset} is not a file. Check the path.")
    else:
        name = choose("benchmark", str(dataset).replace("_", "-"), BENCHMARKS)
        benchmark = BENCHMARKS[name]
        files = _raw_files(benchmark, root)

    def read() -> NodeGraph:
        try:
            return (benchmark.read if benchmark else read_npz)(files[0] if len(files) == 1 else files[0].parent)
        except (RsgError, MemoryError):
            raise
        except Exception as error:  # Each parser has its own errors for a damaged file.
            raise RsgError(
                f"Could not read {listing(file.name for file in files)} in {files[0].parent} "
                f"({type(error).__name__}: {error}). One is cut short, a web page or of another format. "
                "Replace it, or delete it to download it again."
            ) from error

    digests = [remembered_digest(file, workspace.fingerprints) for file in files]
    return _store(name, digests, (files[0].parent / SYNTHETIC_MARKER).exists(), read, benchmark, workspace)


def _raw_files(benchmark: Benchmark, root: Path) -> list[Path]:
    def present(folder: Path) -> dict[str, Path]:
        spellings = {name: (folder / name, folder / name.replace("_", "-")) for name in benchmark.urls}
        return {name: path for name, paths in spellings.items() for path in reversed(paths) if path.is_file()}

    folder = max((root / name for name in benchmark.folders), key=lambda folder: len(present(folder)))
    if missing := {name: url for name, url in benchmark.urls.items() if name not in present(folder)}:
        download(missing, folder)
    return list(present(folder).values())


def _store(
    name: str,
    digests: object,
    synthetic: bool,
    read: Callable[[], NodeGraph],
    benchmark: Benchmark | None,
    workspace: Workspace,
) -> StoredGraph:
    fingerprint = value_digest(BenchmarkManifest.VERSION, name, digests, synthetic)

    def write(staging: Path) -> BenchmarkManifest:
        graph = read()
        (staging / _GRAPH_FILE).write_bytes(safetensors.numpy.save(graph.arrays()))
        classes = sorted(set(graph.y.tolist()) - {-1})
        return BenchmarkManifest(
            fingerprint=fingerprint, name=name, nodes=len(graph.y), classes=classes, synthetic=synthetic
        )

    folder = (workspace.root / "benchmarks" / fingerprint).resolve()
    manifest, _ = publish(folder, BenchmarkManifest, fingerprint, write)
    if benchmark is None:
        return StoredGraph(folder, manifest, None, manifest.nodes > _SAMPLED_ABOVE_NODES)
    return StoredGraph(folder, manifest, list(range(benchmark.held_out)), benchmark.sampled)
