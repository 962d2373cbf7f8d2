"""Tracks in order of novelty."""

import pandas as pd


def rank_tracks(predictions: pd.DataFrame) -> pd.DataFrame:
    """By the median `ood_score`, which one bad box cannot move. `peak_frame` is where the score is highest."""
    keys = ["sequence", "track"]
    by_track = predictions.groupby(keys, sort=False)
    summary = by_track.agg(
        ood_score=("ood_score", "median"),
        flagged_share=("flagged", "mean"),
        frames=("frame", "nunique"),
        first_frame=("frame", "min"),
        last_frame=("frame", "max"),
    )
    peaks = predictions.loc[by_track["ood_score"].idxmax(), [*keys, "frame", "predicted", "category"]]
    summary = summary.join(peaks.rename(columns={"frame": "peak_frame"}).set_index(keys)).reset_index()
    return summary.sort_values("ood_score", ascending=False, kind="stable").reset_index(drop=True)
