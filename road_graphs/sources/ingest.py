"""The first stage: raw annotations to tracks."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from road_graphs.errors import RsgError, choose, listing
from road_graphs.executors import Executor, LocalExecutor
from road_graphs.sources.av2 import Av2Source
from road_graphs.sources.bdd100k import Bdd100kSource
from road_graphs.sources.files import NOTHING, Found
from road_graphs.sources.interface import Reading, Source
from road_graphs.sources.kitti import KittiSource
from road_graphs.sources.mot import MotSource
from road_graphs.sources.nuscenes.source import NuScenesSource, convert
from road_graphs.sources.nuscenes.tables import LiveTables
from road_graphs.sources.road import ROAD, ROAD_WAYMO
from road_graphs.sources.table.source import TableSource
from road_graphs.storage.fingerprints import bytes_digest, code_digest, remembered_digest, value_digest
from road_graphs.storage.manifests import mark_latest
from road_graphs.storage.publishing import publish
from road_graphs.storage.tracks import Description, IngestOptions, PartWriter, Tracks, TracksManifest
from road_graphs.storage.workspace import PathLike, Workspace

log = logging.getLogger(__name__)
SOURCES: dict[str, Source] = {
    "road": ROAD,
    "road-waymo": ROAD_WAYMO,
    "nuscenes": NuScenesSource(),
    "kitti": KittiSource(),
    "av2": Av2Source(),
    "bdd100k": Bdd100kSource(),
    "mot": MotSource(),
    "table": TableSource(),
}
_SHARED_OPTIONS = ("detections", "min_score", "class_map", "known_roles")
_SYNTHESISED = ("road", "road-waymo", "nuscenes")


def ingest(
    dataset: str,
    source: Any = None,
    *,
    options: IngestOptions | None = None,
    data: PathLike | None = None,
    executor: Executor | None = None,
) -> Tracks:
    """Read a dataset into the workspace's tracks, or reuse them if it is unchanged. They become its latest.

    Args:
        dataset: The format: road, road-waymo, nuscenes, kitti, av2, bdd100k, mot or table.
        source: A path, by default `raw/<dataset>` in the workspace; or for nuScenes, a devkit `NuScenes`.
        options: Detections, a class map, or what a table's columns mean.
        data: The workspace, by default `$RSG_DATA` or `./data`.
        executor: Where to run, by default on every local core.
    """
    tracks = read_tracks(dataset, source, options, Workspace(data), executor)
    mark_latest(tracks.folder / TracksManifest.FILE)
    return tracks


def read_tracks(
    dataset: str, source: Any, options: IngestOptions | None, workspace: Workspace, executor: Executor | None
) -> Tracks:
    dataset = choose("dataset", dataset, SOURCES)
    reader, chosen = SOURCES[dataset], _checked(dataset, options or IngestOptions())
    read: Callable[[Reading], Description] = reader.read
    origin, found, detected = None, NOTHING, _detection_files(dataset, chosen.detections)
    if dataset == "nuscenes" and hasattr(source, "sample_annotation"):
        live = LiveTables(source)
        read = partial(convert, {"": lambda: live})
        digests = {name: _table_digest(table) for name, table in live.tables.items()}
    else:
        path = Path(source) if source is not None else workspace.raw / dataset
        origin, found = str(path.resolve()), source_files(dataset, path)
        if not found.files:
            raise RsgError(_missing_dataset(dataset, path, workspace, found))
        digests = _digests(found, workspace)
    if passed_over := [*found.passed_over, *detected.passed_over]:
        log.warning("Not read as %s data: %s", dataset, listing(passed_over, 10))
    portable = msgspec.structs.replace(chosen, detections=None)
    data_fingerprint = value_digest(dataset, digests, _digests(detected, workspace), portable)
    fingerprint = value_digest(data_fingerprint, code_digest("sources"))

    def write(staging: Path) -> TracksManifest:
        files, detections = ({name: file.resolve() for name, file in one.files.items()} for one in (found, detected))
        writer, where = PartWriter(staging, fingerprint), origin or "the devkit's tables"
        content = read(Reading(where, files, detections, chosen, writer, executor or LocalExecutor()))
        return TracksManifest(
            fingerprint=fingerprint,
            data_fingerprint=data_fingerprint,
            dataset=dataset,
            source=origin,
            options=chosen,
            content=content,
        )

    folder = workspace.place_for(f"tracks/{dataset}-{fingerprint[:8]}")
    manifest, reused = publish(folder, TracksManifest, fingerprint, write)
    pa.default_memory_pool().release_unused()  # Or the next stage's workers would each start with it.
    manifest.source, manifest.options = origin, chosen  # The same content may have moved since.
    mark = " (SYNTHETIC data)" if manifest.content.synthetic else ""
    log.info("%s tracks %s from %s%s", "Reusing" if reused else "Wrote", folder, origin or "the devkit", mark)
    return Tracks(folder, manifest)


def source_files(dataset: str, path: Path) -> Found:
    return SOURCES[dataset].files(path) if path.exists() else NOTHING


def input_files(tracks: TracksManifest) -> list[Path]:
    """The user's files that these tracks come from, as far as they are still there."""
    source, detections = tracks.source, tracks.options.detections
    found = source_files(tracks.dataset, Path(source)) if source else NOTHING
    detected = _detection_files(tracks.dataset, detections) if detections and Path(detections).exists() else NOTHING
    return [*found.files.values(), *detected.files.values()]


def _detection_files(dataset: str, path: str | None) -> Found:
    if path is None:
        return NOTHING
    found = SOURCES[dataset].detection_files(Path(path)) if Path(path).exists() else NOTHING
    if not found.files:
        raise RsgError(f"No {dataset} detections at {path}. See docs/sources.md for what --detections takes.")
    return found


def _digests(found: Found, workspace: Workspace) -> dict[str, str]:
    return {name: remembered_digest(file, workspace.fingerprints) for name, file in found.files.items()}


def _checked(dataset: str, options: IngestOptions) -> IngestOptions:
    detections = None if options.detections is None else str(Path(options.detections).resolve())
    known_roles = options.known_roles if "roles" in SOURCES[dataset].options else {}
    options = msgspec.structs.replace(options, detections=detections, known_roles=known_roles)
    if foreign := set(msgspec.to_builtins(options)) - {*_SHARED_OPTIONS, *SOURCES[dataset].options}:
        flags = listing(f"--{name.replace('_', '-')}" for name in sorted(foreign))
        raise RsgError(f"{flags} does not apply to --dataset {dataset}. Leave it out.")
    if options.fps is not None and not 0 < options.fps < np.inf:
        raise RsgError(f"--fps must be a positive number, not {options.fps}.")
    if options.min_score is not None and not np.isfinite(options.min_score):
        raise RsgError(f"--min-score must be a finite number, not {options.min_score}.")
    if options.image_size is not None and (len(options.image_size) != 2 or min(options.image_size) <= 0):
        raise RsgError(f"--image-size must be a positive width and height, not {options.image_size}.")
    return options


def _missing_dataset(dataset: str, path: Path, workspace: Workspace, found: Found) -> str:
    home = workspace.raw / dataset
    only = f" It has only {listing(found.passed_over, 3)}." if found.passed_over else ""
    trial = f" To try it on synthetic data: rsg synth --dataset {dataset} --out {home}" * (dataset in _SYNTHESISED)
    return (
        f"No {dataset} data at {path}.{only} Get {SOURCES[dataset].where_to_get}, then put it in {home} "
        f"or name it with --source.{trial}"
    )


def _table_digest(table: pa.Table) -> str:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes_digest(sink.getvalue())
