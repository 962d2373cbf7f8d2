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

    def find_run(self, name: Path) -> Path:
        """A path as given, or else the name of a folder in `runs`."""
        return self.runs / name if not name.exists() and (self.runs / name).exists() else name
