"""Tables as text, Markdown, HTML, LaTeX and CSV. Names from users' files stay text in each."""

import csv
import html
import io
import re
from collections.abc import Callable, Collection, Iterable, Sequence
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


@dataclass(frozen=True, repr=False)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many leading columns are names. The rest are figures, aligned to the right."""
    note: str = ""
    best: Collection[tuple[int, int]] = ()
    """The row and column of each cell to set in bold."""

    def __repr__(self) -> str:
        return self.text()

    def text(self) -> str:
        body = self._laid_out("simple", printable)
        return "\n".join(filter(None, [printable(self.title), body, printable(self.note)])) + "\n"

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", printable(text))

        body = self._laid_out("pipe", escaped, "**{}**")
        return "\n\n".join(filter(None, [f"**{escaped(self.title)}**", body, escaped(self.note)])) + "\n"

    def html(self) -> str:
        body = self._laid_out("unsafehtml", html.escape, "<b>{}</b>")
        return f"<p><b>{html.escape(self.title)}</b></p>{body}<p>{html.escape(self.note)}</p>"

    _repr_html_ = html

    def latex(self, label: str = "results") -> str:
        def escaped(text: str) -> str:
            return "".join(_LATEX.get(character, character) for character in printable(text))

        title = re.sub(r"^Table \d+: (.)", lambda match: match[1].upper(), self.title)  # LaTeX numbers it.
        caption = rf"\caption{{{escaped(f'{title}. {self.note}'.strip())}}}\label{{tab:{label}}}"
        body = self._laid_out("latex_raw", escaped, r"\textbf{{{}}}")
        return "\n".join([r"\begin{table}[ht]", r"\centering\small", caption, body, r"\end{table}", ""])

    def _laid_out(self, style: str, escaped: Callable[[str], str], bold: str = "{}") -> str:
        from tabulate import tabulate

        cells = [
            [(bold if (row, column) in self.best else "{}").format(escaped(cell)) for column, cell in enumerate(line)]
            for row, line in enumerate(self.rows)
        ]
        sides = ["left" if column < self.labels else "right" for column in range(len(self.header))] if cells else None
        return tabulate(cells, list(map(escaped, self.header)), style, disable_numparse=True, colalign=sides)

    def csv(self) -> str:
        return csv_text([self.header, *self.rows])


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    def inert(cell: object) -> object:
        is_formula = isinstance(cell, str) and cell != "-" and re.match(FORMULA_START, cell)
        return f"'{cell}" if is_formula else cell

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return out.getvalue()
