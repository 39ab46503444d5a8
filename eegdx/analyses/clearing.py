"""What a model predicts once the marks of the recording set-up are taken out of the signals."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegdx.analyses.analysis import StoredFold, TrainedStudy
from eegdx.core.errors import UserError
from eegdx.core.io.cache import caching, is_cached
from eegdx.core.io.files import digest
from eegdx.core.numbers import evenly_spaced
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.evaluation.grading.conclusion import Removal
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import cross_validate
from eegdx.learning.protocols import Prepares, following

Outputs = dict[str, Any]
"""A fold's predictions as plain data."""

_VERSION = 1  # Of the cached signals.
_LEVEL_DB = 3.0
"""In dB of µV²/Hz, about that of resting EEG. A model that is fitted again needs only that all have the same."""
_LOWEST_HZ = 2.0
_MOST_SECONDS, _FEWEST_EPOCHS = 60, 10
"""How much of a recording is used, in epochs from all over it. That bounds the cost whatever the recordings' length."""
_SUBJECTS_IN_TASK = 16
_DOING = "Testing without the set-up"


def without_setup(study: TrainedStudy, model: str, removal: Removal) -> Predictions | None:
    """The model's pooled predictions in the study's own folds, or None if it cannot work in the narrower band.

    A model with a network in it is never trained again: its stored folds score the altered signals. That test is as
    valid, but has less power if the network leaned on what was removed. Any other model is fitted again, and not saved.
    """
    run = _scored_again if study.learners[model].uses_trainer() else _fitted_again
    results = run(study, model, removal)
    if not results or not all(results):
        return None
    parts = [Predictions.from_outputs(**outputs).grouped(study.data.grouping) for outputs in results]
    return Predictions.pooled(parts)


def levelled(data: Dataset, removal: Removal, level_db: float = _LEVEL_DB) -> Dataset:
    """The same cohort with every recording at one level, and with nothing above `removal.top_hz`."""
    recordings = {
        subject: tuple(_levelled(recording, data.signal, removal, level_db) for recording in data.recordings[subject])
        for subject in data.subjects
    }
    return replace(data, recordings=recordings)


def _fitted_again(study: TrainedStudy, model: str, removal: Removal) -> list[Outputs]:
    data, learners, context = study.data, study.learners, study.context
    if removal.top_hz is not None:
        data = replace(data, signal=replace(data.signal, band=(data.signal.band[0], removal.top_hz)))
        try:
            learners[model].check(data, context.trainer)
        except UserError:
            return []
    key, starts = _key(removal), range(0, len(data), _SUBJECTS_IN_TASK)
    batches = {start: data.select(data.subjects[start : start + _SUBJECTS_IN_TASK]) for start in starts}
    tasks = {
        f"{key}/from {n}": partial(_prepare, learners[model], batch, removal, context) for n, batch in batches.items()
    }
    study.compute(tasks, _DOING, [model])
    fit = partial(_fit, learners, model, levelled(data, removal), context)
    return list(study.compute({f"{key}/{f.index}": partial(fit, f) for f in study.folds}, _DOING, [model]).values())


def _scored_again(study: TrainedStudy, model: str, removal: Removal) -> list[Outputs]:
    data, tasks = study.data, {}
    levels = {
        subject: _level_db(_cosines(data.recordings[subject][0], data.signal), data.signal, removal)
        for subject in data.subjects
    }
    for stored in study.stored(model):
        # The network expects the level that it was trained on. Whole decibels let the folds share cached signals.
        usual = float(np.round(np.median([levels[subject] for subject in stored.fold.train])))
        test = data.select(stored.fold.test).blinded()
        tasks[f"{_key(removal)}/{stored.fold.index}"] = partial(_score, stored, test, removal, usual)
    return list(study.compute(tasks, _DOING, [model]).values())


def _key(removal: Removal) -> str:
    return f"without set-up/{_VERSION}/{removal.top_hz}"


def _prepare(learner: Learner, data: Dataset, removal: Removal, context: FitContext) -> None:
    for recording in chain.from_iterable(levelled(data, removal).recordings.values()):
        for part in following(Prepares, learner):
            part.prepare(recording, data.signal, context.trainer)


def _fit(learners: Mapping[str, Learner], model: str, data: Dataset, context: FitContext, fold: Fold) -> Outputs:
    """Empty if the model cannot be fitted on what is left, as when a selector wants more features than there are."""
    try:
        [predictions] = cross_validate(learners[model], data, [fold], context, learners)
    except UserError:
        return {}
    return _plain(predictions)


def _score(stored: StoredFold, test: Dataset, removal: Removal, level_db: float) -> Outputs:
    return _plain(stored.model().predict(levelled(test, removal, level_db)))


def _plain(predictions: Predictions) -> Outputs:
    return {"subjects": predictions.subjects, "kind": predictions.kind, "outputs": predictions.outputs.tolist()}


def _levelled(recording: CleanRecording, signal: SignalInfo, removal: Removal, level_db: float) -> CleanRecording:
    """A cache entry inside the recording's own, named by content as that is."""
    from scipy import fft

    folder = recording.folder / digest([_VERSION, recording.folder.name, removal.top_hz, level_db])
    if not is_cached(folder / "epochs.npy"):
        cosines = _cosines(recording, signal)
        cosines *= 10 ** ((level_db - _level_db(cosines, signal, removal)) / 20)
        if removal.top_hz is not None:
            cosines[..., _frequencies(signal) > removal.top_hz] = 0
        folder.mkdir(exist_ok=True)
        with caching(folder / "epochs.npy") as staged:
            np.save(staged, fft.idct(cosines, norm="ortho"))
    return replace(recording, folder=folder, n_epochs=len(_used_epochs(recording, signal)))


def _used_epochs(recording: CleanRecording, signal: SignalInfo) -> NDArray[np.int64]:
    if signal.is_evoked:  # An average of fewer trials would lose the response in its noise.
        return np.arange(recording.n_epochs)
    most = max(round(_MOST_SECONDS * signal.sfreq / signal.n_times), _FEWEST_EPOCHS)
    return evenly_spaced(recording.n_epochs, most)


def _cosines(recording: CleanRecording, signal: SignalInfo) -> NDArray[np.float32]:
    """The cosine transform mirrors an epoch's ends, so cutting it off adds no step at them."""
    from scipy import fft

    return np.asarray(fft.dct(recording.epochs()[_used_epochs(recording, signal)], norm="ortho"))


def _frequencies(signal: SignalInfo) -> NDArray[np.float64]:
    return np.arange(signal.n_times) * signal.sfreq / (2 * signal.n_times)


def _level_db(cosines: NDArray[np.float32], signal: SignalInfo, removal: Removal) -> float:
    """The median channel's level in the band that is kept. Every octave has the same weight, as in the audit."""
    frequencies, top = _frequencies(signal), removal.top_hz or signal.band[1]
    kept = (frequencies >= min(max(signal.band[0], _LOWEST_HZ), top / 2)) & (frequencies <= top)
    density = 2 * np.square(cosines[..., kept], dtype=float).mean(axis=0) / signal.sfreq
    decibels = 10 * np.log10(np.maximum(density, np.finfo(np.float32).tiny))
    return float(np.median(np.average(decibels, axis=1, weights=1 / frequencies[kept])))
