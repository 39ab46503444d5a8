"""The rules that turn findings into a grade."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from eegdx.data.dataset import Dataset
from eegdx.data.variables import ALSO_PHYSIOLOGY
from eegdx.evaluation.grading.conclusion import (
    PARTS,
    Adjustment,
    Conclusion,
    Elsewhere,
    Finding,
    Grade,
    NextStep,
    Removal,
    Test,
    Transfer,
)
from eegdx.evaluation.grading.covariates import adjusted_names, covariate, signal_signs
from eegdx.evaluation.grading.evidence import Evidence
from eegdx.evaluation.grading.next_steps import next_step
from eegdx.evaluation.predictions import Predictions

WithoutSetup = Callable[[Removal], Predictions | None]
"""The model's pooled predictions from signals with the set-up removed, or None if it cannot work on them."""

_IF_FAILED: dict[Test, Grade] = {
    "chance": "not_shown",
    "separable": "confounded",
    "covariates": "confounded",
    "setup": "doubtful",
    **dict.fromkeys(PARTS, "partial"),
}
_SAFE_TOP_HZ = 20.0
"""Amplifiers' low-pass filters and mains notches leave the spectrum alone below this, and muscle adds little."""
_BELOW_ROLLOFF = 0.55
"""The share of the band's upper edge at which the audit starts to measure the roll-off."""


def grade_study(
    model: str,
    predictions: Predictions,
    data: Dataset,
    declared: Sequence[str],
    flagged: Sequence[str],
    without_setup: WithoutSetup,
) -> Conclusion:
    """Grade a model's pooled out-of-fold predictions.

    `declared` are the user's confounds, and `flagged` the audit's. `without_setup` is called at most once, and only if
    the grade depends on it.
    """
    evidence = _evidence(predictions, data, declared, flagged)
    findings, parts = _main_findings(evidence), evidence.parts()
    signs, removal = signal_signs(data, flagged), None
    is_sound = all(finding.passed for finding in findings)
    if is_sound:
        # The audit corrects for its many tests, and so misses differences that are enough for a model.
        unflagged = [name for name in signal_signs(data, data.covariates) if name not in signs]
        signs = sorted([*signs, *(name for name in unflagged if evidence.rests_on(covariate(data, name)))])
    if is_sound and signs:
        removal = _removal(signs, data)
        cleared, parts = _put_to_test(signs, removal, without_setup(removal), evidence, parts)
        findings.append(cleared)
    conclusion = _concluded(model, evidence, [*findings, *parts], signs)
    return replace(conclusion, removal=removal)


def grade_evaluation(
    model: str,
    predictions: Predictions,
    data: Dataset,
    declared: Sequence[str],
    flagged: Sequence[str],
    transfer: Transfer,
) -> Conclusion:
    """Grade a fixed model on another lab's cohort. `data` has the study's target, of whose classes it may lack some.

    A sign in the signals does not lower the grade: the model was not fitted to this lab's equipment.
    """
    evidence = _evidence(replace(predictions, folds=None), data, declared, flagged)
    conclusion = _concluded(
        model, evidence, [*_main_findings(evidence), *evidence.parts()], signal_signs(data, flagged)
    )
    present = set(data.labels)
    absent = tuple(name for number, name in enumerate(data.target.classes) if number not in present)
    conclusion = replace(conclusion, transfer=transfer, absent_classes=absent)
    if conclusion.grade == "supported":
        return replace(conclusion, grade="replicated", next_step=NextStep(action="calibrate"))
    if conclusion.grade == "partial":
        return replace(conclusion, grade="not_shown")
    if len(present) < 2:
        return replace(conclusion, next_step=NextStep(action="widen"))
    if conclusion.grade == "not_shown" and _falls_short(transfer):
        return replace(conclusion, grade="not_replicated", next_step=NextStep(action="train_across_labs"))
    return conclusion


def with_possible_overlap(evaluation: Conclusion) -> Conclusion:
    """For a cohort that may hold people who trained the model. They can only flatter it, so a failure stands."""
    evaluation = replace(evaluation, may_overlap=True)
    if evaluation.grade != "replicated":
        return evaluation
    return replace(evaluation, grade="not_shown", next_step=NextStep(action="exclude_overlap"))


def with_evaluations(study: Conclusion, evaluations: Mapping[str, Conclusion]) -> Conclusion:
    """A study's conclusion once it takes in the evaluations of its model, by name.

    No other lab can mend a study that shows nothing itself, or only a part.
    """
    if study.home_grade is not None:
        raise ValueError("This conclusion already takes in evaluations. Start from the one that grade_study gave.")
    relevant = {name: each for name, each in sorted(evaluations.items()) if each.model == study.model}
    if not relevant:
        return study
    listed = tuple(Elsewhere(name=name, grade=each.grade) for name, each in relevant.items())
    study = replace(study, home_grade=study.grade, evaluations=listed)
    if study.grade in ("not_shown", "confounded"):
        return study
    replications = [each for each in relevant.values() if each.grade == "replicated"]
    if any(each.grade == "not_replicated" for each in relevant.values()):
        grade: Grade = "partial" if replications else "not_replicated"
        return replace(study, grade=grade, next_step=NextStep(action="train_across_labs"))
    is_whole = all(finding.passed for finding in study.findings if finding.test in PARTS)
    if is_whole and any(not each.absent_classes for each in replications):
        return replace(study, grade="replicated", next_step=NextStep(action="calibrate"))
    return study


def _evidence(predictions: Predictions, data: Dataset, declared: Sequence[str], flagged: Sequence[str]) -> Evidence:
    return Evidence(predictions, data, [covariate(data, name) for name in adjusted_names(data, declared, flagged)])


def _main_findings(evidence: Evidence) -> list[Finding]:
    names = [each.name for each in evidence.covariates]
    return [evidence.chance(), *evidence.inseparable(), evidence.any_contrast("covariates", names)]


def _removal(signs: Sequence[str], data: Dataset) -> Removal:
    if list(signs) == ["overall_amplitude"]:
        return Removal()
    adjusted = tuple(name for name in signs if name not in ALSO_PHYSIOLOGY)
    return Removal(top_hz=min(_SAFE_TOP_HZ, _BELOW_ROLLOFF * data.signal.band[1]), adjusted=adjusted)


def _put_to_test(
    signs: Sequence[str],
    removal: Removal,
    predictions: Predictions | None,
    evidence: Evidence,
    parts: Sequence[Finding],
) -> tuple[Finding, list[Finding]]:
    """Whether the effect survives without the set-up, and the parts of the claim, each of which must survive too."""
    if predictions is None:
        return Finding(test="setup", passed=False, names=tuple(signs)), list(parts)
    data = evidence.data
    measured = [covariate(data, name) for name in removal.adjusted]
    without = Evidence(predictions, data, [*evidence.covariates, *measured])
    lost = {(part.test, part.names): part for part in without.parts() if not part.passed}
    weakest = []
    for part in parts:
        # A site keeps the metric of the model itself, since that is shown beside the pooled one.
        can_be_lost = part.passed and part.test != "site"
        weakest.append(lost.get((part.test, part.names), part) if can_be_lost else part)
    return without.any_contrast("setup", signs), weakest


def _concluded(model: str, evidence: Evidence, findings: Sequence[Finding], signs: Sequence[str]) -> Conclusion:
    failed = [finding for finding in findings if not finding.passed]
    deciding = failed[0] if failed else next(finding for finding in findings if finding.test == "covariates")
    adjustment = _adjustment(evidence)
    sites = [finding for finding in findings if finding.test == "site"]
    return Conclusion(
        grade=_IF_FAILED[deciding.test] if failed else "supported",
        model=model,
        target=evidence.data.target,
        findings=tuple(findings),
        deciding=deciding,
        next_step=next_step(deciding, evidence, adjustment),
        adjustment=adjustment,
        signs=tuple(signs),
        worst_site=min(sites, key=lambda finding: finding.score or 0.0, default=None),
    )


def _adjustment(evidence: Evidence) -> Adjustment:
    covariates = evidence.covariates
    with_blanks = [each for each in covariates if each.values.isna().any() and each.name not in evidence.data.signs]
    return Adjustment(
        names=tuple(each.name for each in covariates),
        zero_if_blank=tuple(each.name for each in covariates if each.kind == "dose"),
        mostly_unknown=tuple(each.name for each in with_blanks if not each.must_be_known),
        incomplete=tuple(each.name for each in with_blanks if each.must_be_known),
        left_out=int((~evidence.complete).sum()),
    )


def _falls_short(transfer: Transfer) -> bool:
    return transfer.high is not None and transfer.home is not None and transfer.high < transfer.home
