"""What a source is given, and what it must offer."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from road_graphs.executors import Executor
from road_graphs.sources.files import Found
from road_graphs.storage.tracks import Description, IngestOptions, PartWriter


@dataclass(frozen=True)
class Reading:
    where: str
    files: Mapping[str, Path]
    detection_files: Mapping[str, Path]
    options: IngestOptions
    writer: PartWriter
    executor: Executor


class Source(Protocol):
    @property
    def where_to_get(self) -> str: ...

    @property
    def options(self) -> tuple[str, ...]:
        """The fields of `IngestOptions` that it heeds, beyond those for detections and the class map."""

    def files(self, path: Path, /) -> Found:
        """The files to read at `path`, which exists; none if the dataset is not there."""

    def detection_files(self, path: Path, /) -> Found: ...

    def read(self, reading: Reading, /) -> Description: ...
