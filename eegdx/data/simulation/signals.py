"""Simulated EEG: sources under the electrodes, smeared over the scalp, with artefacts on top."""

import functools
import zlib

import mne
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from eegdx.core.errors import UserError
from eegdx.data.simulation.people import Person
from eegdx.data.simulation.settings import ODDBALL, Simulation

Array = NDArray[np.float64]

# Directions from the centre of the head: x to the right, y to the nose, z up.
_FRONTAL, _OCCIPITAL, _EYES = np.array([[0, 0.66, 0.75], [0, -0.96, 0.28], [0, 1, 0]])
_VERTEX, _PARIETAL = np.array([[0, 0.3, 0.95], [0, -0.59, 0.81]])
_TARGET_SHARE = 0.2


def record(person: Person, condition: str, simulation: Simulation, take: int = 0) -> Array:
    """Microvolts, as (channels, samples). A person's traits are the same in every condition and take."""
    traits = np.random.default_rng([simulation.seed, 1, person.number])
    rng = np.random.default_rng([simulation.seed, 2, person.number, zlib.crc32(condition.encode()), take])
    places = directions(simulation.channels)
    times = np.arange(simulation.seconds * simulation.sfreq) / simulation.sfreq
    freqs = fft.rfftfreq(len(times), 1 / simulation.sfreq)
    closed = condition == "eyes_closed"

    density = _density(person, closed, places, freqs, traits)
    phases = rng.normal(size=(*density.shape, 2)).view(complex)[..., 0]
    sources = fft.irfft(np.sqrt(density * len(times) * simulation.sfreq / 4) * phases, len(times))
    eeg = _smearing(places) @ (sources * _waxing(len(places), times, rng))

    rows = effect_rows(simulation)
    eeg[rows] = fft.irfft(fft.rfft(eeg[rows]) * _effect_gain(person, simulation, freqs, traits), len(times))
    if condition == ODDBALL:
        eeg += _responses(person, simulation, places, times, rng)
    eeg *= np.exp(traits.normal(0, 0.06) + traits.normal(0, 0.03, (len(places), 1)))
    eeg += _blinks(places, times, simulation.blinks / (10 if closed else 1), rng)

    # Site B has another amplifier: more gain, more noise and more hum.
    gain, noise, hum = (1.25, 0.28, 6.0) if person.site == "B" else (1.0, 0.1, 1.0)
    eeg = gain * eeg + rng.normal(0, noise * np.sqrt(simulation.sfreq), eeg.shape)
    if simulation.mains < simulation.sfreq / 2:
        pickup = hum * simulation.mains_amplitude * np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.4, (len(places), 1)))
        eeg += pickup * np.sin(2 * np.pi * (simulation.mains + rng.normal(0, 0.02)) * times + rng.uniform(0, 2 * np.pi))
    return eeg


def oddball_events(person: Person, simulation: Simulation) -> list[tuple[float, str]]:
    """Each event's onset, which lies on a sample, and its name."""
    rng = np.random.default_rng([simulation.seed, 3, person.number])
    onsets = np.round(np.cumsum(rng.uniform(1.0, 1.2, simulation.seconds)) * simulation.sfreq) / simulation.sfreq
    onsets = onsets[onsets < simulation.seconds - 1]
    share = simulation.patient_trials if person.group else 1
    onsets = np.sort(rng.choice(onsets, round(share * len(onsets)), replace=False))
    is_target = rng.permutation(len(onsets)) < round(_TARGET_SHARE * len(onsets))
    return list(zip(onsets.tolist(), np.where(is_target, "target", "standard").tolist(), strict=True))


def _responses(person: Person, simulation: Simulation, places: Array, times: Array, rng: np.random.Generator) -> Array:
    """An N100 after every event, and a mismatch negativity and a P300 after a target. People and trials vary."""
    traits = np.random.default_rng([simulation.seed, 4, person.number])
    latency = 0.35 + traits.normal(0, 0.015)
    amplitude = simulation.p300_amplitude * np.exp(traits.normal(0, 0.2))
    if person.group:
        latency += simulation.patient_delay
        amplitude *= simulation.patient_amplitude
    early, late = np.zeros((2, len(times)))
    for onset, name in oddball_events(person, simulation):
        near = slice(*np.searchsorted(times, [onset, onset + 1]))
        early[near] -= 5 * _bump(times[near], onset + 0.1, 0.02)
        if name == "target":
            early[near] -= 3 * _bump(times[near], onset + 0.17, 0.03)
            late[near] += amplitude * _bump(times[near], onset + latency + rng.normal(0, 0.02), 0.06)
    return np.outer(_falloff(places, _VERTEX, 0.6), early) + np.outer(_falloff(places, _PARIETAL, 0.6), late)


def effect_rows(simulation: Simulation) -> list[int]:
    if simulation.effect_channels:
        return [simulation.channels.index(name) for name in simulation.effect_channels]
    return sorted(np.argsort(-directions(simulation.channels) @ _FRONTAL)[:3].tolist())


@functools.cache
def directions(channels: tuple[str, ...]) -> Array:
    montage = mne.channels.make_standard_montage("GSN-HydroCel-129" if "E1" in channels else "spherical_1005")
    known = montage.get_positions()["ch_pos"]
    if unknown := [name for name in channels if name not in known]:
        raise UserError(f"{', '.join(unknown)} cannot be simulated. Set electrodes of the 10-05 system, such as T7.")
    places = np.array([known[name] for name in channels])
    return places / np.linalg.norm(places, axis=1, keepdims=True)


def _density(person: Person, closed: bool, places: Array, freqs: Array, traits: np.random.Generator) -> Array:
    """µV²/Hz of each source. With age the 1/f slope flattens, alpha slows and fades, and beta grows."""
    decades = (person.age - 45) / 10
    exponent = 1.4 - 0.06 * decades + traits.normal(0, 0.03)
    background = 1.3 * (np.hypot(freqs, 1) / 10) ** -exponent * freqs**2 / (freqs**2 + 0.1)
    peak = np.clip(10 - 0.35 * decades, 8.3, 11.2) + traits.normal(0, 0.15)
    alpha = 42 * np.exp(-0.28 * max(decades, -2.5) + traits.normal(0, 0.15)) * (1 if closed else 0.2)
    beta = 0.6 * np.exp(0.3 * decades + traits.normal(0, 0.12))
    posterior = 0.08 + _falloff(places, _OCCIPITAL, 0.7)
    return background + beta * _bump(freqs, 21, 3.5) + np.outer(posterior, alpha * _bump(freqs, peak, 0.6))


def _effect_gain(person: Person, simulation: Simulation, freqs: Array, traits: np.random.Generator) -> Array:
    """The gain at each frequency.

    Power in each diagnosis's band varies in everyone, so that the classes overlap. A control's severity acts on the
    first band.
    """
    low, high = simulation.effect_band
    gain = np.ones_like(freqs)
    for band in range(len(simulation.classes) - 1):
        shift = band * (high - low)
        planted = simulation.effect * person.severity * (band == max(person.group - 1, 0))
        gain[(freqs >= low + shift) & (freqs < high + shift)] = np.exp(0.2 * (planted + traits.normal()))
    return gain


def _smearing(places: Array) -> Array:
    """Volume conduction, which makes neighbours correlate and leaves each channel's power about as it is."""
    weights = np.array([_falloff(places, place, 0.45) for place in places]) + 0.04
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def _waxing(n_sources: int, times: Array, rng: np.random.Generator) -> Array:
    """Amplitudes that drift from second to second. Without them the sources are Gaussian, and ICA cannot part them."""
    knots = np.arange(times[-1] + 1)
    return np.array([np.interp(times, knots, np.exp(rng.normal(-0.06, 0.3, len(knots)))) for _ in range(n_sources)])


def _blinks(places: Array, times: Array, per_minute: float, rng: np.random.Generator) -> Array:
    course = np.zeros_like(times)
    for moment in rng.uniform(0, times[-1], rng.poisson(per_minute * times[-1] / 60)):
        near = slice(*np.searchsorted(times, [moment - 0.5, moment + 0.5]))
        course[near] += rng.uniform(90, 130) * _bump(times[near], moment, 0.07)
    return np.outer(_falloff(places, _EYES, 0.5), course)


def _falloff(places: Array, centre: Array, width: float) -> Array:
    return _bump(np.linalg.norm(places - centre, axis=1), 0, width)


def _bump(values: Array, centre: float, width: float) -> Array:
    return np.exp(-0.5 * ((values - centre) / width) ** 2)
