"""Each part of a context against independent truth: pandas, a pinhole camera, and geometry worked by hand."""

import numpy as np
import pandas as pd
import pytest

from road_graphs.context.boxes import Boxes
from road_graphs.context.ground import Ground, fit_image_plane
from road_graphs.context.memory import Change, Memory
from road_graphs.context.movement import Movement
from road_graphs.context.neighbours import among_neighbours


def boxes_at(time_s, slot):
    time_s, slot = np.asarray(time_s, float), np.asarray(slot)
    boxes = Boxes(time_s, slot, *[None] * 6)
    (boxes.elapsed_s,) = Change(1).by_slot(slot, [time_s])
    return boxes


@pytest.mark.parametrize("seed", range(3))
def test_memory_is_pandas_exponential_mean_of_a_running_median(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"time": np.sort(rng.uniform(0, 20, 300)), "slot": rng.integers(5, size=300)})
    rows["value"] = rng.normal(size=300)
    boxes, halflife = boxes_at(rows["time"], rows["slot"]), pd.Timedelta(seconds=2 * np.log(2))
    rows["mean"], rows["median"] = (
        Memory([2.0])(boxes, [rows["value"]])[0],
        Memory([1e-9], True)(boxes, [rows["value"]])[0],
    )
    for _, track in rows.groupby("slot"):
        expected = track["value"].ewm(halflife=halflife, times=pd.to_datetime(track["time"], unit="s")).mean()
        np.testing.assert_allclose(track["mean"], expected, atol=1e-4)
        np.testing.assert_allclose(track["median"][2:], track["value"].rolling(3).median()[2:], atol=1e-9)


@pytest.mark.parametrize(("wild", "forgotten_from"), [(0, 2), (1, 0), (2, 0), (7, 0)])
def test_one_wild_value_leaves_no_trace(wild, forgotten_from):
    values = np.where(np.arange(12) == wild, 50.0, 1.0)
    (means,) = Memory([3.0], steady=True)(boxes_at(np.arange(12) / 10, [0] * 12), [values])
    np.testing.assert_allclose(means[forgotten_from:], 1)


def test_a_gap_keeps_the_mean_and_a_new_owner_starts_afresh():
    boxes = boxes_at([0, 1, 2, 3], [0] * 4)
    boxes.elapsed_s[3] = np.nan
    np.testing.assert_array_equal(Memory([3.0])(boxes, [[np.nan, 2, np.nan, 7]]), [[np.nan, 2, 2, 7]])


def filmed(rng, agents, level):
    """Boxes from a pitching camera 1.6 m up. Every fourth agent is 2.4 m tall, and the others 1.6 m."""
    tall, start, across = (
        np.where(np.arange(agents) % 4, 1.6, 2.4),
        rng.uniform(30, 70, agents),
        rng.uniform(-0.4, 0.4, agents),
    )
    time_s, slot = np.repeat(np.arange(40) / 10, agents), np.tile(np.arange(agents), 40)
    distance, horizon = start[slot] - 5 * time_s, level + 0.01 * np.sin(3 * time_s)
    bottom, height = horizon + 2 * 1.6 / distance + rng.normal(0, 0.002, len(slot)), 2 * tall[slot] / distance
    return boxes_at(time_s, slot), across[slot], bottom, height, tall[slot]


@pytest.mark.parametrize("agents", [12, 60], ids=["a few", "more than the filter follows"])
def test_the_ground_gives_heights_in_camera_heights_though_the_horizon_has_moved(agents):
    rng = np.random.default_rng(0)
    _, across, bottom, height, tall = filmed(rng, 40, level=0.45)
    plane = fit_image_plane(np.array([across, bottom - height, across + 0.1, bottom]), tall > 2, np.zeros(len(tall)))
    assert plane.horizon == pytest.approx(0.45, abs=0.01)

    boxes, across, bottom, height, tall = filmed(rng, agents, level=0.47)
    errors = {}
    for neighbours in (True, False):
        multiple = Ground(plane, neighbours)(boxes, across, bottom, height, np.zeros(len(tall), bool))[0]
        errors[neighbours] = np.abs(multiple * plane.slope - 1.6 / tall)[boxes.time_s > 1].mean()
    assert errors[True] < 0.09
    assert errors[True] < errors[False] * 0.8


def described(paths):
    """The last frame's columns for agents whose x, y and heading are these functions of time."""
    time_s = np.arange(60) / 10
    pose = np.array([[[x, y, 0, heading] for x, y, heading in (path(t) for path in paths)] for t in time_s])
    boxes = boxes_at(np.repeat(time_s, len(paths)), np.tile(np.arange(len(paths)), 60))
    columns = Movement(True)(boxes, pose.reshape(-1, 4).T.copy(), np.full((4, 60 * len(paths)), np.nan))
    return {name: values[-len(paths) :] for name, _, values in columns}


def test_motion_is_relative_to_the_agents_own_heading():
    found = described(
        [lambda t: (0, 3 * t, np.pi / 2), lambda t: (99 + 2 * t, 0, np.pi / 2), lambda t: (-99, 0, 2 * t)]
    )
    np.testing.assert_allclose(np.sinh(found["forward"]), [3, 0, 0], atol=1e-6)
    np.testing.assert_allclose(np.sinh(found["sideways"]), [0, 2, 0], atol=1e-6)
    np.testing.assert_allclose(np.sinh(found["turning"]), [0, 0, 2], atol=1e-6)


def test_trails_tell_a_follower_from_an_oncomer_and_from_another_lane():
    leader, follower = (lambda t: (10 * t, 0, 0)), (lambda t: (10 * t - 20, 0, 0))
    oncomer, beside = (lambda t: (70 - 8 * t, 0, np.pi)), (lambda t: (70 - 8 * t, 8, np.pi))
    assert described([leader, follower])["with the flow"][1] > 0.8
    assert described([leader, oncomer])["with the flow"][1] < -0.6
    assert described([leader, beside])["in traffic"][1] < 0.01


def test_neighbours_are_those_of_the_same_frame():
    time_s, x, base = np.array([0.0, 0, 0, 1]), np.array([0.0, 1, 30, 0]), np.array([0.0, 0, 10, 5])
    above, intruding = among_neighbours(time_s, x, 0 * x, base, np.full(4, 2.0))
    np.testing.assert_allclose(above, [0, 0, 10, np.nan], atol=0.01)
    np.testing.assert_allclose(intruding, [0.5, 0.5, 0, 0])
