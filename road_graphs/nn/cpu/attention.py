"""GATv2's attention, without edge-by-channel tensors.

`left` (sources) and `right` (targets) are the projected nodes, with their heads side by side. Edges are
grouped by target. `bias`, `skip`, `edge_scale` and `masks` are empty when unused.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from road_graphs.arrays import Array
from road_graphs.jit import kernel

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
MASK_OFFSETS = 8192


class Attention(NamedTuple):
    """What both passes read."""

    left: Array
    right: Array
    att: Array
    bounds: Array
    sources: Array
    edge_scale: Array
    """The factors of attention dropout."""
    negative_slope: float
    relu: bool


@kernel()
def _share(bounds: Array, thread: int, threads: int) -> tuple[int, int]:
    """The nodes of one thread, chosen so that threads get equally many edges."""
    start = np.searchsorted(bounds, bounds[-1] * thread // threads)
    stop = np.searchsorted(bounds, bounds[-1] * (thread + 1) // threads)
    return int(start), len(bounds) - 1 if thread == threads - 1 else int(stop)


@kernel()
def _by_head(rows: Array, att: Array) -> Array:
    return rows.reshape(len(rows), att.shape[0], att.shape[1])


@kernel()
def _random_offset(counter: int, seed: int) -> np.uint64:
    """SplitMix64, as a counter-based generator."""
    bits = (np.uint64(counter) + (np.uint64(seed) << np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(32)) % np.uint64(MASK_OFFSETS)


@kernel(parallel=True)
def attend(given: Attention, bias: Array, skip: Array, masks: Array, seed: int, threads: int) -> tuple[Array, Array]:
    """Scores, softmax, weighted sum, bias, skip, ReLU and dropout. Returns the output and the attention weights.

    Each head of each node takes its dropout factors from a random place in `masks`, which is far quicker
    than drawing a number for each channel.
    """
    left_rows, right_rows, att, bounds, sources, edge_scale, negative_slope, relu = given
    heads, channels = att.shape
    out_rows, weights = np.empty_like(right_rows), np.empty((len(sources), heads), np.float32)
    left, right, out = _by_head(left_rows, att), _by_head(right_rows, att), _by_head(out_rows, att)
    slope = np.float32(negative_slope)
    for thread in prange(threads):
        start, stop = _share(bounds, thread, threads)
        for i in range(start, stop):
            first, last = bounds[i], bounds[i + 1]
            for c in range(heads * channels):
                out_rows[i, c] = bias[c] if len(bias) else _ZERO
            for c in range(skip.shape[1]):
                out_rows[i, c] += skip[i, c]
            for h in range(heads):
                peak = np.float32(-np.inf)
                for e in range(first, last):
                    j, score = sources[e], _ZERO
                    for c in range(channels):
                        z = left[j, h, c] + right[i, h, c]
                        score += att[h, c] * (z if z > _ZERO else z * slope)
                    weights[e, h] = score
                    peak = max(peak, score)
                total = _ZERO
                for e in range(first, last):
                    weights[e, h] = np.exp(weights[e, h] - peak)
                    total += weights[e, h]
                for e in range(first, last):
                    j, weight = sources[e], weights[e, h] / total
                    weights[e, h] = weight
                    if len(edge_scale):
                        weight *= edge_scale[e, h]
                    for c in range(channels):
                        out[i, h, c] += weight * left[j, h, c]
                # ReLU by arithmetic: a comparison compiles to masked stores, which are slow.
                if len(masks):
                    offset = _random_offset(i * heads + h, seed)
                    for c in range(channels):
                        out[i, h, c] = (out[i, h, c] + abs(out[i, h, c])) * _HALF * masks[offset + np.uint64(c)]
                elif relu:
                    for c in range(channels):
                        out[i, h, c] = (out[i, h, c] + abs(out[i, h, c])) * _HALF
    return out_rows, weights


@kernel(parallel=True)
def attend_backward(
    given: Attention,
    by_source: tuple[Array, Array, Array],
    forward: tuple[Array, Array],
    dropout: float,
    grad_out: Array,
    grad_att: Array,
    grad_bias: Array,
    threads: int,
) -> tuple[Array, Array]:
    """Returns the gradients of `left` and `right`, fills those of `att` and `bias`, and makes `grad_out` `skip`'s.

    One pass goes over each target's edges and one over each source's, so that no two threads write one row.
    """
    left_rows, right_rows, att, bounds, sources, edge_scale, negative_slope, relu = given
    source_bounds, edges_by_source, targets_by_source = by_source
    out, weights = forward
    heads, channels = att.shape
    grad_left_rows, grad_right_rows = np.empty_like(left_rows), np.empty_like(right_rows)
    left, right, grad_sum = _by_head(left_rows, att), _by_head(right_rows, att), _by_head(grad_out, att)
    grad_left, grad_right = _by_head(grad_left_rows, att), _by_head(grad_right_rows, att)
    att_parts = np.zeros((threads, heads, channels), np.float32)
    bias_parts, grad_scores = np.zeros((threads, heads * channels), np.float32), np.empty_like(weights)
    slope, keep_scale = np.float32(negative_slope), np.float32(1 / (1 - dropout))
    for thread in prange(threads):
        start, stop = _share(bounds, thread, threads)
        for i in range(start, stop):
            first, last = bounds[i], bounds[i + 1]
            for c in range(heads * channels if relu else 0):
                grad_out[i, c] *= keep_scale if out[i, c] > _ZERO else _ZERO
            for c in range(heads * channels):
                bias_parts[thread, c] += grad_out[i, c]
                grad_right_rows[i, c] = _ZERO
            for h in range(heads):
                expected = _ZERO
                for e in range(first, last):
                    j, grad_weight = sources[e], _ZERO
                    for c in range(channels):
                        grad_weight += grad_sum[i, h, c] * left[j, h, c]
                    if len(edge_scale):
                        grad_weight *= edge_scale[e, h]
                    grad_scores[e, h] = grad_weight
                    expected += weights[e, h] * grad_weight
                for e in range(first, last):
                    j, grad_score = sources[e], weights[e, h] * (grad_scores[e, h] - expected)
                    grad_scores[e, h] = grad_score
                    for c in range(channels):
                        z = left[j, h, c] + right[i, h, c]
                        sloped = grad_score if z > _ZERO else grad_score * slope
                        grad_right[i, h, c] += sloped * att[h, c]
                        att_parts[thread, h, c] += sloped * z
    for thread in prange(threads):
        start, stop = _share(source_bounds, thread, threads)
        for j in range(start, stop):
            for c in range(heads * channels):
                grad_left_rows[j, c] = _ZERO
            for k in range(source_bounds[j], source_bounds[j + 1]):
                e, i = edges_by_source[k], targets_by_source[k]
                for h in range(heads):
                    grad_score = grad_scores[e, h]
                    weight = weights[e, h] * (edge_scale[e, h] if len(edge_scale) else _ONE)
                    for c in range(channels):
                        sloped = grad_score if left[j, h, c] + right[i, h, c] > _ZERO else grad_score * slope
                        grad_left[j, h, c] += weight * grad_sum[i, h, c] + sloped * att[h, c]
    grad_att[:], grad_bias[:] = 0, 0
    for part in range(threads):
        for h in range(heads):
            for c in range(channels):
                grad_att[h, c] += att_parts[part, h, c]
        for c in range(len(grad_bias)):
            grad_bias[c] += bias_parts[part, c]
    return grad_left_rows, grad_right_rows
