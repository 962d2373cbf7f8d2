import resource
import shutil
import subprocess
import time

import pytest

import road_graphs
from road_graphs import RsgError
from road_graphs.graphs.shards import Graphs
from tests.helpers import QUICK, RSG, table_graphs, track_table, weights


def started(*arguments, **options):
    return subprocess.Popen(
        [*RSG, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )


def kill_when(process, condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.001)
    process.kill()
    process.communicate()


def whole(folder):
    graphs = Graphs.open(folder)
    assert graphs.manifest.damaged_files(folder) == []
    return graphs.manifest


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return road_graphs.synthesise("road", tmp_path_factory.mktemp("road"), scale=0.15)


@pytest.mark.parametrize("stage", ["data/tracks/*/.rsg-staging/*/*/*.parquet", "out/.rsg-staging/*/*.parquet"])
def test_a_killed_build_leaves_the_previous_one(shared, source, tmp_path, stage):
    before = road_graphs.build_graphs("road", shared.sources["road"], out=tmp_path / "out").manifest
    (tmp_path / "out/notes.txt").write_text("mine")
    command = (
        "build-graphs",
        "--dataset",
        "road",
        "--source",
        source,
        "--window",
        16,
        "--stride",
        1,
        "--out",
        tmp_path / "out",
    )
    kill_when(started(*command), lambda: any(tmp_path.glob(stage)))
    assert whole(tmp_path / "out") == before
    assert started(*command).wait(60) == 0  # No orphan holds the lock.
    after = whole(tmp_path / "out")
    visible = {
        path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("[!.]*") if path.is_file()
    }
    assert visible == {*after.files, "manifest.json", "notes.txt"}


def test_a_full_disk_gives_a_message_and_keeps_the_previous_build(shared, tmp_path):
    before = road_graphs.build_graphs("road", shared.sources["road"], out=tmp_path / "out").manifest
    for format in ("parquet", "hdf5"):
        process = started(
            *("build-graphs", "--dataset", "road", "--window", 3, "--format", format, "--out", tmp_path / "out"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        )
        message = process.communicate()[1]
        assert (process.returncode, "disk space" in message, "Traceback" in message) == (1, True, False)
        assert str(tmp_path / "out") in message
        assert whole(tmp_path / "out") == before


def test_two_writers_do_not_mix_their_files(source, tmp_path):
    writers = [
        started("build-graphs", "--dataset", "road", "--source", source, "--window", n, "--out", tmp_path / "out")
        for n in (2, 3)
    ]
    assert [writer.wait(60) for writer in writers] == [0, 0]
    manifest = whole(tmp_path / "out")
    assert len(list((tmp_path / "out").rglob("*.parquet"))) == len(manifest.files)
    assert road_graphs.load_graphs(tmp_path / "out", "test")[0].x[:, -2].sum() == manifest.options.window


def test_resuming_a_killed_run_gives_the_uninterrupted_model(tmp_path, rsg):
    graphs = table_graphs(track_table(), tmp_path / "a.csv")
    command = (
        "train",
        "--setting",
        "custom",
        "--graphs",
        graphs.folder,
        "--ood-classes",
        "bike",
        "--epochs",
        25,
        "--out",
    )
    kill_when(started(*command, tmp_path / "killed"), lambda: any(tmp_path.glob("killed/.checkpoints-*/rsgnn")))
    with pytest.raises(RsgError, match="not a run folder"):
        road_graphs.load_run(tmp_path / "killed")
    assert "Resuming" in rsg(*command, tmp_path / "killed", "--resume").err
    rsg(*command, tmp_path / "straight")
    resumed, straight = (road_graphs.load_run(tmp_path / name) for name in ("killed", "straight"))
    assert weights(resumed) == weights(straight)
    assert (resumed.manifest.history, resumed.metrics) == (straight.manifest.history, straight.metrics)
    assert not list(tmp_path.glob("killed/.checkpoints-*"))


def test_runs_and_users_files_are_never_replaced(tmp_path):
    options = {"graphs": table_graphs(track_table(), tmp_path / "a.csv"), "config": QUICK}
    before = weights(road_graphs.train("custom", out=tmp_path / "run", **options))
    with pytest.raises(RsgError, match="holds a run with other"):
        road_graphs.train("custom", out=tmp_path / "run", seed=1, **options)
    assert weights(road_graphs.load_run(tmp_path / "run")) == before
    for name in ("metrics.json", "manifest.json"):
        (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(RsgError, match=r"metrics\.json exists"):
        road_graphs.train("custom", out=tmp_path, **options)
    with pytest.raises(RsgError, match="not written by rsg"):
        road_graphs.build_graphs("table", tmp_path / "a.csv", out=tmp_path)
    assert (tmp_path / "metrics.json").read_text() == (tmp_path / "manifest.json").read_text() == '{"mine": 1}'


@pytest.fixture
def run(tmp_path):
    return road_graphs.train("custom", graphs=table_graphs(track_table(), tmp_path / "drive.tracks.csv"), config=QUICK)


def test_no_output_replaces_a_source_or_a_file_that_was_not_named(run, tmp_path, rsg):
    source, mine = tmp_path / "drive.tracks.csv", tmp_path / "mine.tracks.csv"
    (tmp_path / "link.csv").symlink_to(source)
    before = shutil.copy(source, mine).read_bytes()
    command = ("predict", run.folder, "--dataset", "table", "--source", source, "--overwrite", "--out")
    for out in (tmp_path / "drive.csv", source, tmp_path / "link.csv", run.folder / "predictions.parquet"):
        assert "which is an input" in rsg(*command, out, status=1).err
    assert "which rsg did not write" in rsg(*command, tmp_path / "mine.csv", status=1).err
    assert source.read_bytes() == mine.read_bytes() == before
    for _ in range(2):
        rsg(*command, tmp_path / "scores.csv")


@pytest.mark.parametrize("kind", ["png", "pdf", "svg"])
def test_a_figure_replaces_only_a_figure(run, tmp_path, rsg, kind):
    command = ("inspect", run.manifest.experiment.task.graphs.folder, "--plot", figure := tmp_path / f"figure.{kind}")
    for _ in range(2):
        rsg(*command)
    figure.write_text("mine")
    assert "not a figure that rsg wrote" in rsg(*command, status=1).err
    assert figure.read_text() == "mine"


def test_a_reports_figures_replace_no_users_file(run, tmp_path):
    road_graphs.write_report(run.folder, figures=tmp_path / "figures")
    (figure := next((tmp_path / "figures").iterdir())).write_text("mine")
    with pytest.raises(RsgError, match="not a figure"):
        road_graphs.write_report(run.folder, figures=tmp_path / "figures")
    assert figure.read_text() == "mine"


def test_one_changed_digit_in_a_manifest_is_noticed(run):
    config = run.folder / "config.json"
    config.write_text(config.read_text().replace('"epochs": 2', '"epochs": 3'))
    with pytest.raises(RsgError, match="checksum"):
        road_graphs.load_run(run.folder)


def test_a_killed_prediction_leaves_nothing_after_the_next(run, tmp_path, rsg):
    command = ("predict", run.folder, "--dataset", "table", "--source", tmp_path / "drive.tracks.csv")
    command += ("--out", tmp_path / "out/scores.csv")
    kill_when(started(*command), lambda: any(tmp_path.glob("out/.rsg-*/.rsg-lock")))
    rsg(*command)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["scores.csv", "scores.tracks.csv"]


def test_a_moved_workspace_still_evaluates(run, workspace, tmp_path):
    metrics, moved = run.metrics, workspace.rename(tmp_path / "moved")
    assert road_graphs.evaluate(moved / "runs" / run.folder.name) == metrics
