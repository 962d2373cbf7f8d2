import math
import random
from itertools import permutations

import numpy as np
import pytest
import torch

from road_graphs import BeliefLoss, Discount, FocalSets, RsgError
from road_graphs.belief.budgets import confusion_budget, ellipsoid_overlap, overlap_budget, power_set
from road_graphs.belief.intervals import entropy_bounds, reachable


def random_family(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    classes = rng.randint(2, 6)
    candidates = power_set(classes)
    return FocalSets(classes, rng.sample(candidates, rng.randint(0, len(candidates))))


def test_a_worked_example():
    sets = FocalSets(3, [(0, 1)])
    beliefs = sets.mass_functions(torch.tensor([[0.5, 0.1, 0.1, 0.8]]))
    assert beliefs.masses[0].tolist() == pytest.approx([0.5, 0.1, 0.1, 0.2, 0.1])
    assert beliefs.pignistic[0].tolist() == pytest.approx([0.6 + 0.1 / 3, 0.2 + 0.1 / 3, 0.1 + 0.1 / 3])
    assert beliefs.upper[0].tolist() == pytest.approx([0.8, 0.4, 0.2])
    assert (beliefs.width.item(), beliefs.ignorance.item()) == pytest.approx((0.3, 0.1))
    assert beliefs.discounted(np.array([0.5])).masses[0].tolist() == pytest.approx([0.25, 0.05, 0.05, 0.1, 0.55])


def test_moebius_is_the_papers_on_closed_families_and_right_on_others():
    closed = FocalSets(4, power_set(4))
    signs = [[(-1) ** (len(a) - len(b)) * (set(b) <= set(a)) for a in closed.sets] for b in closed.sets]
    assert closed.moebius.tolist() == signs
    lone_triple = FocalSets(4, [(0, 1, 2)])  # Alternating signs would give the triple a mass of 2.
    assert lone_triple.raw_masses(torch.tensor([[1.0, 0, 0, 0, 1]])).tolist() == [[1, 0, 0, 0, 0]]


@pytest.mark.parametrize("seed", range(25))
def test_any_outputs_give_valid_beliefs(seed):
    sets = random_family(seed)
    true_masses = torch.rand(8, len(sets)).double().softmax(dim=1)
    summed = torch.stack(
        [sum(true_masses[:, j] for j, b in enumerate(sets.sets) if set(b) <= set(a)) for a in sets.sets], 1
    )
    torch.testing.assert_close(sets.raw_masses(summed), true_masses)

    raw = (torch.randn(200, len(sets)) * 10 ** torch.linspace(-1, 3, 200)[:, None]).double().sigmoid()
    plain = sets.mass_functions(raw)
    for beliefs in (plain, plain.discounted(torch.rand(200))):
        assert (beliefs.masses >= 0).all()
        for total in (beliefs.masses.sum(dim=1), beliefs.pignistic.sum(dim=1)):
            torch.testing.assert_close(total, torch.ones(200).double())
        assert (beliefs.lower <= beliefs.pignistic + 1e-12).all()
        assert (beliefs.pignistic <= beliefs.upper + 1e-12).all()
        torch.testing.assert_close(beliefs.width, beliefs.of_predicted(beliefs.upper - beliefs.lower))
    assert (beliefs.entropy >= plain.entropy - 1e-12).all()


@pytest.mark.parametrize(
    ("absolute", "singleton", "penalty"), [(False, 0.7, 0.2 * 0.9), (False, 0.3, 0), (True, 0.3, 0.3 * 0.5)]
)
def test_the_loss_by_hand(absolute, singleton, penalty):
    beliefs = torch.tensor([[singleton, 0.2, 0.5]]) if singleton == 0.3 else torch.tensor([[0.7, 0.7, 0.5]])
    fit = -math.log(beliefs[0, 0]) - math.log(1 - beliefs[0, 1]) - math.log(0.5)
    loss = BeliefLoss(alpha=0.2, beta=0.3, absolute=absolute)(
        beliefs.logit(), torch.tensor([0]), FocalSets(2, [(0, 1)])
    )
    assert loss.item() == pytest.approx(fit + penalty, abs=1e-5)


def test_smoothing_excess_mass_and_the_margin():
    logits, y, sets = torch.tensor([[0.9, 0.8]]).logit(), torch.tensor([0]), FocalSets(2)
    plain = -math.log(0.9) - math.log(0.2)
    assert BeliefLoss(0, 2)(logits, y, sets).item() == pytest.approx(plain + 2 * 0.7)
    assert BeliefLoss(0, 0, margin=0.3)(logits, y, sets).item() == pytest.approx(plain + 0.2)
    smoothed = torch.nn.functional.binary_cross_entropy_with_logits(
        logits, torch.tensor([[0.95, 0.05]]), reduction="sum"
    )
    assert BeliefLoss(0, 0, label_smoothing=0.1)(logits, y, sets).item() == pytest.approx(smoothed.item())


def test_doubt_is_small_for_known_nodes_and_keeps_the_order_far_out():
    known = np.random.default_rng(0).exponential(size=20_000)
    discount = Discount.fit(known)
    assert discount.doubt(np.quantile(known, [0.9, 0.99])) == pytest.approx([0.01, 0.5])
    assert (np.diff(discount.doubt(np.linspace(-50, 500, 2000))) > 0).all()


def test_budgets_prefer_confused_and_overlapping_classes():
    confusion = np.array([[80, 20, 0, 0], [30, 60, 10, 0], [0, 0, 100, 0], [0, 0, 1, 99]])
    assert confusion_budget(confusion, 3, 3) == [(0, 1), (0, 1, 2), (0, 1, 3)]
    assert len(confusion_budget(np.eye(8), 64, 3)) == 64
    assert len(confusion_budget(np.eye(70), 10, 4)) == 10
    rng, y = np.random.default_rng(0), np.arange(120) % 4
    points = rng.normal(size=(120, 5)) + 30 * np.eye(4, 5)[[0, 1, 2, 1]][y]
    assert overlap_budget(points, y, 4, 1, 3, seed=0) == [(1, 3)]
    with pytest.raises(RsgError, match="confusion"):
        power_set(30)


def test_overlap_of_a_ball_within_one_twice_as_wide():
    ball = np.random.default_rng(0).normal(size=(500, 3))
    ball -= ball.mean(axis=0)
    score = ellipsoid_overlap(np.vstack([ball, 2 * ball]), np.repeat([0, 1], 500), 2, np.random.default_rng(1))
    assert score((0, 1)) == pytest.approx(1 / 8, abs=0.015)


@pytest.mark.parametrize("classes", [2, 3, 4, 6])
def test_entropy_bounds_against_brute_force(classes):
    from scipy.optimize import minimize
    from scipy.special import entr

    rng = np.random.default_rng(classes)
    inner = rng.dirichlet(np.full(classes, 0.7), 25)
    lower, upper = inner * rng.random(inner.shape), np.minimum(inner + rng.random(inner.shape) ** 2, 1)
    lower[0] = upper[0] = inner[0]
    least, greatest = entropy_bounds(torch.from_numpy(lower), torch.from_numpy(upper))
    tight = reachable(torch.from_numpy(lower), torch.from_numpy(upper))
    for row, (low, high) in enumerate(zip(lower, upper, strict=True)):
        vertices = []
        for order in permutations(range(classes)):
            vertex = low.copy()
            for c in order:
                vertex[c] += min(high[c] - low[c], max(1 - vertex.sum(), 0))
            vertices.append(vertex)
        assert least[row].item() == pytest.approx(entr(vertices).sum(axis=1).min(), abs=1e-8)
        np.testing.assert_allclose(
            [side[row].numpy() for side in tight], [np.min(vertices, 0), np.max(vertices, 0)], atol=1e-9
        )
        total = {"type": "eq", "fun": lambda p: p.sum() - 1}
        best = minimize(
            lambda p: -entr(p).sum(), inner[row], bounds=np.array([low, high]).T, constraints=total, tol=1e-12
        )
        assert greatest[row].item() == pytest.approx(-best.fun, abs=1e-4)
