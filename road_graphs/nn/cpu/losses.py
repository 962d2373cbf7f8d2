"""The gradients of the heads' losses. Each kernel turns `logits` into their gradient, and returns the loss.

`targets` has a row for each class, and `shares` weighs each node.
"""

import numpy as np
from numba import prange

from road_graphs.arrays import Array
from road_graphs.jit import kernel

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_ROWS_PER_BLOCK = 32
_FACTORS_PER_LOGARITHM = 1000  # Each is at most 2, so their product fits a float64.


@kernel()
def softmax_gradient(logits: Array, y: Array, shares: Array, targets: Array) -> float:
    loss = 0.0
    for node in range(len(y)):
        row, wanted = logits[node], targets[y[node]]
        peak, total, fit = row.max(), _ZERO, _ZERO
        for c in range(len(row)):
            fit += wanted[c] * (row[c] - peak)
            row[c] = np.exp(row[c] - peak)
            total += row[c]
        for c in range(len(row)):
            row[c] = shares[node] * (row[c] / total - wanted[c])
        loss += shares[node] * (np.log(total) - fit)
    return loss


@kernel(parallel=True)
def belief_gradient(
    logits: Array, y: Array, shares: Array, targets: Array, moebius: Array, alpha: float, beta: float, absolute: bool
) -> float:
    """Of `BeliefLoss` without a margin."""
    nodes, sets = logits.shape
    losses = np.zeros(-(-nodes // _ROWS_PER_BLOCK))
    for block in prange(len(losses)):
        start = np.int64(block) * _ROWS_PER_BLOCK
        part = logits[start : start + _ROWS_PER_BLOCK]
        beliefs, masses = np.empty_like(part), np.empty_like(part)
        for row in range(len(part)):
            wanted, fit = targets[y[start + row]], _ZERO
            for s in range(sets):  # Apart from the rest, which vectorises.
                beliefs[row, s] = np.exp(-abs(part[row, s]))
            for first in range(0, sets, _FACTORS_PER_LOGARITHM):
                product, smalls = 1.0, beliefs[row, first : first + _FACTORS_PER_LOGARITHM]
                for s in range(len(smalls)):
                    product *= 1.0 + smalls[s]
                fit += np.float32(np.log(product))
            for s in range(sets):
                z, small = part[row, s], beliefs[row, s]
                beliefs[row, s] = (_ONE if z > _ZERO else small) / (_ONE + small)
                fit += (z if z > _ZERO else _ZERO) - z * wanted[s]
            losses[block] += shares[start + row] * fit
        np.dot(beliefs, moebius, masses)
        for row in range(len(part)):
            excess, negative = -_ONE, _ZERO
            for s in range(sets):
                excess += masses[row, s]
                negative += (masses[row, s] - abs(masses[row, s])) * _HALF
            slope = beta if excess > 0 else -beta if absolute and excess < 0 else 0.0
            losses[block] += shares[start + row] * (slope * excess - alpha * negative)
            for s in range(sets):  # The masses give way to their gradient.
                masses[row, s] = np.float32(slope - alpha) if masses[row, s] < _ZERO else np.float32(slope)
        np.dot(masses, moebius.T, part)
        for row in range(len(part)):
            wanted, share = targets[y[start + row]], shares[start + row]
            for s in range(sets):
                belief = beliefs[row, s]
                part[row, s] = share * (belief - wanted[s] + part[row, s] * belief * (_ONE - belief))
    return float(losses.sum())
