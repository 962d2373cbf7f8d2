"""Commands that make and show data."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import road_graphs
from road_graphs.cli import options as shared
from road_graphs.errors import RsgError


class SyntheticDataset(StrEnum):
    road = "road"
    road_waymo = "road-waymo"
    nuscenes = "nuscenes"


class View(StrEnum):
    ego = "ego"
    camera = "camera"
    table = "table"


class Format(StrEnum):
    parquet = "parquet"
    hdf5 = "hdf5"


def synth(
    dataset: Annotated[SyntheticDataset, Option(case_sensitive=False, help="The format to write.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder to write.  [default: the workspace's raw/<dataset>]")
    ] = None,
    scale: Annotated[float, Option(help="1 is the real dataset's size; at most 10.")] = 1.0,
    seed: Annotated[int, Option(help="The same seed gives the same files.")] = 0,
    data: shared.Data = None,
) -> None:
    """Write synthetic data in a real dataset's file format."""
    from road_graphs.storage.workspace import Workspace

    road_graphs.synthesise(dataset.value, out or Workspace(data).raw / dataset.value, scale=scale, seed=seed)


def ingest(
    dataset: shared.Dataset,
    source: shared.Source = None,
    detections: shared.Detections = None,
    min_score: shared.MinScore = None,
    class_map: shared.ClassMap = None,
    columns: shared.Columns = None,
    features: shared.Features = None,
    roles: shared.Roles = None,
    fps: shared.Fps = None,
    image_size: shared.ImageSize = None,
    data: shared.Data = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Read raw annotations into columnar tracks."""
    from road_graphs.cli.summaries import tracks_summary
    from road_graphs.executors import executor_for

    options = shared.ingest_options(detections, min_score, class_map, columns, features, roles, fps, image_size)
    tracks = road_graphs.ingest(
        dataset.value, source, options=options, data=data, executor=executor_for(scheduler, workers)
    )
    print(tracks_summary(tracks.manifest))


def build_graphs(
    dataset: shared.Dataset,
    source: shared.Source = None,
    window: Annotated[int | None, Option(help="Frames in a graph.  [default: 4 for ROAD, otherwise 3]")] = None,
    stride: Annotated[
        int | None, Option(help="Frames between windows' starts.  [default: 4 for ROAD, otherwise 1]")
    ] = None,
    step: Annotated[
        int | None, Option(help="Frames between a window's frames.  [default: 5 for ROAD, otherwise 1]")
    ] = None,
    view: Annotated[
        View | None, Option(case_sensitive=False, help="3D boxes, or the camera's.  [default: 3D, if there are any]")
    ] = None,
    fold: Annotated[str | None, Option(metavar="1|2|3|paper", help="ROAD: the split.  [default: 1]")] = None,
    format: Annotated[Format, Option(case_sensitive=False, help="The shards' format.")] = Format.parquet,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder to write.  [default: in the workspace's graphs/]")
    ] = None,
    detections: shared.Detections = None,
    min_score: shared.MinScore = None,
    class_map: shared.ClassMap = None,
    columns: shared.Columns = None,
    features: shared.Features = None,
    roles: shared.Roles = None,
    fps: shared.Fps = None,
    image_size: shared.ImageSize = None,
    data: shared.Data = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Build windowed graph shards, ingesting first if needed."""
    from road_graphs.cli.summaries import graphs_summary
    from road_graphs.executors import executor_for

    graphs = road_graphs.build_graphs(
        dataset.value,
        source,
        window=window,
        stride=stride,
        step=step,
        view=view and view.value,
        fold=fold,
        format=format.value,
        options=shared.ingest_options(detections, min_score, class_map, columns, features, roles, fps, image_size),
        out=out,
        data=data,
        executor=executor_for(scheduler, workers),
    )
    print(graphs_summary(graphs.manifest))


def inspect(
    path: Annotated[
        Path, Argument(metavar="PATH", help="A folder of tracks, graphs, a run or results; or a workspace.")
    ],
    json: Annotated[bool, Option("--json", help="Print its manifest.")] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Graphs: draw one window to a .png, .pdf or .svg.")
    ] = None,
    split: Annotated[str, Option(metavar="train|val|test", help="The split of the window to draw.")] = "test",
    index: Annotated[int, Option(help="Its place in that split, from 0.")] = 0,
    data: shared.Data = None,
) -> None:
    """Describe an output folder, and check its files."""
    from road_graphs.cli.summaries import describe_folder
    from road_graphs.storage.workspace import Workspace

    folder = next((place for place in (path, Workspace(data).root / path) if place.exists()), None)
    if folder is None:
        raise RsgError(f"{path} does not exist. Name a folder that rsg wrote.")
    folder = folder.parent if folder.is_file() else folder
    print(describe_folder(folder, json))
    if plot:
        from road_graphs.report.window_plot import plot_window

        plot_window(folder, split, index, plot)
