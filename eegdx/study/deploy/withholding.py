"""Which newcomers a model can judge. Each check gives a table with a `status` and a `reason` for every subject."""

import pandas as pd

from eegdx.core.progress import log
from eegdx.data.layouts.rules.observations import recorded_conditions
from eegdx.screening.familiarity import OWN_SHARE, are_many
from eegdx.study.deploy.admission import OTHER_SETUP, Admitted
from eegdx.study.deploy.external_cohort import could_be_same_condition
from eegdx.study.deploy.newcomers import Newcomers

WITHHELD = (OTHER_SETUP, "unfamiliar", "other_condition", "unchecked", "bad_covariate")
FAILED = "failed"


def check_recordings(admitted: Admitted, newcomers: Newcomers, force: bool) -> pd.DataFrame:
    """The checks that hold for all models."""
    checks = admitted.checks.copy()
    for subject, reason in other_conditions(newcomers).items():
        checks.loc[subject, ["status", "reason"]] = ["other_condition", reason]
    _warn_of_withheld(checks, force)
    return _with_suspicion(checks)


def other_conditions(newcomers: Newcomers) -> dict[str, str]:
    """Those whose file states another condition than the study's, each with the reason."""
    reasons = {}
    for recording in newcomers.sources:
        stated, known = recording.stated_condition, recording.condition
        if not stated or recording.owner not in newcomers.cleaned:
            continue
        if not any(could_be_same_condition(stated, name) for name in recorded_conditions([known])):
            reasons[recording.owner] = f"The file is of the condition {stated}, and the study knows only {known}."
    return reasons


def with_covariate_faults(checks: pd.DataFrame, faults: pd.Series, model: str, force: bool) -> pd.DataFrame:
    """Withhold those whose covariates this model cannot use. A recording that is withheld anyway keeps its status."""
    has_fault = faults != ""
    if not has_fault.any():
        return checks
    text = "%s: %d of %d have a covariate that it cannot use; `reason` says which. %s."
    log.warning(text, model, has_fault.sum(), len(checks), _outcome(force))
    status = checks.status.mask(has_fault & (checks.status == "ok"), "bad_covariate")
    return checks.assign(status=status, reason=(faults + " " + checks.reason).str.strip())


def _warn_of_withheld(checks: pd.DataFrame, force: bool) -> None:
    withheld = checks.status.isin(WITHHELD).sum()
    if withheld:
        log.warning("%d of %d cannot be judged; `reason` says why. %s.", withheld, len(checks), _outcome(force))
    for status in ("unchecked", OTHER_SETUP):
        reasons = checks.reason[checks.status == status]
        if len(reasons):
            log.warning("%s", reasons.iloc[0])


def _with_suspicion(checks: pd.DataFrame) -> pd.DataFrame:
    """If very many are unfamiliar, mark those that passed as suspect."""
    has_passed = checks.status == "ok"
    unfamiliar = int((checks.status == "unfamiliar").sum())
    checked = unfamiliar + int(has_passed.sum())
    if not (has_passed.any() and are_many(unfamiliar, checked)):
        return checks
    doubt = (
        f"{unfamiliar} of the {checked} checked in this call are unfamiliar, where about {OWN_SHARE:.0%} of "
        "recordings like the study's would be. The rest are suspect too, if they come from the same place."
    )
    log.warning("%s", doubt)
    return checks.assign(reason=checks.reason.mask(has_passed, doubt))


def _outcome(force: bool) -> str:
    return "Their predictions are forced, and may mean nothing" if force else "They get no prediction without --force"
