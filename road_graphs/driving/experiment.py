"""Carrying out a plan: fit, score the test data, and measure."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch

from road_graphs.driving.fitting import Fitter
from road_graphs.driving.predictions import prediction_rows
from road_graphs.driving.runs import MODEL_FILE, RunManifest, run_fingerprint
from road_graphs.driving.scored_sets import ScoredSet, scored_sets
from road_graphs.driving.scorer import Scorer
from road_graphs.driving.settings import describe, subsets_of, untrained_classes
from road_graphs.driving.specs import Plan
from road_graphs.driving.subsets import Subset
from road_graphs.errors import RsgError, listing
from road_graphs.evaluation.measure import write_evaluation
from road_graphs.storage.provenance import provenance
from road_graphs.storage.publishing import write_file
from road_graphs.training.history import Epoch
from road_graphs.training.trainer import Job


def fit_plan(plan: Plan, job: Job) -> tuple[Scorer, list[Epoch]]:
    train, val, _ = subsets_of(plan)
    return Fitter.of(plan, train.graphs, untrained_classes(plan, train)).fit(train, val, job)


def write_run(folder: Path, plan: Plan, scorer: Scorer, history: list[Epoch]) -> RunManifest:
    write_file(folder / MODEL_FILE, safetensors.torch.save(scorer.network.state_dict()))
    write_evaluation(folder, score_test_data(scorer, plan, subsets_of(plan)[2]), describe(plan))
    machine = {"device": scorer.network.device.type, "threads": str(torch.get_num_threads())}
    return RunManifest(
        fingerprint=run_fingerprint(plan),
        plan=plan,
        model=scorer.spec,
        history=history,
        provenance=provenance() | machine,
    )


def score_test_data(scorer: Scorer, plan: Plan, test: Subset) -> pa.Table:
    """A row for each scored, labelled node of `test` and of the other dataset's test split."""
    tables = [table for scored in scored_sets(plan, test) for table in _labelled_rows(scorer, scored)]
    if not any(map(len, tables)):
        raise RsgError(f"The test sequences {listing(sorted(test.sequences))} have no labelled agent. Label some.")
    return pa.concat_tables(tables, promote_options="permissive")


def _labelled_rows(scorer: Scorer, scored: ScoredSet) -> list[pa.Table]:
    subset, is_foreign, causal = scored.subset, scored.is_foreign, scorer.config.causal
    spec, manifest, tables = scorer.spec, subset.graphs.manifest, []
    known = set() if is_foreign else set(spec.class_names) - {*scored.plan.ood_classes, *spec.untrained_classes}
    class_names = scored.class_names(spec)
    is_unknown = np.array([name not in known for name in class_names], bool)
    for nodes, topology in subset.scoring_windows(causal):
        outputs = scorer.outputs(scored.matched(nodes), topology, nodes.label >= 0, causal)
        extra = {
            "dataset": pa.repeat(manifest.dataset, len(outputs.rows)),
            "is_foreign": pa.repeat(is_foreign, len(outputs.rows)),
            "is_ood": pa.array(is_unknown[nodes.label[outputs.rows]]),
        }
        # The softmax baseline and the paper's model are measured as they were published.
        renamed, guarded = replace(nodes, class_names=class_names), spec.density is not None
        table = prediction_rows(scorer, renamed, topology, outputs, manifest.features, guarded)
        for position, (name, column) in enumerate(extra.items()):
            table = table.add_column(position, name, column)
        tables.append(table)
    if not tables:
        raise RsgError(f"The test split of {subset.graphs.folder} is empty ({manifest.split_rule}). Add sequences.")
    return tables
