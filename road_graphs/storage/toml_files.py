"""Reading users' TOML files."""

import tomllib
from pathlib import Path
from typing import Any

from road_graphs.errors import RsgError


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise RsgError(f"{path} is not a file. Check the path.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RsgError(f"{path} is not valid UTF-8 TOML: {error}. Correct it.") from error
