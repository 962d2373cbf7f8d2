"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

if TYPE_CHECKING:
    from road_graphs.storage.tracks import IngestOptions


class DatasetName(StrEnum):
    road = "road"
    road_waymo = "road-waymo"
    nuscenes = "nuscenes"
    table = "table"


Dataset = Annotated[DatasetName, Option(case_sensitive=False, help="The format of the raw data.")]
Data = Annotated[
    Path | None, Option(envvar="RSG_DATA", metavar="DIR", help="The workspace.  [default: ./data]", show_envvar=True)
]
Source = Annotated[Path | None, Option(metavar="PATH", help="Raw data kept outside the workspace's raw/<dataset>.")]
Device = Annotated[str | None, Option(metavar="NAME", help="cpu, cuda or cuda:N.  [default: cuda if there is one]")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, not on local cores.")]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="Local processes.  [default: one for each core]")]
Detections = Annotated[
    Path | None, Option(metavar="FILE", help="nuScenes: read this detection or tracking submission's boxes.")
]
MinScore = Annotated[float | None, Option(help="nuScenes: leave out detections that score less.  [default: 0.3]")]
ClassMap = Annotated[
    str | None, Option(metavar="CATEGORY=CLASS,...", help="nuScenes: change the class map, here or in a TOML file.")
]
Columns = Annotated[str | None, Option(metavar="OURS=YOURS,...", help="Tables: your columns' names, as in track=id.")]
Features = Annotated[str | None, Option(metavar="NAME,...", help="Tables: the features.  [default: all numeric]")]
Fps = Annotated[float | None, Option(help="Tables: frame numbers a second, in place of a timestamp column.")]


def names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def ingest_options(
    detections: Path | None,
    min_score: float | None,
    class_map: str | None,
    columns: str | None,
    features: str | None,
    fps: float | None,
) -> "IngestOptions":
    from road_graphs.sources.nuscenes.classes import read_class_map
    from road_graphs.storage.tracks import IngestOptions

    is_file = class_map is not None and class_map.lower().endswith(".toml")
    return IngestOptions(
        detections=None if detections is None else str(detections),
        min_score=min_score,
        class_map=read_class_map(Path(str(class_map))) if is_file else _pairs(class_map, "--class-map"),
        columns=_pairs(columns, "--columns"),
        features=names(features),
        fps=fps,
    )


def _pairs(text: str | None, option: str) -> dict[str, str]:
    parts = [item.partition("=") for item in names(text)]
    for key, sign, _ in parts:
        if not sign:
            raise typer.BadParameter(f"{key!r} is not of the form NAME=NAME.", param_hint=option)
    return {key.strip(): value.strip() for key, _, value in parts}
