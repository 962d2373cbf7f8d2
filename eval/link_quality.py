"""How well untracked detections are linked, judged by the annotated objects that they were matched to.

python -m eval.link_quality REAL_DATA
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import road_graphs

CASES = [
    ("kitti", "kitti", "kitti/results/pointrcnn", 0),
    ("kitti", "kitti", "kitti/results/rrc", 0),
    ("nuscenes", "nuscenes/mini", "nuscenes/detections_mini_val.json", None),
]


def main(real):
    for dataset, source, detections, min_score in CASES:
        options = road_graphs.IngestOptions(detections=str(Path(real, detections)), min_score=min_score)
        with tempfile.TemporaryDirectory() as data:
            tracks = road_graphs.ingest(dataset, Path(real, source), options=options, data=data)
            boxes = pd.concat([tracks.read("agents", part).to_pandas() for part in tracks.parts], ignore_index=True)
        matched = boxes.dropna(subset="matched_track").astype(
            dict.fromkeys(["sequence", "track", "matched_track"], str)
        )
        earlier = matched.groupby(["sequence", "track"])["matched_track"].shift()
        by_object = matched.groupby(["sequence", "matched_track"])
        right = (earlier == matched["matched_track"])[earlier.notna()].mean()
        linked = (by_object["track"].shift() == matched["track"])[by_object["frame"].diff() == 1].mean()
        print(f"{detections}: {len(boxes):,} boxes; {right:.1%} of links right; {linked:.1%} of neighbours linked")


if __name__ == "__main__":
    main(*sys.argv[1:])
