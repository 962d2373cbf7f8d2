import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from road_graphs import classification_metrics, detection_metrics
from road_graphs.evaluation.gate import gate_metrics
from road_graphs.evaluation.metrics import Ranking
from road_graphs.evaluation.rendering import Table
from road_graphs.evaluation.resampling import TrackResampler
from road_graphs.evaluation.scored import Scored


def scikit_detection(truth, score, weights=None):
    rates, recalls, _ = sk.roc_curve(truth, score, sample_weight=weights, drop_intermediate=False)
    return {
        "auroc": sk.roc_auc_score(truth, score, sample_weight=weights),
        "auprc": sk.average_precision_score(truth, score, sample_weight=weights),
        "fpr95": rates[np.argmax(recalls >= 0.95)],
    }


@pytest.mark.parametrize("seed", range(10))
def test_detection_matches_scikit_learn_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    truth, weights = rng.random(300) < 0.3, rng.integers(3, size=40).astype(float)
    score = (rng.normal(size=300) + truth).round(seed % 3) * 10.0 ** (20 * seed)
    assert detection_metrics(score, truth) == pytest.approx(scikit_detection(truth, score))
    unit = np.arange(300) % 40
    weighted = Ranking(score, truth).weighted_by(unit)(weights)
    assert weighted.metrics() == pytest.approx(scikit_detection(truth, score, weights[unit]))


def test_undefined_metrics_are_none():
    assert set(detection_metrics([1, 2], [False, False]).values()) == set(detection_metrics([], []).values()) == {None}
    assert set(classification_metrics(np.zeros((0, 2)), []).values()) == {None}


def test_ece_by_hand():
    found = classification_metrics([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [1, 0]], [0, 1, 1, 0])
    assert found["ece"] == pytest.approx(0.5 * 0.4 + 0.25 * 0.3)


def test_a_runs_metrics_can_be_recomputed_from_its_predictions(nuscenes_run):
    rows, values = pd.read_parquet(nuscenes_run.folder / "predictions.parquet"), nuscenes_run.metrics.values
    known, classes = rows[~rows["is_ood"]], sorted(nuscenes_run.manifest.model.class_names)
    p = known[[f"p_{name}" for name in classes]].to_numpy()
    expected = {
        "accuracy": (known["label"] == known["predicted"]).mean(),
        "macro_accuracy": (known["label"] == known["predicted"]).groupby(known["label"]).mean().mean(),
        "nll": sk.log_loss(known["label"], p, labels=classes),
        "brier": ((p - (known["label"].to_numpy()[:, None] == np.array(classes))) ** 2).sum(axis=1).mean(),
        "width_ood": (rows["upper"] - rows["lower"])[rows["is_ood"]].mean(),
        "entropy_id": -(p * np.log(p)).sum(axis=1).mean(),
    }
    for name, score in rows.assign(msp=1 - rows.filter(regex="^p_").max(axis=1))[
        ["ood_score", "entropy", "width", "msp"]
    ].items():
        expected |= {f"{metric}_{name}": value for metric, value in scikit_detection(rows["is_ood"], score).items()}
    assert {name: values[name] for name in expected} == pytest.approx(expected)
    low, high = nuscenes_run.metrics.intervals["accuracy"]
    assert low < values["accuracy"] < high


def test_the_gate_by_hand():
    rows = pd.DataFrame(
        {
            "track": list("aaaabbc"),
            "frame": [0, 1, 2, 3, 0, 1, 3],
            "flagged": [True, True, False, True, False, False, True],
            "label": ["car"] * 6 + ["bike"],
            "plausible": ["car", "car|bus", "carriage", "car", "car", "car", "bus"],
        }
    )
    rows = rows.assign(
        timestamp_s=rows["frame"] * 10, is_ood=rows["label"] == "bike", sequence="s", is_foreign=False, p_car=1.0
    )
    assert list(gate_metrics(Scored(rows)).values()) == pytest.approx([3 / 6, 1 / 2, 4, 1, 1, 5 / 6, 7 / 6])


def test_intervals_resample_tracks_not_boxes():
    track = np.repeat(np.arange(100), 50)
    value = track % 2
    tracks = TrackResampler(track, track < 0)
    ((low, high),) = tracks.intervals(lambda counts: {"mean": np.average(value, weights=counts[tracks.unit])}).values()
    assert high - low == pytest.approx(2 * 1.96 * 0.5 / 100**0.5, rel=0.15)


def test_names_stay_text_in_every_format():
    table = Table("t", ["name", "n"], [[r"=a|b_<i>&\x%[y](z)", "-"], ["two\nlines", "1"]])
    assert r"| =a\|b\_\<i\>\&\\x%\[y\](z) | - |" in table.markdown()
    assert r"=a\textbar{}b\_\textless{}i\textgreater{}\&\textbackslash{}x\%{[}y](z) & - \\" in table.latex()
    assert table.csv().splitlines()[1].startswith("'=a")
    assert "two lines" in table.text()


def test_labels_of_minus_one_and_one_are_refused():
    with pytest.raises(ValueError, match="1 for novel"):
        detection_metrics([0.1, 0.9], [-1, 1])
