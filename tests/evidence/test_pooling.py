import numpy as np
import pytest

from road_graphs.evidence.base import Scores
from road_graphs.evidence.disbelief import Disbelief
from road_graphs.evidence.low_confidence import LowConfidence
from road_graphs.evidence.surprise import Surprise
from road_graphs.evidence.tails import grouped_tail_knots, in_nats, tail_knots
from road_graphs.model.pooling import Findings, fit_pooling, pooled

EVIDENCE = [Surprise(), Disbelief(), LowConfidence()]
NAMES = [one.name for one in EVIDENCE]


def test_an_exponential_score_is_already_in_nats():
    knots, scores = tail_knots(np.random.default_rng(0).exponential(size=400_000)), np.array([0.5, 1, 2.5, 4.5])
    np.testing.assert_allclose(in_nats(scores, knots), scores, atol=0.05)
    far = in_nats(np.array([6, 60, 6e6, np.nan]), knots)
    assert 5 < far[0] < far[1] < far[2] < 50
    assert far[3] == 0


def test_rounding_noise_on_a_constant_is_no_evidence():
    nats = in_nats(np.array([0, 1e-6, 0.5]), tail_knots(np.zeros(100), resolution=0.05))
    assert nats[:2].max() < 0.02
    assert nats[2] > 5


def test_a_group_of_few_tracks_borrows_the_others_tail():
    values, group = np.append(np.linspace(0, 10, 1000), [0.0] * 50), np.repeat([0, 1], [1000, 50])
    few, many = (grouped_tail_knots(values, group, 2, np.where(group, weight, 1.0), 1e-3) for weight in (0.02, 20))
    assert in_nats(np.array([5.0]), few[1]) < 2 < 5 < in_nats(np.array([5.0]), many[1])


def findings(raw, kind=0, clutter=0.0, boxes_seen=np.inf):
    each = [np.broadcast_to(value, raw.shape[1]) for value in (kind, clutter, boxes_seen)]
    return Findings(Scores(raw.sum(axis=0), dict(zip(NAMES, raw, strict=True))), *each)


@pytest.fixture(scope="module")
def known():
    """One in 25 is of a rare class, whose surprise is 6 higher."""
    kind = (np.arange(50_000) % 25 == 0).astype(int)
    found = findings(np.random.default_rng(0).exponential(size=(3, len(kind))) + np.outer([6, 0, 0], kind), kind)
    return found, fit_pooling([found], np.full(len(kind), 0.1), EVIDENCE, 2, False)


def test_a_rare_class_is_seldom_flagged_but_still_ranks_above_the_common_one(known):
    found, pooling = known
    scores, is_rare = pooled(found, EVIDENCE, pooling).total, found.kind == 1
    assert (found.scores.total > np.quantile(found.scores.total, 0.95))[is_rare].mean() > 0.7
    assert (scores > np.quantile(scores, 0.95))[is_rare].mean() < 0.15
    assert np.median(scores[is_rare]) > np.quantile(scores[~is_rare], 0.75)


@pytest.mark.parametrize("term", range(3))
def test_no_term_ever_lowers_the_score(known, term):
    rng = np.random.default_rng(term)
    raw, rest = rng.exponential(3, (3, 2000)), (rng.integers(2, size=2000), rng.random(2000), rng.integers(1, 9, 2000))
    raised = raw + np.eye(3)[term][:, None] * rng.exponential(3, 2000)
    before, after = (pooled(findings(values, *rest), EVIDENCE, known[1]).total for values in (raw, raised))
    assert (after >= before - 1e-12).all()
    assert (after > before).mean() > 0.9


def test_a_network_that_is_sure_of_a_class_or_of_clutter_cannot_cancel_a_surprise(known):
    found, pooling = known
    threshold = np.quantile(pooled(found, EVIDENCE, pooling).total, 0.99)
    assert pooled(findings(np.array([[30.0], [-1e9], [0]]), clutter=1.0), EVIDENCE, pooling).total > threshold
    unsure = np.array([[1.0], [30], [30]])
    real, false = (pooled(findings(unsure, clutter=belief), EVIDENCE, pooling).total for belief in (0.0, 1.0))
    assert false < threshold < real
