"""What to do about the finding that decided a grade."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from eegdx.data.dataset import Dataset
from eegdx.data.layouts.rules.labels import is_control
from eegdx.data.tables.values import value_text
from eegdx.evaluation.grading.conclusion import Adjustment, Finding, NextStep
from eegdx.evaluation.grading.covariates import Covariate
from eegdx.evaluation.grading.evidence import Evidence
from eegdx.evaluation.inference.adjusted import explained_share, normal_scores, observations_needed

_WEAKEST_WORTH_PURSUING = 0.1
"""A correlation. It is an AUC of about 0.56, and showing it would take over a thousand people."""
_IMBALANCE = 0.1
"""The share of the target's variance from which a covariate calls for matching, and not just for more people."""
_MANY_LEFT_OUT = 0.2
_FEWEST_TO_RECRUIT, _FEWEST_ELSEWHERE = 10, 30
_ENOUGH_SITES = 5
_WEAKER_ELSEWHERE = 0.7
"""The share of its correlation that a model is taken to keep in another lab, in planning a test there."""


def next_step(deciding: Finding, evidence: Evidence, adjustment: Adjustment) -> NextStep:
    if deciding.passed:
        expected = max(_WEAKER_ELSEWHERE * (deciding.r or 0.0), _WEAKEST_WORTH_PURSUING)
        return NextStep(action="test_elsewhere", people=max(observations_needed(expected, 1.0), _FEWEST_ELSEWHERE))
    match deciding.test:
        case "separable":
            [covariate] = [each for each in evidence.covariates if each.name in deciding.names]
            return _balance(covariate, evidence.data)
        case "covariates":
            return _after_adjusting(deciding, evidence, adjustment)
        case "setup":
            return NextStep(action="record_alike", names=deciding.names)
        case "across_sites":
            return NextStep(action="add_sites", sites=max(_ENOUGH_SITES - len(deciding.names), 1))
        case "site":
            return NextStep(action="inspect_site", names=deciding.names)
        case _:
            return _recruit(deciding, evidence)


def _recruit(deciding: Finding, evidence: Evidence) -> NextStep:
    """As many more as would give 80% power, if the effect is as large as it seems."""
    if deciding.too_few:
        return NextStep(action="test_more")
    if deciding.r is None or deciding.r < _WEAKEST_WORTH_PURSUING:
        return NextStep(action="rethink")
    more = observations_needed(deciding.r, evidence.variance_factor) - deciding.people
    # A test that failed had under 50% power at its own estimate, so it takes over twice the people whatever the design.
    more = max(more, deciding.people, _FEWEST_TO_RECRUIT)
    tested_share = len(set(evidence.predictions.subjects)) / len(evidence.data)
    return NextStep(action="recruit", people=int(np.ceil(more / tested_share / 10)) * 10)


def _after_adjusting(deciding: Finding, evidence: Evidence, adjustment: Adjustment) -> NextStep:
    if adjustment.left_out > _MANY_LEFT_OUT * len(evidence.data):
        return NextStep(action="fill_in", names=adjustment.incomplete, people=adjustment.left_out)
    shares = {covariate: _share_of_target(covariate, evidence) for covariate in evidence.covariates}
    if deciding.too_few or not shares or max(shares.values()) < _IMBALANCE:
        return _recruit(deciding, evidence)
    return _balance(max(shares, key=shares.__getitem__), evidence.data)


def _share_of_target(covariate: Covariate, evidence: Evidence) -> float:
    """In the whole cohort, since a small test set is often unbalanced by chance."""
    labels = evidence.data.labels
    if evidence.data.target.is_regression:
        samples = [labels]
    else:
        samples = [labels[labels.isin(pair)] for pair in combinations(sorted(set(labels)), 2)]
    return max(
        explained_share(normal_scores(sample.to_numpy(dtype=float)), covariate.columns(sample.index))
        for sample in samples
    )


def _balance(covariate: Covariate, data: Dataset) -> NextStep:
    names = (covariate.name,)
    if covariate.name in data.signs:
        return NextStep(action="record_alike", names=names)
    if covariate.kind == "dose":
        return NextStep(action="recruit_unexposed", names=names)
    known = covariate.values.notna()
    if not data.target.is_regression and not known.groupby(data.labels).any().all():
        return NextStep(action="fill_in", names=names, people=int((~known).sum()))
    if not data.target.is_binary:
        return NextStep(action="match", names=names)
    return _controls_to_recruit(covariate, data)


def _controls_to_recruit(covariate: Covariate, data: Dataset) -> NextStep:
    """Those who would give every patient a control with a like value."""
    control = int(is_control(data.target.classes[1]))
    known = covariate.values.notna()
    values, is_patient = covariate.values[known], data.labels[known] != control
    cells = values if covariate.kind == "category" else covariate.strata(data)[known]
    surplus = pd.Series(np.where(is_patient, 1, -1), values.index).groupby(cells).sum()
    step = NextStep(action="match", names=(covariate.name,), group=data.target.classes[control])
    if surplus.max() <= 0:
        return replace(step, group=None)
    if covariate.kind == "category":
        return replace(step, people=int(surplus.max()), category=value_text(surplus.idxmax()))
    unmatched = values[is_patient & (cells.map(surplus) > 0)]
    # Rounded quantiles, so that the span gives away nobody's own value.
    span = tuple(float(f"{end:.2g}") for end in unmatched.quantile([0.1, 0.9]))
    return replace(step, people=int(surplus.clip(lower=0).sum()), span=span)
