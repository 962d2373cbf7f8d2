"""How the default model holds up on a real detector's boxes, when it was trained on annotations.

python -m eval.detector_boxes NUSCENES_MINI DETECTIONS.json
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import road_graphs
from road_graphs.experiments.driving_tables import spread
from road_graphs.tables import Table

SEEDS = 5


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
            truth = truth[truth["sequence"].isin(set(detected["sequence"]))]
            for name, rows in (("annotations", truth), ("detector", detected)):
                for scene, own in rows.dropna(subset="label").groupby("sequence"):
                    results.setdefault((scene, name), []).append(figures(own, run.manifest.experiment.task.ood_classes))
    columns = list(next(iter(results.values()))[0])
    lines = [
        [*key, *(str(seeds[0][c]) if "boxes" in c else spread([seed[c] for seed in seeds]) for c in columns)]
        for key, seeds in sorted(results.items(), key=lambda item: item[0][0])
    ]
    print(Table("Detector against annotations", ["Scene", "Boxes", *columns], lines, 2).text())


if __name__ == "__main__":
    main(*sys.argv[1:])
