"""Content fingerprints, equal on every machine."""

import hashlib
from functools import cache
from pathlib import Path

import msgspec
import xxhash

# Below this size, hashing is as quick as looking up a remembered value.
_REMEMBER_ABOVE_BYTES = 16 << 20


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
def code_digest() -> str:
    """Fingerprint of this package's code: a stored result is reused only by the code that made it."""
    package = Path(__file__).parents[1]
    return value_digest([file_digest(path) for path in sorted(package.rglob("*.py"))])
