"""Fingerprints of data, which are equal on every machine, and of code."""

import ast
import hashlib
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import xxhash
from platformdirs import user_cache_path

# Below this size, hashing is as quick as looking up a remembered value.
_REMEMBER_ABOVE_BYTES = 16 << 20
_SHARED_CODE = ("arrays.py", "motion.py", "limits.py", "storage/columns.py", "storage/features.py", "storage/tracks.py")


def bytes_digest(content: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def value_digest(*values: object) -> str:
    return bytes_digest(msgspec.json.encode(values, order="deterministic"))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def remembered_digest(path: Path, memory: Path) -> str:
    """`file_digest`, remembered in the folder `memory` by the file's size and times."""
    stat = path.stat()
    if stat.st_size < _REMEMBER_ABOVE_BYTES:
        return file_digest(path)
    note = memory / value_digest(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    if note.exists() and (digest := note.read_text()):
        return digest
    digest = file_digest(path)
    memory.mkdir(parents=True, exist_ok=True)
    note.write_text(digest)
    return digest


@cache
def code_digest(*places: str) -> str:
    """Of the code in these files and folders of the package, and of what all stages share."""
    package = Path(__file__).parents[1]
    paths = [package / place for place in (*places, *_SHARED_CODE)]
    files = sorted({file for path in paths for file in ([path] if path.is_file() else path.rglob("*.py"))})
    # Parsing is slow, so the answer is remembered by the files' bytes.
    note = user_cache_path("road-graphs") / f"code-{value_digest(sys.version, list(map(file_digest, files)))}"
    with suppress(OSError):
        if digest := note.read_text():
            return digest
    digest = value_digest(list(map(_meaning_of, files)))
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(digest)
    return digest


def _meaning_of(file: Path) -> str:
    """Its syntax tree, in which comments, docstrings and layout do not count."""
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [one for one in body if not (isinstance(one, ast.Expr) and isinstance(one.value, ast.Constant))]
    return ast.dump(tree)
