"""One large JSON file from pieces that workers wrote."""

import shutil
from collections.abc import Iterable
from pathlib import Path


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
