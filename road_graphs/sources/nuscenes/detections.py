"""Detection and tracking submissions, in the nuScenes challenge format."""

import re
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array, offsets
from road_graphs.errors import RsgError
from road_graphs.limits import MAX_AGENTS_PER_FRAME
from road_graphs.sources.json_files import decoding
from road_graphs.sources.nuscenes.annotations import Boxes
from road_graphs.sources.nuscenes.keyframes import Keyframes
from road_graphs.sources.nuscenes.tables import Table
from road_graphs.sources.recordings import VELOCITY
from road_graphs.storage.features import DETECTOR_SCORE

_VECTORS = {"translation": 3, "size": 3, "rotation": 4}
# The challenge allows an unknown velocity, and Python's `json` writes it as NaN, which is not JSON.
_NAN_VELOCITY = re.compile(r'"velocity"\s*:\s*\[[^\]N]*NaN[^\]]*\]')


class _Detection(msgspec.Struct, gc=False):
    translation: tuple[float, float, float]
    size: tuple[float, float, float]
    rotation: tuple[float, float, float, float]
    velocity: tuple[float | None, float | None] | None = None
    detection_name: str = ""
    detection_score: float | None = None
    tracking_id: str | int | None = None
    tracking_name: str = ""
    tracking_score: float | None = None


class _File(msgspec.Struct):
    results: dict[str, list[_Detection]]


@dataclass(frozen=True)
class Submission:
    path: Path
    samples: pa.Array
    """The tokens of the samples that it covers, with boxes or without."""
    records: Table
    columns: pa.Table

    def __len__(self) -> int:
        return len(self.records)

    @classmethod
    def read(cls, path: Path) -> "Submission":
        with decoding(path, "a nuScenes submission"):
            text = path.read_text("utf-8-sig")
            text = _NAN_VELOCITY.sub('"velocity":null', text) if "NaN" in text else text
            results = msgspec.json.decode(text, type=_File).results
        samples, counts = pa.array(results, pa.string()), np.array(list(map(len, results.values())), np.int64)
        if (counts > MAX_AGENTS_PER_FRAME).any():
            token = samples[int(counts.argmax())].as_py()
            raise RsgError(f"{path}, sample {token!r} has over {MAX_AGENTS_PER_FRAME} boxes. Keep the best ones.")
        boxes, sample = list(chain.from_iterable(results.values())), np.repeat(np.arange(len(counts)), counts)

        def vectors(field: str, length: int) -> pa.Array:
            values = np.fromiter(chain.from_iterable(map(attrgetter(field), boxes)), np.float64, length * len(boxes))
            return pa.FixedSizeListArray.from_arrays(values, length)

        tokens, place = samples.take(sample), np.arange(len(boxes)) - offsets(counts)[sample]
        velocity = np.array([box.velocity or (0, 0) for box in boxes], np.float64).reshape(-1, 2)
        scores = np.array([(box.detection_score, box.tracking_score) for box in boxes], np.float64)
        columns = {
            "track": pa.array(
                [None if b.tracking_id in (None, "") else str(b.tracking_id) for b in boxes], pa.string()
            ),
            "category": pa.array(
                [(b.tracking_name or b.detection_name).strip() or "unnamed" for b in boxes], pa.string()
            ),
            "source_id": pc.binary_join_element_wise(tokens, pa.array(place).cast(pa.string()), ":"),
            DETECTOR_SCORE.name: np.nan_to_num(np.fmin(*scores.reshape(-1, 2).T), nan=1),
            **dict(zip(VELOCITY, np.nan_to_num(velocity.T), strict=True)),
        }
        records = pa.table({"token": tokens} | {field: vectors(field, length) for field, length in _VECTORS.items()})
        return cls(path, samples, Table(str(path), records), pa.table(columns))

    def within(self, keyframes: Keyframes) -> tuple[Boxes, Array]:
        """Its boxes in these keyframes, and which of them it covers."""
        keyframe = self.records.links("token", keyframes.samples)
        rows = np.flatnonzero(keyframe >= 0)
        covered = pc.is_in(keyframes.samples.rows["token"], self.samples).to_numpy()
        return Boxes(self.records.take(rows), keyframe[rows], self.columns.take(rows), is_detected=True), covered
