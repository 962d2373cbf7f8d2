"""Fetching a benchmark's missing files."""

import os
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from road_graphs.errors import RsgError
from road_graphs.storage.publishing import atomic_file


def download(urls: Mapping[str, str], folder: Path) -> None:
    """`$RSG_BENCHMARK_MIRROR`, if set, is an address that serves each file or archive under its own name."""
    import pooch

    mirror = os.environ.get("RSG_BENCHMARK_MIRROR")
    with TemporaryDirectory() as scratch:
        for name, url in urls.items():
            address, _, member = url.partition("#")
            if mirror:
                address = f"{mirror.rstrip('/')}/{address.rpartition('/')[2] if member else name}"
            try:
                fetched = Path(pooch.retrieve(address, known_hash=None, path=scratch))
                if member:
                    with zipfile.ZipFile(fetched) as archive:
                        fetched = Path(archive.extract(member, scratch))
                with fetched.open("rb") as file:
                    if file.read(64).lstrip().lower().startswith((b"<!doctype", b"<html")):
                        raise ValueError("the server sent a web page in its place")
                with atomic_file(folder / name) as partial:
                    shutil.copyfile(fetched, partial)
            except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
                inside = f" (it is {member} in that archive)" if member else ""
                raise RsgError(
                    f"Could not download {name} from {address}: {error}. "
                    f"Get it yourself{inside} and put it at {folder / name}."
                ) from error
