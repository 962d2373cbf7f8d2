"""What a plan means: its data subsets, its checks and its description."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from road_graphs.driving.specs import DataRecord, Plan
from road_graphs.driving.subsets import Subset
from road_graphs.errors import RsgError, choose, listing, names_in
from road_graphs.evaluation.published import PAPER_OOD_CLASSES
from road_graphs.evaluation.records import Subject
from road_graphs.graphs.options import SPLITS, GraphsManifest
from road_graphs.graphs.shards import Graphs
from road_graphs.storage.features import DRAWN_ROLES

log = logging.getLogger(__name__)
SETTINGS = ("road", "nuscenes", "cross", "custom")


def held_out_classes(setting: str, graphs: Graphs, wanted: Iterable[str] | str | None) -> list[str]:
    """The named classes in the dataset's order and spelling; by default the paper's."""
    names = graphs.manifest.class_names
    if wanted is None:
        chosen = set(PAPER_OOD_CLASSES.get(setting, []))
    else:
        asked = names_in(wanted, names) if isinstance(wanted, str) else wanted
        chosen = {choose("class", name, names) for name in asked if name.strip()}
    known = [name for name in names if name not in chosen]
    if len(known) < 2:
        raise RsgError(
            f"Training needs at least two known classes, but {graphs.folder} has {listing(known) or 'none'} left. "
            "Hold out fewer with --ood-classes, or label the data."
        )
    return [name for name in names if name in chosen]


def require_splits(graphs: Graphs, *splits: str) -> None:
    for split in splits:
        if graphs.manifest.splits[split].labelled_nodes == 0:
            raise RsgError(
                f"The {split} split of {graphs.folder} is empty or has no labelled agent "
                f"({graphs.manifest.split_rule}). Add labelled sequences, or use a smaller --window."
            )


def untrained_classes(plan: Plan, train: Subset) -> list[str]:
    """The classes that are not held out, but that no training agent has."""
    manifest = train.graphs.manifest
    known = [name for name in manifest.class_names if name not in plan.ood_classes]
    untrained = train.lacking(known)
    if len(known) - len(untrained) < 2:
        raise RsgError(
            f"Training needs at least two known classes, but the training sequences of {train.graphs.folder} have "
            f"{listing(name for name in known if name not in untrained) or 'none'}. "
            "Check the labels, or hold out fewer classes."
        )
    counts = zip(*(split.labelled_nodes_by_class for split in manifest.splits.values()), strict=True)
    if elsewhere := [
        name for name, n in zip(manifest.class_names, counts, strict=True) if name in untrained and any(n)
    ]:
        log.warning("No training agent is of the class %s, so it counts as novel.", listing(elsewhere))
    return untrained


def with_moved_builds(plan: Plan, near: Iterable[Path]) -> Plan:
    """If a build is no longer where it was, look for the end of its path in and above the `near` folders."""
    places = [place for folder in near for place in (folder.resolve(), *folder.resolve().parents)]

    def found(record: DataRecord) -> DataRecord:
        parts = Path(record.folder).parts
        guesses = (place.joinpath(*parts[-depth:]) for place in places for depth in range(1, len(parts)))
        for folder in chain([Path(record.folder)], guesses):
            with suppress(OSError):
                if (manifest := GraphsManifest.find(folder)) and manifest.fingerprint == record.fingerprint:
                    return replace(record, folder=str(folder))
        return record

    return replace(plan, graphs=found(plan.graphs), ood_graphs=plan.ood_graphs and found(plan.ood_graphs))


def open_build(record: DataRecord) -> Graphs:
    if not Path(record.folder).exists():
        raise RsgError(f"The run's graphs are no longer at {record.folder}. Name them with --graphs or --data.")
    graphs = Graphs.open(record.folder)
    if graphs.manifest.fingerprint != record.fingerprint:
        raise RsgError(f"{record.folder} has changed since training. Name the graphs to use with --graphs.")
    return graphs


def subsets_of(plan: Plan) -> tuple[Subset, Subset, Subset]:
    """Train, val and test. Under cross-validation, the fold after the test fold validates."""
    graphs = open_build(plan.graphs)
    if plan.cv_fold is None:
        return Subset.of_splits(graphs, "train"), Subset.of_splits(graphs, "val"), Subset.of_splits(graphs, "test")
    index, count = plan.cv_fold
    everything = Subset.of_splits(graphs, *SPLITS)
    folds = everything.folds(count)
    test, val = folds[index], folds[(index + 1) % count]
    return everything.only(everything.sequences - {*test, *val}), everything.only(val), everything.only(test)


def describe(plan: Plan) -> Subject:
    return Subject(
        setting=plan.setting,
        model=plan.config.model,
        preset=plan.preset,
        seed=plan.seed,
        data=" vs ".join(_in_words(build, name_the_view=plan.ood_graphs is None) for build in plan.builds),
        synthetic=any(build.synthetic for build in plan.builds),
        data_fingerprint="+".join(build.fingerprint for build in plan.builds),
        ood_classes=plan.ood_classes,
        scoring="causal" if plan.config.causal else "every window",
        false_alarm_rate=plan.config.false_alarm_rate,
        frame_steps=[build.options.step * build.frame_unit for build in plan.builds],
        geometry=[one for build in plan.builds for one in build.features if one.role in DRAWN_ROLES],
        class_aliases=[build.class_aliases for build in plan.builds],
        has_papers_data=not any(build.detector for build in plan.builds)
        and (plan.setting != "cross" or plan.graphs.dataset.startswith("road")),
    )


def _in_words(build: DataRecord, name_the_view: bool) -> str:
    view = f" {build.options.view}" if name_the_view and not build.is_default_view else ""
    boxes = f", boxes of {build.detector}" if build.detector else ""
    return f"{'synthetic' if build.synthetic else 'real'} {build.dataset}{view}{boxes}"
