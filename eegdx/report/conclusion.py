"""The sentence that opens the terminal's summary and the report. It words `Results.outcome`."""

from collections.abc import Iterable

from eegdx.core.findings import Verdict
from eegdx.core.words import listed
from eegdx.data.layouts.rules.labels import is_control
from eegdx.data.target import Target
from eegdx.data.variables import MEASURED, variable_name
from eegdx.results.outcome import Fault
from eegdx.results.tables import Results

_NO_CONDITION = ("positive", "patient", "patients", "case", "cases")
_EVERYTHING = "both to beat chance and to predict beyond every confound"
_UNFINISHED = (
    "Do not rely on these intervals and verdicts: they are from an earlier version or an unfinished run, and the "
    "study's `fit` command brings them up to date."
)
_ONE_LABEL = "Everyone here has the same label, so this cannot show whether a model tells people apart."


def conclusion(results: Results) -> Verdict:
    outcome = results.outcome
    if outcome.kind == "unfinished":
        return Verdict(_UNFINISHED, "warning")
    if outcome.kind == "one_label":
        return Verdict(_ONE_LABEL, "warning" if outcome.guessing else "neutral")
    verdict = _evidence(results) if outcome.sound else _no_evidence(results)
    if not outcome.guessing:
        return verdict
    what = "values" if results.target.is_regression else "classes"
    guessing = f"The {what} predicted by {listed(outcome.guessing)} are not shown to beat a guess."
    return Verdict(f"{verdict.text} {guessing}", "warning")


def untested_verdicts(results: Results) -> list[Verdict]:
    """For the confounds, declared or flagged, that some model has not been tested against."""
    verdicts = []
    for name, models in results.untested.items():
        why = "flagged by the audit" if name in set(results.audit.flagged.variable) else "declared a confound"
        who = "no model has been" if len(models) == len(results.models) else f"{listed(models, 'or')} has not been"
        verdicts.append(Verdict(f"Untested: {variable_name(name)} was {why}, and {who} tested against it.", "warning"))
    return verdicts


def _evidence(results: Results) -> Verdict:
    outcome, claim = results.outcome, _claim(results)
    if outcome.kind == "mixed":
        (model, fault), *others = outcome.faults.items()
        shortfall = f"{model} is not shown {_shortfall(fault)}"
        if others:
            shortfall += f" ({len(others)} more also {'falls' if len(others) == 1 else 'fall'} short)"
        return Verdict(f"The evidence is mixed: {shortfall}, while {claim}.", "warning")
    if outcome.kind == "doubted":
        return Verdict(f"The evidence is mixed: a control for confounds gives a warning, while {claim}.", "warning")
    is_cleared = set(results.confound_tests.verdict) - {"constant"} == {"passed"}
    cohort = "simulated cohort" if results.simulated else "cohort"
    return Verdict(f"In this {cohort}, {claim}.", "good" if is_cleared else "neutral")


def _claim(results: Results) -> str:
    models, caveats = results.outcome.sound, results.models
    tests = results.confound_tests[results.confound_tests.model.isin(models)]
    passed = tests.confound[tests.verdict == "passed"].unique()
    signs = tests.confound[tests.verdict == "passed_as_measured"].unique()
    names = listed(f"{model} ({'; '.join(caveats[model])})" if caveats[model] else model for model in models)
    claim = f"{names} {'predicts' if len(models) == 1 else 'predict'} {results.target.spoken} better than chance"
    if len(passed):
        claim += f" and beyond {_named(passed)}"
    if len(signs):
        return f"{claim}, but a difference in the recording set-up ({_named(signs)}) is not ruled out"
    reason = "those named do not vary" if len(tests) else "the audit flagged none"
    return claim if len(passed) else f"{claim}, but no confound was tested, since {reason}"


def _no_evidence(results: Results) -> Verdict:
    target = results.target
    condition = target.classes[1] if _has_controls(target) else ""
    is_named = condition.casefold() not in _NO_CONDITION and target.class_name(condition) == condition
    claim = f"detects {condition}" if is_named else f"predicts {target.spoken}"
    degree = "not yet" if results.outcome.kind == "untested" else "no"
    return Verdict(f"These scores are {degree} evidence that EEG {claim}: {_why_not(results)}.", "warning")


def _why_not(results: Results) -> str:
    outcome = results.outcome
    none_is = "no model is" if len(results.models) > 1 else "the model is not"
    if outcome.kind == "chance":
        return f"{none_is} shown to beat chance"
    if outcome.kind == "inseparable":
        return f"{_difference(results)}, and this cohort cannot separate the two"
    if outcome.kind == "no_model":
        first, *others = dict.fromkeys(map(_shortfall, outcome.faults.values()))
        return f"{none_is} shown {_EVERYTHING if others else first}"
    if outcome.kind == "untested":
        who = "not every model" if set(outcome.confounds) & set(results.confound_tests.confound) else "no model"
        return f"{who} has been tested against {_named(outcome.confounds, 'or')}"
    return f"allowing for their number, no model is shown {_EVERYTHING}"


def _shortfall(fault: Fault) -> str:
    """Completes "The model is not shown ..."."""
    if fault.test == "chance":
        return "to beat chance"
    if fault.test == "search":
        return _EVERYTHING
    if fault.test == "together":
        return f"to predict beyond {_named(fault.confounds)} together"
    beyond = f"beyond {_named(fault.confounds, 'or')}"
    if len(fault.classes) == 1:
        return f"to predict the class {fault.classes[0]} {beyond}"
    return f"to predict every class {beyond}" if fault.classes else f"to predict {beyond}"


def _difference(results: Results) -> str:
    outcome, target = results.outcome, results.target
    if outcome.weakest_class is not None:
        groups = f"the class {outcome.weakest_class} and the others"
    elif target.is_regression:
        groups = f"subjects with high and low {target.spoken}"
    else:
        groups = "patients and controls" if _has_controls(target) else "the two classes"
    [confound] = outcome.confounds
    if confound not in set(results.audit.flagged.variable):
        return f"{groups} are seldom alike in {variable_name(confound)}"
    return f"{groups} {MEASURED.get(confound, f'differ in {variable_name(confound)}')}"


def _has_controls(target: Target) -> bool:
    return target.is_binary and is_control(target.classes[0])


def _named(confounds: Iterable[str], conjunction: str = "and") -> str:
    return listed(map(variable_name, confounds), conjunction)
