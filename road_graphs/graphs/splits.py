"""Which sequences train, validate and test. Whole logs where there are enough, so that no frame or track leaks."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from road_graphs.arrays import Array
from road_graphs.graphs.options import SPLITS
from road_graphs.storage.fingerprints import value_digest
from road_graphs.storage.tracks import SequenceInfo

_HELD_OUT_OF_TRAINING = 0.2
_UNLISTED_SHARE = 0.15
_MINI_TEST_SCENE = "scene-0103"
_WORTH_OF_A_CLASS = np.array([4, 1, 2])  # In train, val and test.
_SWAP_CANDIDATES = 30


class Assignment(NamedTuple):
    split_of: dict[str, str]
    rule: str


def assign_splits(rule: str, sequences: Sequence[SequenceInfo], fold: str | None) -> Assignment:
    """`rule` is the source's own, from its `Conventions`."""
    if rule == "road":
        return _paper_groups(sequences) if fold == "paper" else _road(sequences, f"_{fold}" if fold else "")
    if rule == "official":
        return _official(sequences)
    if any(sequence.splits for sequence in sequences):
        return Assignment({sequence.name: sequence.splits[0] for sequence in sequences}, "the table's split column")
    return _divide(sequences)


def _having(sequences: Sequence[SequenceInfo], split_id: str) -> list[SequenceInfo]:
    return [sequence for sequence in sequences if split_id in sequence.splits]


def _all(sequences: Sequence[SequenceInfo], split: str) -> dict[str, str]:
    return {sequence.name: split for sequence in sequences}


def _road(sequences: Sequence[SequenceInfo], suffix: str) -> Assignment:
    train, val, test = (_having(sequences, name) for name in (f"train{suffix}", f"val{suffix}", "test"))
    if test:
        rule = f"train = train{suffix}, val = val{suffix}, test = the official test videos"
    else:
        count = max(1, round(len(train) * _HELD_OUT_OF_TRAINING)) if len(train) > 1 else 0
        val, test = sorted(train, key=lambda sequence: value_digest(sequence.name))[:count], val
        rule = f"no test videos, so test = val{suffix}, val = {count} videos held out of train{suffix}"
    return Assignment(_all(train, "train") | _all(val, "val") | _all(test, "test"), rule)


def _paper_groups(sequences: Sequence[SequenceInfo]) -> Assignment:
    """The validation videos are halved by window afterwards."""
    split_of = {
        sequence.name: "val" if any(name.startswith("val_") for name in sequence.splits) else "train"
        for sequence in sequences
        if "test" not in sequence.splits
    }
    rule = "train = videos in no validation fold; the others' windows are halved in order into val and test"
    return Assignment(split_of, rule)


def _official(sequences: Sequence[SequenceInfo]) -> Assignment:
    if mini := _having(sequences, "mini_train") + _having(sequences, "mini_val"):
        split_of = _all(mini, "val") | _all(_having(mini, "mini_train"), "train")
        split_of |= {name: "test" for name in split_of if name == _MINI_TEST_SCENE}
        return Assignment(split_of, "train = mini_train, val = scene-0916, test = scene-0103")
    split_of = _all(_having(sequences, "train"), "train") | _all(_having(sequences, "test"), "test")
    halves: dict[str, list[SequenceInfo]] = {"test": [], "val": []}
    for group in sorted(_groups(_having(sequences, "val"), at_least=2), key=len, reverse=True):
        min(halves.values(), key=len).extend(group)
    split_of |= _all(halves["val"], "val") | _all(halves["test"], "test")
    unlisted = [sequence for sequence in sequences if not sequence.splits]
    rules = ["train = official train, and official val divided by log into val and test"] if split_of else []
    rest = _divide(unlisted)
    rules += [("the rest: " if split_of else "") + rest.rule] if unlisted else []
    return Assignment(split_of | rest.split_of, "; ".join(rules))


def _groups(sequences: Sequence[SequenceInfo], at_least: int) -> list[list[SequenceInfo]]:
    """Sequences by group, in a fixed pseudo-random order; one by one if there are too few groups."""
    by_group = len({sequence.group for sequence in sequences}) >= at_least
    groups = defaultdict(list)
    for sequence in sequences:
        groups[value_digest(sequence.group if by_group else sequence.name)].append(sequence)
    return [groups[key] for key in sorted(groups)]


def _divide(sequences: Sequence[SequenceInfo]) -> Assignment:
    groups, logs = _groups(sequences, at_least=len(SPLITS)), len({sequence.group for sequence in sequences})
    held = max(1, round(len(groups) * _UNLISTED_SHARE))
    splits = ["train"] * max(1, len(groups) - 2 * held) + ["test"] * held + ["val"] * held
    places = _spread_rare_classes(groups, np.array([SPLITS.index(split) for split in splits[: len(groups)]], int))
    split_of = {one.name: SPLITS[place] for group, place in zip(groups, places, strict=True) for one in group}
    unit = "logs" if logs == len(groups) < len(sequences) else "sequences"
    caveat = f"; {logs} logs are too few to keep each in one split" if logs < len(groups) else ""
    return Assignment(split_of, f"{unit} divided 70/15/15, with rare classes on both sides where possible{caveat}")


def _spread_rare_classes(groups: Sequence[Sequence[SequenceInfo]], places: Array) -> Array:
    """Swap groups between splits while that brings a class to a split that lacks it."""
    present = [{name for sequence in group for name in sequence.classes} for group in groups]
    names = sorted(set().union(*present))
    has = np.array([[name in own for name in names] for own in present], int).reshape(len(groups), len(names))
    has = has[:, has.sum(axis=0) > 1]
    while swap := _helpful_swap(has, places):
        places[swap] = places[swap[::-1]]
    return places


def _helpful_swap(has: Array, places: Array) -> list[int]:
    counts = np.array([has[places == place].sum(axis=0) for place in range(len(SPLITS))])
    for place, lacking in np.argwhere(counts == 0):
        givers, takers = np.flatnonzero(has[:, lacking]), np.flatnonzero(places == place)
        for giver, taker in product(givers[:_SWAP_CANDIDATES], takers[:_SWAP_CANDIDATES]):
            after = counts.copy()
            after[place] += has[giver] - has[taker]
            after[places[giver]] -= has[giver] - has[taker]
            if _WORTH_OF_A_CLASS @ ((after > 0).sum(axis=1) - (counts > 0).sum(axis=1)) > 0:
                return [giver, taker]
    return []
