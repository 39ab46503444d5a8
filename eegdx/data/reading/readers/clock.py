"""The sampling rate, and the pauses, that a column of times shows."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eegdx.core.errors import RecordingError

Times = NDArray[np.float64]

NO_RATE = "The file states no sampling rate, and has no column of times that shows it. Set data.sfreq, in Hz."

_SECONDS = {"s|sec|secs|seconds": 1.0, "ms|msec|millis|milliseconds": 1e-3, "us|µs|microseconds": 1e-6, "ns": 1e-9}
# The range spans less than a factor of 1,000, so only one unit of time can give a rate within it.
_EEG_RATES = (40, 20_000)
_UNIX_SECONDS = (1e9, 4e9)
_NOMINAL_RATES = np.array([100, 125, 128, 200, 220, 250, 256, 300, 400, 500, 512, 1000, 1024, 2000, 2048])
_LONGEST_BURST_SECONDS = 0.25


class Timing(NamedTuple):
    """`resumes` gives the first sample after each pause, with its time."""

    sfreq: float
    resumes: tuple[tuple[int, float], ...] = ()


def is_time(name: str) -> bool:
    return bool(re.fullmatch(r"(\w+[ _.])?(time ?(stamp)?s?|t|sec(ond)?s?)([ _:(\[].*)?", name.strip().lower()))


def timing(times: Times | None, name: str, stated: float | None, given: float | None) -> Timing:
    """Find the sampling rate and the pauses.

    The rate that the file has `stated` takes precedence, then that of its times, and then the one `given` in the
    config.
    """
    seconds = None if times is None else _in_seconds(times, name)
    if seconds is None:
        if not (sfreq := stated or given):
            raise RecordingError(NO_RATE)
        return Timing(sfreq)
    steps = np.diff(seconds)
    usual = float(np.median(steps[steps > 0]))
    # Where each packet's times are counted back from its arrival, they are even within it and often step back between.
    if is_steady := np.mean(np.abs(steps - usual) < 0.3 * usual) > 0.9 and np.mean(steps < 0) < 0.005:
        pauses = (steps > 3.5 * usual) | (steps < -3.5 * usual)
        # At 1,024 Hz, times in milliseconds repeat now and then, and those samples count.
        measured = 1 / steps[(steps >= 0) & (steps < 1.75 * usual)].mean()
    else:
        # Wireless headsets stamp a packet's samples as they arrive, so only long stretches show the rate.
        pauses = np.abs(steps) > max(_LONGEST_BURST_SECONDS, 3 * usual)
        measured = _rate_of_bursts(seconds, pauses)
        # Lost packets make the rate look lower than it is.
        measured = given if given and 0.95 * given < measured < given else measured
    sfreq = stated or _nominal(measured, given, 0.001 if is_steady else 0.01)
    resumes, first, onset = [], 0, 0.0
    for sample in (np.flatnonzero(pauses) + 1).tolist():
        first, onset = sample, max(seconds[sample] - seconds[0], onset + (sample - first) / sfreq)
        resumes.append((first, float(onset)))
    return Timing(sfreq, tuple(resumes))


def _in_seconds(times: Times, name: str) -> Times | None:
    """The times in seconds, or None if they could be sample numbers or fit no unit of time."""
    steps = np.diff(times)
    if not np.isfinite(times).all() or not (steps > 0).any():
        return None
    words = re.findall(r"[^\W\d_]+", name.lower())
    for pattern, unit in (*_SECONDS.items(), ("min|mins|minutes", 60.0)):
        if any(re.fullmatch(pattern, word) for word in words):
            return times * unit
    for unit in _SECONDS.values():
        if _UNIX_SECONDS[0] < times[0] * unit < _UNIX_SECONDS[1]:
            return (times - times[0]) * unit
    if np.median(steps) == 1:
        return None
    step = steps[np.abs(steps) <= 3 * np.quantile(steps[steps > 0], 0.9)].mean()
    return next((times * u for u in _SECONDS.values() if 1 / _EEG_RATES[1] < step * u < 1 / _EEG_RATES[0]), None)


def _rate_of_bursts(seconds: Times, pauses: NDArray[np.bool_]) -> float:
    """Estimate the rate by regressing time stamps on sample numbers, with an intercept for each unbroken stretch."""
    covariance = variance = 0.0
    for stretch in np.split(seconds, np.flatnonzero(pauses) + 1):
        if len(samples := np.flatnonzero(np.diff(stretch)) + 1) > 1:
            centred = samples - samples.mean()
            covariance += centred @ (stretch[samples] - stretch[0])
            variance += centred @ centred
    if covariance <= 0:
        raise RecordingError(NO_RATE)
    return variance / covariance


def _nominal(measured: float, given: float | None, tolerance: float) -> float:
    """Round a measured rate to the amplifier's likely one.

    The time stamps come from a computer, whose clock differs slightly from the amplifier's.
    """
    usual = _NOMINAL_RATES[np.abs(_NOMINAL_RATES - measured).argmin()]
    near = (rate for rate in (given or 0, usual, round(measured)) if abs(rate - measured) <= tolerance * measured)
    return float(next(near, round(measured, 3)))
