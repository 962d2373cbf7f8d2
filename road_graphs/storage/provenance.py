"""What made a result."""

import importlib.metadata
import json
import platform
import shutil
import subprocess
from functools import cache
from pathlib import Path

from road_graphs.storage.fingerprints import file_digest, value_digest
from road_graphs.version import __version__


@cache
def provenance() -> dict[str, str | None]:
    libraries = {name: importlib.metadata.version(name) for name in ("torch", "torch-geometric", "numba", "numpy")}
    code = value_digest(list(map(file_digest, sorted(Path(__file__).parents[1].rglob("*.py")))))
    ours = {"road-graphs": __version__, "commit": _commit(), "code": code}
    return {**ours, "python": platform.python_version(), **libraries}


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip() or None
    for distribution in importlib.metadata.distributions(name="road-graphs"):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id") or None
    return None
