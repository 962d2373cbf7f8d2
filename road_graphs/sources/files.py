"""Finding a source's files, and saying which others lie among them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from road_graphs.errors import RsgError
from road_graphs.storage.manifests import is_output_folder


class Found(NamedTuple):
    files: dict[str, Path]
    """By a name that says what each is, and that stays the same wherever the data is kept."""
    passed_over: Sequence[Path] = ()


NOTHING = Found({})
SYNTHETIC_NOTE = "synthetic.json"
"""What `rsg synth` leaves beside its files."""


def files_under(path: Path, is_wanted: Callable[[Path], bool], unopened: Sequence[str] = ()) -> Found:
    """The file itself, or the wanted ones at any depth of the folder, by their paths within it.

    Hidden files and rsg's own outputs are passed over. Folders named in `unopened` hold sensor data by the
    format's own rules, and are not even listed.
    """
    if path.is_file():
        return Found({path.name: path})
    files, passed_over, visited = {}, [], set()
    for parent, folders, names in os.walk(path, onerror=_raise, followlinks=True):
        here = Path(parent)
        if here.resolve() in visited or (here != path and (here.name[0] == "." or is_output_folder(here))):
            passed_over.append(here)
            folders.clear()
            continue
        visited.add(here.resolve())
        folders[:] = sorted(name for name in folders if name not in unopened)
        for file in (here / name for name in sorted(names)):
            if file.name[0] != "." and is_wanted(file):
                files[file.relative_to(path).as_posix()] = file
            else:
                passed_over.append(file)
    return Found(files, passed_over)


def one_for_each(found: Found, name_of: Callable[[Path], str]) -> Found:
    """The same files under other names, which must differ."""
    files: dict[str, Path] = {}
    for file in found.files.values():
        if files.setdefault(name_of(file), file) != file:
            raise RsgError(f"{files[name_of(file)]} and {file} are for the same sequence. Name a folder with only one.")
    return Found(files, found.passed_over)


def official_splits(folder_names: Sequence[str]) -> list[list[str]]:
    """Split ids from the folders that sequences lie in. One split alone is divided like any other data."""
    is_official = {"train", "val"} <= set(folder_names)
    return [[name] if is_official and name in ("train", "val", "test") else [] for name in folder_names]


def _raise(error: OSError) -> None:
    raise error
