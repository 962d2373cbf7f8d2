import http.server
import tarfile
import threading
import zipfile

import numpy as np
import pytest
import scipy.sparse
import torch

from eval.generated_benchmarks import write_benchmark
from road_graphs import RsgError
from road_graphs.storage.workspace import Workspace
from road_graphs.tasks.benchmark.graphs import NodeGraph
from road_graphs.tasks.benchmark.readers import year_classes
from road_graphs.tasks.benchmark.store import load_benchmark, store_benchmark
from road_graphs.tasks.benchmark.task import hold_out
from tests.helpers import planted_graph


def load(name, root):
    return load_benchmark(store_benchmark(name, root, Workspace()))


@pytest.mark.parametrize("name", ["roman-empire", "amazon-ratings", "arxiv", "patents", "reddit2", "squirrel-filtered"])
def test_generated_files_are_read_back(tmp_path, name):
    x, edges, y = write_benchmark(name, tmp_path / "root", 200, 600, 30, 5)
    before = sorted((tmp_path / "root").rglob("*"))
    graph = load(name, tmp_path / "root")
    np.testing.assert_allclose(graph.x.toarray() if scipy.sparse.issparse(graph.x) else graph.x, x, rtol=1e-6)
    assert sorted(graph.edges.T.tolist()) == sorted(edges.T.tolist())
    assert graph.y.tolist() == y.tolist()
    assert sorted(np.concatenate(graph.split(3))) == list(range(200))
    assert store_benchmark(name, tmp_path / "root", Workspace()).manifest.synthetic
    assert sorted((tmp_path / "root").rglob("*")) == before


def test_the_npz_reader_agrees_with_pyg_once_edges_go_both_ways(tmp_path):
    from torch_geometric.datasets import HeterophilousGraphDataset

    write_benchmark("roman-empire", tmp_path, 200, 600, 30, 8)
    graph, theirs = load("roman-empire", tmp_path), HeterophilousGraphDataset(tmp_path, "Roman-empire")[0]
    ours = hold_out(graph, [0], 0, True, 0)[0].known.graph.adjacency.edge_index(torch.device("cpu"))
    assert {(a, b) for a, b in ours.T.tolist() if a != b} == {(a, b) for a, b in theirs.edge_index.T.tolist() if a != b}
    assert graph.split(4)[1].tolist() == theirs.val_mask[:, 4].nonzero().flatten().tolist()


def test_year_bins_are_closed_below():
    assert year_classes(np.array([1, 2, 3, 4, 5, 6, np.nan])).tolist() == [0, 1, 2, 3, 4, 4, -1]


def test_label_minus_one_is_neither_known_nor_novel():
    data = planted_graph()
    data.y[:100] = -1
    task, val, test = hold_out(NodeGraph.from_pyg("", data), [0], 0, True, 0)
    assert min(part.nodes.min() for part in (task.known, task.validation, val.nodes, test.nodes)) >= 100
    assert test.is_ood.tolist() == (data.y[test.nodes.nodes] == 0).tolist()


@pytest.mark.parametrize(("field", "message"), [("x", "NaN"), ("edge_index", "not there"), ("y", "class numbers")])
def test_a_bad_graph_is_refused(field, message):
    data = planted_graph()
    data[field].view(-1)[0] = torch.nan if field == "x" else 10**6
    with pytest.raises(RsgError, match=message):
        NodeGraph.from_pyg("mine", data)


@pytest.fixture
def served(monkeypatch):
    """What a loopback server answers: path to (content, type, claimed length)."""
    answers = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in answers:
                return self.send_error(404)
            content, kind, length = answers[self.path]
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(content)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("RSG_BENCHMARK_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield answers
        server.shutdown()


def test_an_archive_is_downloaded_once(tmp_path, served):
    _, _, y = write_benchmark("arxiv", tmp_path / "origin", 50, 100, 4, 5)
    with zipfile.ZipFile(tmp_path / "arxiv.zip", "w") as archive:
        for path in tmp_path.glob("origin/*/raw/*.gz"):
            archive.write(path, f"arxiv/raw/{path.name}")
    content = (tmp_path / "arxiv.zip").read_bytes()
    served["/arxiv.zip"] = content, "application/zip", len(content)
    assert load("arxiv", tmp_path / "root").y.tolist() == y.tolist()
    served.clear()
    assert load("arxiv", tmp_path / "root").y.tolist() == y.tolist()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "404"),
        ((b"MATLAB", "application/octet-stream", 99), "IncompleteRead"),
        ((b"<html>", "text/html", 6), "web page"),
    ],
)
def test_a_failed_download_names_the_file_and_its_place(tmp_path, served, answer, cause):
    served |= {"/snap_patents.mat": answer} if answer else {}
    with pytest.raises(RsgError, match=f"{cause}.*put it at {tmp_path}/root/snap_patents.mat"):
        load("patents", tmp_path / "root")
    assert not list(tmp_path.glob("root/*"))


def test_a_web_page_under_the_files_name_is_named(tmp_path):
    (tmp_path / "snap_patents.mat").write_text("<html>" * 99)
    with pytest.raises(RsgError, match=r"snap_patents\.mat.*web page"):
        load("patents", tmp_path)


def test_real_graphs_have_their_published_sizes(real_data, tmp_path):
    with tarfile.open(real_data / "benchmarks/benchmarks.tar.xz") as archive:
        archive.extractall(
            tmp_path, [m for m in archive if "CS" not in m.name and "squirrel" not in m.name], filter="data"
        )
    cora, chameleon = load("cora", tmp_path), load("chameleon", tmp_path)
    assert (cora.x.shape, chameleon.edges.shape, chameleon.masks.shape) == ((2708, 1433), (2, 36101), (3, 10, 2277))
    assert len(load("chameleon-filtered", tmp_path).y) == 890
    task, _, test = hold_out(cora, [0, 1, 2, 3], 0, True, 0)
    assert (len(task.known), (~test.is_ood).sum(), test.is_ood.sum()) == (421, 316, 684)
