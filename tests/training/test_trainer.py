import copy

import pytest
import torch

from road_graphs import RsgError
from road_graphs.nn.batches import Batch
from road_graphs.nn.heads import SoftmaxHead
from road_graphs.training.config import PAPER, Config, config_changes, preset_config
from road_graphs.training.task import OneBatch
from road_graphs.training.trainer import Job, fit

JOB = Job("test", 0, torch.device("cpu"))


class Classifier(torch.nn.Linear):
    def forward(self, batch):
        return torch.nn.functional.cross_entropy(super().forward(batch.x), batch.y)


@pytest.fixture
def batches():
    return OneBatch(Batch(torch.randn(20, 3), [], torch.arange(20) % 2))


def test_steps_are_those_of_torchs_adam_and_cosine_schedule(batches):
    ours = Classifier(3, 2)
    theirs, state = copy.deepcopy(ours), torch.get_rng_state()
    fit(ours, batches, Config().updated({"epochs": 7, "weight_decay": 0.1}), JOB)
    optimiser = torch.optim.Adam(theirs.parameters(), Config().learning_rate, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 7)
    for _ in range(7):
        optimiser.zero_grad()
        theirs(batches.batch).backward()
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert torch.equal(state, torch.get_rng_state())


def test_early_stopping_keeps_the_best_weights(batches):
    model, right, seen = Classifier(3, 2), iter([5, 15, 10, 15, 20]), []
    model.head, y = SoftmaxHead(1, 2), batches.batch.y

    def logits(_):
        seen.append(model.weight.clone())
        return torch.eye(2)[torch.where(torch.arange(20) < next(right), y, 1 - y)] / len(seen)

    model.logits = logits
    history = fit(model, batches, PAPER.updated({"patience": 2}), JOB, [batches.batch])
    assert [epoch.validation_accuracy for epoch in history] == [0.25, 0.75, 0.5, 0.75]
    assert torch.equal(model.weight, seen[1])  # The fourth ties, with a greater loss.


def test_divergence_and_a_damaged_checkpoint_are_errors(batches, tmp_path):
    job, config = Job("test", 0, JOB.device, tmp_path), PAPER.updated({"epochs": 1})
    fit(Classifier(3, 2), batches, config, job)
    (tmp_path / "test").write_bytes((tmp_path / "test").read_bytes()[:-1])
    with pytest.raises(RsgError, match="damaged"):
        fit(Classifier(3, 2), batches, config, job)
    batches.batch.x[0] = torch.nan
    with pytest.raises(RsgError, match="diverged"):
        fit(Classifier(3, 2), batches, config, JOB)


def test_the_paper_preset_is_tables_4_and_5():
    expected = {"road": (1e-3, 20, 30, 1, 0, 0), "nuscenes": (5e-4, 60, 80, 3, 0.02, 1)}
    for dataset, row in expected.items():
        vanilla, ours = (preset_config("paper", dataset, model, model == "rsgnn") for model in ("vanilla", "rsgnn"))
        epochs = vanilla.epochs_for(10**6), ours.epochs_for(1)
        assert (ours.learning_rate, *epochs, ours.warmup_epochs, ours.label_smoothing, ours.class_weight_power) == row
        assert (ours.heads, ours.head_size, ours.hidden, ours.dropout, ours.batch_size) == (4, 128, 128, 0.2, 16)
        assert (ours.alpha, ours.beta, ours.focal_budget, ours.max_set_size) == (1e-3, 1e-3, 64, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [("epoch = 3", "unknown key 'epoch'"), ("dropout = 1.5", "dropout"), ("alpha = nan", "alpha"), ("[", "TOML")],
)
def test_a_bad_configuration_names_the_file_and_key(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(RsgError, match=f"mine.toml.*{message}"):
        config_changes(tmp_path / "mine.toml")
