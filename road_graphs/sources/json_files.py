"""Typed JSON decoding whose errors name the file and the record."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from road_graphs.errors import RsgError


@contextmanager
def decoding(where: Path | str, expected: str) -> Iterator[None]:
    """Turn a decoding failure into advice. `expected` completes "this is not ..."."""
    try:
        yield
    except msgspec.ValidationError as error:
        raise RsgError(f"{where} is not {expected}: {error}. Correct that record, or check the path.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RsgError(
            f"{where} is not valid UTF-8 JSON: {error}. If it was cut short, download it again; "
            "NaN and Infinity are not valid numbers."
        ) from error
    except RecursionError as error:
        raise RsgError(f"{where} is nested too deeply to be {expected}. Check the path.") from error
