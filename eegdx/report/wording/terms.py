"""Plain words for the names and codes in the tables. The CSV files keep the codes."""

from collections.abc import Iterable

from eegdx.core.words import capitalised
from eegdx.data.variables import variable_name
from eegdx.evaluation.codes import FIXED, FLIPPED, REFITTED, WIDENED
from eegdx.evaluation.metrics.table import metric_name

VARIABLES = {
    "recording_date": "the date in the file's header, or in its BIDS table of scans.",
    "n_channels": "how many channels the file holds, EEG or not.",
    "sfreq": "the file's samples per second, before any resampling.",
    "file_format": "such as EDF or BrainVision.",
    "mains_power": "how far the hum of the power line, at 50 or 60 Hz, stands above the frequencies beside it.",
    "header_equipment": "what the file says of its amplifier.",
    "header_prefilter": "what the file says of the filters that it was recorded with.",
    "channel_labels": "the exact set of channel names in the file.",
    "recorded_reference": "the reference electrode that the file names.",
    "rejected_share": "how much of the recording cleaning threw away.",
    "interpolated_channels": "how many missing or bad channels were filled in from their neighbours.",
    "overall_amplitude": "the size of the signal before cleaning, which follows the amplifier's gain too.",
    "rolloff_in_band": "how steeply power falls at the top of the analysed band, which a recording filter changes.",
    "rolloff_above_band": "how far power falls above the analysed band, which a recording filter changes.",
    "signal_faults": "whether electrodes are bridged, labels are misplaced, a steady rhythm interferes, or values are "
    "stored in coarse steps.",
    "muscle_activity": "the power from 30 to 45 Hz in the channels that have most of it, relative to that below.",
    "blink_rate": "how many blinks a minute are left in the signal at the forehead.",
    "signal_rank": "how many independent signals the channels hold. ICA, interpolation and bridges lower it.",
}
_TESTS = {
    REFITTED: "the model was trained again for every shuffle of the labels.",
    FIXED: "the labels were shuffled against the model's predictions, without training it again.",
    WIDENED: "the labels were shuffled against the model's predictions, without training it again. The variance of "
    "the shuffled metric was then doubled, since folds share training subjects.",
    FLIPPED: (
        "the predictions were kept, and each group's or person's contribution to the metric was given a random sign."
    ),
    "none possible": "no subjects with different labels are alike in the confound.",
    "none needed": "the confound is the same for everyone.",
}
_VERDICTS = {
    "passed": "the model predicts among subjects who are alike in the confound.",
    "passed_as_measured": (
        "it passed, but the variable is only one indicator of the recording set-up, which could differ in other ways."
    ),
    "not_shown": "there is no evidence that the model predicts beyond the confound. It may still do so.",
    "inseparable": "too few subjects with different labels are alike in the confound to judge by.",
    "constant": "the confound is the same for everyone.",
}
_MEANINGS = {"variable": VARIABLES, "confound": VARIABLES, "test": _TESTS, "verdict": _VERDICTS}
_HEADINGS = {"p_value": "p", "q_value": "q", "auc": "AUC", "null_mean": "mean when shuffled"}


def heading(column: str) -> str:
    return _HEADINGS.get(column, column.replace("_", " "))


def in_words(column: str, code: str) -> str:
    if column in ("variable", "confound"):
        return " + ".join(map(variable_name, code.split(" + ")))
    if column in ("metric", "within_metric"):
        return metric_name(code)
    return code.replace("_", " ") if column in ("verdict", "view", "family", "condition") else code


def meanings(column: str, codes: Iterable[str]) -> dict[str, str]:
    """For the notes under a table."""
    known = _MEANINGS.get(column, {})
    return {capitalised(in_words(column, code)): known[code] for code in codes if code in known}
