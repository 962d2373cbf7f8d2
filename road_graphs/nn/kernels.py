"""GATv2's attention on the CPU, without edge-by-channel tensors.

`left` (sources) and `right` (targets) are the projected nodes, shaped (nodes, heads, channels). Edges are
grouped by target. Each thread owns a run of nodes and writes only their rows, so results repeat exactly.
"""

import numpy as np
from numba import prange

from road_graphs.arrays import Array
from road_graphs.jit import kernel

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
MASK_OFFSETS = 8192


@kernel()
def _share(bounds: Array, thread: int, threads: int) -> tuple[int, int]:
    """The nodes of one thread, chosen so that threads get equally many edges."""
    start = np.searchsorted(bounds, bounds[-1] * thread // threads)
    stop = np.searchsorted(bounds, bounds[-1] * (thread + 1) // threads)
    return int(start), len(bounds) - 1 if thread == threads - 1 else int(stop)


@kernel()
def _random_offset(counter: int, seed: int) -> np.uint64:
    """SplitMix64, as a counter-based generator."""
    bits = (np.uint64(counter) + (np.uint64(seed) << np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(32)) % np.uint64(MASK_OFFSETS)


@kernel(parallel=True)
def attend(
    left: Array,
    right: Array,
    att: Array,
    bias: Array,
    skip: Array,
    bounds: Array,
    sources: Array,
    edge_scale: Array,
    slope: np.float32,
    relu: bool,
    masks: Array,
    seed: int,
    threads: int,
    out: Array,
    weights: Array,
) -> None:
    """Fill `out` and the attention `weights`. `skip`, `edge_scale` and `masks` are empty when unused.

    Each head of each node takes its dropout factors from a random place in `masks`, which is far quicker
    than drawing a number for each channel.
    """
    heads, channels = att.shape
    for thread in prange(threads):
        start, stop = _share(bounds, thread, threads)
        for i in range(start, stop):
            first, last = bounds[i], bounds[i + 1]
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
                for c in range(channels):
                    out[i, h, c] = bias[h, c]
                if len(skip):
                    for c in range(channels):
                        out[i, h, c] += skip[i, h, c]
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


@kernel(parallel=True)
def attend_backward_to_targets(
    grad_out: Array,
    out: Array,
    left: Array,
    right: Array,
    att: Array,
    weights: Array,
    bounds: Array,
    sources: Array,
    edge_scale: Array,
    slope: np.float32,
    relu: bool,
    dropout: float,
    grad_sum: Array,
    grad_scores: Array,
    grad_right: Array,
    grad_att: Array,
    grad_bias: Array,
) -> None:
    """`grad_sum` is the gradient before ReLU and dropout. `grad_att` and `grad_bias` have a row a thread."""
    threads, heads, channels = grad_att.shape
    keep_scale = np.float32(1 / (1 - dropout))
    for thread in prange(threads):
        start, stop = _share(bounds, thread, threads)
        for i in range(start, stop):
            first, last = bounds[i], bounds[i + 1]
            for h in range(heads):
                for c in range(channels):
                    passed = grad_out[i, h, c] * keep_scale
                    passed = _ZERO if relu & (out[i, h, c] <= _ZERO) else passed
                    grad_sum[i, h, c] = passed
                    grad_bias[thread, h, c] += passed
                    grad_right[i, h, c] = _ZERO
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
                        grad_att[thread, h, c] += sloped * z


@kernel(parallel=True)
def attend_backward_to_sources(
    grad_sum: Array,
    grad_scores: Array,
    left: Array,
    right: Array,
    att: Array,
    weights: Array,
    source_bounds: Array,
    edges_by_source: Array,
    targets: Array,
    edge_scale: Array,
    slope: np.float32,
    threads: int,
    grad_left: Array,
) -> None:
    heads, channels = att.shape
    for thread in prange(threads):
        start, stop = _share(source_bounds, thread, threads)
        for j in range(start, stop):
            for h in range(heads):
                for c in range(channels):
                    grad_left[j, h, c] = _ZERO
            for k in range(source_bounds[j], source_bounds[j + 1]):
                e = edges_by_source[k]
                i = targets[e]
                for h in range(heads):
                    grad_score = grad_scores[e, h]
                    weight = weights[e, h] * (edge_scale[e, h] if len(edge_scale) else _ONE)
                    for c in range(channels):
                        sloped = grad_score if left[j, h, c] + right[i, h, c] > _ZERO else grad_score * slope
                        grad_left[j, h, c] += weight * grad_sum[i, h, c] + sloped * att[h, c]
