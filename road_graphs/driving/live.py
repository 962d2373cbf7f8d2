"""Scoring frames as they arrive."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from road_graphs.arrays import Array, offsets
from road_graphs.driving.live_features import LiveFeatures
from road_graphs.driving.matching import require_pace
from road_graphs.driving.runs import Run
from road_graphs.errors import RsgError
from road_graphs.graphs.topology import window_edges
from road_graphs.graphs.windows import in_ticks, pace_of
from road_graphs.limits import MAX_AGENTS_PER_FRAME
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.batches import LAYERS, Batch, Neighbourhoods
from road_graphs.storage.workspace import PathLike

_NO_LABELS = torch.empty(0, dtype=torch.int64)


class LiveScores(NamedTuple):
    """A row for each agent, in the order pushed. Columns follow `LiveScorer.class_names`."""

    tracks: list[Hashable]
    predicted: list[str]
    probabilities: Array
    lower: Array
    upper: Array
    plausible: Array
    ignorance: Array
    entropy: Array
    width: Array
    ood_score: Array
    flagged: Array


class _Frame(NamedTuple):
    x: Array
    """The scene node, then the agents."""
    rows: dict[Hashable, int]
    earlier: Array
    """Each node's row in the frame one step before, or -1."""


class LiveScorer:
    """Scores one sequence, frame by frame, exactly as `rsg predict` would. It keeps only a window's frames."""

    def __init__(
        self,
        run: PathLike | Run,
        *,
        frame_rate_hz: float | None = None,
        image_size: tuple[int, int] | None = None,
        device: str = "cpu",
    ) -> None:
        run = Run.open(run)
        plan = run.manifest.plan
        if frame_rate_hz is not None and not 0 < frame_rate_hz < np.inf:
            raise RsgError(f"frame_rate_hz must be a positive number, not {frame_rate_hz}.")
        pace = pace_of(frame_rate_hz, plan.graphs.frame_rate_hz)
        require_pace(pace, plan.graphs.frame_rate_hz, "the live data")
        self._scorer = run.scorer(device)
        rate_hz = frame_rate_hz or plan.graphs.frame_rate_hz or 1
        self._features = LiveFeatures(plan, rate_hz, in_ticks(1, pace), image_size)
        self.class_names, self.feature_names = self._scorer.spec.class_names, self._features.column_names
        self._step = in_ticks(plan.graphs.options.step, pace)
        self._length = min(plan.graphs.options.window, LAYERS + 1)  # Older frames cannot reach the newest.
        self.reset()

    def reset(self) -> None:
        """Forget the past, before another sequence."""
        self._frames: dict[int, _Frame] = {}
        self._latest: int | None = None
        self._features.reset()

    def push(self, tracks: Iterable[Hashable], features: Mapping[str, Any], frame: int | None = None) -> LiveScores:
        """Score a frame, which may be empty. `features` maps each of `feature_names` to a value for each track.

        `frame` counts frames at `frame_rate_hz` (by default the run's), and is needed only to mark dropped ones.
        """
        number = (0 if self._latest is None else self._latest + 1) if frame is None else int(frame)
        if self._latest is not None and number <= self._latest:
            raise RsgError(f"Frame {number} is not after frame {self._latest}. Call reset() for a new sequence.")
        ids = tracks.tolist() if hasattr(tracks, "tolist") else list(tracks)
        rows = _rows_of(ids, number)
        x = self._inputs(number, ids, features)
        self._remember(number, rows, self._scorer.scaler.filled(x))
        with torch.inference_mode():
            logits = self._scorer.logits([self._batch(number)])
            novelty, least_doubt = self._scorer.novelty(x[1:], logits), self._scorer.least_doubt(x[1:])
            assessment = self._scorer.assess(logits, novelty, least_doubt=least_doubt)
            beliefs = assessment.beliefs
            return LiveScores(
                tracks=ids,
                predicted=[self.class_names[index] for index in beliefs.predicted.tolist()],
                probabilities=beliefs.pignistic.numpy(),
                lower=beliefs.lower.numpy(),
                upper=beliefs.upper.numpy(),
                plausible=self._scorer.plausible(assessment),
                ignorance=beliefs.ignorance.numpy(),
                entropy=beliefs.entropy.numpy(),
                width=beliefs.width.numpy(),
                ood_score=assessment.ood_score,
                flagged=self._scorer.flagged(assessment),
            )

    def _inputs(self, number: int, ids: list[Hashable], features: Mapping[str, Any]) -> Array:
        scaler = self._scorer.scaler
        columns = np.zeros((len(scaler.feature_names), len(ids) + 1), np.float32)
        columns[-2, 0] = columns[-1, 1:] = 1  # The node types.
        if ids:
            columns[:-2, 1:] = self._features.read(number, ids, features)
        return scaler(columns, columns[-1])

    def _remember(self, number: int, rows: dict[Hashable, int], x: Array) -> None:
        before = self._frames.get(number - self._step)
        earlier = [0, *(before.rows.get(track, -1) for track in rows)] if before else [-1] * len(x)
        oldest = number - (self._length - 1) * self._step
        self._frames = {key: kept for key, kept in self._frames.items() if key >= oldest}
        self._frames[number], self._latest = _Frame(x, rows, np.array(earlier, np.int32)), number

    def _batch(self, number: int) -> Batch:
        frames = [self._frames[number]]
        while len(frames) < self._length and (number := number - self._step) in self._frames:
            frames.insert(0, self._frames[number])
        sizes = np.array([len(frame.x) for frame in frames])
        *starts, total = offsets(sizes).tolist()
        graph = Adjacency.loops_only(total)
        if self._scorer.config.edges:
            earlier = np.concatenate([frame.earlier for frame in frames])
            scene = np.repeat(starts, sizes)
            continues = (earlier >= 0) & (scene > 0)
            earlier += np.repeat([0, *starts[:-1]], sizes)
            source, target, _ = window_edges(np.arange(total), scene, earlier, continues)
            graph = Adjacency.from_arrays(source, target, total, total)
        nodes, adjacencies = Neighbourhoods(graph).around(np.arange(starts[-1] + 1, total))
        x = np.concatenate([frame.x for frame in frames]).take(nodes, axis=0)
        return Batch(torch.from_numpy(x), adjacencies, _NO_LABELS)


def _rows_of(ids: list[Hashable], number: int) -> dict[Hashable, int]:
    if len(ids) > MAX_AGENTS_PER_FRAME:
        raise RsgError(f"This frame has {len(ids)} agents, past the limit of {MAX_AGENTS_PER_FRAME}.")
    rows = dict(zip(ids, range(1, len(ids) + 1), strict=True))
    if len(rows) < len(ids):
        repeated = next(track for row, track in enumerate(ids, 1) if rows[track] != row)
        raise RsgError(f"Track {repeated!r} occurs twice in frame {number}. Give each agent its own id.")
    return rows
