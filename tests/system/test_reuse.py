"""An output is reused exactly while its inputs and the code that makes it are unchanged."""

import shutil
import subprocess
from pathlib import Path

import road_graphs
from road_graphs.storage.tracks import TracksManifest
from road_graphs.storage.workspace import Workspace
from road_graphs.workflows.building import latest_graphs
from tests.helpers import QUICK, RSG, table_graphs, track_table

SCRIPT = """
import road_graphs as rsg
from road_graphs.storage.workspace import Workspace
from road_graphs.workflows.planning import driving_experiments
tracks = rsg.ingest("table", "a.csv")
graphs = rsg.build_graphs("table", tracks)
(run,) = driving_experiments("custom", Workspace(), graphs=graphs)
print(tracks.folder, graphs.folder, run.name, run.subject().data_fingerprint)
"""


def test_an_edit_of_the_code_redoes_what_it_bears_on_and_nothing_else(tmp_path):
    package = shutil.copytree(Path(road_graphs.__file__).parent, tmp_path / "road_graphs")
    track_table().to_csv(tmp_path / "a.csv", index=False)

    def outputs():
        return subprocess.check_output([RSG[0], "-B", "-c", SCRIPT], cwd=tmp_path, text=True).split()

    def changed_by(*edits):
        nonlocal before
        for name, old, new in edits:
            text = (package / name).read_text()
            assert old in text
            (package / name).write_text(text.replace(old, new))
        earlier, before = before, outputs()
        return [name for name, a, b in zip(["tracks", "graphs", "run", "data"], earlier, before, strict=True) if a != b]

    before = outputs()
    help_text, docstring = ("cli/options.py", "The workspace.", "Home."), ("nn/heads.py", "Eq. 22", "Equation 22")
    assert changed_by(help_text, docstring, ("sources/clock.py", "is jitter", "is\n# noise")) == []
    assert changed_by(("sources/mot.py", "750", "751")) == ["tracks"]
    assert changed_by(("belief/loss.py", "1e-3", "2e-3")) == ["run"]
    assert changed_by(("sources/table/measurements.py", "[feature.name], exact)", "[feature.name], exact) * 2")) == [
        "tracks",
        "graphs",
        "run",
    ]


def test_reading_never_changes_what_is_latest(tmp_path, workspace, rsg):
    older, newer = (table_graphs(track_table(seed=seed), tmp_path / f"{seed}.csv") for seed in (0, 1))
    run = road_graphs.train("custom", graphs=older, config=QUICK)
    rsg("inspect", older.folder)
    road_graphs.predict(run, "table", tmp_path / "0.csv", out=tmp_path / "a.parquet")
    track_table(seed=2).to_csv(tmp_path / "2.csv", index=False)
    road_graphs.predict(run, "table", tmp_path / "2.csv", out=tmp_path / "b.parquet")
    (tmp_path / "r.toml").write_text('[graphs.old]\ndataset = "table"\nsource = "0.csv"')
    road_graphs.run_recipe(tmp_path / "r.toml")
    assert latest_graphs("table", Workspace()).folder == newer.folder
    assert TracksManifest.latest_first(workspace / "tracks")[0][1].source == str(tmp_path / "1.csv")
    road_graphs.build_graphs("table", tmp_path / "0.csv")
    assert latest_graphs("table", Workspace()).folder == older.folder
