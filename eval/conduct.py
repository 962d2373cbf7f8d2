"""How well `conduct_score` ranks injected oddities above the real tracks of held-out scenes.

    python -m eval.conduct RESULTS "KITTI 3D" PandaSet

RESULTS is the folder of `rsg run pipelines/real-drives.toml`. Each run of the named rows scores its own test sequences.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pandas as pd

import road_graphs
from eval.oddities import CAR, DESIGNED_ON, UNSEEN, WALKER
from road_graphs.experiments.exports import Results

COLUMNS = {
    "timestamp_s": "timestamp",
    **{f"world_{axis}_m": axis for axis in "xyz"},
    "world_heading_rad": "yaw",
    **{f"{axis}_m": axis for axis in ("length", "width", "height")},
    **{f"ego_{axis}_m": f"ego_{axis}" for axis in "xyz"},
    "ego_heading_rad": "ego_yaw",
}
CLASSES = {CAR: "car", WALKER: "pedestrian"}
SHORTEST_S, LONGEST_S, SLOWEST_CAR_MPS = 2, 8, 3
TRACKS_A_SCENE = 2
KEY = ["sequence", "track"]


def scenes_of(subset):
    rows = pd.concat(nodes.to_arrow().to_pandas() for nodes in subset.node_tables()).query("is_agent")
    return rows.rename(columns=COLUMNS)[[*KEY, "frame", "label", *COLUMNS.values()]].astype(
        dict.fromkeys([*KEY, "label"], str)
    )


def is_suitable(track, kind):
    seconds = np.ptp(track["timestamp"])
    moved = np.hypot(np.ptp(track["x"]), np.ptp(track["y"]))
    is_moving = kind == WALKER or moved > SLOWEST_CAR_MPS * seconds
    return track["label"].iloc[0].lower() == CLASSES[kind] and seconds >= SHORTEST_S and is_moving


def injected(scenes, oddity, kind, rng):
    """A few tracks of each scene give way to their altered selves, whose names start with `injected`."""
    parts = []
    for _, scene in scenes.groupby("sequence"):
        tracks = [rows[rows["timestamp"] <= rows["timestamp"].min() + LONGEST_S] for _, rows in scene.groupby("track")]
        suitable, ego = [track for track in tracks if is_suitable(track, kind)], scene.groupby("frame").first()
        chosen = [suitable[index] for index in rng.permutation(len(suitable))[:TRACKS_A_SCENE]]
        if chosen:
            parts.append(scene[~scene["track"].isin([track["track"].iloc[0] for track in chosen])])
            parts += [oddity(track, ego).assign(track="injected " + track["track"]) for track in chosen]
    return pd.concat(parts) if parts else None


def scored(run, table):
    with TemporaryDirectory() as folder:
        table.to_parquet(source := Path(folder, "tracks.parquet"))
        options = {"out": Path(folder, "scores.parquet"), "data": folder, "executor": road_graphs.LocalExecutor(1)}
        return pd.read_parquet(road_graphs.predict(run, "table", source, **options).path)


def tracks_of(run, oddities):
    """Each real track and each injected one, with its scores."""
    scenes, found = scenes_of(run.manifest.experiment.driving.subsets()[2]), []
    rng = np.random.default_rng(run.manifest.experiment.seed)
    tables = {"real": scenes} | {one.__name__: injected(scenes, one, kind, rng) for one, kind in oddities.items()}
    for name, table in tables.items():
        if table is not None:
            rows = scored(run, table)
            by_track = rows[rows["track"].str.startswith("injected") | (name == "real")].groupby(KEY)
            summary = by_track.agg(
                median=("conduct_score", "median"),
                peak=("conduct_score", "max"),
                flagged=("conduct_flagged", "mean"),
                novelty=("ood_score", "median"),
            )
            found.append(summary.assign(oddity=name, seed=run.manifest.experiment.seed))
    return pd.concat(found)


def figures(tracks):
    """For one seed."""
    real, rows = tracks[tracks["oddity"] == "real"], {}
    for name, odd in tracks[tracks["oddity"] != "real"].groupby("oddity", sort=False):
        both = pd.concat([real, odd])
        rows[name] = {"injected tracks": len(odd), "boxes flagged": odd["flagged"].mean()}
        for score in ("median", "peak", "novelty"):
            rows[name][f"AUROC, {score}"] = road_graphs.detection_metrics(both[score], both["oddity"] != "real")[
                "auroc"
            ]
    return pd.DataFrame(rows).T


def main(folder, variants):
    results = Results.open(folder)
    for variant in variants:
        row = next(
            one for one in results.manifest.rows if (one.variant, one.about.model) == (f"{variant}, 4-fold", "rsgnn")
        )
        runs = map(road_graphs.load_run, results.folder.glob("runs/custom-rsgnn-*-fold*"))
        own = [run for run in runs if is_of(run, row)]
        tracks = pd.concat(tracks_of(run, DESIGNED_ON | UNSEEN) for run in own)
        by_seed = pd.concat([figures(one) for _, one in tracks.groupby("seed")]).groupby(level=0, sort=False)
        real = ((tracks["oddity"] == "real") & (tracks["seed"] == 0)).sum()
        print(f"{variant}: injected oddities against {real:,} real tracks")
        print(by_seed.mean().assign(deviation=by_seed.std()["AUROC, median"]).round(3).to_markdown())


def is_of(run, row):
    about, config = run.metrics, msgspec.to_builtins(run.manifest.experiment.config)
    is_same_data = (about.data_fingerprint, about.ood_classes) == (row.about.data_fingerprint, row.about.ood_classes)
    return is_same_data and row.config.items() <= config.items()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
