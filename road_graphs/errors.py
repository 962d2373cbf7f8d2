"""The one error that bad input raises."""

import importlib.util
from collections.abc import Iterable


class RsgError(Exception):
    """Bad or missing input. The message names the file, the record and the remedy."""


def listing(names: Iterable[object], limit: int = 20) -> str:
    """Join names for a message, cutting a long list short."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def choose(kind: str, name: str, choices: Iterable[str]) -> str:
    """Return the choice that `name` spells, ignoring case unless that is ambiguous."""
    choices = list(choices)
    name = name.strip()
    matches = [name] if name in choices else [c for c in choices if c.casefold() == name.casefold()]
    if len(matches) != 1:
        raise RsgError(f"Unknown {kind} {name!r}. Choose from: {listing(choices, 40)}.")
    return matches[0]


def names_in(text: str, choices: Iterable[str]) -> list[str]:
    """Split at commas, except those within one of the choices."""

    def plain(name: str) -> list[str]:
        return [piece.strip() for piece in name.casefold().split(",")]

    spellings, pieces, names = list(map(plain, choices)), text.split(","), []
    while pieces:
        fitting = [len(spelling) for spelling in spellings if spelling == plain(",".join(pieces[: len(spelling)]))]
        length = max(fitting, default=1)
        names.append(",".join(pieces[:length]))
        del pieces[:length]
    return names


def require_extra(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise RsgError(f"This needs the '{extra}' extra. In the project's folder, run: pip install \".[{extra}]\"")
