"""Fetching a benchmark's missing files."""

import http.client
import logging
import os
import shutil
import urllib.request
import zipfile
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from road_graphs.errors import RsgError
from road_graphs.storage.publishing import atomic_file

log = logging.getLogger(__name__)
_TIMEOUT_S = 30


def download(urls: Mapping[str, str], folder: Path) -> None:
    """`$RSG_BENCHMARK_MIRROR`, if set, is an address that serves each file or archive under its own name."""
    mirror = os.environ.get("RSG_BENCHMARK_MIRROR")
    with TemporaryDirectory() as scratch:
        fetched: dict[str, Path] = {}
        for name, url in urls.items():
            address, _, member = url.partition("#")
            if mirror:
                address = f"{mirror.rstrip('/')}/{address.rpartition('/')[2] if member else name}"
            try:
                if address not in fetched:
                    fetched[address] = _fetch(address, Path(scratch, name))
                with atomic_file(folder / name) as partial:
                    if member:
                        with zipfile.ZipFile(fetched[address]) as archive:
                            partial.write_bytes(archive.read(member))
                    else:
                        shutil.move(fetched[address], partial)
            except (OSError, ValueError, KeyError, http.client.HTTPException, zipfile.BadZipFile) as error:
                inside = f" (it is {member} in that archive)" if member else ""
                raise RsgError(
                    f"Could not download {name} from {address}: {error}. "
                    f"Get it yourself{inside} and put it at {folder / name}."
                ) from error


def _fetch(address: str, path: Path) -> Path:
    log.info("Downloading %s", address)
    with urllib.request.urlopen(address, timeout=_TIMEOUT_S) as response, path.open("wb") as file:
        if response.headers.get_content_type() == "text/html":
            raise ValueError("the server sent a web page in its place")
        shutil.copyfileobj(response, file)
        if (expected := response.headers.get("Content-Length")) and file.tell() != int(expected):
            raise ValueError(f"it was cut short at {file.tell():,} of {int(expected):,} bytes")
    return path
