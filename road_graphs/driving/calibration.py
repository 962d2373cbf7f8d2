"""Temperature, discount and gate, from known-class nodes that their scorer was not fitted on."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from torch import Tensor

from road_graphs.arrays import Array
from road_graphs.belief.discounting import Discount
from road_graphs.detectors.conformal import conformal_threshold
from road_graphs.driving.scorer import Scorer
from road_graphs.driving.specs import Calibration
from road_graphs.driving.subsets import Subset
from road_graphs.training.config import Config
from road_graphs.training.temperature import best_temperature

log = logging.getLogger(__name__)
_NODES_FOR_TEMPERATURE = 30_000
# A near-perfect classifier's threshold is almost 1, which would give even a novel agent a single class.
_ALWAYS_PLAUSIBLE = 0.5


class Unseen(NamedTuple):
    scorer: Scorer
    logits: Tensor
    novelty: Array | None
    y: Array
    sequences: int

    def every(self, step: int) -> "Unseen":
        novelty = None if self.novelty is None else self.novelty[::step]
        return self._replace(logits=self.logits[::step], novelty=novelty, y=self.y[::step])


def unseen_nodes(scorer: Scorer, subset: Subset, head_position: Array) -> Iterator[Unseen]:
    """`head_position` maps a label to its place in the head, or to -1 if it is held out."""
    for nodes, topology in subset.scoring_windows(scorer.config.causal):
        outputs = scorer.outputs(nodes, topology, head_position[nodes.label] >= 0, scorer.config.causal)
        if len(outputs.rows):
            y, sequences = head_position[nodes.label[outputs.rows]], len(np.unique(nodes.sequence[outputs.rows]))
            yield Unseen(scorer, outputs.logits, outputs.novelty, y, sequences)


def calibrate(samples: Sequence[Unseen], config: Config) -> Calibration:
    calibration = Calibration(nodes=sum(len(s.y) for s in samples), sequences=sum(s.sequences for s in samples))
    if novelty := [sample.novelty for sample in samples if sample.novelty is not None]:
        calibration = replace(calibration, discount=Discount.fit(np.concatenate(novelty)))
    if config.temperature:
        thinned = [sample.every(calibration.nodes // _NODES_FOR_TEMPERATURE + 1) for sample in samples]

        def true_class_probabilities(temperature: float) -> Array:
            trial = replace(calibration, temperature=temperature)
            beliefs = [(s.scorer.assess(s.logits, s.novelty, trial).beliefs, s.y) for s in thinned]
            return np.concatenate([_of_class(b.pignistic, y) for b, y in beliefs])

        calibration = replace(calibration, temperature=best_temperature(true_class_probabilities))

    scores, plausibilities = [], []
    for sample in samples:
        assessment = sample.scorer.assess(sample.logits, sample.novelty, calibration)
        scores.append(assessment.ood_score)
        plausibilities.append(_of_class(assessment.beliefs.upper, sample.y))
    flag_above = conformal_threshold(np.concatenate(scores), config.false_alarm_rate)
    if flag_above is None:
        log.warning(
            "%d calibration nodes are too few for a false-alarm rate of %g, so the gate flags nothing.",
            calibration.nodes,
            config.false_alarm_rate,
        )
    least_plausible = conformal_threshold(-np.concatenate(plausibilities), 1 - config.coverage)
    return replace(calibration, flag_above=flag_above, plausible_from=min(-(least_plausible or 0.0), _ALWAYS_PLAUSIBLE))


def _of_class(by_class: Tensor, y: Array) -> Array:
    return np.asarray(by_class.numpy()[np.arange(len(y)), y])
