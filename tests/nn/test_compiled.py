"""The compiled step against autograd. In float64, autograd runs PyG's operator and shares no kernel with it."""

import copy
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse
import torch

from road_graphs import Adjacency
from road_graphs.jit import kernel_threads
from road_graphs.nn.batches import Batch, Neighbourhoods
from road_graphs.nn.compiled import CompiledGradient, can_compile
from road_graphs.nn.inference import Inference
from road_graphs.nn.network import Network
from road_graphs.nn.sparse import SparseFeatures, dense
from road_graphs.training.config import Config
from road_graphs.training.networks import make_encoder, make_head
from road_graphs.training.threads import torch_threads


def network_and_batch(changes, outputs=150, classes=5, scale=1, sparse=False):
    torch.manual_seed(0)
    config = Config().updated({"dropout": 0, "alpha": 0.3, "beta": 0.2} | changes)
    sets = [members for size in range(2, classes) for members in combinations(range(classes), size)]
    network = Network(make_encoder(config, 9), make_head(config, classes, sets))
    for parameter in network.head.parameters():
        parameter.data *= scale
    graph = Adjacency.from_edge_index(torch.randint(300, (2, 500)), 300)
    nodes, adjacencies = Neighbourhoods(graph).around(np.arange(outputs))
    x = torch.randn(len(nodes), 9) * (torch.rand(len(nodes), 9) < 0.5)
    x = SparseFeatures(scipy.sparse.csr_array(x.numpy())) if sparse else x
    return network, Batch(x, adjacencies, torch.randint(classes, (outputs,)), None if sparse else torch.rand(outputs))


def assert_same_step(network, batch, by_autograd, its_batch):
    gradients = {parameter: torch.full_like(parameter, torch.nan) for parameter in network.parameters()}
    with kernel_threads() as threads:
        torch.manual_seed(1)
        loss = CompiledGradient(network, gradients.get)(batch, threads)
    torch.manual_seed(1)
    expected = by_autograd(its_batch)
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    for ours, parameter in zip(gradients.values(), by_autograd.parameters(), strict=True):
        torch.testing.assert_close(ours, parameter.grad.float(), rtol=1e-4, atol=1e-4 * max(1, ours.abs().max().item()))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({}, {}),
        ({"skip_connections": False, "label_smoothing": 0.1, "head_size": 37}, {"sparse": True}),
        ({"penalty": "absolute", "head_size": 64}, {"scale": 10}),
        ({"hidden": 8}, {"classes": 11, "outputs": 3, "scale": 0.1}),
        ({"model": "vanilla", "label_smoothing": 0.1}, {"scale": 100}),
        ({}, {"outputs": 0}),
    ],
    ids=str,
)
def test_loss_logits_and_every_gradient(changes, options, threads):
    network, batch = network_and_batch(changes, **options)
    exact, weights = copy.deepcopy(network).double(), None if batch.weights is None else batch.weights.double()
    exact_batch = Batch(dense(batch.x).double(), batch.adjacencies, batch.y, weights)
    with torch_threads(threads):
        assert_same_step(network, batch, exact, exact_batch)
        (outputs,) = Inference(network)([batch])
    layers = exact.encoder(exact_batch.x, batch.adjacencies)
    torch.testing.assert_close(outputs, (layers[-1].float(), exact.read_out(layers).float()), rtol=1e-4, atol=1e-4)


def test_dropout_draws_the_same_masks_as_the_layer():
    network, batch = network_and_batch({"dropout": 0.4})
    assert_same_step(network, batch, network, batch)


def test_what_the_kernels_do_not_cover_is_left_to_autograd():
    assert can_compile(network_and_batch({})[0])
    assert not can_compile(torch.nn.Linear(2, 2))
    with_margin, batch = network_and_batch({"margin": 0.2, "dropout": 0.5})
    assert not can_compile(with_margin)
    compiled, by_torch = (list(Inference(network)([batch])) for network in (network_and_batch({})[0], with_margin))
    torch.testing.assert_close(compiled, by_torch)
