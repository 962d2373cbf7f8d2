import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import road_graphs
from road_graphs import LocalExecutor, RsgError
from road_graphs.belief import focal_sets
from road_graphs.belief.discounting import Discount
from road_graphs.experiments.regression import update_expected
from road_graphs.nn.graph import Graph
from road_graphs.training.config import config_changes
from road_graphs.workflows.recipe_files import read_recipe
from tests.helpers import box, track_table, video, write_road

ROOT = Path(__file__).parents[2]
RECIPE = """
seeds = 6
[graphs.mine]
dataset = "table"
source = "tracks.csv"
[[driving]]
setting = "custom"
graphs = "mine"
models = ["rsgnn"]
presets = ["default"]
ood_classes = ["bike"]
config = { epochs = 12, calibration_folds = 0, focal_sets = "confusion", impostors = 0 }
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipe")
    track_table().to_csv(folder / "tracks.csv", index=False)
    (folder / "recipe.toml").write_text(RECIPE)
    update_expected(retrained(folder, folder / "good"), folder / "expected.json")
    return folder


def retrained(home, out):
    return road_graphs.run_recipe(home / "recipe.toml", out=out, data=home, executor=LocalExecutor(1))


def test_retraining_passes_and_writes_every_format(home, tmp_path, rsg):
    assert "Table 7" in rsg("run", home / "recipe.toml", "--out", tmp_path / "out", "--workers", 1).out
    assert "0 failed" in rsg("regress", tmp_path / "out", "--expected", home / "expected.json").out
    assert ElementTree.parse(tmp_path / "out/junit.xml").getroot().attrib["tests"] == "17"
    assert all((tmp_path / f"out/table{n}.{kind}").exists() for n in (3, 6, 7) for kind in ("csv", "md", "tex"))
    record = json.loads((tmp_path / "out/results.json").read_text())
    assert {"road-graphs", "commit", "torch"} <= record["provenance"].keys()
    assert [seed["seed"] for seed in record["rows"][0]["seeds"]] == [*range(6)]


def flip_the_score(patch):
    log_odds = Discount.log_odds
    patch.setattr(Discount, "log_odds", lambda self, scores: -log_odds(self, scores))


def break_the_moebius_matrix(patch):
    matrix = focal_sets.moebius_matrix
    patch.setattr(focal_sets, "moebius_matrix", lambda membership: matrix(membership).abs())


def shuffle_the_labels(patch):
    batch = Graph.batch
    patch.setattr(
        Graph,
        "batch",
        lambda graph, nodes, y, *rest: batch(graph, nodes, np.random.default_rng(0).permutation(y), *rest),
    )


@pytest.mark.parametrize(
    ("fault", "cell"),
    [(flip_the_score, "auroc_ood_score"), (break_the_moebius_matrix, "width_id"), (shuffle_the_labels, "nll")],
)
def test_real_faults_are_caught(home, tmp_path, monkeypatch, rsg, fault, cell):
    fault(monkeypatch)
    results = retrained(home, tmp_path / "out")
    assert "WORSE" in rsg("regress", results.folder, "--expected", home / "expected.json", status=1).out
    cases = ElementTree.parse(results.folder / "junit.xml").iter("testcase")
    assert cell in [case.attrib["name"] for case in cases if len(case)]


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda row: row.about.values.update(ece=float("nan")), "missing"),
        (lambda row: row.about.values.pop("auroc_width"), "missing"),
        (lambda row: setattr(row.about, "data_fingerprint", "other"), "other data"),
        (lambda row: setattr(row, "variant", "renamed"), "missing"),
        (lambda row: row.about.values.update(nll=-9.0), None),
    ],
)
def test_missing_cells_and_other_data_fail_but_an_improvement_passes(home, change, verdict):
    results = retrained(home, home / "good")
    change(results.manifest.rows[0])
    failures = [check.verdict for check in road_graphs.regress(results, home / "expected.json").checks if check.failed]
    assert failures[:1] == ([verdict] if verdict else [])


def test_update_refuses_to_overwrite_another_file(home):
    with pytest.raises(RsgError, match="not a file of expected values"):
        update_expected(home / "good", home / "tracks.csv")


def test_the_shipped_recipes_and_configurations_are_valid():
    recipes, configs = list(ROOT.glob("pipelines/*.toml")), list(ROOT.glob("models/*.toml"))
    assert all(read_recipe(path).title for path in recipes)
    assert all(config_changes(path) for path in configs)
    assert min(len(recipes), len(configs)) >= 3


def test_a_stand_in_is_used_only_while_the_real_data_is_missing(tmp_path, workspace, rsg):
    (recipe := tmp_path / "r.toml").write_text('[graphs.r]\ndataset = "road"\nsynthetic_if_missing = { scale = 0.002 }')
    done = rsg("run", recipe)
    assert "SYNTHETIC stand-in" in done.err
    assert " synthetic " in done.out
    assert "No road data" in rsg("train", "--setting", "road", status=1).err  # The stand-in is the recipe's alone.
    write_road(workspace / "raw/road/road_trainval_v1.0.json", {"v": video({n: [box("a")] for n in range(20)})})
    assert " real " in rsg("run", recipe).out
    recipe.write_text("[graphs.r]\ndataset = 'road'\nwindw = 3")
    assert "windw" in rsg("run", recipe, status=1).err


def test_a_cell_that_cannot_fail_is_counted_as_unchecked(home, tmp_path, rsg):
    expected = json.loads((home / "expected.json").read_text())
    (row,) = expected["rows"].values()
    row["cells"] = {name: {"mean": 0.58, "deviation": 0.2, "tolerance": 0.69} for name in ("auroc_width", "ece", "nll")}
    (tmp_path / "loose.json").write_text(json.dumps(expected))
    printed = rsg(
        "regress", home / "good", "--expected", tmp_path / "loose.json", "--junit", tmp_path / "junit.xml"
    ).out
    assert "2 cells checked, 0 failed; 2 unchecked" in printed  # The data's fingerprint, and the unbounded NLL.
    assert len(list(ElementTree.parse(tmp_path / "junit.xml").iter("skipped"))) == 2
