"""Multi-head attention with dropout on a CPU, for the narrow heads and few tokens of an EEG transformer.

Torch's fused CPU kernel has no dropout, and its fallback passes all weights through memory a dozen times. Here one
head's weights stay in the cache. They are stored as (keys, queries), so that every loop runs along the queries.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from eegdx.models.cpu_kernels import LOG2_E, Array, arrays, kernel
from eegdx.models.cpu_layers import LEVELS, random_levels

_LANES = 32
"""The queries are padded to a multiple of this, so that a vectorised loop has no remainder."""
_QUERIES, _KEYS, _VALUES = range(3)


def attend(projected: Tensor, dropped: int) -> Tensor:
    """From queries, keys and values, as (batch, tokens, 3, heads, head width), to (batch, tokens, heads, head width).

    A weight is dropped with a probability of `dropped` / `LEVELS`.
    """
    # Numba has no half precision.
    full = torch.promote_types(projected.dtype, torch.float32)
    return _Attention.apply(projected.to(full), dropped).to(projected.dtype)


class _Attention(Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, dropped: int) -> Tensor:
        size, n_tokens, _, n_heads, width = projected.shape
        padded = _LANES * math.ceil(n_tokens / _LANES)
        weights = projected.new_empty(size, n_heads, n_tokens, padded)
        totals, mixed = projected.new_empty(size, n_heads, padded), projected.new_empty(size, n_tokens, n_heads, width)
        levels = random_levels(weights.shape if dropped else (0, 0, 0, 0))
        _write_scores(*arrays(projected, weights))
        _mix_values(*arrays(projected, weights.exp2_(), totals, mixed), levels, dropped)
        ctx.save_for_backward(projected, weights, totals, mixed)
        ctx.dropped = dropped
        return mixed

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        projected = ctx.saved_tensors[0]
        of_projected = projected.new_empty(projected.shape)
        _write_gradients(*arrays(gradient, *ctx.saved_tensors, of_projected), ctx.dropped)
        return of_projected, None


@kernel
def _gather(source: Array, scale: float, rows: Array) -> None:
    """Copies (tokens, head width) into the first columns of `rows`."""
    for token in range(source.shape[0]):
        for row in range(source.shape[1]):
            rows[row, token] = source[token, row] * rows.dtype.type(scale)


@kernel
def _scatter(rows: Array, scale: float, target: Array) -> None:
    for token in range(target.shape[0]):
        for row in range(target.shape[1]):
            target[token, row] = rows[row, token] * rows.dtype.type(scale)


@kernel
def _write_scores(projected: Array, scores: Array) -> None:
    """Writes the scores in powers of two, less each query's highest."""
    size, n_heads, n_tokens, padded = scores.shape
    width = projected.shape[4]
    queries, keys = np.zeros((width, padded), scores.dtype), np.empty((width, n_tokens), scores.dtype)
    highest = np.empty(padded, scores.dtype)
    for epoch in range(size):
        for head in range(n_heads):
            _gather(projected[epoch, :, _QUERIES, head], LOG2_E / math.sqrt(width), queries)
            _gather(projected[epoch, :, _KEYS, head], 1.0, keys)
            table = np.dot(keys.T, queries, scores[epoch, head])
            highest[:] = -np.inf
            for key in range(n_tokens):
                for query in range(padded):
                    highest[query] = max(highest[query], table[key, query])
            for key in range(n_tokens):
                for query in range(padded):
                    table[key, query] -= highest[query]


@kernel
def _mix_values(projected: Array, weights: Array, totals: Array, mixed: Array, levels: Array, dropped: int) -> None:
    """The weights are left unnormalised. Each one that is dropped is made negative, so that no mask is kept."""
    size, n_heads, n_tokens, padded = weights.shape
    width, number, lowest_kept = projected.shape[4], weights.dtype.type, np.uint16(dropped)
    values, sums = np.empty((width, n_tokens), weights.dtype), np.empty((width, padded), weights.dtype)
    kept = np.empty((n_tokens, padded), weights.dtype)
    for epoch in range(size):
        for head in range(n_heads):
            table, total = weights[epoch, head], totals[epoch, head]
            total[:] = 0
            for key in range(n_tokens):
                for query in range(padded):
                    total[query] += table[key, query]
            if dropped:
                flat, flat_kept, drawn = table.ravel(), kept.ravel(), levels[epoch, head].ravel()
                for place in range(len(flat)):
                    weight, is_kept = flat[place], drawn[place] >= lowest_kept
                    flat[place] = weight if is_kept else -weight
                    flat_kept[place] = weight if is_kept else number(0)
            _gather(projected[epoch, :, _VALUES, head], 1.0, values)
            np.dot(values, kept if dropped else table, sums)
            for row in range(width):
                for query in range(padded):
                    sums[row, query] /= total[query]
            _scatter(sums, LEVELS / (LEVELS - dropped), mixed[epoch, :, head])


@kernel
def _write_gradients(
    gradient: Array, projected: Array, weights: Array, totals: Array, mixed: Array, of_projected: Array, dropped: int
) -> None:
    size, n_heads, n_tokens, padded = weights.shape
    width, number = projected.shape[4], weights.dtype.type
    gain, scale = LEVELS / (LEVELS - dropped), 1 / math.sqrt(width)
    by_query, by_key = np.zeros((4, width, padded), weights.dtype), np.empty((3, width, n_tokens), weights.dtype)
    queries, given, outputs, of_queries = by_query[0], by_query[1], by_query[2], by_query[3]
    keys, values, result = by_key[0], by_key[1], by_key[2]
    kept, of_scores = np.empty((n_tokens, padded), weights.dtype), np.empty((n_tokens, padded), weights.dtype)
    expected = np.empty(padded, weights.dtype)
    for epoch in range(size):
        for head in range(n_heads):
            table, total = weights[epoch, head], totals[epoch, head]
            _gather(projected[epoch, :, _QUERIES, head], 1.0, queries)
            _gather(projected[epoch, :, _KEYS, head], 1.0, keys)
            _gather(projected[epoch, :, _VALUES, head], gain, values)
            _gather(gradient[epoch, :, head], 1.0, given)
            _gather(mixed[epoch, :, head], 1.0, outputs)
            # Softmax subtracts the weighted mean of the weights' gradients, which is the output times its gradient.
            expected[:] = 0
            for row in range(width):
                for query in range(padded):
                    given[row, query] /= total[query]
                    expected[query] += given[row, query] * outputs[row, query]
            np.dot(values.T, given, of_scores)
            for key in range(n_tokens):
                for query in range(padded):
                    weight = table[key, query]
                    kept[key, query] = positive = max(weight, number(0))
                    of_scores[key, query] = positive * of_scores[key, query] - abs(weight) * expected[query]
            _scatter(np.dot(keys, of_scores, of_queries), scale, of_projected[epoch, :, _QUERIES, head])
            _scatter(np.dot(queries, of_scores.T, result), scale, of_projected[epoch, :, _KEYS, head])
            _scatter(np.dot(given, kept.T, result), gain, of_projected[epoch, :, _VALUES, head])
