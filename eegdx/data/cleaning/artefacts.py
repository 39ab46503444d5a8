"""How much of a cleaned signal is not from the brain: muscle activity, blinks, and its rank."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from eegdx.core.numbers import evenly_spaced, median_row
from eegdx.data.cleaning.epochs import Epochs
from eegdx.data.cleaning.spectra import near_mains, periodogram
from eegdx.data.store import SignalInfo

_MOST_SECONDS, _MOST_SECONDS_FOR_BLINKS = 40, 300
_MUSCLE_BAND, _ALPHA_BAND = (30, 45), (7, 13)
_FOREHEAD_METRES = 0.06
_BLINK_MICROVOLTS = 40
_BLINK_DEVIATIONS = 6
_RISE_SECONDS, _SMOOTHING_SECONDS = 0.15, 0.06
_RANK_GAP = 20
_EMPTY_SQUARE_MICROVOLTS = 0.1


def artefact_measures(epochs: Sequence[Epochs], signal: SignalInfo) -> dict[str, float | None]:
    """The audit's variables, from epochs of channels by time. A measure is None where the study cannot show it."""
    some = np.stack(_spread(epochs, signal, _MOST_SECONDS))
    some -= some.mean(axis=2, keepdims=True)
    return {
        "muscle_activity": _muscle_activity(some, signal),
        "blink_rate": _blink_rate(_spread(epochs, signal, _MOST_SECONDS_FOR_BLINKS), signal),
        "signal_rank": _rank(some),
    }


def _spread(epochs: Sequence[Epochs], signal: SignalInfo, seconds: float) -> list[Epochs]:
    most = max(round(seconds * signal.sfreq / signal.n_times), 1)
    return [epochs[place] for place in evenly_spaced(len(epochs), most)]


def _muscle_activity(epochs: Epochs, signal: SignalInfo) -> float | None:
    """The level from 30 to 45 Hz in each epoch's loudest quarter of the channels, in dB above the level below.

    The level below is a mean of decibels over all but the alpha band, so that no one rhythm sets it.
    """
    frequencies, power = periodogram(epochs, signal.sfreq, signal.n_times)
    low, high = _MUSCLE_BAND
    fast = (frequencies >= low) & (frequencies <= min(high, signal.band[1])) & ~near_mains(frequencies)
    slow = (frequencies >= max(signal.band[0], 2)) & (frequencies < low)
    slow &= (frequencies < _ALPHA_BAND[0]) | (frequencies > _ALPHA_BAND[1])
    if not fast.any() or not slow.any():
        return None
    loudest = np.sort(power[..., fast].mean(axis=2))[:, 3 * signal.n_chans // 4 :].mean(axis=1)
    below = np.median(np.log10(median_row(power[..., slow]) + 1e-12).mean(axis=1))
    return round(float(10 * (np.log10(loudest + 1e-12).mean() - below)), 2)


def _blink_rate(epochs: Sequence[Epochs], signal: SignalInfo) -> float | None:
    """Blinks a minute: brief, lone peaks at the foremost electrodes, against the electrodes behind them."""
    forward = np.array(signal.positions)[:, 1]
    front = forward > max(_FOREHEAD_METRES, forward.max() - 0.015)
    if not front.any() or front.all():
        return None
    weights = np.where(front, 1 / front.sum(), -1 / (~front).sum()).astype(np.float32)
    traces = np.stack([weights @ epoch for epoch in epochs])
    traces = ndimage.uniform_filter1d(traces, max(round(_SMOOTHING_SECONDS * signal.sfreq), 1))
    rise = max(round(_RISE_SECONDS * signal.sfreq), 1)
    if signal.n_times <= 3 * rise:
        return None
    middle, before, after = traces[:, rise:-rise], traces[:, : -2 * rise], traces[:, 2 * rise :]
    heights = np.minimum(middle - before, middle - after)
    # Slow waves of the brain rise and fall all the time, and so raise the threshold above themselves.
    usual = float(median_row(np.abs(middle - before)[:, ::rise].ravel()))
    is_high = heights > max(_BLINK_MICROVOLTS, _BLINK_DEVIATIONS * usual)
    count = (is_high[:, 1:] & ~is_high[:, :-1]).sum()
    return round(float(60 * count / (is_high.size / signal.sfreq)), 2)


def _rank(epochs: Epochs) -> int:
    """The number of independent signals. What was removed before the file was saved holds only rounding noise."""
    samples = np.hstack(list(epochs), dtype=float)
    variances = np.linalg.eigvalsh(samples @ samples.T / samples.shape[1])[::-1].clip(1e-9)
    gaps = (variances[:-1] > _RANK_GAP * variances[1:]) & (variances[1:] < _EMPTY_SQUARE_MICROVOLTS)
    return int(gaps.argmax()) + 1 if gaps.any() else len(variances)
