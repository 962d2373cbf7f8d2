"""Tables 1 and 2 of the paper."""

from collections import defaultdict
from collections.abc import Sequence

from road_graphs.evaluation.driving_tables import spread
from road_graphs.evaluation.published import published_auroc
from road_graphs.evaluation.rendering import Table
from road_graphs.evaluation.results import BenchmarkRow


def method_name(row: BenchmarkRow) -> str:
    marks = [row.variant, "tuned on held-out labels" if row.selection == "ood-val" else ""]
    return ", ".join(filter(None, [row.model, *marks]))


def dataset_name(row: BenchmarkRow) -> str:
    return f"{row.dataset} ({'synthetic' if row.synthetic else 'real'})"


def benchmark_tables(rows: Sequence[BenchmarkRow]) -> dict[str, Table]:
    datasets = list(dict.fromkeys(map(dataset_name, rows)))
    cells: dict[tuple[str, str], dict[str, list[BenchmarkRow]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        cells[method_name(row), row.score][dataset_name(row)].append(row)
    lines: dict[bool, list[list[str]]] = {False: [], True: []}
    for (method, score), by_dataset in cells.items():
        figures = [cell for dataset in datasets for cell in _cells(by_dataset[dataset])]
        lines[method.startswith(("credal", "rsgnn"))].append([method, score, *figures])
    header = ["Method", "Score", *(name for dataset in datasets for name in (dataset, "Acc."))]
    seeds = len({row.seed for row in rows})
    over = f"mean ± deviation over {seeds} seeds" if seeds > 1 else "for one seed"
    note = f"AUROC and accuracy x 100, {over}. Published AUROC is in brackets."
    titles = {"table1": "Table 1: baselines", "table2": "Table 2: credal methods and RS-GNN"}
    return {
        name: Table(title, header, lines[is_credal], 2, note)
        for (name, title), is_credal in zip(titles.items(), (False, True), strict=True)
        if lines[is_credal]
    }


def _cells(seeds: Sequence[BenchmarkRow]) -> list[str]:
    if not seeds:
        return ["-", "-"]
    first = seeds[0]
    published = published_auroc(first.dataset, first.model, first.score) if first.papers_protocol else None
    beside = "" if published is None else f" ({100 * published:.1f})"
    return [spread([row.auroc for row in seeds], 1, 100) + beside, spread([row.accuracy for row in seeds], 1, 100)]
