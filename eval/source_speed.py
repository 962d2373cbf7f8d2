"""Boxes a second and peak memory of `rsg build-graphs` for each source, on real data repeated to a large size.

python -m eval.source_speed REAL_DATA SCRATCH [NAME ...]     # needs 6 GB in SCRATCH
"""

import json
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import road_graphs
from eval.speed import RSG, measure
from road_graphs.storage.tracks import TracksManifest

KITTI_FOLDERS = ["training/label_02", "training/oxts", "training/calib", "results/pointrcnn", "results/rrc"]


def copy_kitti(real, out, copies=60):
    for folder in KITTI_FOLDERS:
        (out / folder).mkdir(parents=True)
        for file in (real / "kitti" / folder).glob("*.txt"):
            for copy in range(copies):
                shutil.copyfile(file, out / folder / f"{copy}-{file.name}")


def copy_av2(real, out, copies=60):
    for file in (real / "av2/val").glob("*/*.feather"):
        for copy in range(copies):
            (folder := out / "val" / f"{copy}-{file.parent.name}").mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.name)


def copy_bdd100k(real, out, copies=1000):
    frames = json.loads((real / "bdd100k/track_sample_anns.json").read_text())
    text = json.dumps(frames)
    out.mkdir()
    for copy in range(copies):
        (out / f"video-{copy}.json").write_text(text.replace(frames[0]["videoName"], f"video-{copy}"))


def kitti_as_mot(real, out, copies=60):
    out.mkdir()
    for file in (real / "kitti/training/label_02").glob("*.txt"):
        rows = pd.read_csv(file, sep=" ", header=None).loc[lambda rows: rows[1] >= 0]
        lines = pd.concat([rows[0] + 1, rows[1], rows[6], rows[7], rows[8] - rows[6], rows[9] - rows[7]], axis=1)
        text = lines.assign(flag=1, kind=1, visible=1).round(2).to_csv(header=False, index=False)
        for copy in range(copies):
            (out / f"{copy}-{file.name}").write_text(text)


def copy_pandaset(real, out, copies=23):
    table = pd.read_parquet(real / "pandaset/tracks.parquet").astype({"sequence": str, "label": str}).round(3)
    table = pa.concat_tables(
        pa.Table.from_pandas(table.assign(sequence=table["sequence"] + f"-{copy}")) for copy in range(copies)
    )
    out.mkdir()
    pq.write_table(table, out / "tracks.parquet")
    pyarrow.csv.write_csv(table, out / "tracks.csv")


def synthetic(dataset, scale):
    return lambda _, out: road_graphs.synthesise(dataset, out, scale=scale)


WRITERS = {
    "kitti": copy_kitti,
    "av2": copy_av2,
    "bdd100k": copy_bdd100k,
    "mot": kitti_as_mot,
    "table": copy_pandaset,
    "road": synthetic("road", 5),
    "nuscenes": synthetic("nuscenes", 1),
}
CASES = {
    "kitti": "kitti --source kitti",
    "kitti-3d-detections": "kitti --source kitti --detections kitti/results/pointrcnn --min-score 0",
    "kitti-2d-detections": "kitti --source kitti --detections kitti/results/rrc --min-score 0",
    "av2": "av2 --source av2",
    "bdd100k": "bdd100k --source bdd100k",
    "mot": "mot --source mot --fps 10 --image-size 1242x375",
    "parquet": "table --source table/tracks.parquet",
    "csv": "table --source table/tracks.csv",
    "road": "road --source road",
    "nuscenes": "nuscenes --source nuscenes",
}


def write(dataset, real, out):
    WRITERS[dataset](real, out)


def main(real, scratch, *names):
    scratch, workspace = Path(scratch).resolve(), Path(scratch, "workspace")
    scratch.mkdir(exist_ok=True)
    for name in names or CASES:
        dataset, *words = CASES[name].split()
        if not (scratch / dataset).exists():
            with ProcessPoolExecutor(1) as pool:  # Or its peak memory would be counted as the command's.
                pool.submit(write, dataset, Path(real), scratch / dataset).result()
        options = [scratch / word if word.startswith(dataset) else word for word in words]
        results = []
        for with_children in (True, False):
            shutil.rmtree(workspace, ignore_errors=True)
            command = (*RSG, "build-graphs", "--dataset", dataset, *options, "--data", workspace)
            results.append(measure(*command, with_children=with_children))
        boxes = TracksManifest.latest_first(workspace / "tracks")[0][1].content.counts["agents"]
        seconds, memory = results[1]["seconds"], results[0]["memory"] / 1e9
        print(f"{name}: {boxes:,} boxes, {seconds:.1f} s, {boxes / seconds:,.0f} a second, {memory:.2f} GB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
