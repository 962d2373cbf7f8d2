import json
import sys

import numpy as np
import pandas as pd
import torch

import road_graphs

RSG = [sys.executable, "-m", "road_graphs"]
QUICK = {"epochs": 2, "calibration_folds": 0}
ROAD_LISTS = {
    "all_agent_labels": ["Ped", "Car", "SmalVeh", "TL"],
    "agent_labels": ["Ped", "Car", "TL"],
    "all_action_labels": ["Red", "Rev", "Stop", "Xing"],
    "action_labels": ["Red", "Stop", "Xing"],
    "all_loc_labels": ["Jun", "xing"],
    "loc_labels": ["Jun", "xing"],
}


def box(tube, agent=0, corners=(0.1, 0.2, 0.3, 0.6), actions=(), locations=()):
    agents = agent if isinstance(agent, list) else [agent]
    ids = {"agent_ids": agents, "action_ids": list(actions), "loc_ids": list(locations)}
    return {"box": list(corners), "tube_uid": tube, **ids}


def video(frames, splits=("train_1",)):
    """`frames` maps a number to its boxes, or to None if it is not annotated."""
    content = {
        str(number): {"annotated": int(boxes is not None)}
        | ({"annos": {f"b{i}": one for i, one in enumerate(boxes)}} if boxes else {})
        for number, boxes in frames.items()
    }
    return {"split_ids": list(splits), "numf": len(frames), "frames": content}


def write_road(path, videos):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({**ROAD_LISTS, "db": videos}))
    return path


def agents_of(tracks):
    table = pd.concat([tracks.read("agents", part).to_pandas() for part in tracks.parts], ignore_index=True)
    return table.astype(dict.fromkeys(["sequence", "track", "label", "category"], object))


def frames_of(tracks):
    return pd.concat([tracks.read("frames", part).to_pandas() for part in tracks.parts], ignore_index=True)


def edge_set(graph):
    return sorted(zip(*graph.edge_index.tolist(), graph.edge_type.tolist(), strict=True))


def assert_same_graphs(ours, theirs):
    assert len(ours) == len(theirs)
    for mine, other in zip(ours, theirs, strict=True):
        torch.testing.assert_close(mine.x, other.x, atol=1e-5, rtol=1e-5)
        assert mine.y.tolist() == other.y.tolist()
        assert edge_set(mine) == edge_set(other)


def assert_matches_reference(graphs, by_sequence):
    for split in ("train", "val", "test"):
        expected = [graph for name in graphs.manifest.sequences(split) for graph in by_sequence[name]]
        assert_same_graphs(road_graphs.load_graphs(graphs, split), expected)


def track_table(sequences=6, frames=12, seed=0):
    """Cars, people and rare bikes, told apart by length."""
    rng, rows = np.random.default_rng(seed), []
    for sequence in range(sequences):
        split = {0: "test", 1: "val"}.get(sequence, "train")
        for track, (label, length) in enumerate([("car", 4.5)] * 3 + [("person", 0.6)] * 3 + [("bike", 1.8)]):
            length, x, y = length * rng.lognormal(0, 0.08), *rng.normal(0, 10, 2)
            rows += [(f"s{sequence}", f, f"t{track}", label, split, f / 10, x + f, y, length) for f in range(frames)]
    columns = ["sequence", "frame", "track", "label", "split", "timestamp", "x_m", "y_m", "length_m"]
    return pd.DataFrame(rows, columns=columns).round(3)


def table_graphs(table, path, **options):
    table.to_csv(path, index=False)
    return road_graphs.build_graphs("table", path, **options)


def predicted(run, table, path, **options):
    table.to_csv(path, index=False)
    return pd.read_parquet(road_graphs.predict(run, "table", path, out=path.with_suffix(".parquet"), **options).path)


def weights(run):
    return (run.folder / "model.safetensors").read_bytes()


def planted_graph(nodes=400, classes=4, homophily=0.9, seed=0, features=24):
    """Each class has its own direction in feature space, and mostly links to itself."""
    from torch_geometric.data import Data

    rng = np.random.default_rng(seed)
    y = np.arange(nodes) % classes
    x = 1.5 * np.eye(classes, features)[y] + rng.normal(0, 0.3, (nodes, features))
    sources = np.repeat(np.arange(nodes), 3)
    alike = (sources + classes * rng.integers(1, nodes // classes, len(sources))) % nodes
    targets = np.where(rng.random(len(sources)) < homophily, alike, rng.integers(nodes, size=len(sources)))
    edges = torch.from_numpy(np.array([sources, targets]))
    return Data(x=torch.from_numpy(x).float(), edge_index=edges, y=torch.from_numpy(y), synthetic=True)


def one_graph(data, batch_size=0, epochs=30):
    """Its training and its test, with class 0 held out."""
    from road_graphs.tasks.benchmark.graphs import NodeGraph
    from road_graphs.tasks.benchmark.task import hold_out
    from road_graphs.training.config import BENCHMARK
    from road_graphs.training.networks import Training
    from road_graphs.training.trainer import Job

    task, _, test = hold_out(NodeGraph.from_pyg("", data), [0], 0, True, batch_size)
    return Training(task, BENCHMARK.updated({"epochs": epochs}), Job("test", 0, torch.device("cpu"))), test


def fitted_on_one_graph(name, training, **settings):
    from road_graphs.evidence.registry import METHODS, make_evidence
    from road_graphs.model.fitting import fit_model
    from road_graphs.model.record import ModelRecord

    method = METHODS[name]
    evidence = [make_evidence(path) for path in method.on_one_graph or method.evidence]
    for one in evidence:
        vars(one).update(settings)
    return fit_model(training, ModelRecord(class_names=training.task.class_names), method.belief, evidence)[0]
