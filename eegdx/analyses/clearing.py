"""What a model predicts once the marks of the recording set-up are taken out of the signals."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from eegdx.analyses.analysis import TrainedStudy
from eegdx.core.cache import caching, is_cached
from eegdx.core.errors import UserError
from eegdx.core.files import digest
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.evaluation.grading.conclusion import Removal
from eegdx.evaluation.predictions import Predictions
from eegdx.learning.folds import cross_validate

_VERSION = 1  # Of the cached signals.
_LEVEL_DB = 3.0
"""In dB of µV²/Hz, about that of resting EEG. A model that is fitted again needs only that all have the same."""
_LOWEST_HZ = 2.0


def without_setup(study: TrainedStudy, model: str, removal: Removal) -> Predictions | None:
    """The model's pooled predictions in the study's own folds, or None if it cannot work in the narrower band.

    A model with a network in it is never trained again: its stored folds score the altered signals. That test is as
    valid, but has less power if the network leaned on what was removed. Any other model is fitted again, in memory.
    """
    try:
        if study.learners[model].uses_trainer():
            return Predictions.pooled(_scored_again(study, model, removal))
        return Predictions.pooled(_fitted_again(study, model, removal))
    except UserError:
        if removal.top_hz is None:
            raise
        return None


def levelled(data: Dataset, removal: Removal, level_db: float = _LEVEL_DB) -> Dataset:
    """The same cohort with every recording at one level, and with nothing above `removal.top_hz`."""
    recordings = {
        subject: tuple(_levelled(recording, data.signal, removal, level_db) for recording in data.recordings[subject])
        for subject in data.subjects
    }
    return replace(data, recordings=recordings)


def _fitted_again(study: TrainedStudy, model: str, removal: Removal) -> list[Predictions]:
    signal = study.data.signal
    if removal.top_hz is not None:
        signal = replace(signal, band=(signal.band[0], removal.top_hz))
    learner = study.learners[model]
    data = replace(levelled(study.data, removal), signal=signal)
    return cross_validate(learner, data, study.folds, study.context, study.learners)


def _scored_again(study: TrainedStudy, model: str, removal: Removal) -> list[Predictions]:
    data = study.data
    levels = {
        subject: _level_db(_cosines(recordings[0]), data.signal, removal)
        for subject, recordings in data.recordings.items()
    }
    parts = []
    for stored in study.stored(model):
        # The network expects the level that it was trained on. Whole decibels let the folds share cached signals.
        usual = float(np.round(np.median([levels[subject] for subject in stored.fold.train])))
        test = levelled(data.select(stored.fold.test), removal, usual).blinded()
        parts.append(stored.model().predict(test).grouped(data.grouping))
    return parts


def _levelled(recording: CleanRecording, signal: SignalInfo, removal: Removal, level_db: float) -> CleanRecording:
    """A cache entry inside the recording's own, named by content as that is."""
    from scipy import fft

    folder = recording.folder / digest([_VERSION, recording.folder.name, removal.top_hz, level_db])
    if not is_cached(folder / "epochs.npy"):
        cosines = _cosines(recording)
        cosines *= 10 ** ((level_db - _level_db(cosines, signal, removal)) / 20)
        if removal.top_hz is not None:
            cosines[..., _frequencies(signal) > removal.top_hz] = 0
        folder.mkdir(exist_ok=True)
        with caching(folder / "epochs.npy") as partial:
            np.save(partial, fft.idct(cosines, norm="ortho"))
    return replace(recording, folder=folder)


def _cosines(recording: CleanRecording) -> NDArray[np.float32]:
    """The cosine transform mirrors an epoch's ends, so cutting it off adds no step at them."""
    from scipy import fft

    return np.asarray(fft.dct(np.array(recording.epochs()), norm="ortho"))


def _frequencies(signal: SignalInfo) -> NDArray[np.float64]:
    return np.arange(signal.n_times) * signal.sfreq / (2 * signal.n_times)


def _level_db(cosines: NDArray[np.float32], signal: SignalInfo, removal: Removal) -> float:
    """The median channel's level in the band that is kept. Every octave has the same weight, as in the audit."""
    frequencies, top = _frequencies(signal), removal.top_hz or signal.band[1]
    kept = (frequencies >= min(max(signal.band[0], _LOWEST_HZ), top / 2)) & (frequencies <= top)
    density = 2 * np.square(cosines[..., kept], dtype=float).mean(axis=0) / signal.sfreq
    decibels = 10 * np.log10(np.maximum(density, np.finfo(np.float32).tiny))
    return float(np.median(np.average(decibels, axis=1, weights=1 / frequencies[kept])))
