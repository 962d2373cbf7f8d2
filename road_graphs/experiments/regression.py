"""Comparing every cell of Tables 6 and 7 with its expected value."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import msgspec

from road_graphs.errors import RsgError, choose
from road_graphs.experiments.exports import Results
from road_graphs.experiments.results import Row
from road_graphs.metrics.catalogue import METRICS, in_table
from road_graphs.storage.manifests import pretty_json
from road_graphs.storage.publishing import atomic_file, refuse_unless_signed
from road_graphs.storage.workspace import PathLike
from road_graphs.tables import Table, number, printable

CELLS = [*in_table("table6"), *in_table("table7"), *(m for m in in_table("detection") if m.name.endswith("ood_score"))]
# Another CPU rounds differently, which in the worst case acts like new seeds.
_CHANCE_OF_A_FALSE_FAILURE = 1e-4
_LEAST_TOLERANCE = 0.01
_LEAST_RELATIVE_TOLERANCE = 0.02
_VERSION = 1
_UNCHECKED = "unchecked"


class Expected(msgspec.Struct):
    mean: float
    deviation: float
    tolerance: float


class ExpectedRow(msgspec.Struct):
    data: str
    data_fingerprint: str
    seeds: int
    cells: dict[str, Expected]


class Expectations(msgspec.Struct):
    format_version: int
    rows: dict[str, ExpectedRow]


class Check(NamedTuple):
    row: str
    cell: str
    verdict: str
    failed: bool
    detail: str


class Regression(NamedTuple):
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return not any(check.failed for check in self.checks)

    def text(self) -> str:
        moved = [[c.row, c.cell, c.verdict, c.detail] for c in self.checks if c.verdict != "same"]
        table = Table("What moved", ["Row", "Cell", "Verdict", "Detail"], moved, 4).text() if moved else ""
        unchecked, failed = sum(c.verdict == _UNCHECKED for c in self.checks), sum(c.failed for c in self.checks)
        return f"{table}{len(self.checks) - unchecked} cells checked, {failed} failed; {unchecked} unchecked.\n"

    def write_junit(self, path: Path) -> None:
        failures = sum(check.failed for check in self.checks)
        suite = ElementTree.Element(
            "testsuite", name="rsg regress", tests=str(len(self.checks)), failures=str(failures)
        )
        for check in self.checks:
            case = ElementTree.SubElement(suite, "testcase", classname=printable(check.row), name=printable(check.cell))
            if check.failed:
                ElementTree.SubElement(case, "failure", type=check.verdict, message=printable(check.detail))
            elif check.verdict == _UNCHECKED:
                ElementTree.SubElement(case, "skipped", message=check.detail)
        refuse_unless_signed(path, b'name="rsg regress"', "a JUnit report")
        with atomic_file(path) as partial:
            ElementTree.ElementTree(suite).write(partial, "utf-8", xml_declaration=True)


def regress(results: PathLike | Results, expected: PathLike) -> Regression:
    """A cell fails if it is worse than expected by more than its tolerance, missing, or from other data.

    Args:
        results: What `run_recipe` or `sweep` gave, or its folder.
        expected: A file made by `rsg regress --update`.
    """
    rows = {row.key: row for row in Results.open(results).manifest.driving_rows}
    expectations = _read(Path(expected)).rows
    checks = [check for key, wanted in expectations.items() for check in _compare(key, rows.get(key), wanted)]
    advice = "it has no expected values: run with --update"
    return Regression(
        checks + [Check(key, "row", "unexpected", True, advice) for key in rows if key not in expectations]
    )


def update_expected(results: PathLike | Results, expected: PathLike) -> None:
    """Rewrite the expected values, with tolerances from the spread over seeds."""
    from scipy.special import stdtrit

    results, path = Results.open(results), Path(expected)
    if path.exists():
        _read(path)  # Refuses to overwrite some other file.
    if not results.manifest.driving_rows:
        raise RsgError(f"{results.folder} has no rows of Tables 6 and 7. Use a recipe with [[driving]] entries.")
    rows = {}
    for row in results.manifest.driving_rows:
        cells = {}
        for name in [cell.name for cell in CELLS if cell.name in row.about.values]:
            mean, deviation = row.mean_and_deviation(name)
            if mean is None or deviation is None:
                problem = "is undefined" if mean is None else "has one seed, and a tolerance needs at least two"
                raise RsgError(f"{results.folder}: {name} of {row.key} {problem}. Change the recipe.")
            standard_errors = float(stdtrit(len(row.seeds) - 1, 1 - _CHANCE_OF_A_FALSE_FAILURE))
            noise = standard_errors * deviation * math.sqrt(2 / len(row.seeds))
            tolerance = max(noise, _LEAST_TOLERANCE, _LEAST_RELATIVE_TOLERANCE * abs(mean))
            cells[name] = Expected(*(round(value, 6) for value in (mean, deviation, tolerance)))
        rows[row.key] = ExpectedRow(row.about.data, row.about.data_fingerprint, len(row.seeds), cells)
    with atomic_file(path) as partial:
        partial.write_bytes(pretty_json(Expectations(_VERSION, rows)))


def _read(path: Path) -> Expectations:
    if not path.is_file():
        raise RsgError(f"{path} is not a file. Create it with `rsg regress --update`.")
    try:
        expectations = msgspec.json.decode(path.read_text("utf-8-sig"), type=Expectations)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RsgError(f"{path} is not a file of expected values ({error}). Correct it, or name another.") from error
    if expectations.format_version > _VERSION:
        raise RsgError(f"{path} has format version {expectations.format_version}. Upgrade road-graphs.")
    if not expectations.rows or not all(row.cells for row in expectations.rows.values()):
        raise RsgError(f"{path} has no values to check. Remove it, and run `rsg regress --update`.")
    return expectations


def _compare(key: str, row: Row | None, wanted: ExpectedRow) -> Iterator[Check]:
    if row is None:
        yield Check(key, "row", "missing", True, "the results have no such row")
        return
    found = row.about.data_fingerprint
    differs = found != wanted.data_fingerprint
    yield Check(key, "data", "other data" if differs else "same", differs, f"{wanted.data_fingerprint} -> {found}")
    for name, cell in wanted.cells.items():
        mean, _ = row.mean_and_deviation(name)
        if mean is None:
            yield Check(key, name, "missing", True, f"expected {number(cell.mean)}, but it is undefined or absent")
            continue
        metric = METRICS[choose("metric in the expected values", name, METRICS)]
        if abs(cell.mean - metric.worst) <= cell.tolerance:
            detail = f"{cell.mean:.4f} ± {cell.tolerance:.4f} accepts even {metric.worst:g}; it is {mean:.4f}"
            yield Check(key, name, _UNCHECKED, False, detail)
            continue
        gain = (mean - cell.mean) if metric.higher_is_better else (cell.mean - mean)
        is_worse = not gain >= -cell.tolerance
        verdict = "WORSE" if is_worse else "better" if gain > cell.tolerance else "within tolerance"
        detail = f"{cell.mean:.4f} -> {mean:.4f} (tolerance {cell.tolerance:.4f})"
        yield Check(key, name, "same" if abs(gain) < 5e-4 else verdict, is_worse, detail)
