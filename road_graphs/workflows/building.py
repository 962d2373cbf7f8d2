"""Getting graphs: from raw data, from stored tracks, or from the latest build that suits."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from road_graphs.errors import RsgError, choose
from road_graphs.executors import Executor
from road_graphs.graphs.build import build_fingerprint, build_from_tracks
from road_graphs.graphs.options import GraphsManifest, graph_options
from road_graphs.graphs.shards import Graphs
from road_graphs.sources.ingest import SOURCES, read_tracks, source_files
from road_graphs.storage.manifests import mark_latest
from road_graphs.storage.publishing import write_file
from road_graphs.storage.tracks import IngestOptions, Tracks, TracksManifest
from road_graphs.storage.workspace import PathLike, Workspace

log = logging.getLogger(__name__)


def build_graphs(
    dataset: str,
    source: Any = None,
    *,
    window: int | None = None,
    stride: int | None = None,
    step: int | None = None,
    view: str | None = None,
    fold: str | int | None = None,
    format: str = "parquet",
    options: IngestOptions | None = None,
    out: PathLike | None = None,
    data: PathLike | None = None,
    executor: Executor | None = None,
) -> Graphs:
    """Build windowed graphs, ingesting first if needed. Options left out take the dataset's usual values.

    Args:
        dataset: The format, as for `ingest`.
        source: A path, tracks or a devkit `NuScenes`. Without it, this reads `raw/<dataset>` in the workspace, or
            failing that the dataset's latest tracks.
        window: Frames in a graph.
        stride: Frames between the starts of windows.
        step: Frames between a window's frames.
        view: `ego` for 3D boxes, or `camera` for image boxes.
        fold: ROAD's split: 1, 2, 3 or `paper`.
        format: `parquet` or `hdf5`.
        options: Detections, a class map, or what a table's columns mean.
        out: The folder to write, by default in the workspace's `graphs/`.
        data: The workspace, by default `$RSG_DATA` or `./data`.
        executor: Where to run, by default on every local core.
    """
    workspace = Workspace(data)
    tracks = find_tracks(dataset, source, options, workspace, executor)
    chosen = {"window": window, "stride": stride, "step": step, "view": view, "fold": fold, "format": format}
    graphs = build_in(workspace, tracks, chosen, out, executor)
    for folder in (graphs.folder, *[tracks.folder] * (tracks is not source)):
        mark_latest(folder / GraphsManifest.FILE)
    with suppress(OSError):  # A read-only workspace can still be used.
        write_file(_latest_note(graphs.manifest.dataset, workspace), os.fsencode(graphs.folder.resolve()))
    return graphs


def build_in(
    workspace: Workspace,
    tracks: Tracks,
    options: Mapping[str, Any],
    out: PathLike | None = None,
    executor: Executor | None = None,
) -> Graphs:
    chosen = graph_options(tracks.manifest, **options)
    name = f"{tracks.manifest.dataset}-{chosen.view}-w{chosen.window}-s{chosen.stride}-t{chosen.step}"
    folder = Path(out) if out else workspace.place_for(f"graphs/{name}-{build_fingerprint(tracks, chosen)[:8]}")
    return build_from_tracks(tracks, chosen, folder, executor)


def find_tracks(
    dataset: str, source: Any, options: IngestOptions | None, workspace: Workspace, executor: Executor | None
) -> Tracks:
    if isinstance(source, Tracks):
        return source
    dataset = choose("dataset", dataset, SOURCES)
    if source is None and not source_files(dataset, workspace.raw / dataset).files:
        for folder, manifest in TracksManifest.latest_first(workspace.tracks):
            if manifest.dataset == dataset and not manifest.options.detections:
                is_bare = options is None or options == IngestOptions(known_roles=options.known_roles)
                wanted = manifest.options if is_bare else options
                if _is_there(dataset, manifest.source):
                    return read_tracks(dataset, manifest.source, wanted, workspace, executor)
                if wanted == manifest.options:
                    log.info("Using tracks %s%s", folder, " (SYNTHETIC data)" * manifest.content.synthetic)
                    return Tracks(folder, manifest)
    return read_tracks(dataset, source, options, workspace, executor)


def latest_graphs(dataset: str, workspace: Workspace, *, view: str | None = None) -> Graphs:
    """The dataset's latest build of ground truth in this view, brought up to date with its source."""
    _say_if_passed_over(dataset, workspace, view)
    for folder, manifest in _builds(dataset, workspace):
        if view in (None, manifest.options.view):
            return with_options(Graphs(folder, manifest), workspace)
    return build_in(workspace, find_tracks(dataset, None, None, workspace, None), {"view": view})


def with_options(graphs: Graphs, workspace: Workspace, **changes: Any) -> Graphs:
    """A build like this one but for `changes`, from its source as that is today."""
    manifest = graphs.manifest
    wanted = msgspec.structs.asdict(manifest.options) | changes
    is_same = wanted == msgspec.structs.asdict(manifest.options)
    tracks: Tracks | None
    if _is_there(manifest.dataset, manifest.source):
        tracks = read_tracks(manifest.dataset, manifest.source, manifest.ingest_options, workspace.derived, None)
    elif is_same:
        log.info("Using graphs %s%s", graphs.folder, " (SYNTHETIC data)" * manifest.synthetic)
        return graphs
    else:
        stored = TracksManifest.latest_first(workspace.tracks)
        tracks = next((Tracks(f, m) for f, m in stored if m.data_fingerprint == manifest.tracks_fingerprint), None)
    if tracks is None:
        flags = " ".join(f"--{name} {value}" for name, value in changes.items())
        raise RsgError(f"This needs graphs like {graphs.folder} but with {flags}. Make them with `rsg build-graphs`.")
    return build_in(workspace.derived, tracks, wanted)


def _latest_note(dataset: str, workspace: Workspace) -> Path:
    """It names the folder that the user last built, which may be anywhere."""
    return workspace.graphs / f".latest-{dataset}"


def _say_if_passed_over(dataset: str, workspace: Workspace, view: str | None) -> None:
    note = _latest_note(dataset, workspace)
    folder = Path(os.fsdecode(note.read_bytes())) if note.is_file() else None
    if folder is None or (manifest := GraphsManifest.find(folder)) is None:
        return
    reasons = {
        "holds a detector's boxes": manifest.ingest_options.detections,
        f"is of the {manifest.options.view} view": view not in (None, manifest.options.view),
        "lies outside the workspace's graphs/": folder.parent != workspace.graphs.resolve(),
    }
    if reason := next((text for text, applies in reasons.items() if applies), None):
        log.warning("Passing over the latest %s build, which %s. To use it, name it: %s", dataset, reason, folder)


def _builds(dataset: str, workspace: Workspace) -> list[tuple[Path, GraphsManifest]]:
    return [
        (folder, manifest)
        for folder, manifest in GraphsManifest.latest_first(workspace.graphs)
        if manifest.dataset == dataset and not manifest.ingest_options.detections
    ]


def _is_there(dataset: str, source: str | None) -> bool:
    return source is not None and bool(source_files(dataset, Path(source)).files)
