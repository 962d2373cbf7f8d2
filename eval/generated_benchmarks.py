"""Synthetic graphs in the exact file formats of the five benchmarks that are not tested on real data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse


def planted(nodes, edges, features, classes, rng):
    """Classes that show in the features, and that 70% of edges stay within."""
    y = np.arange(nodes) % classes
    x = rng.standard_normal((nodes, features), np.float32)
    x[np.arange(nodes), y % features] += 3
    sources = rng.integers(nodes, size=edges)
    alike = rng.integers(nodes // classes, size=edges) * classes + y[sources]
    return x, np.array([sources, np.where(rng.random(edges) < 0.7, alike, rng.integers(nodes, size=edges))]), y


def write_benchmark(name, root, nodes, edges, features, classes):
    """Returns the features, edges and classes that it wrote."""
    rng = np.random.default_rng(0)
    x, edge_index, y = planted(nodes, edges, features, classes, rng)
    stem = name.replace("-", "_")
    folder = Path(root, {"arxiv": "ogbn_arxiv/raw", "patents": "", "reddit2": "Reddit2/raw"}.get(name, f"{stem}/raw"))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SYNTHETIC").touch()
    if name == "arxiv":
        for file, values in (("edge", edge_index.T), ("node-feat", x), ("node_year", _years(y, rng))):
            pd.DataFrame(values).to_csv(folder / f"{file}.csv.gz", header=False, index=False)
    elif name == "patents":
        x *= x > 2
        content = {"edge_index": edge_index, "node_feat": scipy.sparse.csc_array(x), "years": _years(y, rng)[None]}
        scipy.io.savemat(folder / "snap-patents.mat", content | {"num_nodes": [[nodes]]})
    elif name == "reddit2":
        adjacency = scipy.sparse.csr_matrix((np.ones(edges, bool), edge_index), (nodes, nodes))
        scipy.sparse.save_npz(folder / "adj_full.npz", adjacency + adjacency.T, compressed=False)
        edge_index = np.array((adjacency + adjacency.T).nonzero())
        np.save(folder / "feats.npy", x.astype(np.float64))
        (folder / "class_map.json").write_text(json.dumps(dict(enumerate(y.tolist()))))
        roles = np.split(rng.permutation(nodes), [int(0.66 * nodes), int(0.76 * nodes)])
        (folder / "role.json").write_text(
            json.dumps({k: v.tolist() for k, v in zip(("tr", "va", "te"), roles, strict=True)})
        )
    else:
        role = rng.integers(4, size=(10, nodes))
        masks = {"train_masks": role < 2, "val_masks": role == 2, "test_masks": role == 3}
        np.savez(folder / f"{stem}.npz", node_features=x, node_labels=y, edges=edge_index.T, **masks)
    return x, edge_index, y


def _years(y, rng):
    """Distinct, so that quantile bins give the classes back."""
    return 1000 * y + rng.random(len(y)).round(9)
