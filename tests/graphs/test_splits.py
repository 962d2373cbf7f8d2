import numpy as np
import pytest

import road_graphs
from road_graphs.graphs.options import SPLITS
from road_graphs.graphs.splits import assign_splits
from road_graphs.storage.tracks import SequenceInfo
from road_graphs.tasks.driving.subsets import Subset
from tests.helpers import QUICK, table_graphs, track_table


@pytest.mark.parametrize("seed", range(10))
def test_default_splits_keep_logs_whole_and_put_a_rare_class_on_both_sides(seed):
    rare = np.random.default_rng(seed).choice(12, 2, replace=False)
    sequences = [
        SequenceInfo(f"{log}-{n}", 0, [], f"log{log}", classes=["car", *["tram"] * int(log in rare)])
        for log in range(12)
        for n in range(2)
    ]
    split_of = assign_splits("stated", sequences, None).split_of
    assert all(split_of[f"{log}-0"] == split_of[f"{log}-1"] for log in range(12))
    assert {split_of[f"{log}-0"] for log in rare} == {"train", "test"}
    assert set(split_of.values()) == set(SPLITS)


def test_no_fold_is_fitted_on_a_log_that_it_tests(tmp_path):
    table = track_table(8).drop(columns="split")
    graphs = table_graphs(table.assign(log=table["sequence"].str[1].astype(int) // 2), tmp_path / "a.csv")
    results = road_graphs.sweep("custom", graphs=graphs, cv=True, config=QUICK, executor=road_graphs.LocalExecutor(1))
    runs = [road_graphs.load_run(folder) for folder in results.folder.glob("runs/*fold*")]
    assert len(runs) == 4
    for run in runs:
        sides = run.manifest.model.fitted_sequences, run.predictions()["sequence"]
        fitted, tested = ({int(name[1]) // 2 for name in names} for names in sides)
        assert fitted.isdisjoint(tested)


def test_real_scenes_of_one_log_share_a_fold(real_data):
    everything = Subset.of_splits(road_graphs.build_graphs("nuscenes", real_data / "nuscenes/mini"), *SPLITS)
    for count in (3, 4, 10):
        assert any({"scene-1077", "scene-1094", "scene-1100"} <= set(fold) for fold in everything.folds(count))
