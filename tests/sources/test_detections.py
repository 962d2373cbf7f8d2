import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.optimize import linear_sum_assignment

import road_graphs
from road_graphs import IngestOptions
from road_graphs.sources.assignment import best_pairs
from road_graphs.sources.boxes import BOX_FEATURES
from road_graphs.sources.linking import Linker
from road_graphs.sources.matching import FOOTPRINT, match_in_the_image, match_on_the_ground
from tests.helpers import agents_of, box, track_table, video, write_road

SEEDS = pytest.mark.parametrize("seed", range(5))


@SEEDS
def test_pairs_have_the_greatest_total_gain(seed):
    rng = np.random.default_rng(seed)
    gain = rng.random((900, 800)) * (rng.random((900, 800)) < 0.003)
    left, right = best_pairs(*np.nonzero(gain), gain[gain > 0])
    assert len(set(left)) == len(set(right)) == len(left)
    assert gain[left, right].sum() == pytest.approx(gain[linear_sum_assignment(gain, maximize=True)].sum())


def most_matches(allowed):
    return allowed[linear_sum_assignment(allowed, maximize=True)].sum()


@SEEDS
def test_ground_matches_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    real, found = rng.uniform([0, 0, -3, 1, 1], [25, 25, 3, 8, 3], (2, 80, 5))
    frames = rng.integers(2, size=(2, 80))
    offset = (found[:, None, 0] - real[:, 0] + 1j * (found[:, None, 1] - real[:, 1])) * np.exp(-1j * real[:, 2])
    allowed = (np.abs(offset.real) <= real[:, 3] / 2 + 0.4) & (np.abs(offset.imag) <= real[:, 4] / 2 + 0.4)
    allowed &= frames[0][:, None] == frames[1]
    tables = (
        pa.table([*rows.T, own], [*FOOTPRINT, "frame_row"]) for rows, own in zip((found, real), frames, strict=True)
    )
    match = match_on_the_ground(*tables)
    assert allowed[match >= 0, match[match >= 0]].all()
    assert len(set(match) - {-1}) == (match >= 0).sum() == most_matches(allowed) > 10


@SEEDS
def test_image_matches_against_brute_force(seed):
    found, real = np.random.default_rng(seed).uniform([0.3, 0.3, 0.1, 0.1], [0.7, 0.7, 0.3, 0.3], (2, 60, 4))
    high = np.minimum((found[:, :2] + found[:, 2:] / 2)[:, None], real[:, :2] + real[:, 2:] / 2)
    low = np.maximum((found[:, :2] - found[:, 2:] / 2)[:, None], real[:, :2] - real[:, 2:] / 2)
    shared = (high - low).clip(0).prod(axis=2)
    allowed = shared / (found[:, 2:].prod(axis=1)[:, None] + real[:, 2:].prod(axis=1) - shared) >= 0.5
    tables = (pa.table([*rows.T, np.zeros(60, int)], [*BOX_FEATURES, "frame_row"]) for rows in (found, real))
    match = match_in_the_image(*tables, BOX_FEATURES)
    assert allowed[match >= 0, match[match >= 0]].all()
    assert len(set(match) - {-1}) == (match >= 0).sum() == most_matches(allowed) > 10


def traffic(seed, frames, interval):
    """Agents on straight lines, each missed now and then."""
    rng = np.random.default_rng(seed)
    frame, agent = np.nonzero(rng.random((frames, 40)) < 0.9)
    velocity = rng.normal(0, 5, (40, 2))[agent]
    place = (
        rng.uniform(0, 60, (40, 2))[agent] + velocity * frame[:, None] * interval + rng.normal(0, 0.1, velocity.shape)
    )
    return frame, agent, place, velocity


@SEEDS
def test_given_velocities_links_are_a_frame_by_frame_trackers(seed):
    frame, _, place, velocity = traffic(seed, 12, 0.5)
    place += np.random.default_rng(seed).normal(0, 0.6, place.shape)
    first, latest = np.arange(len(frame)), np.empty(0, int)
    for now in range(12):
        new, latest = np.flatnonzero(frame == now), latest[frame[latest] >= now - 2]
        back = place[new, None] - velocity[new, None] * (now - frame[latest])[:, None] / 2
        distance = np.linalg.norm(back - place[latest], axis=2).clip(max=2.5)
        rows, columns = linear_sum_assignment(distance)
        is_near = distance[rows, columns] < 2.5
        first[new[rows[is_near]]] = first[latest[columns[is_near]]]
        latest = np.append(np.delete(latest, columns[is_near]), new)
    assert Linker(np.arange(12), np.arange(12) / 2, frame, place, velocity).first_boxes().tolist() == first.tolist()


@SEEDS
def test_without_velocities_links_are_mostly_right_and_use_only_the_past(seed):
    frame, agent, place, _ = traffic(seed, 40, 0.1)
    first = Linker(np.arange(40), np.arange(40) / 10, frame, place).first_boxes()
    assert (pd.Series(agent).groupby(first).diff().dropna() == 0).mean() > 0.98
    assert len(set(first)) < 80
    early = Linker(np.arange(20), np.arange(20) / 10, frame[frame < 20], place[frame < 20]).first_boxes()
    assert early.tolist() == first[frame < 20].tolist()


def test_a_table_of_detections_is_labelled_by_a_table_of_annotations(tmp_path):
    truth = track_table(2).assign(y_m=lambda rows: 10 * rows["track"].str[1].astype(int))
    found = truth[truth["label"] != "bike"].drop(columns=["track", "split"]).assign(label="thing", score=0.7)
    truth.to_csv(tmp_path / "truth.csv", index=False)
    found.assign(x_m=found["x_m"] + 0.2).to_csv(tmp_path / "found.csv", index=False)
    options = IngestOptions(detections=str(tmp_path / "found.csv"))
    tracks = road_graphs.ingest("table", tmp_path / "truth.csv", options=options)
    assert tracks.manifest.content.detected == {"bike": (0, 24), "car": (72, 72), "person": (72, 72)}
    assert agents_of(tracks).groupby(["sequence", "track"])["matched_track"].nunique().tolist() == [1] * 12


def test_road_detections_in_its_own_format(tmp_path):
    truth = write_road(tmp_path / "truth.json", {"v": video({n: [box("t", agent=1)] for n in (1, 2)})})
    boxes = [box(None, corners=(0.1, 0.2, 0.3, 0.55)) | {"score": 0.9}, box(None, corners=(0.6, 0.6, 0.7, 0.7))]
    found = write_road(tmp_path / "found.json", {"v": video({1: boxes, 2: boxes})})
    agents = agents_of(road_graphs.ingest("road", truth, options=IngestOptions(detections=str(found))))
    assert agents["label"].fillna("").tolist() == ["Car", ""] * 2
    assert agents["track"].nunique() == 2
