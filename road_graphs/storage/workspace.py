"""The folder that holds raw data and every stage's output."""

import os
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


class Workspace:
    """`root`, or else `$RSG_DATA`, or else `./data`."""

    def __init__(self, root: PathLike | None = None) -> None:
        self.root = Path(root or os.environ.get("RSG_DATA") or "data")
        self.raw = self.root / "raw"
        self.tracks = self.root / "tracks"
        self.graphs = self.root / "graphs"
        self.runs = self.root / "runs"
        self.fingerprints = self.root / ".fingerprints"

    @property
    def derived(self) -> "Workspace":
        """For tracks and graphs that a command makes for itself. They must never pass for the user's latest."""
        return self if self.root.name == "derived" else Workspace(self.root / "derived")

    def find_run(self, name: Path) -> Path:
        """A path as given, or else the name of a folder in `runs`."""
        return self.runs / name if not name.exists() and (self.runs / name).exists() else name
