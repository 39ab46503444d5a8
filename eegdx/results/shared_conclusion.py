"""The rule for small cells, applied to a conclusion. All of it is shared, so nothing withheld may stay in its data."""

import math
from dataclasses import replace

import pandas as pd

from eegdx.core.small_cells import FEWEST_PEOPLE, WITHHELD, common_values, withheld_cells, withheld_groups
from eegdx.data.dataset import Dataset
from eegdx.data.tables.values import value_text
from eegdx.data.variables import role_of
from eegdx.evaluation.grading.conclusion import Conclusion, Finding, NextStep
from eegdx.results.cohort import holds_answers, label_groups


def shared_conclusion(conclusion: Conclusion, data: Dataset, sites: pd.Series | None, group: str | None) -> Conclusion:
    """`sites` has each row's site, and `group` is `split.group`."""
    conclusion = replace(
        conclusion,
        findings=tuple(map(_without_overlap, conclusion.findings)),
        deciding=_without_overlap(conclusion.deciding),
        next_step=_shared_step(conclusion.next_step, data),
    )
    if sites is None:
        return conclusion
    sites = sites.map(value_text, na_action="ignore")
    names, withheld = _site_names(data, sites, group), _withheld_sites(data, sites)

    def shared(finding: Finding) -> Finding:
        if finding.test not in ("site", "across_sites"):
            return finding
        renamed = tuple(names.get(name, WITHHELD) for name in finding.names)
        if finding.test == "site" and finding.names[0] in withheld:
            return Finding(test="site", passed=finding.passed, names=renamed)
        return replace(finding, names=renamed)

    step = conclusion.next_step
    if step.action == "inspect_site":
        step = replace(step, names=shared(conclusion.deciding).names)
    return replace(
        conclusion,
        findings=tuple(map(shared, conclusion.findings)),
        deciding=shared(conclusion.deciding),
        next_step=step,
        worst_site=conclusion.worst_site and shared(conclusion.worst_site),
    )


def _without_overlap(finding: Finding) -> Finding:
    """Those who share a value with another class are a cell of the table by class, and often a small one."""
    return replace(finding, people=0) if finding.test == "separable" else finding


def _site_names(data: Dataset, sites: pd.Series, group: str | None) -> dict[str, str]:
    """For those that may be named. Another kind of group could be a family, and its name a person's."""
    common = sorted(common_values(data.grouping.people(sites.index), sites))
    if data.grouping.by_site and role_of(group or "") != "site":
        numbers = {site: number for number, site in enumerate(sorted(sites.dropna().unique()), 1)}
        return {site: f"{group or 'group'} {numbers[site]}" for site in common}
    return {site: site for site in common}


def _withheld_sites(data: Dataset, sites: pd.Series) -> set[str]:
    people = data.grouping.people(sites.index)
    if data.target.is_regression:
        return set(withheld_groups(people, sites))
    return {site for site, _ in withheld_cells(people, sites, label_groups(data.labels, data.target)[1])}


def _shared_step(step: NextStep, data: Dataset) -> NextStep:
    """The controls to recruit are a difference of two counts, and their values are those of some patients."""
    if step.action != "match" or step.people is None:
        return step
    if step.people < FEWEST_PEOPLE or (step.category is not None and not _may_name(step.category, step.names[0], data)):
        return NextStep(action="match", names=step.names)
    return replace(step, people=FEWEST_PEOPLE * math.ceil(step.people / FEWEST_PEOPLE))


def _may_name(category: str, column: str, data: Dataset) -> bool:
    """Other text than a sex, a site or an answer could name a family or a clinician."""
    values = data.covariates[column]
    is_plain = pd.api.types.is_numeric_dtype(values) or role_of(column) is not None or holds_answers(values)
    return is_plain and category in map(value_text, common_values(data.grouping.people(values.index), values))
