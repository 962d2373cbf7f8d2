"""The first stage: raw annotations to tracks."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import msgspec
import pyarrow as pa

from road_graphs.errors import RsgError, choose, listing
from road_graphs.executors import Executor, LocalExecutor
from road_graphs.sources.nuscenes.source import NuScenesSource, convert
from road_graphs.sources.nuscenes.tables import LiveTables
from road_graphs.sources.road import ROAD, ROAD_WAYMO
from road_graphs.sources.table.source import TableSource
from road_graphs.storage.fingerprints import bytes_digest, remembered_digest, value_digest
from road_graphs.storage.publishing import publish
from road_graphs.storage.tracks import Description, IngestOptions, PartWriter, Tracks, TracksManifest
from road_graphs.storage.workspace import PathLike, Workspace

log = logging.getLogger(__name__)


class Source(Protocol):
    @property
    def where_to_get(self) -> str: ...

    @property
    def options(self) -> tuple[str, ...]:
        """The fields of `IngestOptions` that it heeds."""

    def files(self, path: Path, /) -> list[Path]:
        """The files to read at `path`, which exists; none if the dataset is not there."""

    def read(
        self, files: list[Path], options: IngestOptions, writer: PartWriter, executor: Executor, /
    ) -> Description: ...


SOURCES: dict[str, Source] = {
    "road": ROAD,
    "road-waymo": ROAD_WAYMO,
    "nuscenes": NuScenesSource(),
    "table": TableSource(),
}


def ingest(
    dataset: str,
    source: Any = None,
    *,
    options: IngestOptions | None = None,
    data: PathLike | None = None,
    executor: Executor | None = None,
) -> Tracks:
    """Read a dataset into the workspace's tracks, or reuse them if it is unchanged.

    `source` is a path (default: `raw/<dataset>` in the workspace) or, for nuScenes, a devkit `NuScenes`.
    """
    dataset, workspace = choose("dataset", dataset, SOURCES), Workspace(data)
    reader, chosen = SOURCES[dataset], _checked(dataset, options or IngestOptions())
    read: Callable[[PartWriter], Description]
    if dataset == "nuscenes" and hasattr(source, "sample_annotation"):
        live = LiveTables(source)
        origin, digests = None, [_table_digest(table) for table in live.tables.values()]
        read = lambda writer: convert(live, chosen, writer)  # noqa: E731
    else:
        path = Path(source) if source is not None else workspace.raw / dataset
        files = source_files(dataset, path)
        if not files:
            raise RsgError(_missing_dataset(dataset, path, workspace))
        origin, digests = str(path.resolve()), [remembered_digest(f, workspace.fingerprints) for f in files]
        read = lambda writer: reader.read(files, chosen, writer, executor or LocalExecutor())  # noqa: E731
    detections = chosen.detections and remembered_digest(Path(chosen.detections), workspace.fingerprints)
    portable = msgspec.structs.replace(chosen, detections=detections)
    fingerprint = value_digest(TracksManifest.VERSION, dataset, digests, portable)

    def write(staging: Path) -> TracksManifest:
        content = read(PartWriter(staging, fingerprint))
        return TracksManifest(fingerprint=fingerprint, dataset=dataset, source=origin, options=chosen, content=content)

    folder = workspace.tracks / f"{dataset}-{fingerprint[:8]}"
    manifest, reused = publish(folder, TracksManifest, fingerprint, write)
    manifest.source, manifest.options = origin, chosen  # The same content may have moved since.
    mark = " (SYNTHETIC data)" if manifest.content.synthetic else ""
    log.info("%s tracks %s from %s%s", "Reusing" if reused else "Wrote", folder, origin or "the devkit", mark)
    return Tracks(folder, manifest)


def source_files(dataset: str, path: Path) -> list[Path]:
    return SOURCES[dataset].files(path) if path.exists() else []


def _checked(dataset: str, options: IngestOptions) -> IngestOptions:
    if foreign := set(msgspec.to_builtins(options)) - set(SOURCES[dataset].options):
        flags = listing(f"--{name.replace('_', '-')}" for name in sorted(foreign))
        raise RsgError(f"{flags} does not apply to --dataset {dataset}. Leave it out.")
    if options.detections is None:
        return options
    if not Path(options.detections).is_file():
        raise RsgError(f"{options.detections} is not a file. Pass a submission's JSON file as --detections.")
    return msgspec.structs.replace(options, detections=str(Path(options.detections).resolve()))


def _missing_dataset(dataset: str, path: Path, workspace: Workspace) -> str:
    home = workspace.raw / dataset
    trial = "" if dataset == "table" else f" To try it on synthetic data: rsg synth --dataset {dataset} --out {home}"
    return (
        f"No {dataset} data at {path}. Get {SOURCES[dataset].where_to_get}, then put it in {home} "
        f"or name it with --source.{trial}"
    )


def _table_digest(table: pa.Table) -> str:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes_digest(sink.getvalue())
