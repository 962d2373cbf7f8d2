"""Which of a source's categories make up which class."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from road_graphs.errors import RsgError, listing
from road_graphs.limits import MAX_CLASSES
from road_graphs.storage.toml_files import read_toml


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


@dataclass(frozen=True)
class ClassMap:
    """Letter case never matters."""

    classes: Sequence[str]
    """Each is also the name of a category of that class."""
    merged: Mapping[str, str] = field(default_factory=dict)
    """Further categories, with their class, or an empty one for none."""
    objects: Sequence[str] = ()
    """Patterns for the categories that are not agents."""
    is_closed: bool = False
    """Whether any other category has no class, or is a class of its own."""
    overrides: Mapping[str, str] = field(default_factory=dict)

    def under(self, overrides: Mapping[str, str]) -> "ClassMap":
        return replace(self, overrides=overrides)

    @cached_property
    def _class_of(self) -> dict[str, str]:
        usual = {folded(name): name for name in [*self.overrides.values(), *self.classes]}
        changes = {**self.merged, **self.overrides}
        own = {folded(name): name for name in self.classes}
        return own | {folded(category): usual.get(folded(name), name) for category, name in changes.items()}

    def label(self, category: str) -> str | None:
        if folded(category) in self._class_of:
            return self._class_of[folded(category)] or None
        return None if self.is_closed or self._is_listed_as_object(category) else category

    def is_object(self, category: str) -> bool:
        return self._is_listed_as_object(category) and self.label(category) is None

    def class_names(self, categories: Iterable[str]) -> list[str]:
        """The source's own classes, then the user's, then those that only these categories name."""
        own = [name for name in self.classes if self.is_closed or name in self._class_of.values()]
        others = map(self.label, [*self.overrides, *sorted(categories)])
        names = list(dict.fromkeys([*own, *filter(None, others)]))
        if len(names) > MAX_CLASSES:
            raise RsgError(f"The data has over {MAX_CLASSES} classes, such as {listing(names, 5)}. Check its format.")
        return names

    def refuse_idle_overrides(self, categories: Collection[str]) -> None:
        known = {folded(name) for name in (*categories, *self.classes, *self.merged, *self.objects)}
        if idle := [category for category in self.overrides if folded(category) not in known]:
            raise RsgError(
                f"--class-map names {listing(map(repr, idle))}, which is no category of this data. "
                f"It has: {listing(sorted(categories), 40) or 'none'}."
            )

    def _is_listed_as_object(self, category: str) -> bool:
        return any(fnmatchcase(folded(category), folded(pattern)) for pattern in self.objects)


def read_class_map(path: Path) -> dict[str, str]:
    """Lines of `category = "class"`. TOML reads an unquoted dotted category as nested tables."""

    def flattened(table: Mapping[str, object], prefix: str) -> Iterator[tuple[str, str]]:
        for key, value in table.items():
            if isinstance(value, dict):
                yield from flattened(value, f"{prefix}{key}.")
            elif isinstance(value, str):
                yield prefix + key, value.strip()
            else:
                raise RsgError(f'{path}: {prefix + key} is not a class name. Write it as {prefix + key} = "name".')

    return dict(flattened(read_toml(path), ""))
