"""One side of one model comparison, run in a process of its own. Prints its timings as JSON.

python -m eval.speed_cases CASE ours|pyg|compiled|floor PATH DEVICE
"""

import json
import sys
import time
from collections import deque
from itertools import combinations
from pathlib import Path

import numpy as np
import torch

import road_graphs
from road_graphs.benchmarks.store import store_benchmark
from road_graphs.driving.features import raw_inputs
from road_graphs.driving.fitting import Fitter
from road_graphs.driving.predictions import scored_shards
from road_graphs.driving.scorer import Scorer
from road_graphs.driving.specs import ModelSpec
from road_graphs.driving.subsets import Subset
from road_graphs.graphs.shards import Graphs
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.batches import Batch, Neighbourhoods
from road_graphs.nn.network import Network
from road_graphs.nn.sparse import as_features, dense, take_rows
from road_graphs.storage.workspace import Workspace
from road_graphs.training.config import PAPER
from road_graphs.training.networks import make_encoder, make_head
from road_graphs.training.node_tasks import OneBatch
from road_graphs.training.trainer import Job, fit

HELD_OUT = 2
LIVE_AGENTS = 60


def focal_sets(classes):
    larger = [members for size in (2, 3) for members in combinations(range(classes), size)]
    return [(c,) for c in range(classes)] + larger[:64]


def our_network(features, classes):
    return Network(make_encoder(PAPER, features), make_head(PAPER, classes, focal_sets(classes)))


def reference(features, classes, side, device):
    from eval.reference_model import ReferenceRSGNN

    model = ReferenceRSGNN(features, classes, focal_sets(classes)).to(device)
    return model, torch.compile(model, dynamic=True) if side == "compiled" else model


def timed(work, seconds=4.0):
    """The median of as many repeats as fit into the time; at least one."""
    times = []
    while sum(times) < seconds:
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return {"seconds": float(np.median(times))}


def pyg_step(model, forward, optimiser, x, edge_index, y, mask):
    loss = model.loss(forward(x, edge_index)[mask], y[mask])
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def training_epoch(side, path, device):
    graphs = Graphs.open(path)
    features, classes = graphs.manifest.feature_names, graphs.manifest.class_names
    if side == "ours":
        fitter = Fitter(classes, classes[-HELD_OUT:], features, PAPER)
        train, network = Subset.of_splits(graphs, "train"), our_network(len(features), len(classes))
        config, job = PAPER.updated({"epochs": 1}), Job("speed", 0, device)
        fit(network, fitter.batches(train.sample(1), raw_inputs(features)), config, job)
        batches = fitter.batches(train, raw_inputs(features))
        return timed(lambda: fit(network, batches, config, job))
    if side == "floor":
        counts = graphs.manifest.splits["train"]
        steps = -(-counts.graphs // PAPER.batch_size)
        return {"seconds": steps * products(counts.nodes // steps, len(features), device)}
    from torch_geometric.loader import DataLoader

    dataset = list(road_graphs.load_graphs(graphs, "train"))
    model, forward = reference(len(features), len(classes), side, device)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3, fused=True)

    def epoch(items):
        for batch in DataLoader(items, PAPER.batch_size, shuffle=True):
            batch = batch.to(device)
            known = (batch.y >= 0) & (batch.y < len(classes) - HELD_OUT)
            pyg_step(model, forward, optimiser, batch.x, batch.edge_index, batch.y, known)

    epoch(dataset[:307])
    return timed(lambda: epoch(dataset))


def products(nodes, features, device):
    """One step's dense projections alone, forward and backward, at this machine's best matrix-product rate."""
    a, b = torch.randn(2048, 512, device=device), torch.randn(512, 256, device=device)
    rate = 2 * a.numel() * 256 / timed(lambda: a @ b, 1)["seconds"]
    return 2 * nodes * (2 * features * 1024 + 3 * 512 * 256) / rate


@torch.no_grad()
def inference(side, path, device):
    graphs = Graphs.open(path)
    features, classes = graphs.manifest.feature_names, graphs.manifest.class_names
    if side == "ours":
        spec = ModelSpec(
            class_names=classes, inputs=raw_inputs(features), focal_sets=[], density=None, size_only_density=None
        )
        scorer = Scorer(spec, PAPER, our_network(len(features), len(classes)).to(device).eval())

        def score():  # Reading the shards is included here, though PyG's graphs are already in memory.
            for _, _, outputs in scored_shards(
                scorer, Subset.of_splits(graphs, "test"), lambda nodes: nodes.label >= 0
            ):
                beliefs = scorer.assess(outputs.logits, None).beliefs
                _ = beliefs.pignistic, beliefs.lower, beliefs.upper, beliefs.width, beliefs.ignorance

    else:
        from torch_geometric.loader import DataLoader

        dataset = list(road_graphs.load_graphs(graphs, "test"))
        model, forward = reference(len(features), len(classes), side, device)
        model.eval()

        def score():
            for batch in DataLoader(dataset, PAPER.batch_size):
                batch = batch.to(device)
                model.scores(forward(batch.x, batch.edge_index)[batch.y >= 0])

    score()
    return timed(score)


def squirrel_step(side, path, device):
    graph = store_benchmark("squirrel", Path(path), Workspace()).load()
    train, x, y = graph.split(0)[0], as_features(graph.x), torch.from_numpy(graph.y)
    adjacency = Adjacency.from_edge_index(torch.from_numpy(graph.edges), len(y))
    if side in ("ours", "ours-dense"):
        nodes, layers = Neighbourhoods(adjacency).around(train)
        rows = take_rows(x, nodes)
        batch = OneBatch(Batch(dense(rows) if side == "ours-dense" else rows, layers, y[train]).to(device))
        network, config = our_network(x.shape[1], 5), PAPER.updated({"epochs": 1})

        def step():
            fit(network, batch, config, Job("speed", 0, device))

    else:
        model, forward = reference(x.shape[1], 5, side, device)
        optimiser = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
        inputs = dense(x).to(device), adjacency.edge_index(device), y.to(device), torch.from_numpy(train).to(device)

        def step():
            pyg_step(model, forward, optimiser, *inputs)

    step()
    return timed(step)


@torch.no_grad()
def live(side, path, device):
    torch.set_num_threads(1)
    run, rng = road_graphs.load_run(path), np.random.default_rng(0)
    scorer = road_graphs.LiveScorer(run)
    if side == "ours":

        def push(tracks, values):
            scorer.push(tracks, dict(zip(scorer.feature_names, values.T, strict=True)))

    else:
        from eval.reference_graphs import window_graph
        from eval.reference_model import ReferenceRSGNN

        spec, config = run.manifest.model, run.manifest.plan.config
        shape = (config.head_size, config.hidden, config.heads, config.dropout, config.skip_connections)
        model = ReferenceRSGNN(len(spec.inputs), len(spec.class_names), spec.focal_sets, *shape).eval()
        frames, extra = deque(maxlen=run.manifest.plan.graphs.options.window), len(spec.inputs) - 10

        def push(tracks, values):  # The reference is spared the feature scaling, novelty evidence and gate.
            frames.append([(t, 0, row + [0.0] * extra) for t, row in zip(tracks, values.tolist(), strict=True)])
            graph = window_graph(frames, len(spec.inputs) - 2)
            model.scores(model(graph.x, graph.edge_index)[-len(tracks) :])

    times = []
    for frame in range(2200):
        tracks, values = list(range(frame, frame + LIVE_AGENTS)), rng.uniform(0.5, 5, (LIVE_AGENTS, 8))
        start = time.perf_counter()
        push(tracks, values)
        times.append(time.perf_counter() - start)
    return dict(zip(("seconds", "p99"), np.quantile(times[200:], [0.5, 0.99]).tolist(), strict=True))


if __name__ == "__main__":
    case, side, path, device = sys.argv[1:]
    cases = {"training": training_epoch, "inference": inference, "squirrel": squirrel_step, "live": live}
    print(json.dumps(cases[case](side, path, torch.device(device))))
