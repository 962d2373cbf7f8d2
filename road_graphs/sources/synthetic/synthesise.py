"""Writing a synthetic dataset."""

import logging
from pathlib import Path

from road_graphs.errors import RsgError, choose
from road_graphs.executors import LocalExecutor
from road_graphs.limits import MAX_SYNTHETIC_SCALE
from road_graphs.sources.files import SYNTHETIC_NOTE
from road_graphs.sources.synthetic.nuscenes import write_nuscenes
from road_graphs.sources.synthetic.road import write_road
from road_graphs.sources.synthetic.road_layouts import road_layout, road_waymo_layout
from road_graphs.storage.fingerprints import value_digest
from road_graphs.storage.manifests import Manifest
from road_graphs.storage.publishing import publish
from road_graphs.storage.workspace import PathLike
from road_graphs.version import __version__

log = logging.getLogger(__name__)
_LAYOUTS = {"road": road_layout, "road-waymo": road_waymo_layout}


class SyntheticManifest(Manifest, kw_only=True):
    KIND = "synthetic data"
    FILE = SYNTHETIC_NOTE
    MADE_BY = "`rsg synth`"

    dataset: str
    scale: float
    seed: int


def synthesise(dataset: str, out: PathLike, *, scale: float = 1.0, seed: int = 0) -> Path:
    """Write synthetic files in the dataset's own format.

    Args:
        dataset: road, road-waymo or nuscenes.
        out: The folder to write.
        scale: 1 is the real dataset's size; at most 10.
        seed: The same seed gives the same files.
    """
    dataset, folder, scale = choose("dataset", dataset, [*_LAYOUTS, "nuscenes"]), Path(out), float(scale)
    if not 0 < scale <= MAX_SYNTHETIC_SCALE:
        raise RsgError(f"--scale must be above 0 and at most {MAX_SYNTHETIC_SCALE}, not {scale:g}.")
    if seed < 0:
        raise RsgError(f"--seed must not be negative, but is {seed}.")
    _refuse_to_mix_with_real_data(folder)
    fingerprint = value_digest(__version__, dataset, scale, seed)

    def write(staging: Path) -> SyntheticManifest:
        if dataset == "nuscenes":
            write_nuscenes(staging, scale, seed, LocalExecutor())
        else:
            write_road(staging, _LAYOUTS[dataset](scale), seed, LocalExecutor())
        return SyntheticManifest(fingerprint=fingerprint, dataset=dataset, scale=scale, seed=seed)

    _, reused = publish(folder, SyntheticManifest, fingerprint, write)
    log.info("%s SYNTHETIC %s data in %s", "Reusing" if reused else "Wrote", dataset, folder)
    return folder


def _refuse_to_mix_with_real_data(folder: Path) -> None:
    """Synthetic trainval tables beside a real mini would be read in its place."""
    manifest = SyntheticManifest.find(folder)
    for path in (*folder.glob("road*.json"), *folder.glob("*/scene.json"), *folder.glob("scene.json")):
        if manifest is None or path.relative_to(folder).as_posix() not in manifest.files:
            raise RsgError(f"{path} was not written by `rsg synth`. Choose another --out for synthetic data.")
