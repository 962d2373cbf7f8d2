"""What a plan means: its data subsets, its checks and its description."""

from collections.abc import Iterable

from road_graphs.driving.specs import DataRecord, Plan
from road_graphs.driving.subsets import Subset
from road_graphs.errors import RsgError, choose, listing
from road_graphs.evaluation.published import PAPER_OOD_CLASSES
from road_graphs.evaluation.records import Subject
from road_graphs.graphs.options import SPLITS
from road_graphs.graphs.shards import Graphs

SETTINGS = ("road", "nuscenes", "cross", "custom")


def held_out_classes(setting: str, graphs: Graphs, wanted: Iterable[str] | str | None) -> list[str]:
    """The named classes in the dataset's order and spelling; by default the paper's."""
    names = graphs.manifest.class_names
    if wanted is None:
        chosen = set(PAPER_OOD_CLASSES.get(setting, []))
    else:
        asked = wanted.split(",") if isinstance(wanted, str) else wanted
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


def open_build(record: DataRecord) -> Graphs:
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
        data=" vs ".join(f"{'synthetic' if build.synthetic else 'real'} {build.dataset}" for build in plan.builds),
        synthetic=any(build.synthetic for build in plan.builds),
        data_fingerprint="+".join(build.fingerprint for build in plan.builds),
        ood_classes=plan.ood_classes,
        scoring="causal" if plan.config.causal else "every window",
        false_alarm_rate=plan.config.false_alarm_rate,
        frame_steps=[build.options.step * build.frame_unit for build in plan.builds],
    )
