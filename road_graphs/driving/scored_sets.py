"""The data that a plan is tested on: its own test sequences, and any other dataset's."""

from dataclasses import dataclass

from road_graphs.driving.matching import by_name, zero_padded
from road_graphs.driving.settings import open_build
from road_graphs.driving.specs import Plan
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
        match = zero_padded if self.is_foreign and self.plan.zero_padded else by_name
        return match(nodes, self.plan.feature_names)


def scored_sets(plan: Plan, own: Subset) -> list[ScoredSet]:
    others = [Subset.of_splits(open_build(build), "test") for build in plan.builds[1:]]
    return [ScoredSet(plan, own, False), *(ScoredSet(plan, other, True) for other in others)]
