"""The methods paragraph, written from the settings that a study ran with."""

import platform
from collections.abc import Sequence
from importlib.metadata import distributions

from eegdx.core.version import __version__
from eegdx.data.cleaning import Cleaning
from eegdx.data.cohort import Recording
from eegdx.data.dataset import Dataset
from eegdx.data.store import SignalInfo
from eegdx.evaluation.splits import Fold, SplitSettings
from eegdx.learning.protocols import AveragesModels, corrections_of
from eegdx.study.config import Config
from eegdx.study.pretraining.starts import start_sentences


def methods_paragraph(
    config: Config,
    data: Dataset,
    simulated: bool,
    folds: Sequence[Fold] = (),
    sources: Sequence[Recording] = (),
    review: Sequence[str] = (),
) -> str:
    """`review` holds the sentences on a review by eye, if there was one."""
    target, signal = data.target, data.signal
    outcome = (
        f"the value of {target.spoken}" if target.is_regression else f"{target.spoken} ({', '.join(target.classes)})"
    )
    used = [source for source in sources if source.owner in data.recordings]
    unstated = sum(source.is_condition_assumed for source in used)
    conditions = "" if unstated else " and ".join(name.replace("_", " ") for name in signal.conditions if name)
    recordings = [
        f"We predicted {outcome} from {signal.n_chans}-channel EEG{f' ({conditions})' if conditions else ''} "
        f"of {data.grouping.people(data.subjects).nunique()} {'simulated ' if simulated else ''}subjects.",
        *_unstated_conditions(unstated, len(used), signal),
        *_cleaning(config.cleaning, signal),
        "Recordings with the same signal under two subjects were counted once, or excluded if their labels differed.",
        *review,
    ]
    models = [
        f"Models were evaluated by {config.split.in_words(data.grouping)}.",
        *_grouping(config, data, folds),
        *_models(config, data),
        "Everything learned from data was fitted without the test subjects.",
        _scores(config.split, data, folds),
    ]
    return "\n".join(map(" ".join, (recordings, models)))


def software_versions() -> dict[str, str]:
    names = ("numpy", "scipy", "mne", "scikit-learn", "xgboost", "xgboost-cpu", "torch", "lightning", "braindecode")
    versions = {name: found.version for name in names for found in distributions(name=name)}
    return {"eegdx": __version__, "Python": platform.python_version(), **versions}


def _unstated_conditions(unstated: int, recordings: int, signal: SignalInfo) -> list[str]:
    if not unstated:
        return []
    if unstated == recordings:
        return ["The cohort did not state the condition in which the recordings were made."]
    condition = signal.conditions[0].replace("_", " ")
    stated = f"{recordings - unstated} of {recordings} recordings"
    return [f"The condition was stated as {condition} for {stated}, and not stated for the rest."]


def _cleaning(cleaning: Cleaning, signal: SignalInfo) -> list[str]:
    kind = "FIR" if cleaning.filter == "fir" else "fourth-order Butterworth"
    notch = f", notch-filtered at {' and '.join(f'{f:g}' for f in cleaning.notch)} Hz" if cleaning.notch else ""
    reference = "set to the average reference" if signal.reference == "average" else "left on their recorded reference"
    mended = "missing and bad channels were interpolated with splines"
    if signal.is_bipolar:
        reference, mended = "kept as bipolar pairs", "recordings with a missing or bad pair were excluded"
    passed = f"band-pass filtered from {signal.band[0]:g} to {signal.band[1]:g} Hz (zero-phase {kind})"
    if not cleaning.filter:
        passed = "used without a further band-pass filter"
    sentences = [f"Signals were {passed}{notch}, sampled at {signal.sfreq:g} Hz and {reference}; {mended}."]
    if (ica := cleaning.ica) and not signal.is_bipolar:
        sentences.append(
            f"Of up to {ica.n_components} independent components ({ica.method.capitalize()}), those that ICLabel rated "
            f"as artefacts with a probability above {ica.threshold:g} were removed."
        )
    limits = {
        "amplitude": "an amplitude above {:g} µV",
        "peak_to_peak": "a range above {:g} µV",
        "variance_z": "a variance z-score above {:g}",
        "robust_z": "a robust z-score of energy or range above {:g}",
    }
    tests = [text.format(limit) for name, text in limits.items() if (limit := getattr(cleaning.rejection, name))]
    sentences.append(
        f"{_epochs(cleaning, signal)} were rejected for {' or '.join([*tests, 'a flat channel'])} "
        f"or clipping, and recordings with fewer than {cleaning.min_epochs} clean epochs were excluded."
    )
    if cleaning.max_epochs:
        sentences.append(f"Of each recording, at most the first {cleaning.max_epochs} clean epochs were used.")
    return sentences


def _epochs(cleaning: Cleaning, signal: SignalInfo) -> str:
    if not signal.is_evoked:
        step = f", one every {cleaning.step_seconds:g} s," if cleaning.step_seconds else ""
        return f"Epochs of {cleaning.epoch_seconds:g} s{step}"
    first, last = 1000 * signal.times[[0, -1]]
    epochs = f"Epochs from {first:.0f} to {last:.0f} ms around each event"
    if not signal.baseline:
        return epochs
    start, stop = signal.baseline
    return f"{epochs}, less their mean from {1000 * start:.0f} to {1000 * stop:.0f} ms,"


def _models(config: Config, data: Dataset) -> list[str]:
    sentences = []
    for name, learner in config.learners().items():
        sentences.append(f"The model “{name}” was {learner.in_words(config.trainer_arguments)}.")
        if not isinstance(learner, AveragesModels):  # An ensemble's members are described under their own names.
            sentences += [*start_sentences(learner), *corrections_of(learner, data)]
    return sentences


def _scores(split: SplitSettings, data: Dataset, folds: Sequence[Fold]) -> str:
    single = split.count(len(data), data.grouping) == 1
    widened = "widened for small samples" if single else "widened for overlapping training sets"
    if data.target.is_regression:
        return (
            "Metrics were pooled over test subjects. The 95% intervals were computed for log(1 − R²), log MAE and "
            f"Fisher's z from a bootstrap of subjects, and {widened}."
        )
    labels = data.labels.to_dict()
    complete = [len({labels[subject] for subject in fold.test}) == len(data.target.classes) for fold in folds]
    if not single and all(complete):
        pooled = "AUC was averaged over folds, and other metrics"
    elif not single and data.grouping.by_site:
        pooled = "AUC was averaged over the folds that tested a class and at least one other, and other metrics"
    else:
        pooled = "Metrics"
    return (
        f"{pooled} were pooled over test subjects. The 95% intervals are score intervals, with Wilson's variance for "
        f"proportions and Newcombe's for AUC, {widened}. That of AUC was corrected for its skew near 1. "
        "Probabilities were judged with the classes weighted equally."
    )


def _grouping(config: Config, data: Dataset, folds: Sequence[Fold]) -> list[str]:
    sentences, group, kind = [], config.split.group, config.data.label_per
    if kind != "subject":
        sentences.append(
            f"Each of {len(data)} {kind}s had its own label and prediction. A subject's {kind}s stayed on one side of "
            "every split, counted as one observation in intervals, and were permuted together."
        )
    if group:
        unit = (
            f"Labels were permuted within each {group}, and the intervals hold for new subjects of the same ones."
            if data.grouping.by_site
            else f"Each {group} counted as one observation in intervals, and its labels were permuted together."
        )
        sentences.append(f"No {group} was divided between training, validation and test subjects. {unit}")
    if group and config.split.validation_fraction and (count := sum(not fold.validation for fold in folds)):
        sentences.append(f"In {count} of {len(folds)} folds, no {group} could be spared for early stopping.")
    return sentences
