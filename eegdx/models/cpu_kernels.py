"""Layers for a CPU, with their gradients written out as Numba loops.

Torch's own layers spend most of a step copying signals through memory, once for each operation. These compute the same
values in a few passes. Signals have the shape (batch, channels, time).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.autograd.function import Function, once_differentiable

from eegdx.models import paths

Array = NDArray[Any]
LOG2_E = math.log2(math.e)
"""Torch takes powers of two several times faster than powers of e."""


def kernel(function: Callable[..., None]) -> Any:
    """Compile on first use, and cache the result if there is a folder that Numba may write to."""
    # Not full fastmath: a NaN must reach the loss, which is how divergence is found.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:
        return njit(function, **options)


def start_numba() -> None:
    """The first kernel that a process runs takes a quarter of a second to load, and the others next to nothing."""
    _add_squares(*arrays(torch.zeros(1, 1), torch.zeros(1)))


def can_run(x: Tensor, norm: nn.BatchNorm2d, *others: nn.Module) -> bool:
    """Whether these loops can stand in for `norm` and the other layers."""
    if not paths.may_replace(x, norm, *others):
        return False
    return type(norm) is nn.BatchNorm2d and norm.weight.dtype in (torch.float32, torch.float64)


def mix(weights: Tensor, signals: Tensor) -> Tensor:
    """`weights @ signals`, which torch would compute on a transposed copy of the signals."""
    return torch.bmm(weights.expand(len(signals), -1, -1), signals)


@torch.no_grad()
def track(norm: nn.BatchNorm2d, mean: Tensor, variance: Tensor, count: int) -> None:
    """Update the running statistics of `norm` with those of a batch of `count` values per channel."""
    assert norm.running_mean is not None and norm.running_var is not None
    batches = norm.get_buffer("num_batches_tracked").add_(1)
    share = 1 / int(batches) if norm.momentum is None else norm.momentum  # Without a momentum, the plain mean.
    norm.running_mean.lerp_(mean, share)
    norm.running_var.lerp_(variance * (count / (count - 1)), share)


def norm_elu_pool(
    signals: Tensor, norm: nn.BatchNorm2d, pool: int, margin: tuple[int, int] = (0, 0), offset: Tensor | None = None
) -> Tensor:
    """Batch norm, ELU and average pooling, of `signals` without the `margin` at either end and with `offset` added."""
    start, length = margin[0], signals.shape[2] - sum(margin)
    if norm.training:
        mean, variance = signals.new_empty(signals.shape[1]), signals.new_empty(signals.shape[1])
        _write_moments(*arrays(signals, mean, variance), start, length)
        track(norm, mean if offset is None else mean + offset, variance, len(signals) * length)
    else:
        mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        mean = mean if offset is None else mean - offset
    scale = torch.rsqrt(variance + norm.eps)
    return _NormEluPool.apply(signals, norm.weight, norm.bias, offset, mean, scale, pool, start, length)


class _NormEluPool(Function):
    """The gradients are for a `mean` and `scale` of this batch. These remove `offset`, so its gradient is zero."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        signals, weight, bias, _, mean, scale, pool, start, length = arguments
        size, width = signals.shape[:2]
        pooled, slopes = signals.new_empty(size, width, length // pool), signals.new_empty(size, width, length)
        _normalise(*arrays(signals, mean, weight * scale, bias, slopes), start)
        _pool_elu(*arrays(signals, mean, weight * scale, bias, slopes.exp2_(), pooled), pool, start)
        ctx.save_for_backward(signals, weight, mean, scale, slopes)
        ctx.pool, ctx.start = pool, start
        return pooled

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        signals, weight, *_ = saved = ctx.saved_tensors
        results = signals.new_empty(signals.shape), torch.empty_like(weight), torch.empty_like(weight)
        _norm_elu_pool_gradients(*arrays(gradient, *saved, *results), ctx.pool, ctx.start)
        return *results, torch.zeros_like(weight) if ctx.needs_input_grad[3] else None, None, None, None, None, None


@kernel
def _write_moments(x: Array, mean: Array, variance: Array, start: int, length: int) -> None:
    size, number = len(x), x.dtype.type
    for channel in range(x.shape[1]):
        total = squares = 0.0
        for epoch in range(size):
            row, part = x[epoch, channel, start:], number(0)
            for t in range(length):
                part += row[t]
            total += part
        centre = mean[channel] = number(total / (size * length))
        for epoch in range(size):
            row, part = x[epoch, channel, start:], number(0)
            for t in range(length):
                part += (row[t] - centre) * (row[t] - centre)
            squares += part
        variance[channel] = squares / (size * length)


@kernel
def _normalise(x: Array, mean: Array, gain: Array, bias: Array, negative: Array, start: int) -> None:
    """Writes the negative part of the normalised signals, in powers of two."""
    size, width, length = negative.shape
    number = x.dtype.type
    for epoch in range(size):
        for channel in range(width):
            row, below = x[epoch, channel, start:], negative[epoch, channel]
            centre, factor, shift = mean[channel], gain[channel], bias[channel]
            for t in range(length):
                value = (row[t] - centre) * factor + shift
                below[t] = number(0) if value > 0 else value * number(LOG2_E)


@kernel
def _pool_elu(
    x: Array, mean: Array, gain: Array, bias: Array, exponentials: Array, pooled: Array, pool: int, start: int
) -> None:
    """ELU(z) is max(z, 0) + exp(min(z, 0)) - 1, and its slope is that exponential."""
    size, width, length = exponentials.shape
    number, activated = x.dtype.type, np.empty(length, x.dtype)
    for epoch in range(size):
        for channel in range(width):
            row, exponential, means = x[epoch, channel, start:], exponentials[epoch, channel], pooled[epoch, channel]
            centre, factor, shift = mean[channel], gain[channel], bias[channel]
            for t in range(length):
                value = (row[t] - centre) * factor + shift
                activated[t] = (value if value > 0 else exponential[t] - number(1)) * number(1 / pool)
            means[:] = 0
            # Unsigned indices spare Numba its check for negative ones.
            for k in range(pool):
                for t in range(len(means)):
                    means[t] += activated[np.uint64(t * pool + k)]


@kernel
def _norm_elu_pool_gradients(
    pooled: Array, x: Array, weight: Array, mean: Array, scale: Array, slopes: Array,
    of_x: Array, of_weight: Array, of_bias: Array, pool: int, start: int,
) -> None:  # fmt: skip
    """From the gradient of the pooled signals to those of the batch norm's input, weight and bias."""
    size, width, length = slopes.shape
    number, spread = x.dtype.type, np.zeros(length, x.dtype)
    for channel in range(width):
        centre, total, product = mean[channel], 0.0, 0.0
        for epoch in range(size):
            given, slope = pooled[epoch, channel], slopes[epoch, channel]
            row, result = x[epoch, channel, start:], of_x[epoch, channel, start:]
            for k in range(pool):
                for t in range(len(given)):
                    spread[np.uint64(t * pool + k)] = given[t]
            part = weighted = number(0)
            for t in range(length):
                result[t] = value = spread[t] * slope[t]
                part += value
                weighted += value * (row[t] - centre)
            total += part
            product += weighted
        of_bias[channel], of_weight[channel] = total / pool, product * scale[channel] / pool
        gain = number(weight[channel] * scale[channel] / pool)
        level, trend = number(total / (size * length)), number(product * scale[channel] ** 2 / (size * length))
        for epoch in range(size):
            row, result = x[epoch, channel, start:], of_x[epoch, channel, start:]
            for t in range(length):
                result[t] = gain * (result[t] - level - trend * (row[t] - centre))
            of_x[epoch, channel, :start] = 0
            result[length:] = 0


class MixAndFilter(Function):
    """From spectra to signals: `weights` mix the channels, and each mixture is filtered by its row of `response`.

    `spectra` are the real FFTs of signals of even length, with real and imaginary parts alternating on the last axis.
    """

    @staticmethod
    def forward(ctx: Any, weights: Tensor, spectra: Tensor, response: Tensor) -> Tensor:
        mixed = torch.view_as_complex(mix(weights, spectra).unflatten(2, (-1, 2)))
        ctx.save_for_backward(weights, spectra, response, mixed)
        return torch.fft.irfft(mixed * response)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        weights, spectra, response, mixed = ctx.saved_tensors
        # Each frequency stands for its negative too, except the first and the last.
        shares = weights.new_full(response.shape[1:], 2 / gradient.shape[2])
        shares[[0, -1]] /= 2
        of_mixed, of_response = torch.fft.rfft(gradient).contiguous(), response.new_zeros(response.shape)
        _filter_gradients(*arrays(of_mixed, mixed, (response * shares).conj_physical(), of_response))
        of_mixed = torch.view_as_real(of_mixed).flatten(2)
        of_spectra = mix(weights.T, of_mixed) if ctx.needs_input_grad[1] else None
        return torch.bmm(spectra, of_mixed.mT).sum(0).T, of_spectra, of_response * shares


@kernel
def _filter_gradients(gradient: Array, mixed: Array, conjugate: Array, of_response: Array) -> None:
    for epoch in range(len(gradient)):
        for channel in range(gradient.shape[1]):
            row, own, sums = gradient[epoch, channel], mixed[epoch, channel], of_response[channel]
            for f in range(len(row)):
                sums[f] += row[f] * own[f].conjugate()
                row[f] *= conjugate[channel, f]


class SumOfSquares(Function):
    """The sum of squares of each column."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        ctx.save_for_backward(rows)
        _add_squares(*arrays(rows, sums := rows.new_zeros(rows.shape[1])))
        return sums

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return 2 * gradient * ctx.saved_tensors[0]


@kernel
def _add_squares(rows: Array, sums: Array) -> None:
    for number in range(len(rows)):
        for column in range(len(sums)):
            sums[column] += rows[number, column] * rows[number, column]


class Depthwise(Function):
    """`conv1d` with a row of `taps` for each channel, and padding by half their length."""

    @staticmethod
    def forward(ctx: Any, signals: Tensor, taps: Tensor) -> Tensor:
        ctx.save_for_backward(signals, taps)
        return _correlated(signals, taps, taps.shape[1] // 2)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        signals, taps = ctx.saved_tensors
        _add_lagged_products(*arrays(signals, gradient, of_taps := taps.new_zeros(taps.shape)))
        return _correlated(gradient, taps.flip(1), (taps.shape[1] - 1) // 2), of_taps


def _correlated(signals: Tensor, taps: Tensor, padding: int) -> Tensor:
    result = signals.new_zeros(*signals.shape[:2], signals.shape[2] + 2 * padding - taps.shape[1] + 1)
    _add_correlation(*arrays(signals, taps, result), padding)
    return result


@kernel
def _add_correlation(x: Array, taps: Array, result: Array, padding: int) -> None:
    padded = np.zeros(x.shape[2] + 2 * padding, x.dtype)
    for epoch in range(len(x)):
        for channel in range(x.shape[1]):
            for t in range(x.shape[2]):
                padded[np.uint64(padding + t)] = x[epoch, channel, t]
            for k in range(taps.shape[1]):
                tap = taps[channel, k]
                for t in range(result.shape[2]):
                    result[epoch, channel, t] += tap * padded[np.uint64(t + k)]


@kernel
def _add_lagged_products(x: Array, gradient: Array, of_taps: Array) -> None:
    padding = of_taps.shape[1] // 2
    padded = np.zeros(x.shape[2] + 2 * padding, x.dtype)
    for epoch in range(len(x)):
        for channel in range(x.shape[1]):
            for t in range(x.shape[2]):
                padded[np.uint64(padding + t)] = x[epoch, channel, t]
            for k in range(of_taps.shape[1]):
                total = x.dtype.type(0)
                for t in range(gradient.shape[2]):
                    total += gradient[epoch, channel, t] * padded[np.uint64(t + k)]
                of_taps[channel, k] += total


def arrays(*tensors: Tensor) -> list[Array]:
    """NumPy views for a kernel. What it writes reaches only a tensor that is contiguous, since others are copied."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
