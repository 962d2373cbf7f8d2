"""Tables of predictions: their column names, their ranked tracks, and the files that `rsg predict` writes."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from road_graphs.tables import FORMULA_START

if TYPE_CHECKING:
    import pandas as pd

LARGEST_MASSES = 3
SET_SEPARATOR = "|"
FEATURE_PREFIX, EVIDENCE_PREFIX = "feature_", "evidence_"
_FURTHER = {
    "conduct_score": ("conduct_score", "median"),
    "conduct_flagged_share": ("conduct_flagged", "mean"),
    "scene_shifted_share": ("scene_shifted", "mean"),
    "clutter": ("clutter", "mean"),
}
_FORMAT_VERSION = {"road_graphs.predictions": "1"}


def rank_tracks(predictions: "pd.DataFrame") -> "pd.DataFrame":
    """By the median `ood_score`, which one bad box cannot move. `peak_frame` is where the score is highest."""
    keys = ["sequence", "track"]
    by_track = predictions.groupby(keys, sort=False)
    summary = by_track.agg(
        ood_score=("ood_score", "median"),
        flagged_share=("flagged", "mean"),
        frames=("frame", "nunique"),
        first_frame=("frame", "min"),
        last_frame=("frame", "max"),
        **{name: how for name, how in _FURTHER.items() if how[0] in predictions},
    )
    peaks = predictions.loc[by_track["ood_score"].idxmax(), [*keys, "frame", "predicted", "category"]]
    summary = summary.join(peaks.rename(columns={"frame": "peak_frame"}).set_index(keys)).reset_index()
    return summary.sort_values("ood_score", ascending=False, kind="stable").reset_index(drop=True)


def ranked_tracks_path(predictions: Path) -> Path:
    return predictions.with_suffix(f".tracks{predictions.suffix}")


def write_predictions(tables: Iterable[pa.Table], path: Path, is_csv: bool) -> None:
    """Join tables of one schema, holding one at a time."""
    with ExitStack() as stack:
        writer = None
        for table in tables:
            text = [field.name for field in table.schema if field.type in (pa.string(), pa.large_string())]
            table = _inert(table, text) if is_csv else table.replace_schema_metadata(_FORMAT_VERSION)
            writer = writer or stack.enter_context(
                pyarrow.csv.CSVWriter(str(path), table.schema)
                if is_csv
                else pq.ParquetWriter(path, table.schema, use_dictionary=text)
            )
            writer.write_table(table)


def is_prediction_file(path: Path) -> bool:
    is_csv = path.suffix.lower() == ".csv"
    try:
        schema = pyarrow.csv.open_csv(path).schema if is_csv else pq.read_schema(path)
    except pa.ArrowException:
        return False
    return {"sequence", "track", "ood_score", "predicted"} <= set(schema.names)


def is_prediction_output(path: Path) -> bool:
    """Whether it is one of a pair of files that `rsg predict` wrote."""
    is_paired = path.stem.endswith(".tracks") or ranked_tracks_path(path).exists()
    return is_paired and is_prediction_file(path)


def _inert(table: pa.Table, text_columns: list[str]) -> pa.Table:
    """Keep a spreadsheet from running users' text."""
    for name in text_columns:
        escaped = pc.replace_substring_regex(table[name], f"({FORMULA_START})", r"'\1")
        table = table.set_column(table.schema.get_field_index(name), name, escaped)
    return table
