"""Scoring frames as they arrive."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from road_graphs.arrays import Array, offsets
from road_graphs.context.boxes import Derived
from road_graphs.errors import RsgError
from road_graphs.experiments.runs import Run
from road_graphs.graphs.topology import window_edges
from road_graphs.graphs.windows import in_ticks, pace_of, ticks_a_second
from road_graphs.limits import MAX_AGENTS_PER_FRAME
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.batches import LAYERS
from road_graphs.nn.graph import Graph
from road_graphs.nn.node_sets import NodeSet
from road_graphs.storage.workspace import PathLike
from road_graphs.tasks.driving.live_context import LiveContext
from road_graphs.tasks.driving.live_features import LiveFeatures, Reading
from road_graphs.tasks.driving.matching import require_pace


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
    conduct_score: Array | None = None
    """Like those below, None if the run does not give it."""
    conduct_flagged: Array | None = None
    scene_shift: Array | None = None
    scene_shifted: Array | None = None
    clutter: Array | None = None


class _Frame(NamedTuple):
    x: Array
    """The scene node, then the agents."""
    read: Array
    """The same, as the network reads them."""
    rows: dict[Hashable, int]
    earlier: Array
    """Each node's row in the frame one step before, or -1."""


class LiveScorer:
    """Scores one sequence, frame by frame, exactly as `rsg predict` would. Its memory does not grow with time.

    Args:
        run: A run or its folder.
        frame_rate_hz: The rate at which frames are pushed, by default the run's.
        image_size: Width and height, for boxes in pixels.
        device: cpu, cuda or cuda:N.
    """

    def __init__(
        self,
        run: PathLike | Run,
        *,
        frame_rate_hz: float | None = None,
        image_size: tuple[int, int] | None = None,
        device: str = "cpu",
    ) -> None:
        run = Run.open(run)
        spec, config = run.manifest.experiment.driving, run.manifest.experiment.config
        if frame_rate_hz is not None and not 0 < frame_rate_hz < np.inf:
            raise RsgError(f"frame_rate_hz must be a positive number, not {frame_rate_hz}.")
        frame_rate_hz = frame_rate_hz or spec.graphs.frame_rate_hz
        pace = pace_of(frame_rate_hz, spec.rate_hz)
        require_pace(pace, spec.rate_hz, "the live data")
        self._model, self._has_edges = run.model(device), config.edges
        self._rate_hz, self._streams = ticks_a_second(pace, spec.rate_hz), in_ticks(1, pace)
        self._features = LiveFeatures(spec, self._model.record.context, frame_rate_hz or 1, self._streams, image_size)
        self.class_names, self.feature_names = self._model.record.class_names, self._features.column_names
        self._step, self._length = in_ticks(spec.options.step, pace), spec.options.window
        if config.model in ("rsgnn", "vanilla") and not run.own:  # Older frames cannot reach the newest.
            self._length = min(self._length, LAYERS + 1)
        self.reset()

    def reset(self) -> None:
        """Forget the past, before another sequence."""
        self._frames: dict[int, _Frame] = {}
        self._latest: int | None = None
        self._features.reset()
        plan = self._model.record.context
        self._context = plan and LiveContext(plan, self._rate_hz, self._streams)
        self._kept: dict[str, Any] = {}

    def push(self, tracks: Iterable[Hashable], features: Mapping[str, Any], frame: int | None = None) -> LiveScores:
        """Score a frame, which may be empty. `features` maps each of `feature_names` to a value for each track.

        `frame` counts frames at `frame_rate_hz` (by default the run's), and is needed only to mark dropped ones.
        """
        number = (0 if self._latest is None else self._latest + 1) if frame is None else int(frame)
        if self._latest is not None and number <= self._latest:
            raise RsgError(f"Frame {number} is not after frame {self._latest}. Call reset() for a new sequence.")
        ids = tracks.tolist() if hasattr(tracks, "tolist") else list(tracks)
        rows = _rows_of(ids, number)
        reading = self._features.read(number, ids, features) if ids else None
        x = self._scaled(len(ids), reading)
        derived = self._context.advance(number, ids, x, reading) if self._context else None
        self._remember(number, rows, x, self._model.inputs(x, derived))
        verdicts = self._model.predict(self._newest_agents(number, derived))
        beliefs = verdicts.beliefs
        with torch.inference_mode():
            return LiveScores(
                tracks=ids,
                predicted=[self.class_names[index] for index in beliefs.predicted.tolist()],
                probabilities=beliefs.pignistic.numpy(),
                lower=beliefs.lower.numpy(),
                upper=beliefs.upper.numpy(),
                plausible=verdicts.plausible,
                ignorance=beliefs.ignorance.numpy(),
                entropy=beliefs.entropy.numpy(),
                width=beliefs.width.numpy(),
                ood_score=verdicts.ood_score,
                flagged=verdicts.flagged,
                **verdicts.further,
            )

    def _scaled(self, agents: int, reading: Reading | None) -> Array:
        scaler = self._model.scaler
        columns = np.zeros((len(scaler.feature_names), agents + 1), np.float32)
        columns[-2, 0] = columns[-1, 1:] = 1  # The node types.
        if reading:
            columns[:-2, 1:] = reading.features
        return scaler(columns, columns[-1])

    def _remember(self, number: int, rows: dict[Hashable, int], x: Array, read: Array) -> None:
        before = self._frames.get(number - self._step)
        earlier = [0, *(before.rows.get(track, -1) for track in rows)] if before else [-1] * len(x)
        oldest = number - (self._length - 1) * self._step
        self._frames = {key: kept for key, kept in self._frames.items() if key >= oldest}
        self._frames[number], self._latest = _Frame(x, read, rows, np.array(earlier, np.int32)), number

    def _newest_agents(self, number: int, derived: Derived | None) -> NodeSet:
        frames = [self._frames[number]]
        while len(frames) < self._length and (number := number - self._step) in self._frames:
            frames.insert(0, self._frames[number])
        sizes = np.array([len(frame.x) for frame in frames])
        *starts, total = offsets(sizes).tolist()
        earlier, scene = np.concatenate([frame.earlier for frame in frames]), np.repeat(starts, sizes)
        continues, graph = (earlier >= 0) & (scene > 0), Adjacency.loops_only(total)
        if self._has_edges:
            earlier += np.repeat([0, *starts[:-1]], sizes)
            source, target, _ = window_edges(np.arange(total), scene, earlier, continues)
            graph = Adjacency.from_arrays(source, target, total, total)
        x, nodes = np.concatenate([frame.x for frame in frames]), np.arange(total)
        read, plan = torch.from_numpy(np.concatenate([frame.read for frame in frames])), self._model.record.context
        if derived:  # Only the newest frame's is ever looked at.
            derived = derived.take((nodes - starts[-1]).clip(min=0))
        window = Graph(read, graph, nodes, np.array([0, total]), x, derived, plan)
        return NodeSet(window, nodes[starts[-1] + 1 :], kept=self._kept)


def _rows_of(ids: list[Hashable], number: int) -> dict[Hashable, int]:
    if len(ids) > MAX_AGENTS_PER_FRAME:
        raise RsgError(f"This frame has {len(ids)} agents, past the limit of {MAX_AGENTS_PER_FRAME}.")
    rows = dict(zip(ids, range(1, len(ids) + 1), strict=True))
    if len(rows) < len(ids):
        repeated = next(track for row, track in enumerate(ids, 1) if rows[track] != row)
        raise RsgError(f"Track {repeated!r} occurs twice in frame {number}. Give each agent its own id.")
    return rows
