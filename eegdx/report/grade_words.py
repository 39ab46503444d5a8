"""Puts a conclusion into words. It decides nothing."""

from collections.abc import Iterable

from eegdx.core.words import capitalised, counted, listed, p_text
from eegdx.data.variables import variable_name
from eegdx.evaluation.grading.conclusion import Conclusion, Finding, Grade, NextStep, Transfer

TITLES: dict[Grade, str] = {
    "not_shown": "Not shown",
    "confounded": "Confounded",
    "doubtful": "Doubtful",
    "partial": "Partial",
    "supported": "Supported",
    "replicated": "Replicated",
    "not_replicated": "Not replicated",
}
_SCORES = {"auc": "AUC", "r2": "R²"}


def text(conclusion: Conclusion) -> str:
    """The whole conclusion: its grade, the reason, any remarks and the next step."""
    sentences = [f"{TITLES[conclusion.grade]}.", reason(conclusion), *remarks(conclusion)]
    return " ".join([*sentences, f"Next step: {next_step(conclusion)}"])


def reason(conclusion: Conclusion) -> str:
    """Why the grade is what it is."""
    model = f"The model {conclusion.model}"
    if conclusion.transfer is not None:
        return f"{model} {_in_another_lab(conclusion, conclusion.transfer)}."
    if conclusion.home_grade in (None, conclusion.grade):
        return f"{model} {_outcome(conclusion)}."
    return f"In its own cohort, the model {conclusion.model} {_outcome(conclusion)}. {_elsewhere(conclusion)}"


def remarks(conclusion: Conclusion) -> list[str]:
    """What a reader should know besides the reason."""
    sentences = [*_on_signs(conclusion), *_on_sites(conclusion), *_on_covariates(conclusion)]
    if conclusion.absent_classes:
        sentences.append(f"This cohort has nobody of the class {listed(conclusion.absent_classes, 'or')}.")
    if conclusion.home_grade == conclusion.grade:
        sentences.append(_elsewhere(conclusion))
    return sentences


def next_step(conclusion: Conclusion) -> str:
    step, names = conclusion.next_step, _variables(conclusion.next_step.names)
    match step.action:
        case "recruit":
            return (
                f"Recruit about {step.people:,} more people{_whom(conclusion.deciding)}, which gives 80% power if the "
                "effect is as large as it seems here."
            )
        case "rethink" if conclusion.grade == "partial":
            return "Report only the part that holds. This cohort has no trace of the rest to plan a larger one by."
        case "rethink":
            return "Choose another measure or question, and test it in new people. This cohort has no trace to follow."
        case "widen":
            return f"Add people who differ in {conclusion.target.spoken}."
        case "match":
            return _matching(step)
        case "record_alike":
            return f"Record new people of every kind in turn, with one set-up, so that they are alike in {names}."
        case "recruit_unexposed":
            return f"Recruit patients whose {names} is 0."
        case "fill_in":
            return f"Fill in {names} for the {counted(step.people or 0, 'row')} without a value."
        case "add_sites":
            return f"Add at least {counted(step.sites or 1, 'site')}, since each site counts as one observation."
        case "inspect_site":
            return f"Find out how the site {step.names[0]} differs in its set-up or its people, and test there again."
        case "test_elsewhere":
            return f"Test the model with `eegdx evaluate` on at least {step.people} people from another lab."
        case "train_across_labs":
            return "Compare the labs' people and set-ups. Then train on several labs, and test in one that is left out."
        case "calibrate":
            return "Before scoring people in a lab, calibrate the model on its healthy people, and test it there."


def _outcome(conclusion: Conclusion) -> str:
    """Completes "The model ..."."""
    deciding, target = conclusion.deciding, conclusion.target.spoken
    names, beats_chance = _variables(deciding.names), f"predicts {target} better than chance"
    if deciding.passed:
        return f"{_claim(conclusion)}{_p(deciding)}{_parts_shown(conclusion)}"
    match deciding.test:
        case "chance" if deciding.p_value is None:
            return f"cannot be tested against chance, since everyone here has the same {target}"
        case "chance":
            return f"is not shown to predict {target} better than chance{_p(deciding)}"
        case "separable":
            return f"{beats_chance}, but this cohort cannot tell {target} from {names}"
        case "covariates":
            return f"{beats_chance}, but is not shown to do so beyond {names}{_p(deciding)}"
        case "setup":
            return f"{_claim(conclusion)}, but {_uncleared(conclusion)}"
        case _:
            failed = [_part_missed(conclusion, each) for each in conclusion.findings if not each.passed]
            return f"{_claim(conclusion)}{_parts_shown(conclusion)}, but {listed(failed)}"


def _claim(conclusion: Conclusion) -> str:
    claim = f"predicts {conclusion.target.spoken} better than chance"
    if conclusion.adjustment.names:
        return f"{claim} and beyond {_variables(conclusion.adjustment.names)}"
    return claim


def _parts_shown(conclusion: Conclusion) -> str:
    held = [finding for finding in conclusion.findings if finding.passed]
    words = {"within_diagnoses": "within diagnoses", "within_people": "within people", "across_sites": "across sites"}
    parts = [words[finding.test] for finding in held if finding.test in words]
    pairs = [_pair(conclusion, finding, "against") for finding in held if finding.test == "pair"]
    if any(finding.test == "pair" and not finding.passed for finding in conclusion.findings):
        parts += [f"for {pair}" for pair in pairs]
    elif pairs:
        parts.append("for every pair of classes")
    return f". That holds {listed(parts)}" if parts else ""


def _part_missed(conclusion: Conclusion, finding: Finding) -> str:
    match finding.test:
        case "pair":
            claim = f"it is not shown to tell {_pair(conclusion, finding, 'from')}"
        case "within_diagnoses":
            claim = f"it is not shown to do so among people of the same {_variables(finding.names)}"
        case "within_people":
            claim = "it is not shown to follow the change within a person"
        case "across_sites":
            claim = f"with {counted(len(finding.names), 'site')} it is not shown to hold across sites"
        case _:
            claim = f"at the site {finding.names[0]} it does worse than elsewhere, and is not shown to work"
    return claim + _p(finding)


def _uncleared(conclusion: Conclusion) -> str:
    sign = f"{conclusion.target.spoken} also goes with {_variables(conclusion.signs)}, which can come from the set-up"
    if conclusion.deciding.p_value is None:
        return f"{sign}, and the model cannot be tested {_removed(conclusion)}"
    return f"{sign}, and the effect is not shown to survive {_removed(conclusion)}{_p(conclusion.deciding)}"


def _removed(conclusion: Conclusion) -> str:
    removal = conclusion.removal
    if removal is None or removal.top_hz is None:
        return "with the gain removed"
    words = f"below {removal.top_hz:g} Hz with the gain removed"
    return f"{words}, and beyond {_variables(removal.adjusted)} as measured" if removal.adjusted else words


def _in_another_lab(conclusion: Conclusion, transfer: Transfer) -> str:
    outcome = _outcome(conclusion)
    if transfer.value is None:
        return outcome
    score = f"Its {_SCORES.get(transfer.metric, transfer.metric)} in this cohort is {transfer.value:.2f}"
    if transfer.low is not None and transfer.high is not None:
        score += f" (95% interval {transfer.low:.2f} to {transfer.high:.2f})"
    if transfer.home is not None:
        score += f", against {transfer.home:.2f} in its own study"
    return f"{outcome}. {score}"


def _elsewhere(conclusion: Conclusion) -> str:
    verbs = {
        "replicated": "is replicated",
        "not_replicated": "is not replicated",
        "confounded": "is confounded",
        "not_shown": "is not shown",
    }
    results = [f"{verbs[each.grade]} in the cohort {each.name}" for each in conclusion.evaluations]
    return f"Elsewhere, the result {listed(results)}."


def _on_signs(conclusion: Conclusion) -> list[str]:
    if not conclusion.signs or conclusion.deciding.test == "setup":
        return []
    sign = f"{capitalised(conclusion.target.spoken)} also goes with {_variables(conclusion.signs)}"
    for finding in conclusion.findings:
        if finding.test == "setup":
            return [f"{sign}, but the effect survives {_removed(conclusion)}{_p(finding)}."]
    return [f"{sign}, which can come from the set-up or from physiology."]


def _on_sites(conclusion: Conclusion) -> list[str]:
    sites = [finding for finding in conclusion.findings if finding.test == "site"]
    if not sites or conclusion.deciding.test == "chance":
        return []
    worst = min(sites, key=lambda finding: finding.score or 0.0)
    metric = "a correlation" if conclusion.target.is_regression else "an AUC"
    return [f"The worst site is {worst.names[0]}, with {metric} of {worst.score:.2f} in {worst.people} people."]


def _on_covariates(conclusion: Conclusion) -> list[str]:
    adjustment, sentences = conclusion.adjustment, []
    if conclusion.deciding.test in ("chance", "separable"):
        return []
    if not adjustment.names:
        sentences.append("No covariate was adjusted for, since the table gives no age, sex or site that varies.")
    if adjustment.zero_if_blank:
        sentences.append(
            f"{capitalised(_variables(adjustment.zero_if_blank))} counts as 0 in those groups that lack it, which "
            "assumes that its effect fades smoothly towards 0."
        )
    if adjustment.left_out:
        lacking = _variables(adjustment.incomplete, "or")
        sentences.append(f"The adjusted tests leave out {counted(adjustment.left_out, 'row')} without {lacking}.")
    if adjustment.mostly_unknown:
        lacking = _variables(adjustment.mostly_unknown)
        sentences.append(f"Most rows lack {lacking}, and so the adjustment for that is incomplete.")
    return sentences


def _matching(step: NextStep) -> str:
    name = _variables(step.names)
    if step.group is None:
        return f"Recruit people who are alike in {name}, and who differ in the target."
    value = step.category if step.category is not None else f"about {step.span[0]:g} to {step.span[1]:g}"
    return f"Recruit {step.people} more of the class {step.group} whose {name} is {value}."


def _whom(deciding: Finding) -> str:
    if deciding.test == "pair":
        return f" of the classes {listed(deciding.names)}"
    return " with repeated visits" if deciding.test == "within_people" else ""


def _pair(conclusion: Conclusion, finding: Finding, preposition: str) -> str:
    first, second = map(conclusion.target.class_name, finding.names)
    return f"{second} {preposition} {first}"


def _p(finding: Finding) -> str:
    return "" if finding.p_value is None else f" ({p_text(finding.p_value)})"


def _variables(names: Iterable[str], conjunction: str = "and") -> str:
    spoken = [variable_name(name) for name in names]
    return listed(spoken, conjunction) if spoken else ""
