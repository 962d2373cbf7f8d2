import shutil

import pytest

import road_graphs
from road_graphs import LocalExecutor, RsgError
from tests.helpers import QUICK, planted_graph, table_graphs, track_table

HOSTILE = "</script><img src=x onerror=document.title=1>$\\bad$"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    context, problems = browser.new_context(offline=True, viewport={"width": 1400, "height": 1000}), []

    def open_page(path):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request", lambda request: request.url.startswith((path.as_uri(), "data:")) or problems.append(request.url)
        )
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert problems == []


def test_the_viewer_steps_picks_and_jumps(opened, nuscenes_run, road_run, tmp_path):
    page = opened(road_graphs.write_report([nuscenes_run.folder, road_run.folder], tmp_path / "page.html"))
    assert "synthetic" in page.inner_text("h1")
    for index, run in enumerate((nuscenes_run, road_run)):
        page.select_option("#run", index=index)
        rows = run.predictions()
        assert page.locator("figure:visible").count() == 8
        medians = rows.groupby(["sequence", "track"])["ood_score"].median().sort_values()
        second = rows[rows["track"] == medians.index[-2][1]].sort_values("ood_score").iloc[-1]
        page.locator("#novel button").nth(1).click()
        assert page.inner_text("#frame-name") == f"frame {second['frame']}"
        assert second["track"] in page.inner_text("#agent")
        assert page.locator("#agent .bar").count() == len(run.manifest.model.class_names) + 3
        with_edges = page.evaluate("canvas.toDataURL()")
        page.uncheck("#edges")
        assert page.evaluate("canvas.toDataURL()") != with_edges
        page.check("#edges")
        page.click("#back" if page.input_value("#frame") != "0" else "#next")
        assert page.inner_text("#frame-name") != f"frame {second['frame']}"
        page.locator("#errors button").first.click()
        assert "(novel)" not in page.inner_text("#agent h3")
        mark, track = page.evaluate(
            """() => { const inside = m => m.x > 0 && m.y > 0 && m.x < canvas.clientWidth && m.y < canvas.clientHeight;
                       const m = state.marks.find(inside);
                       return [m, textOf(state.scene.track, m.row)]; }"""
        )
        page.click("#canvas", position={"x": mark["x"], "y": mark["y"]})
        assert track in page.inner_text("#agent")


def test_names_stay_text(opened, tmp_path):
    table = track_table().replace({"label": {"car": HOSTILE}, "sequence": {"s0": HOSTILE}, "track": {"t6": HOSTILE}})
    run = road_graphs.train("custom", graphs=table_graphs(table, tmp_path / "a.csv"), ood_classes="bike", config=QUICK)
    page = opened(road_graphs.write_report(run.folder))
    assert page.title() == "custom: real table"
    assert HOSTILE in page.inner_text("#agent")
    assert HOSTILE in page.inner_text("#scene")


def test_a_large_run_says_what_it_left_out(opened, road_run, tmp_path, monkeypatch):
    monkeypatch.setattr("road_graphs.report.page._VIEWER_BYTES", 60_000)
    page = opened(road_graphs.write_report(road_run.folder, tmp_path / "page.html"))
    assert f"of {len(road_run.predictions()):,} boxes" in page.inner_text("#omitted")
    assert page.evaluate("document.querySelector('section script').textContent.length") < 60_000
    assert page.locator("#novel button").count() == 12


def test_benchmark_figures_are_saved_and_other_files_are_kept(tmp_path, rsg):
    results = road_graphs.benchmark(
        planted_graph(), "knn,rsgnn", seeds=2, ood_classes=[0], epochs=3, executor=LocalExecutor(1)
    )
    rsg("report", results.folder, "--figures", tmp_path / "figures", "--figure-format", "pdf")
    figures = sorted((tmp_path / "figures").iterdir())
    assert [path.name for path in figures] == [f"benchmarks-figure{n}.pdf" for n in (3, 4, 5, 6)]
    assert all(path.read_bytes().startswith(b"%PDF") for path in figures)
    with pytest.raises(RsgError, match="not a report"):
        road_graphs.write_report(results.folder, figures[0])


@pytest.mark.parametrize("dataset", ["road", "nuscenes"])
def test_inspect_draws_a_window(shared, tmp_path, rsg, dataset):
    rsg("inspect", shared.graphs[dataset].folder, "--plot", tmp_path / "w.svg", "--index", 3)
    assert all(word in (tmp_path / "w.svg").read_text() for word in ("same_track", "scene_scene", "(synthetic)"))
    assert (
        "no --index 9999"
        in rsg("inspect", shared.graphs[dataset].folder, "--plot", tmp_path / "w.png", "--index", 9999, status=1).err
    )
