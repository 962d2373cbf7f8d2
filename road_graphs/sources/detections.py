"""A detector's boxes, made ready for the tracks: filtered, linked, and labelled by the annotations."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from road_graphs.arrays import Array, pair_keys, previous_in_group
from road_graphs.errors import RsgError
from road_graphs.sources.linking import Linker
from road_graphs.sources.matching import FOOTPRINT, match_in_the_image, match_on_the_ground, mostly_inside
from road_graphs.sources.recordings import VELOCITY, Recording
from road_graphs.storage.columns import codes_and_names, named, numbers, rows_or_null, with_columns
from road_graphs.storage.features import DETECTOR_SCORE
from road_graphs.storage.tracks import MATCH, TICK, WORLD_POSE

# A submission can hold hundreds of boxes a frame, most of them noise with a score near 0.
DEFAULT_MIN_SCORE = 0.3


def scoring_at_least(boxes: pa.Table, min_score: float | None, counts: Counter[str]) -> pa.Table:
    if min_score is None or DETECTOR_SCORE.name not in boxes.column_names:
        return boxes
    is_low = boxes[DETECTOR_SCORE.name].to_numpy() < min_score
    counts["boxes_dropped_for_low_scores"] += int(is_low.sum())
    return boxes.filter(~is_low)


def without_negative_sizes(boxes: pa.Table, extents: Sequence[str], counts: Counter[str]) -> pa.Table:
    """A regression head gives one now and then, which must not cost the whole file."""
    is_bad = np.zeros(len(boxes), bool)
    for name in set(extents) & set(boxes.column_names):
        is_bad |= boxes[name].to_numpy() < 0
    counts["boxes_dropped_for_negative_sizes"] += int(is_bad.sum())
    return boxes.filter(~is_bad) if is_bad.any() else boxes


def with_ids_apart_by_class(boxes: pa.Table, frames: pa.Table, counts: Counter[str]) -> pa.Table:
    """Some trackers number each class from 1. That shows where two classes share an id in one frame."""
    track, category = codes_and_names(boxes["track"])[0], codes_and_names(boxes["category"])[0]
    frame_row = boxes["frame_row"].to_numpy()
    twin = previous_in_group(pair_keys(frame_row, track))
    clashes = (twin >= 0) & (track >= 0) & (category != category[twin])
    if not clashes.any():
        return boxes
    sequence = frames["sequence"].to_numpy()[frame_row]
    counts["sequences_with_ids_numbered_by_class"] += len(np.unique(sequence[clashes]))
    prefixed = pc.binary_join_element_wise(boxes["category"].fill_null(""), boxes["track"], "-")
    return with_columns(boxes, {"track": pc.if_else(np.isin(sequence, sequence[clashes]), prefixed, boxes["track"])})


def with_tracks(boxes: pa.Table, recording: Recording, box_columns: Sequence[str], counts: Counter[str]) -> pa.Table:
    """Boxes in no track are linked into new ones, numbered within each sequence."""
    if boxes["track"].null_count == 0:
        return boxes
    frames, frame_row = recording.frames, boxes["frame_row"].to_numpy()
    loose = np.flatnonzero(boxes["track"].is_null())
    loose = loose[np.argsort(frame_row[loose], kind="stable")]
    columns = WORLD_POSE[:2] if _has(boxes, WORLD_POSE[:2]) else box_columns
    if not set(columns) <= set(boxes.column_names):
        raise RsgError("Boxes without a track need positions or image boxes to be linked by. Add those, or track ids.")
    sequence, tick = frames["sequence"].to_numpy(), frames[TICK if TICK in frames.column_names else "frame"].to_numpy()
    first = Linker(
        frame_keys=pair_keys(sequence, tick),
        frame_times=frames["timestamp_s"].to_numpy(),
        frame=frame_row[loose],
        place=numbers(boxes, columns)[loose],
        velocity=np.nan_to_num(numbers(boxes, VELOCITY)[loose]) if _has(boxes, VELOCITY) else None,
    ).first_boxes()
    openers, track = np.unique(first, return_inverse=True)
    owner = sequence[frame_row[loose[openers]]]
    number = np.full(len(boxes), -1)
    number[loose] = (np.arange(len(owner)) - np.searchsorted(owner, owner))[track]
    names = named(number, [f"linked-{index:06d}" for index in range(number.max() + 1)]).dictionary_decode()
    counts["boxes_linked_into_tracks"] += len(loose)
    return with_columns(boxes, {"track": pc.coalesce(boxes["track"], names)})


def with_matches(
    boxes: pa.Table, annotations: pa.Table, recording: Recording, box_columns: Sequence[str], counts: Counter[str]
) -> pa.Table:
    """With the `truth` of the annotation that each box found, and whether it found none where one was due."""
    match = _matches(boxes, annotations, box_columns)
    truth = annotations["truth" if "truth" in annotations.column_names else "category"].take(rows_or_null(match))
    sequence = recording.frames["sequence"].to_numpy()
    is_labelled = np.isin(sequence, sequence[recording.annotations["frame_row"].to_numpy()])  # type: ignore[index]
    is_clutter = (match < 0) & is_labelled[boxes["frame_row"].to_numpy()]
    if recording.unlabelled_regions is not None:
        is_excused = is_clutter & mostly_inside(boxes, recording.unlabelled_regions)
        counts["detections_in_unlabelled_regions"] += int(is_excused.sum())
        is_clutter &= ~is_excused
    counts.update(detections_matched=int((match >= 0).sum()), detections_of_clutter=int(is_clutter.sum()))
    found = (truth.dictionary_encode(), annotations["track"].take(rows_or_null(match)).dictionary_encode(), is_clutter)
    return with_columns(boxes, {"truth": truth} | dict(zip(MATCH, found, strict=True)))


def _matches(boxes: pa.Table, annotations: pa.Table, box_columns: Sequence[str]) -> Array:
    if not len(boxes) or not len(annotations):
        return np.full(len(boxes), -1)
    if _has(boxes, WORLD_POSE[:2]) and _has(annotations, WORLD_POSE[:2]):
        absent = {name: np.full(len(annotations), np.nan) for name in FOOTPRINT if name not in annotations.column_names}
        return match_on_the_ground(boxes, with_columns(annotations, absent))
    if all(set(box_columns) <= set(table.column_names) for table in (boxes, annotations)):
        return match_in_the_image(boxes, annotations, box_columns)
    raise RsgError("The detections and the annotations share neither positions nor image boxes. Give both the same.")


def _has(boxes: pa.Table, columns: Sequence[str]) -> bool:
    return set(columns) <= set(boxes.column_names) and bool(np.isfinite(boxes[columns[0]].to_numpy()).any())
