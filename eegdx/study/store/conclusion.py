"""A study's conclusion: its grade in its own cohort, with all its evaluations taken in."""

from collections.abc import Sequence
from dataclasses import replace

from eegdx.evaluation.grading.conclusion import Conclusion
from eegdx.evaluation.grading.grades import with_evaluations
from eegdx.report.external import ExternalResult
from eegdx.report.stated import StatedConclusion, stated
from eegdx.study.store.migrations.verdicts import stored_verdict
from eegdx.study.store.results import StoredResults

_UNFINISHED = "Do not rely on these intervals and verdicts: they are from an earlier version or an unfinished run."


def study_conclusion(stored: StoredResults, external: Sequence[ExternalResult]) -> StatedConclusion:
    home = stored.results.conclusion
    if home is None:
        return stated(None, verdict_without_grade(stored))
    return stated(with_results(home, external))


def with_results(conclusion: Conclusion, external: Sequence[ExternalResult]) -> Conclusion:
    """The conclusion with these evaluations, in place of any that it has taken in before."""
    home = replace(conclusion, grade=conclusion.home_grade or conclusion.grade, home_grade=None, evaluations=())
    # A simulated cohort says nothing of a model of real people.
    relevant = [result for result in external if home.simulated or not result.simulated]
    evaluations: dict[str, Conclusion] = {}
    for number, result in enumerate(relevant, 1):
        if home.model in result.conclusions:
            name = f"{result.size} (evaluation {number})" if result.size in evaluations else result.size
            evaluations[name] = result.conclusions[home.model]
    ungraded = sum(home.model in result.models and not result.conclusions for result in relevant)
    return replace(with_evaluations(home, evaluations), ungraded_evaluations=ungraded)


def verdict_without_grade(stored: StoredResults) -> str:
    results = stored.results
    if results.conclusion is not None or results.metrics is None:
        return ""
    return _UNFINISHED if results.chance.empty else stored_verdict(stored.folder.path)
