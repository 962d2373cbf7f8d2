"""Which column of a table means what."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, cast

from road_graphs.errors import RsgError, choose, listing
from road_graphs.sources.table.spellings import (
    CENTRED_BOX,
    CORNERS,
    IDENTITY,
    MEANINGS,
    MEANINGS_OF_ROLE,
    hinted_role,
    plain_name,
    spelling,
    stem_and_unit,
    why_never_a_feature,
)
from road_graphs.storage.features import PLACEMENT_ROLES, Role
from road_graphs.storage.tracks import IngestOptions

Kind = Literal["number", "flag", "list", "text", "time", "empty"]
EGO = ("ego_x", "ego_y", "ego_yaw")
_ROLE_OF_MEANING = {meaning: role for role, meanings in MEANINGS_OF_ROLE.items() for meaning in meanings}
_BOX_FORMS = (CORNERS, CENTRED_BOX, (*CORNERS[:2], *CENTRED_BOX[2:]))
_RESERVED = (*IDENTITY, "timestamp_s", "is_scene", "is_agent", "frame_row", "truth", "key", "clock_tick")
_CENTRES = ("cx", "center_x", "centre_x", "x_center", "x_centre", "box_center_x")
_IGNORE = "ignore"


@dataclass(frozen=True)
class Layout:
    names: list[str]
    """Every column, in the file's order."""
    column_of: dict[str, str]
    """By meaning, for the meanings that only one column can have."""
    loose: dict[str, Role]
    """Further features, which have a role and no more."""
    left_out: dict[str, str]
    """With the reason."""
    asked_for: frozenset[str] = frozenset()
    widths: Mapping[str, int] = field(default_factory=dict)
    """The length of each list column."""

    def has(self, *meanings: str) -> bool:
        return all(meaning in self.column_of for meaning in meanings)

    def unit(self, meaning: str) -> str:
        return stem_and_unit(self.column_of[meaning])[1]

    def role_of(self, name: str) -> Role | None:
        return self.loose.get(name) or _ROLE_OF_MEANING.get(self.meaning_of.get(name, ""))

    @cached_property
    def meaning_of(self) -> dict[str, str]:
        return {name: meaning for meaning, name in self.column_of.items()}

    @cached_property
    def box_form(self) -> tuple[str, ...]:
        """The four meanings that give the image box, if there is one."""
        return next((form for form in _BOX_FORMS if self.has(*form)), ())

    @property
    def measured(self) -> list[str]:
        """The columns to read as numbers."""
        return [n for n in self.names if n not in self.left_out and self.meaning_of.get(n) not in IDENTITY]

    def in_words(self) -> dict[str, str]:
        def words(name: str) -> str:
            if name in self.left_out:
                return f"left out: {self.left_out[name]}"
            role, meaning = self.role_of(name), self.meaning_of.get(name)
            return f"{role} ({meaning})" if role and meaning and role != meaning else str(role or meaning)

        return {name: words(name) for name in self.names}


def recognise(kinds: Mapping[str, Kind], options: IngestOptions, where: object) -> Layout:
    """The user's word first, then the usual spellings, then what else a name or a type suggests."""
    column_of, loose, left_out = _stated(kinds, options, where)
    asked_for = {*column_of.values(), *loose, *map(plain_name, options.features)}
    for meaning in [meaning for meaning in MEANINGS if meaning not in column_of]:
        taken = {*column_of.values(), *loose, *left_out}
        if name := spelling(meaning, [n for n in kinds if n not in taken and _may_mean(kinds[n], n, meaning)]):
            column_of[meaning] = name
    _settle_image_box(column_of)
    if not all(meaning in column_of for meaning in (*EGO, "x", "y")):
        for meaning in {*EGO, "ego_z"} & set(column_of):
            left_out[column_of.pop(meaning)] = "an ego pose needs ego_x, ego_y and ego_yaw, and the boxes' x and y"

    unknown = []
    for name in [name for name in kinds if name not in {*column_of.values(), *loose, *left_out}]:
        role, reason = hinted_role(name), None if name in asked_for else why_never_a_feature(name)
        if reason or name in _RESERVED or kinds[name] in ("text", "time", "empty"):
            left_out[name] = reason or {"time": "a time", "empty": "empty"}.get(kinds[name], "text")
        elif kinds[name] == "list" and role in PLACEMENT_ROLES:
            left_out[name] = f"a {role} in a list; give each axis a column"
        elif kinds[name] == "list" or role:
            loose[name] = "embedding" if kinds[name] == "list" else cast(Role, role)
        else:
            unknown.append(name)
    roles = {*loose.values(), *map(_ROLE_OF_MEANING.get, column_of)}
    for name in unknown:
        if roles & {"size", "image_box"} and name not in asked_for:
            left_out[name] = f"unknown; to use it, pass --roles {name}=trait"
        else:
            loose[name] = "flag" if kinds[name] == "flag" else "trait"
    return Layout(list(kinds), column_of, loose, left_out, frozenset(asked_for))


def _may_mean(kind: Kind, name: str, meaning: str) -> bool:
    if meaning == "timestamp":
        return kind in ("number", "time") or name == meaning
    if meaning in IDENTITY:
        return kind not in ("list", "flag") or name == meaning
    # A text column with a unit in its name is a number column gone wrong, which must be an error.
    return kind in ("number", "empty") or (kind == "text" and bool(stem_and_unit(name)[1]))


def _stated(
    kinds: Mapping[str, Kind], options: IngestOptions, where: object
) -> tuple[dict[str, str], dict[str, Role], dict[str, str]]:
    known = {plain_name(name): role for name, role in options.known_roles.items() if plain_name(name) in kinds}
    stated = {plain_name(name): plain_name(role) for name, role in options.roles.items()}
    if missing := [name for name in stated if name not in kinds]:
        raise RsgError(f"--roles names {listing(missing)}, but {where} has only the columns {listing(kinds, 40)}.")
    choices = dict.fromkeys([*MEANINGS_OF_ROLE, _IGNORE, *MEANINGS])
    words = {n: choose("role", "image_box" if w == "box" else w, choices) for n, w in (known | stated).items()}
    column_of: dict[str, str] = {}
    loose: dict[str, Role] = {}
    for name, meaning in [(name, word) for name, word in words.items() if word in MEANINGS]:
        if meaning in column_of and name in stated and column_of[meaning] in stated:
            raise RsgError(f"--roles makes both {column_of[meaning]} and {name} the {meaning}. Choose one.")
        column_of[meaning] = name
    by_role = {name: cast(Role, word) for name, word in words.items() if word not in (*MEANINGS, _IGNORE)}
    for name, role in by_role.items():
        if name in _RESERVED:
            raise RsgError(f"A feature cannot be named {name}. Rename it with --columns NEW_NAME={name}.")
        free = [meaning for meaning in MEANINGS_OF_ROLE[role][:4] if meaning not in column_of and meaning != "lon"]
        others = [other for other in kinds if other != name and words.get(other, role) == role]
        spelt = [
            meaning for meaning in MEANINGS_OF_ROLE[role] if meaning not in column_of and spelling(meaning, [name])
        ]
        vacant = [meaning for meaning in free if not spelling(meaning, others)]
        if meanings := spelt or (free if role == "heading" else vacant):
            column_of[meanings[0]] = name
        else:
            loose[name] = role
    return column_of, loose, {name: "as asked" for name, word in words.items() if word == _IGNORE}


def _settle_image_box(column_of: dict[str, str]) -> None:
    """`width`, `height` and a centre are an image box's where nothing says that the box is solid."""

    def move(*pairs: tuple[str, str]) -> None:
        if all(old in column_of and new not in column_of for old, new in pairs):
            column_of.update({new: column_of.pop(old) for old, new in pairs})

    is_solid = "length" in column_of or "z" in column_of
    stem, unit = stem_and_unit(column_of.get("x", ""))
    is_centre = stem in _CENTRES and (unit in ("px", "frac") or not (unit or is_solid))
    if not is_solid and "x2" not in column_of and (is_centre or "x1" in column_of or "box_x" in column_of):
        move(("width", "box_width"), ("height", "box_height"))
    if is_centre and "box_width" in column_of:
        move(("x", "box_x"), ("y", "box_y"))
    form = next((form for form in _BOX_FORMS if set(form) <= set(column_of)), ())
    if not form:
        move(("box_width", "width"))
        move(("box_height", "height"))
    for meaning in {*CORNERS, *CENTRED_BOX} - set(form):
        column_of.pop(meaning, None)
