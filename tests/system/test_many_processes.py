import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psutil
import pytest
import safetensors.torch
import torch

import road_graphs
from road_graphs import DaskExecutor, LocalExecutor
from tests.helpers import QUICK, RSG, table_graphs, track_table, weights


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **addresses) as running:
        processes = [psutil.Process(), *(psutil.Process(worker.pid) for worker in running.workers.values())]
        assert {c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
        yield running


def test_a_cluster_builds_the_same_files_even_if_a_worker_is_killed(cluster, tmp_path):
    source = road_graphs.synthesise("road", tmp_path / "raw", scale=0.25)
    local = road_graphs.build_graphs("road", source, data=tmp_path / "local")
    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(
            road_graphs.build_graphs, "road", source, executor=DaskExecutor(cluster.scheduler_address)
        )
        while not any(tmp_path.glob("data/tracks/*/.rsg-staging/*/*/*.parquet")):
            assert not building.done(), building.result()
            time.sleep(0.002)
        psutil.Process(cluster.workers[0].pid).kill()
        assert not building.done()
        assert building.result(120).manifest == local.manifest


def test_sweeps_and_predictions_are_the_same_wherever_they_run(cluster, tmp_path, rsg):
    options = {
        "graphs": table_graphs(track_table(), tmp_path / "a.csv"),
        "ood_classes": "bike",
        "config": QUICK,
        "seeds": 2,
    }
    executors = {"one": LocalExecutor(1), "two": LocalExecutor(2), "dask": DaskExecutor(cluster.scheduler_address)}
    one, two, dask = (
        road_graphs.sweep("custom", out=tmp_path / n, executor=e, **options) for n, e in executors.items()
    )
    assert one.manifest.rows == two.manifest.rows == dask.manifest.rows
    command = (
        "predict",
        one.folder / one.manifest.rows[0].folders[0],
        "--dataset",
        "table",
        "--source",
        tmp_path / "a.csv",
    )
    rsg(*command, "--out", tmp_path / "local.parquet")
    rsg(*command, "--out", tmp_path / "dask.parquet", "--scheduler", cluster.scheduler_address)
    pd.testing.assert_frame_equal(*(pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("local", "dask")))


def test_a_missing_extra_is_named(rsg, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "'cluster' extra" in rsg("ingest", "--dataset", "road", "--scheduler", "127.0.0.1:1", status=1).err
    assert "'tune' extra" in rsg("benchmark", "--dataset", "cora", "--select", "ood-val", status=1).err


def test_two_ranks_train_the_model_of_one_process(tmp_path, monkeypatch):
    """Uneven shards, unlabelled frames, and a last batch of one window, which leaves a rank without labels."""
    monkeypatch.setattr("road_graphs.storage.tracks.FRAMES_PER_PART", 5)
    table = track_table(5)
    table = table[(table["sequence"] != "s3") | (table["frame"] < 5)]
    table.loc[(table["sequence"] == "s4") & table["frame"].between(2, 5), "label"] = None
    graphs = table_graphs(table, tmp_path / "a.csv", executor=LocalExecutor(1))
    config = "epochs = 3\ndropout = 0\nfeature_noise = 0\nbatch_size = 6\ncalibration_folds = 0\nclass_weight_power = 1"
    (tmp_path / "config.toml").write_text(config)
    arguments = [
        "train",
        "--setting",
        "custom",
        "--graphs",
        graphs.folder,
        "--config",
        tmp_path / "config.toml",
        "--out",
        tmp_path / "two",
    ]

    # This is what torchrun gives its ranks, but torchrun's own store would listen on every interface.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    environment = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port), "WORLD_SIZE": "2"}
    environment |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen([*RSG, *arguments], env=environment | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"
    ]
    try:
        assert [rank.wait(180) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    one = road_graphs.train("custom", graphs=graphs, config=tmp_path / "config.toml")
    two = road_graphs.load_run(tmp_path / "two")
    assert [e.loss for e in two.manifest.history] == pytest.approx([e.loss for e in one.manifest.history], rel=1e-3)
    mine, theirs = (safetensors.torch.load(weights(run))["head.output.weight"] for run in (one, two))
    torch.testing.assert_close(mine, theirs, atol=2e-3, rtol=0)
