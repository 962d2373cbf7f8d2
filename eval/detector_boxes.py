"""How the default model holds up on a real detector's boxes, against ground truth for the same agents.

python -m eval.detector_boxes NUSCENES_MINI DETECTIONS.json
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import road_graphs
from road_graphs.evaluation.driving_tables import spread
from road_graphs.evaluation.rendering import Table

MATCH_DISTANCE_M = 2
PLACE = ["feature_x_m", "feature_y_m"]
SEEDS = 5


def matched(truth, detected):
    """Aligned rows of both, for the pairs of boxes that lie near each other in a frame."""
    pairs, truth_by_frame = [], dict(list(truth.groupby(["sequence", "frame"])))
    for key, found in detected.groupby(["sequence", "frame"]):
        real = truth_by_frame[key]
        distance = np.linalg.norm(real[PLACE].to_numpy()[:, None] - found[PLACE].to_numpy(), axis=2)
        rows, columns = linear_sum_assignment(distance.clip(max=MATCH_DISTANCE_M))
        near = distance[rows, columns] < MATCH_DISTANCE_M
        pairs += zip(real.index[rows[near]], found.index[columns[near]], strict=True)
    real = truth.loc[[pair[0] for pair in pairs]].reset_index(drop=True)
    return real, detected.loc[[pair[1] for pair in pairs]].reset_index(drop=True).assign(label=real["label"])


def figures(rows, held_out):
    novel = rows["label"].isin(held_out)
    return {
        "Known boxes": (~novel).sum(),
        "Novel boxes": novel.sum(),
        "Accuracy": (rows["predicted"] == rows["label"])[~novel].mean(),
        "False alarms": rows["flagged"][~novel].mean(),
        "Recall": rows["flagged"][novel].mean() if novel.any() else None,
        "AUROC": road_graphs.detection_metrics(rows["ood_score"], novel)["auroc"],
    }


def main(source, detections):
    results = {}
    with tempfile.TemporaryDirectory() as data:
        graphs = road_graphs.build_graphs("nuscenes", source, data=data)
        for seed in range(SEEDS):
            run = road_graphs.train("nuscenes", graphs=graphs, seed=seed, data=data)
            options = {"out": Path(data, "rows.parquet"), "overwrite": True, "data": data}
            truth, detected = (
                pd.read_parquet(road_graphs.predict(run, "nuscenes", source, options=given, **options).path)
                for given in (None, road_graphs.IngestOptions(detections=detections))
            )
            truth = truth[truth["label"].notna() & truth["sequence"].isin(set(detected["sequence"]))]
            names = ("ground truth, all", "ground truth, detected", "detector")
            for name, rows in zip(names, (truth, *matched(truth, detected)), strict=True):
                for scene, own in rows.groupby("sequence"):
                    results.setdefault((scene, name), []).append(figures(own, run.manifest.plan.ood_classes))
    columns = list(next(iter(results.values()))[0])
    lines = [
        [*key, *(str(seeds[0][c]) if "boxes" in c else spread([seed[c] for seed in seeds]) for c in columns)]
        for key, seeds in sorted(results.items(), key=lambda item: item[0][0])
    ]
    print(Table("Detector against ground truth", ["Scene", "Boxes", *columns], lines, 2).text())


if __name__ == "__main__":
    main(*sys.argv[1:])
