import json
import re

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import road_graphs
from road_graphs import RsgError
from tests.helpers import agents_of, box, video, write_road


@pytest.mark.parametrize("dataset", ["road", "road-waymo", "nuscenes"])
def test_a_seed_fixes_the_files_and_everything_is_marked(tmp_path, dataset):
    manifests = [
        json.loads(
            (road_graphs.synthesise(dataset, tmp_path / str(i), scale=0.002, seed=seed) / "synthetic.json").read_text()
        )
        for i, seed in enumerate((1, 1, 2))
    ]
    assert manifests[0]["files"] == manifests[1]["files"] != manifests[2]["files"]
    (tmp_path / "0/synthetic.json").unlink()  # The mark is in the data itself.
    graphs = road_graphs.build_graphs(dataset, tmp_path / "0").manifest
    assert graphs.synthetic
    assert all(counts.graphs for counts in graphs.splits.values())


def test_real_data_is_never_overwritten_and_never_silently_stood_in_for(tmp_path, rsg, workspace):
    real = write_road(tmp_path / "road_trainval_v1.0.json", {"v": video({1: [box("a")]})})
    with pytest.raises(RsgError, match="not written by"):
        road_graphs.synthesise("road", real.parent, scale=0.01)
    assert "synthetic" not in real.read_text()
    message = rsg("train", "--setting", "road", status=1).err
    assert "github.com/gurkirt/road-dataset" in message
    assert str(workspace / "raw/road") in message
    assert "at most 10" in rsg("synth", "--dataset", "road", "--scale", 11, status=1).err


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    root = tmp_path_factory.mktemp("road")
    return agents_of(road_graphs.ingest("road", road_graphs.synthesise("road", root / "raw", scale=0.3), data=root))


def test_classes_overlap_but_can_be_learnt(agents):
    sample = agents.sample(6000, random_state=0)
    x, is_test = (
        sample.filter(regex="^(box|action|loc)_").astype(float),
        sample["sequence"] > sample["sequence"].sort_values().iloc[4000],
    )
    model = HistGradientBoostingClassifier(max_iter=15).fit(x[~is_test], sample["label"][~is_test])
    assert 0.65 < model.score(x[is_test], sample["label"][is_test]) < 0.95


def test_road_follows_the_real_statistics(agents, real_data):
    real = json.loads((real_data / "road/road_instance_counts.json").read_text())
    boxes, total = real["box"]["all"], real["box"]["all"]["agent"]["ztotal"]
    for name, share in agents["label"].value_counts(normalize=True).items():
        assert share == pytest.approx(boxes["agent"][name] / total, abs=0.002)
    for kind in ("action", "loc"):
        for column in agents.filter(regex=f"^{kind}_"):
            assert agents[column].mean() == pytest.approx(boxes[kind][column.split("_")[1]] / total, abs=0.04)
    lengths = agents.groupby(["sequence", "track"]).size()
    assert lengths.mean() == pytest.approx(total / real["tube"]["all"]["agent"]["ztotal"], rel=0.2)
    assert np.log(lengths).std() == pytest.approx(1.1, abs=0.2)

    has = {name: agents["label"] == name for name in agents["label"].unique()}
    has |= {column.split("_")[1]: agents[column] for column in agents.filter(regex="^(action|loc)_")}
    rules = (real_data / "road/roadr_requirements_readable.txt").read_text()
    for ours, theirs in (("IncatLft", "IncatLeft"), ("xing", "XingLoc"), ("parking", "Parking")):
        rules = rules.replace(theirs, ours)
    exclusions = re.findall(r"^not (\w+) not (\w+) *$", rules, re.MULTILINE)
    assert len(exclusions) > 150
    assert np.any([has[first] & has[second] for first, second in exclusions], axis=0).mean() < 0.002
