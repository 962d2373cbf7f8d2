"""An encoder and evidence from outside the package, through every stage."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.nn import GCN

import road_graphs
from road_graphs import Evidence, LiveScorer, RsgError
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.encoder import OwnEncoder
from road_graphs.nn.graph import Graph
from tests.helpers import QUICK, planted_graph, predicted, table_graphs, track_table


def deep_gcn(in_channels):
    return GCN(in_channels, 16, num_layers=4, norm="batch_norm")


class FarFromCentres(Evidence):
    def fit(self, known, training):
        self.centres = [known.x[known.y == label].mean(axis=0) for label in np.unique(known.y)]
        self.mean_embedding = known.embedding.mean(dim=0)

    def score(self, nodes):
        assert len(nodes.y) == 0
        distance = np.linalg.norm((nodes.x[:, None] - self.centres)[..., :-3], axis=2).min(axis=1)
        return 10 * distance + 0.01 * (nodes.embedding - self.mean_embedding).norm(dim=1).numpy()


OWN = {"encoder": deep_gcn, "evidence": [FarFromCentres()]}


@pytest.fixture
def options(tmp_path):
    return {"graphs": table_graphs(track_table(), tmp_path / "a.csv", window=6), "ood_classes": "bike"}


@pytest.mark.parametrize("model", ["rsgnn", "vanilla"])
def test_train_save_predict_and_score_live(options, tmp_path, rsg, model):
    trained = road_graphs.train("custom", model=model, epochs=8, **options, **OWN)
    assert trained.metrics.model == f"{model} + deep_gcn + far_from_centres"
    assert trained.metrics.values["recall_by_box"] == trained.metrics.values["auroc_ood_score"] == 1
    assert ("auroc_far_from_centres" in trained.metrics.values) == (model == "rsgnn")
    assert vars(OWN["evidence"][0]) == {}

    run = road_graphs.load_run(trained.folder, **OWN)
    assert road_graphs.evaluate(run) == trained.metrics
    log = track_table().query("split == 'test'")
    rows = predicted(run, log, tmp_path / "log.csv")
    np.testing.assert_allclose(rows["ood_score"], trained.predictions()["ood_score"], rtol=1e-4, atol=1e-3)
    scorer = LiveScorer(run)
    live = [scorer.push(agents["track"], agents) for _, agents in log.groupby("frame")]
    np.testing.assert_allclose(np.concatenate([one.ood_score for one in live]), rows["ood_score"], rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(np.vstack([one.probabilities for one in live]), rows.filter(regex="^p_"), atol=1e-4)

    assert "stores no code" in rsg("evaluate", run.folder, status=1).err
    assert "deep_gcn" in rsg("inspect", run.folder).out
    with pytest.raises(RsgError, match="do not fit this encoder"):
        LiveScorer(road_graphs.load_run(run, **OWN | {"encoder": lambda size: GCN(size, 8, 1)}))


def test_a_benchmark_and_a_sweep(options):
    results = road_graphs.benchmark(planted_graph(), ["vanilla", "rsgnn"], ood_classes=[0], epochs=40, **OWN)
    for row in results.manifest.rows:
        assert min(row.about.values[name] for name in ("accuracy", "auroc_ood_score")) > 0.9
    assert "rsgnn + deep_gcn + far_from_centres" in results.text()
    assert len(road_graphs.sweep("custom", seeds=2, config=QUICK, **options, **OWN).manifest.rows[0].seeds) == 2


def test_a_batch_gives_a_deep_encoder_what_the_whole_graph_would():
    chain = torch.stack([torch.arange(59), torch.arange(1, 60)])
    graph = Graph(torch.randn(60, 3), Adjacency.from_edge_index(torch.cat([chain, chain.flip(0)], dim=1), 60))
    encoder, outputs = OwnEncoder(lambda size: GCN(size, 8, num_layers=12, act=None), 3), np.array([40, 2])
    batch = graph.batch(outputs, outputs, encoder.hops)
    expected = encoder.module(graph.x, graph.adjacency.edge_index(torch.device("cpu")))[outputs]
    torch.testing.assert_close(encoder(batch.x, batch.adjacencies)[0], expected)


def test_results_of_own_code_are_never_reused(options):
    first, second = (road_graphs.train("custom", config=QUICK, **options, **OWN) for _ in range(2))
    assert first.folder != second.folder
    pd.testing.assert_frame_equal(first.predictions(), second.predictions())


class Unsaveable(FarFromCentres):
    def fit(self, known, training):
        super().fit(known, training)
        self.helper = len


class OneNumber(Evidence):
    def score(self, nodes):
        return 0.5


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"encoder": GCN(3, 4, 1)}, "makes a new module"),
        ({"evidence": [len]}, "derives from"),
        ({"evidence": [OneNumber()]}, "one finite number for each"),
        ({"evidence": [Unsaveable()]}, "unsaveable.helper.*load_state"),
        ({"encoder": deep_gcn, "config": {"hidden": 8}}, "only to the built-in encoder"),
        ({"config": {"patience": 3}}, "only to benchmarks"),
    ],
)
def test_mistakes_are_named(options, own, message):
    with pytest.raises(RsgError, match=message):
        road_graphs.train("custom", **{"config": QUICK} | options | own)


def test_epochs_reach_a_callback_and_tensorboard_even_from_a_reused_run(options, tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator", reason="needs tensorboard")
    for attempt in ("first", "again"):
        seen = []
        run = road_graphs.train("custom", epochs=3, on_epoch=seen.append, tensorboard=tmp_path / attempt, **options)
        assert seen == run.history
        assert [epoch.number for epoch in seen] == [1, 2, 3]
        logged = reader.EventAccumulator(str(tmp_path / attempt / run.folder.name)).Reload().Scalars("validation_loss")
        assert [one.value for one in logged] == pytest.approx([epoch.validation_loss for epoch in seen])


def test_objects_show_briefly_in_a_notebook(tmp_path):
    graphs = table_graphs(track_table().replace("bike", "<b>ike"), tmp_path / "a.csv")
    run = road_graphs.train("custom", graphs=graphs, config=QUICK)
    results = road_graphs.compare(run, "vanilla")
    prediction = road_graphs.predict(run, "table", tmp_path / "a.csv", out=tmp_path / "scores.csv")
    for thing in (graphs, run, run.metrics, results, prediction):
        assert len(repr(thing).replace(str(tmp_path), "")) < 200
        assert "<table>" in thing._repr_html_()
        assert "<b>ike" not in thing._repr_html_()
    assert {"train", "Evidence", "load_run"} <= set(dir(road_graphs))
