"""Tables as text, Markdown, LaTeX and CSV. Names from users' files stay text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}
FORMULA_START = r"^\s*[=+\-@]"
"""Text that a spreadsheet would run."""


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "undefined"
    return f"{value:.0e}" if 0 < abs(value) < 0.5 * 10**-digits else f"{value:.{digits}f}"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many leading columns are names. The rest are figures, aligned to the right."""
    note: str = ""

    def text(self) -> str:
        lines = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        aligned = [
            "  ".join(
                cell.ljust(width) if index < self.labels else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in lines
        ]
        return "\n".join(filter(None, [printable(self.title), *aligned, printable(self.note)])) + "\n"

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", printable(text))

        lines = [" | ".join(map(escaped, row)) for row in (self.header, *self.rows)]
        lines.insert(1, " | ".join("---" if i < self.labels else "---:" for i in range(len(self.header))))
        body = "\n".join(f"| {line} |" for line in lines)
        return "\n\n".join(filter(None, [f"**{escaped(self.title)}**", body, escaped(self.note)])) + "\n"

    def latex(self) -> str:
        def escaped(text: str) -> str:
            return "".join(_LATEX.get(character, character) for character in printable(text))

        header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (self.header, *self.rows))
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        return "\n".join(
            [
                r"\begin{table}[ht]",
                r"\centering\small",
                rf"\caption{{{escaped(f'{self.title}. {self.note}'.strip())}}}",
                rf"\begin{{tabular}}{{{columns}}}",
                *(r"\hline", header, r"\hline", *rows, r"\hline"),
                r"\end{tabular}",
                r"\end{table}",
                "",
            ]
        )

    def csv(self) -> str:
        return csv_text([self.header, *self.rows])


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    def inert(cell: object) -> object:
        is_formula = isinstance(cell, str) and cell != "-" and re.match(FORMULA_START, cell)
        return f"'{cell}" if is_formula else cell

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return out.getvalue()
