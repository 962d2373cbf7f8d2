"""Writing synthetic JSON: large files from workers' pieces, with numbers that are equal on every machine."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from road_graphs.arrays import Array


def on_a_grid(values: Array, steps_per_unit: int) -> Array:
    """Rounds away the last bits, in which CPUs' sines and logarithms differ, but prints as long as real data."""
    return np.asarray(np.rint(values * steps_per_unit) / steps_per_unit + 0.0)


def join_pieces(path: Path, opening: bytes, pieces: Iterable[Path], closing: bytes) -> None:
    """Write the pieces with commas between them, deleting each as it is used."""
    with path.open("wb") as out:
        out.write(opening)
        for index, piece in enumerate(pieces):
            out.write(b"," if index else b"")
            with piece.open("rb") as content:
                shutil.copyfileobj(content, out, 1 << 20)
            piece.unlink()
        out.write(closing)
