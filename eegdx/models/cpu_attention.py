"""Multi-head attention with dropout on a CPU, for the narrow heads and few tokens of an EEG transformer.

Torch's fused CPU kernel has no dropout, and its fallback passes all weights through memory a dozen times. Here the
queries are taken in tiles. A tile's weights form a table (keys, lanes), which stays in the cache while it is used.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from eegdx.models.cpu_kernels import LOG2_E, Array, arrays, kernel
from eegdx.models.cpu_layers import LEVELS, random_levels

_LANES = 64
"""The queries in a tile. Loops of a fixed length become a few vector instructions, several times faster than BLAS."""
_WEIGHTS_AT_ONCE = 2**20
_QUERIES, _KEYS, _VALUES = range(3)


def attend(projected: Tensor, dropped: int) -> Tensor:
    """From queries, keys and values, as (batch, tokens, 3, heads, head width), to (batch, tokens, heads, head width).

    A weight is dropped with a probability of `dropped` / `LEVELS`.
    """
    # Numba has no half precision.
    full = torch.promote_types(projected.dtype, torch.float32)
    if torch.is_grad_enabled():
        return _Attention.apply(projected.to(full), dropped).to(projected.dtype)
    # No weights need to be kept, and those of a whole batch of long epochs would take gigabytes.
    _, n_tokens, _, n_heads, _ = projected.shape
    parts = projected.to(full).split(math.ceil(_WEIGHTS_AT_ONCE / (n_heads * n_tokens**2)))
    return torch.cat([_Attention.apply(part, dropped) for part in parts]).to(projected.dtype)


class _Attention(Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, dropped: int) -> Tensor:
        size, n_tokens, _, n_heads, width = projected.shape
        tiles = size, n_heads, math.ceil(n_tokens / _LANES)
        weights, totals = projected.new_empty(*tiles, n_tokens, _LANES), projected.new_empty(*tiles, _LANES)
        mixed = projected.new_empty(size, n_tokens, n_heads, width)
        levels = random_levels(weights.shape if dropped else [0] * weights.ndim)
        _write_scores(*arrays(projected, weights))
        _mix_values(*arrays(projected, weights.exp2_(), totals, mixed), levels, dropped)
        ctx.save_for_backward(projected, weights, totals, mixed)
        ctx.dropped = dropped
        return mixed

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        projected = ctx.saved_tensors[0]
        of_projected = projected.new_zeros(projected.shape)
        _write_gradients(*arrays(gradient, *ctx.saved_tensors, of_projected), ctx.dropped)
        return of_projected, None


@kernel
def _write_scores(projected: Array, scores: Array) -> None:
    """Writes the scores in powers of two, less each query's highest."""
    n_tokens, width = projected.shape[1], projected.shape[4]
    queries, highest = np.empty((width, _LANES), scores.dtype), np.empty(_LANES, scores.dtype)
    table = np.empty((n_tokens, _LANES), scores.dtype)
    for epoch, head, tile in np.ndindex(scores.shape[:3]):
        _gather(projected[epoch, :, _QUERIES, head], tile, LOG2_E / math.sqrt(width), queries)
        _products(projected[epoch, :, _KEYS, head], queries, table)
        highest[:] = -np.inf
        for key in range(n_tokens):
            for lane in range(_LANES):
                highest[lane] = table[key, lane] if table[key, lane] > highest[lane] else highest[lane]
        result = scores[epoch, head, tile]
        for key in range(n_tokens):
            for lane in range(_LANES):
                result[key, lane] = table[key, lane] - highest[lane]


@kernel
def _mix_values(projected: Array, weights: Array, totals: Array, mixed: Array, levels: Array, dropped: int) -> None:
    """The weights are left unnormalised. Each one that is dropped is made negative, so that no mask is kept."""
    n_tokens, width = projected.shape[1], projected.shape[4]
    sums, kept = np.empty((width, _LANES), weights.dtype), np.empty((n_tokens, _LANES), weights.dtype)
    for epoch, head, tile in np.ndindex(weights.shape[:3]):
        table, total = weights[epoch, head, tile], totals[epoch, head, tile]
        total[:] = 0
        for key in range(n_tokens):
            for lane in range(_LANES):
                total[lane] += table[key, lane]
        if dropped:
            _drop(table.ravel(), levels[epoch, head, tile].ravel(), dropped, kept.ravel())
        _sums_over_keys(projected[epoch, :, _VALUES, head], kept if dropped else table, sums)
        for row in range(width):
            for lane in range(_LANES):
                sums[row, lane] /= total[lane]
        _scatter(sums, tile, LEVELS / (LEVELS - dropped), mixed[epoch, :, head])


@kernel
def _drop(weights: Array, levels: Array, dropped: int, kept: Array) -> None:
    for place in range(len(weights)):
        weight, is_kept = weights[place], levels[place] >= np.uint16(dropped)
        weights[place] = weight if is_kept else -weight
        kept[place] = weight if is_kept else weights.dtype.type(0)


@kernel
def _write_gradients(
    gradient: Array, projected: Array, weights: Array, totals: Array, mixed: Array, of_projected: Array, dropped: int
) -> None:
    n_tokens, width, number = projected.shape[1], projected.shape[4], weights.dtype.type
    gain, scale = LEVELS / (LEVELS - dropped), 1 / math.sqrt(width)
    given, rows = np.empty((width, _LANES), weights.dtype), np.empty((width, _LANES), weights.dtype)
    kept, of_scores = np.empty((n_tokens, _LANES), weights.dtype), np.empty((n_tokens, _LANES), weights.dtype)
    expected = np.empty(_LANES, weights.dtype)
    for epoch, head, tile in np.ndindex(weights.shape[:3]):
        table, total = weights[epoch, head, tile], totals[epoch, head, tile]
        inputs, results = projected[epoch, :, :, head], of_projected[epoch, :, :, head]
        _gather(gradient[epoch, :, head], tile, gain, given)
        _gather(mixed[epoch, :, head], tile, 1 / gain, rows)
        # Softmax subtracts the weighted mean of the weights' gradients, which is the output times its gradient.
        expected[:] = 0
        for row in range(width):
            for lane in range(_LANES):
                given[row, lane] /= total[lane]
                expected[lane] += given[row, lane] * rows[row, lane]
        _products(inputs[:, _VALUES], given, of_scores)
        for key in range(n_tokens):
            for lane in range(_LANES):
                weight = table[key, lane]
                kept[key, lane] = positive = weight if weight > 0 else number(0)
                of_scores[key, lane] = positive * of_scores[key, lane] - abs(weight) * expected[lane]
        _add_sums_over_queries(kept, given, results[:, _VALUES])
        _gather(inputs[:, _QUERIES], tile, scale, rows)
        _add_sums_over_queries(of_scores, rows, results[:, _KEYS])
        _sums_over_keys(inputs[:, _KEYS], of_scores, rows)
        _scatter(rows, tile, scale, results[:, _QUERIES])


@kernel
def _gather(source: Array, tile: int, scale: float, rows: Array) -> None:
    """Copies a tile of `source`, (tokens, head width), into `rows`, (head width, lanes). Spare lanes get zeros."""
    first = tile * _LANES
    rows[:] = 0
    for row in range(len(rows)):
        for lane in range(min(_LANES, len(source) - first)):
            rows[row, lane] = source[np.uint64(first + lane), row] * rows.dtype.type(scale)


@kernel
def _scatter(rows: Array, tile: int, scale: float, target: Array) -> None:
    first = tile * _LANES
    for row in range(len(rows)):
        for lane in range(min(_LANES, len(target) - first)):
            target[np.uint64(first + lane), row] = rows[row, lane] * rows.dtype.type(scale)


@kernel
def _products(by_key: Array, rows: Array, table: Array) -> None:
    """`table` = `by_key` @ `rows`."""
    table[:] = 0
    for row in range(len(rows)):
        for key in range(len(table)):
            factor = by_key[key, row]
            for lane in range(_LANES):
                table[key, lane] += factor * rows[row, lane]


@kernel
def _sums_over_keys(by_key: Array, table: Array, rows: Array) -> None:
    """`rows` = `by_key`.T @ `table`."""
    rows[:] = 0
    for key in range(len(table)):
        for row in range(len(rows)):
            factor = by_key[key, row]
            for lane in range(_LANES):
                rows[row, lane] += factor * table[key, lane]


@kernel
def _add_sums_over_queries(table: Array, rows: Array, by_key: Array) -> None:
    """`by_key` += `table` @ `rows`.T."""
    for key in range(len(table)):
        for row in range(len(rows)):
            total = table.dtype.type(0)
            for lane in range(_LANES):
                total += table[key, lane] * rows[row, lane]
            by_key[key, row] += total
