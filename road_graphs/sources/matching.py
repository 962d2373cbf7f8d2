"""Which annotated box each detection found."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from road_graphs.arrays import Array, ranges
from road_graphs.sources.assignment import FRAMES_APART, best_pairs, in_frames, search_tree
from road_graphs.sources.boxes import BOX_FEATURES, areas, corners_of, intersection_over_union, overlaps
from road_graphs.storage.columns import numbers
from road_graphs.storage.tracks import WORLD_POSE

FOOTPRINT = [*WORLD_POSE[:2], WORLD_POSE[3], "length_m", "width_m"]
_MARGIN_M = 0.4
_LEAST_OVERLAP = 0.5
_ANY_MATCH = 0.9  # Most of a pair's gain, so that two fair matches beat one good one.


def match_on_the_ground(detections: pa.Table, annotations: pa.Table) -> Array:
    """For each detection, the annotation whose footprint, grown on each side, holds its centre; or -1."""
    centres, footprints = numbers(detections, WORLD_POSE[:2]), numbers(annotations, FOOTPRINT)
    heading, half = footprints[:, 2], np.nan_to_num(footprints[:, 3:]) / 2 + _MARGIN_M
    radius = np.hypot(*half.T)
    found, real = _within(centres, detections, footprints[:, :2], annotations, radius)
    dx, dy = (centres[found] - footprints[real, :2]).T
    cos, sin = np.cos(heading[real]), np.sin(heading[real])
    # Without a heading the comparisons are false, and the circle around the footprint decides.
    is_outside = (np.abs(dx * cos + dy * sin) > half[real, 0]) | (np.abs(dy * cos - dx * sin) > half[real, 1])
    closeness = 1 / (1 + np.hypot(dx, dy))
    return _one_to_one(len(detections), found[~is_outside], real[~is_outside], closeness[~is_outside])


def match_in_the_image(detections: pa.Table, annotations: pa.Table, box_columns: Sequence[str]) -> Array:
    """For each detection, the annotation that it overlaps by half of their union or more; or -1."""
    ours, theirs = numbers(detections, box_columns), numbers(annotations, box_columns)
    # So great an overlap puts each box's centre inside the other.
    found, real = _within(ours[:, :2], detections, theirs[:, :2], annotations, np.hypot(*theirs[:, 2:].T) / 2)
    overlap = intersection_over_union(corners_of(ours)[found], corners_of(theirs)[real])
    is_enough = overlap >= _LEAST_OVERLAP
    return _one_to_one(len(detections), found[is_enough], real[is_enough], overlap[is_enough])


def mostly_inside(boxes: pa.Table, regions: pa.Table) -> Array:
    """Whether over half of each image box lies in one of its frame's regions."""
    regions = regions.sort_by("frame_row")
    start, stop = (np.searchsorted(regions["frame_row"], boxes["frame_row"], side) for side in ("left", "right"))
    box, region = np.repeat(np.arange(len(boxes)), stop - start), ranges(start, stop - start)
    corners = corners_of(numbers(boxes, BOX_FEATURES))[box]
    is_inside = overlaps(corners, corners_of(numbers(regions, BOX_FEATURES))[region]) > areas(corners) / 2
    return np.bincount(box[is_inside], minlength=len(boxes)) > 0


def _within(
    points: Array, detections: pa.Table, centres: Array, annotations: pa.Table, radius: Array
) -> tuple[Array, Array]:
    """Every pair of a detection and an annotation of its frame whose circle holds it."""
    found, real = (np.flatnonzero(np.isfinite(places).all(axis=1)) for places in (points, centres))
    tree = search_tree(in_frames(points, detections["frame_row"].to_numpy())[found])
    around = in_frames(centres, annotations["frame_row"].to_numpy())[real]
    inside = tree.query_ball_point(around, np.nan_to_num(radius[real]).clip(max=FRAMES_APART / 2), return_sorted=False)
    counts = np.fromiter(map(len, inside), np.int64, len(inside))
    return found[np.fromiter(chain.from_iterable(inside), np.int64, counts.sum())], np.repeat(real, counts)


def _one_to_one(detections: int, found: Array, real: Array, closeness: Array) -> Array:
    match = np.full(detections, -1)
    found, real = best_pairs(found, real, _ANY_MATCH + (1 - _ANY_MATCH) * closeness)
    match[found] = real
    return match
