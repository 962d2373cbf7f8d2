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
