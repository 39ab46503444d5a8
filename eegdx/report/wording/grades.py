"""Puts a conclusion into words. It decides nothing."""

from collections.abc import Iterable
from dataclasses import replace

from eegdx.core.findings import Verdict
from eegdx.core.small_cells import WITHHELD
from eegdx.core.words import capitalised, counted, listed, p_text
from eegdx.data.variables import role_of, variable_name
from eegdx.evaluation.grading.conclusion import FAVOURABLE, Conclusion, Finding, Grade, NextStep, Transfer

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
_NO_COVARIATE = "No covariate was adjusted for, since the table gives no age, sex or site that varies."
_SWEEPS = {
    "apart": (
        "This is one trial of a sweep. Its result stands only if the trial was chosen by its validation metric, and "
        "not by its test metric."
    ),
    "overlapping": (
        "This is one trial of a sweep, and the subjects whose results rank the trials in one fold are tested in "
        "another. So the best trial's result may be too favourable, until it holds in another cohort."
    ),
}
_NO_DIAGNOSES = (
    "The table has no column of diagnoses that varies among these people. If they include both patients and controls, "
    "the model may only be detecting who is ill. Add a column named diagnosis to test that."
)


def text(conclusion: Conclusion) -> str:
    """The whole conclusion: its grade, the reason, any remarks and the next step."""
    return " ".join(parts(conclusion))


def parts(conclusion: Conclusion) -> tuple[str, str, str]:
    body = " ".join([reason(conclusion), *remarks(conclusion)])
    return f"{TITLES[conclusion.grade]}.", body, f"Next step: {next_step(conclusion)}"


def briefly(conclusion: Conclusion) -> str:
    return f"{TITLES[conclusion.grade]}. {reason(conclusion)}"


def at_home(conclusion: Conclusion) -> str:
    """A study's grade and reason without its evaluations."""
    return briefly(replace(conclusion, grade=conclusion.home_grade or conclusion.grade, home_grade=None))


def adjusted_verdict(conclusion: Conclusion) -> Verdict:
    """The test against all covariates together, which is the one that the grade rests on."""
    [finding] = [finding for finding in conclusion.findings if finding.test == "covariates"]
    names = conclusion.adjustment.names
    if not names:
        return Verdict(f"{_NO_COVARIATE} To adjust for a column, name it in --data.confounds.")
    if conclusion.deciding.test == "separable":
        inseparable = _variables(conclusion.deciding.names)
        return Verdict(f"This cohort cannot tell {conclusion.target.spoken} from {inseparable}.", "warning")
    beyond = f"beyond {_variables(names)}{' together' if len(names) > 1 else ''}{_p(finding)}"
    if not finding.passed:
        return Verdict(f"The model {conclusion.model} is not shown to predict {beyond}.", "warning")
    sentences = [f"The model {conclusion.model} predicts {beyond}.", *_on_signs(conclusion)]
    return Verdict(" ".join(sentences), "good" if conclusion.grade in FAVOURABLE else "neutral")


def worst_site_note(conclusion: Conclusion) -> str:
    """For the model's row in the table of metrics. It is empty without sites, or if the metric is withheld."""
    worst = conclusion.worst_site
    if worst is None or worst.score is None:
        return ""
    return f"worst site {worst.names[0]}: {'r' if conclusion.target.is_regression else 'AUC'} {worst.score:z.2f}"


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
    sentences = [*_on_score(conclusion), *_on_sites(conclusion), *_on_signs(conclusion), *_on_covariates(conclusion)]
    if _lacks_diagnoses(conclusion):
        sentences.append(_NO_DIAGNOSES)
    if conclusion.is_guessing and (conclusion.deciding.test != "chance" or conclusion.deciding.p_value is None):
        what = "values" if conclusion.target.is_regression else "classes"
        sentences.append(f"The {what} that it predicts here are not shown to beat a guess.")
    if conclusion.absent_classes:
        sentences.append(f"This cohort has nobody of the class {listed(conclusion.absent_classes, 'or')}.")
    if conclusion.home_grade == conclusion.grade:
        sentences.append(_elsewhere(conclusion))
    if conclusion.ungraded_evaluations:
        earlier = counted(conclusion.ungraded_evaluations, "earlier evaluation")
        sentences.append(f"This leaves out {earlier} without a grade, until eegdx evaluate is run again.")
    if conclusion.caveats:
        sentences.append(f"Note on this model: {'; '.join(conclusion.caveats)}.")
    if conclusion.sweep:
        sentences.append(_SWEEPS[conclusion.sweep])
    if conclusion.simulated:
        sentences.append("This rests on simulated data.")
    return [*sentences, *_on_primary(conclusion)]


def next_step(conclusion: Conclusion) -> str:
    step, names = conclusion.next_step, _variables(conclusion.next_step.names)
    match step.action:
        case "recruit":
            return (
                f"Recruit about {step.people:,} more people{_whom(conclusion.deciding)}, which gives 80% power if the "
                "effect is as large as it seems here."
            )
        case "test_more":
            return "Test more people: recruit them, or use cross-validation if only a part of the cohort was tested."
        case "rethink" if conclusion.grade == "partial":
            return (
                "Report only the part that holds. For the rest, the effect here is too weak to plan a larger study "
                "from."
            )
        case "rethink":
            return (
                "Choose another measure or question, and test it in new people. The effect here is too weak to plan a "
                "larger study from."
            )
        case "widen":
            return f"Add people who differ in {conclusion.target.spoken}."
        case "match":
            return _matching(step)
        case "record_alike":
            return f"Record new people with one set-up and in mixed order, so that they are alike in {names}."
        case "recruit_unexposed":
            return f"Recruit patients whose {names} is 0."
        case "fill_in":
            return f"Fill in {names} for the {counted(step.people or 0, 'row')} without a value."
        case "add_sites":
            return f"Add at least {counted(step.sites or 1, 'site')}, since each site counts as one observation."
        case "inspect_site":
            return f"Find out how {_site(step.names[0])} differs in its set-up or its people, and test there again."
        case "test_elsewhere":
            return f"Test the model with eegdx evaluate on at least {step.people} people from another lab."
        case "train_across_labs":
            return "Compare the labs' people and set-ups. Then train on several labs, and test in one that is left out."
        case "calibrate":
            return "In any lab that is to use the model, adapt it with eegdx calibrate and test it with eegdx evaluate."
        case "exclude_overlap":
            return "Evaluate this cohort with the study itself, which can look for its own people in it."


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
    words = {"within_people": "within people", "across_sites": "across sites"}
    parts = [_among_the_same(finding) for finding in held if finding.test == "within_diagnoses"]
    parts += [words[finding.test] for finding in held if finding.test in words]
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
            claim = f"it is not shown to do so {_among_the_same(finding)}"
        case "within_people":
            claim = "it is not shown to follow the change within a person"
        case "across_sites":
            claim = f"with {counted(len(finding.names), 'site')} it is not shown to hold across sites"
        case _:
            claim = f"at {_site(finding.names[0])} it does worse than elsewhere, and is not shown to work"
    return claim + _p(finding)


def _among_the_same(finding: Finding) -> str:
    """It names the column, which is only taken to hold the diagnoses."""
    return f"among people of the same {_variables(finding.names)}"


def _uncleared(conclusion: Conclusion) -> str:
    sign = (
        f"{conclusion.target.spoken} is also associated with {_variables(conclusion.signs)}, which can come from the "
        "set-up"
    )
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
    if conclusion.next_step.action == "exclude_overlap":
        outcome += ". That is a replication only if nobody here trained the model, which could not be checked"
    return outcome if transfer.value is None else f"{outcome}. {_score(transfer, 'in this cohort')}"


def _score(score: Transfer, where: str) -> str:
    words = f"Its {_SCORES.get(score.metric, score.metric)} {where} is {score.value:z.2f}"
    if score.low is not None and score.high is not None:
        words += f" (95% interval {score.low:z.2f} to {score.high:z.2f})"
    if score.home is not None:
        words += f", against {score.home:z.2f} in its own study"
    return words


def _lacks_diagnoses(conclusion: Conclusion) -> bool:
    """Whether a rating is claimed that could be a symptom's, and could not be tested within diagnoses."""
    target = conclusion.target
    if not target.is_regression or role_of(target.name) == "age":
        return False
    is_tested = any(finding.test == "within_diagnoses" for finding in conclusion.findings)
    return conclusion.deciding.passed and not is_tested


def _on_score(conclusion: Conclusion) -> list[str]:
    if conclusion.score is None or conclusion.score.value is None:
        return []
    return [f"{_score(conclusion.score, 'in the study')}."]


def _on_primary(conclusion: Conclusion) -> list[str]:
    primary, model = conclusion.primary, conclusion.model
    if primary is None:
        return []
    if primary.model != model:
        return [f"{model} is a secondary model, and the grade of the study is about {primary.model} alone."]
    if primary.is_late:
        return [
            f"{model} was made the primary model after results were seen, in place of {primary.planned[-1]}, so this "
            "may be too favourable."
        ]
    if primary.is_first_listed:
        return [f"{model} is the primary model because it is listed first."]
    return []


def _elsewhere(conclusion: Conclusion) -> str:
    verbs = {
        "replicated": "is replicated",
        "not_replicated": "is not replicated",
        "confounded": "is confounded",
        "not_shown": "is not shown",
    }
    results = [f"{verbs[each.grade]} in a cohort of {each.name}" for each in conclusion.evaluations]
    return f"Elsewhere, the result {listed(results)}."


def _on_signs(conclusion: Conclusion) -> list[str]:
    if not conclusion.signs or conclusion.deciding.test == "setup":
        return []
    sign = f"{capitalised(conclusion.target.spoken)} is also associated with {_variables(conclusion.signs)}"
    for finding in conclusion.findings:
        if finding.test == "setup":
            return [f"{sign}, but the effect survives {_removed(conclusion)}{_p(finding)}."]
    return [f"{sign}, which can come from the set-up or from physiology."]


def _on_sites(conclusion: Conclusion) -> list[str]:
    worst = conclusion.worst_site
    if worst is None or conclusion.deciding.test == "chance":
        return []
    if worst.score is None:
        return ["The metric of the worst site is withheld."]
    metric = "a correlation" if conclusion.target.is_regression else "an AUC"
    return [f"The worst site is {worst.names[0]}, with {metric} of {worst.score:z.2f} in {worst.people} people."]


def _site(name: str) -> str:
    return "a small site" if name == WITHHELD else f"the site {name}"


def _on_covariates(conclusion: Conclusion) -> list[str]:
    adjustment, sentences = conclusion.adjustment, []
    if conclusion.deciding.test in ("chance", "separable"):
        return []
    if not adjustment.names:
        sentences.append(_NO_COVARIATE)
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
    if finding.too_few:
        return " (too few people for this test)"
    return "" if finding.p_value is None else f" ({p_text(finding.p_value)})"


def _variables(names: Iterable[str], conjunction: str = "and") -> str:
    spoken = [variable_name(name) for name in names]
    return listed(spoken, conjunction) if spoken else ""
