"""The methods paragraph, written from the settings that a study ran with."""

import platform
from importlib.metadata import distributions

from eegdx.core.version import __version__
from eegdx.data.cleaning import Cleaning
from eegdx.data.dataset import Dataset
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.evaluation.splits import SplitSettings
from eegdx.study.config import Config


def methods_paragraph(config: Config, data: Dataset, simulated: bool) -> str:
    target, signal = data.target, data.signal
    outcome = f"the value of {target.name}" if target.is_regression else f"{target.name} ({', '.join(target.classes)})"
    conditions = " and ".join(name.replace("_", " ") for name in signal.conditions if name)
    sentences = [
        f"We predicted {outcome} from {signal.n_chans}-channel EEG{f' ({conditions})' if conditions else ''} "
        f"of {len(data)} {'simulated ' if simulated else ''}subjects.",
        *_cleaning(config.cleaning, signal),
        "Recordings with the same signal under two subjects were counted once, or excluded if their labels differed.",
        _splits(config.split),
        *(
            f"The model “{name}” was {learner.in_words(config.trainer_arguments)}."
            for name, learner in config.learners().items()
        ),
        "Everything learned from data was fitted without the test subjects.",
        _scores(config.split, target),
    ]
    return " ".join(sentences)


def software_versions() -> dict[str, str]:
    names = ("numpy", "scipy", "mne", "scikit-learn", "xgboost", "xgboost-cpu", "torch", "lightning", "braindecode")
    versions = {name: found.version for name in names for found in distributions(name=name)}
    return {"eegdx": __version__, "Python": platform.python_version(), **versions}


def _cleaning(cleaning: Cleaning, signal: SignalInfo) -> list[str]:
    kind = "FIR" if cleaning.filter == "fir" else "fourth-order Butterworth"
    notch = f", notch-filtered at {' and '.join(f'{f:g}' for f in cleaning.notch)} Hz" if cleaning.notch else ""
    reference = "set to the average reference" if signal.reference == "average" else "left on their recorded reference"
    mended = "missing and bad channels were interpolated with splines"
    if signal.is_bipolar:
        reference, mended = "kept as bipolar pairs", "recordings with a missing or bad pair were excluded"
    sentences = [
        f"Signals were band-pass filtered from {signal.band[0]:g} to {signal.band[1]:g} Hz (zero-phase {kind}){notch}, "
        f"sampled at {signal.sfreq:g} Hz and {reference}; {mended}."
    ]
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
    step = f", one every {cleaning.step_seconds:g} s," if cleaning.step_seconds else ""
    return [
        *sentences,
        f"Epochs of {cleaning.epoch_seconds:g} s{step} were rejected for {' or '.join([*tests, 'a flat channel'])} "
        f"or clipping, and recordings with fewer than {cleaning.min_epochs} clean epochs were excluded.",
    ]


def _scores(split: SplitSettings, target: Target) -> str:
    widened = "widened for small samples" if split.scheme == "locked" else "widened for overlapping training sets"
    if target.is_regression:
        return (
            "Scores were pooled over test subjects. The 95% intervals were computed for log(1 − R²), log MAE and "
            f"Fisher's z from a bootstrap of subjects, and {widened}."
        )
    pooled = "AUC was averaged over folds, and other scores" if split.scheme == "kfold" else "Scores"
    return (
        f"{pooled} were pooled over test subjects. The 95% intervals are Newcombe's for AUC and Wilson's for "
        f"proportions, {widened}. Probabilities were judged with the classes weighted equally."
    )


def _splits(split: SplitSettings) -> str:
    scheme = {
        "kfold": f"stratified {split.folds}-fold cross-validation over subjects",
        "loso": "leave-one-subject-out cross-validation, with training sets kept in the same balance",
        "locked": f"a locked test set of {split.test_fraction:.0%} of the subjects, drawn with stratification",
    }[split.scheme]
    return f"Models were evaluated by {scheme}{f', repeated {split.repeats} times' if split.repeats > 1 else ''}."
