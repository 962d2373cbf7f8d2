"""The data that a plan is tested on: its own test sequences, and any other dataset's."""

from dataclasses import dataclass

from road_graphs.driving.matching import as_needed, counterpart, require_features, zero_padded
from road_graphs.driving.settings import open_build
from road_graphs.driving.specs import ModelSpec, Plan
from road_graphs.driving.subsets import Subset
from road_graphs.graphs.nodes import Nodes


@dataclass(frozen=True)
class ScoredSet:
    plan: Plan
    subset: Subset
    is_foreign: bool
    """All of another dataset's agents count as novel."""

    def matched(self, nodes: Nodes) -> Nodes:
        """With the plan's features."""
        if self.is_foreign and self.plan.zero_padded:
            return zero_padded(nodes, self.plan.feature_names)
        graphs = self.subset.graphs
        return as_needed(nodes, require_features(self.plan.features, graphs.manifest.features, graphs.folder))

    def class_names(self, spec: ModelSpec) -> list[str]:
        """The build's classes, by the run's names for them."""
        manifest, plan = self.subset.graphs.manifest, self.plan
        own = [*spec.class_names, *plan.ood_classes, *spec.untrained_classes]
        if self.is_foreign:
            return manifest.class_names
        return [counterpart(n, manifest.class_aliases, own, plan.graphs.class_aliases) for n in manifest.class_names]


def scored_sets(plan: Plan, own: Subset) -> list[ScoredSet]:
    others = [Subset.of_splits(open_build(build), "test") for build in plan.builds[1:]]
    return [ScoredSet(plan, own, False), *(ScoredSet(plan, other, True) for other in others)]
