"""The kernels as one differentiable operation."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from road_graphs.arrays import Array
from road_graphs.jit import match_torch_threads
from road_graphs.nn import kernels
from road_graphs.nn.adjacency import Adjacency

_NO_SKIP, _NO_SCALE = np.empty((0, 0, 0), np.float32), np.empty((0, 0), np.float32)

# Freeing one large block raises glibc's thresholds for giving memory back to the system. Otherwise each step's
# activations are given back and faulted in again, which costs about a tenth of the step.
np.empty(31 << 20, np.uint8)


class AttentionOptions(NamedTuple):
    slope: float
    attention_dropout: float
    relu: bool
    dropout: float
    """After the ReLU, and only with it."""


@lru_cache(maxsize=16)
def _dropout_masks(rate: float, channels: int) -> Array:
    """A fixed ring of factors, with the share `rate` of them 0. Empty for no dropout."""
    ring = np.random.default_rng(0).permutation(kernels.MASK_OFFSETS) >= rate * kernels.MASK_OFFSETS
    return np.resize(ring / (1 - rate), len(ring) + channels if rate else 0).astype(np.float32)


def _by_head(tensor: Tensor, att: Array) -> Array:
    return tensor.contiguous().numpy(force=True).reshape(len(tensor), *att.shape)


class _FusedAttention(torch.autograd.Function):
    """Scores, softmax, weighted sum, bias, skip, ReLU and dropout in one pass over the edges.

    Returns the heads side by side, and the attention weights in the adjacency's order.
    """

    @staticmethod
    def forward(
        ctx: Any,
        left: Tensor,
        right: Tensor,
        att: Tensor,
        bias: Tensor | None,
        skip: Tensor | None,
        adjacency: Adjacency,
        options: AttentionOptions,
    ) -> tuple[Tensor, Tensor]:
        edges, vectors = adjacency, att.numpy(force=True)[0]
        out, weights = left.new_empty(right.shape), left.new_empty(len(edges.sources), len(vectors))
        scale = _NO_SCALE
        if options.attention_dropout:
            scale = torch.nn.functional.dropout(torch.ones_like(weights), options.attention_dropout).numpy()
        kernels.attend(
            _by_head(left, vectors),
            _by_head(right, vectors),
            vectors,
            np.zeros_like(vectors) if bias is None else bias.numpy(force=True).reshape(vectors.shape),
            _NO_SKIP if skip is None else _by_head(skip, vectors),
            edges.bounds,
            edges.sources,
            scale,
            np.float32(options.slope),
            options.relu,
            _dropout_masks(options.dropout, vectors.shape[1]),
            int(torch.randint(2**31, ())) if options.dropout else 0,
            match_torch_threads(),
            _by_head(out, vectors),
            weights.numpy(),
        )
        # Without ReLU the output is not needed again, and callers may change it in place.
        ctx.save_for_backward(left, right, att, out if options.relu else None)
        ctx.adjacency, ctx.options, ctx.weights, ctx.scale = adjacency, options, weights.numpy(), scale
        applied = weights * torch.from_numpy(scale) if len(scale) else weights
        ctx.mark_non_differentiable(applied)
        ctx.set_materialize_grads(False)
        return out, applied

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor, _: None) -> tuple[Tensor | None, ...]:
        left, right, att, out = ctx.saved_tensors
        edges, options, threads = ctx.adjacency, ctx.options, match_torch_threads()
        vectors, slope = att.numpy(force=True)[0], np.float32(options.slope)
        grad_left, grad_right, grad_sum = (left.new_empty(like.shape) for like in (left, right, right))
        grad_scores = np.empty_like(ctx.weights)
        per_thread = np.zeros((2, threads, *vectors.shape), np.float32)
        inputs = (_by_head(left, vectors), _by_head(right, vectors), vectors, ctx.weights)
        kernels.attend_backward_to_targets(
            _by_head(grad_out, vectors),
            _by_head(right if out is None else out, vectors),
            *inputs,
            edges.bounds,
            edges.sources,
            ctx.scale,
            slope,
            options.relu,
            float(options.dropout),
            _by_head(grad_sum, vectors),
            grad_scores,
            _by_head(grad_right, vectors),
            per_thread[0],
            per_thread[1],
        )
        source_bounds, edges_by_source = edges.by_source
        kernels.attend_backward_to_sources(
            _by_head(grad_sum, vectors),
            grad_scores,
            *inputs,
            source_bounds,
            edges_by_source,
            edges.targets,
            ctx.scale,
            slope,
            threads,
            _by_head(grad_left, vectors),
        )
        grad_att, grad_bias = per_thread.sum(axis=1)
        _, _, _, has_bias, has_skip, *_ = ctx.needs_input_grad
        return (
            grad_left,
            grad_right,
            torch.from_numpy(grad_att[None]),
            torch.from_numpy(grad_bias.ravel()) if has_bias else None,
            grad_sum if has_skip else None,
            None,
            None,
        )


fused_attention: Callable[..., tuple[Tensor, Tensor]] = _FusedAttention.apply
