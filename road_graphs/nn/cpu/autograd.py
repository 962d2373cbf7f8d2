"""The layer as one operation of torch's autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from road_graphs.jit import kernel_threads
from road_graphs.nn.adjacency import Adjacency
from road_graphs.nn.cpu.layer import Layer, Options, Trace, layer_backward, layer_forward
from road_graphs.nn.cpu.linear import NO_ROWS
from road_graphs.nn.sparse import Features


def as_array(values: Features | None) -> Any:
    """A tensor's own memory, if the kernels can read it as it lies."""
    if not isinstance(values, Tensor):
        return values
    if values.dtype != torch.float32:
        raise TypeError(f"Expected float32 like the layer's weights, not {values.dtype}")
    return values.detach().contiguous().numpy()


class _FusedLayer(torch.autograd.Function):
    """Returns the heads side by side, and the attention weights. Without `targets`, they are the first sources."""

    @staticmethod
    def forward(
        ctx: Any, edges: Adjacency, options: Options, sources: Features, targets: Tensor | None, *parameters: Any
    ) -> tuple[Tensor, Tensor]:
        x, x_targets, *arrays = map(as_array, (sources, targets, *parameters))
        with kernel_threads() as threads:
            trace = layer_forward((x, x if targets is None else x_targets), edges, Layer.of(arrays), options, threads)
        out, weights, scale, *projected = map(torch.from_numpy, trace)
        ctx.edges, ctx.options, ctx.sparse = edges, options, None if isinstance(sources, Tensor) else sources
        # Without ReLU the output is not needed again, and callers may change it in place.
        kept = out if options.relu else projected[1]
        dense = sources if ctx.sparse is None else None
        ctx.save_for_backward(kept, weights, scale, *projected, dense, targets, *parameters)
        applied = weights * scale if len(scale) else weights
        ctx.mark_non_differentiable(applied)
        ctx.set_materialize_grads(False)
        return out, applied

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor, _: None) -> tuple[Tensor | None, ...]:
        saved = list(map(as_array, ctx.saved_tensors))
        trace, (dense, targets, *arrays) = Trace(*saved[:5]), saved[5:]
        x = dense if ctx.sparse is None else ctx.sparse
        grad_x = np.empty_like(x) if ctx.needs_input_grad[2] else None
        grad_targets = np.zeros_like(targets) if ctx.needs_input_grad[3] else None
        grads = [None if array is None else np.empty_like(array) for array in arrays]
        first, second = (NO_ROWS if g is None else g for g in (grad_x, grad_x if targets is None else grad_targets))
        with kernel_threads() as threads:
            inputs = ((x, x if targets is None else targets), ctx.edges, Layer.of(arrays), ctx.options, threads)
            layer_backward(*inputs, trace, grad_out.numpy().copy(), Layer.of(grads), (first, second))
        return None, None, *(None if g is None else torch.from_numpy(g) for g in (grad_x, grad_targets, *grads))


fused_layer: Callable[..., tuple[Tensor, Tensor]] = _FusedLayer.apply
