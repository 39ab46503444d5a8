"""Whether models predict the target among subjects who are alike in a confound."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from eegdx.core.findings import Finding, Standing
from eegdx.core.io.files import digest
from eegdx.core.numbers import benjamini_hochberg
from eegdx.core.small_cells import are_few
from eegdx.data.dataset import Dataset
from eegdx.data.variables import is_constant
from eegdx.evaluation.codes import ALPHA
from eegdx.evaluation.inference.permutation import LEAST_FIXED, Permuted, Within
from eegdx.evaluation.inference.strata import NEIGHBOURS, Strata, class_overlaps, strata
from eegdx.evaluation.metrics import headline, headline_name
from eegdx.evaluation.predictions import Predictions
from eegdx.results.confounds import PASSED, ConfoundFinding, ConfoundTests

Permute = Callable[[str, Strata, Sequence[str], bool], Permuted]
"""It takes a model, the strata, the confounds that made them, and whether those nearly fix the target."""


@dataclass(frozen=True)
class Stratified:
    """Shuffles labels only within strata, which keeps what the confound explains."""

    data: Dataset
    predictions: Mapping[str, Predictions]
    seed: int
    neighbours: int
    permute: Permute | None
    done: dict[tuple[str, str], Permuted] = field(default_factory=dict)

    def tests(self, confounds: Sequence[str]) -> ConfoundTests:
        from eegdx.data.audit import audit

        data = self.data
        alone = audit(data.covariates[list(confounds)], data.labels, data.target, self.seed, data.grouping)
        table = pd.DataFrame([self._row(model, [name]) for name in confounds for model in self.predictions])
        table.insert(6, "confound_only", table.confound.map(alone.set_index("variable").value))
        # A model that reads age and site predicts beyond age through site, and beyond site through age.
        varying = table[table.verdict != "constant"]
        names = tuple(varying.confound.unique())
        passed = [model for model in self.predictions if varying.verdict[varying.model == model].isin(PASSED).all()]
        together = pd.DataFrame([self._row(model, names) for model in passed if len(names) > 1])
        joint = together.reindex(columns=["model", "verdict", "p_value"]).set_index("model")
        table["together_verdict"] = table.model.map(joint.verdict)
        table["together_p_value"] = table.model.map(joint.p_value)
        findings: list[Finding] = [_finding(name, table[table.confound == name]) for name in confounds]
        if not joint.verdict.isin(PASSED).all():
            findings.append(Finding(test="together", standing="failed", names=names))
        return ConfoundTests(
            target=data.target,
            noun=data.grouping.noun,
            neighbours=self.neighbours,
            table=table,
            together=together,
            findings=tuple(findings),
        )

    def _row(self, model: str, names: Sequence[str]) -> dict[str, Any]:
        data, predictions = self.data, self.predictions[model]
        subjects = sorted(set(predictions.subjects))
        alike = strata_of(data, subjects, names, self.neighbours)
        overlaps, metric = class_overlaps(data.labels, data.target, alike.codes), within_metric(data)
        constant = all(is_constant(data.covariates[name]) for name in names)
        p_values, scores = [np.nan if constant else 1.0] * len(overlaps), np.full(len(overlaps), np.nan)
        test = {"test": "none needed" if constant else "none possible", "permutations": 0}
        if not constant and any(overlap.mixed for overlap in overlaps):
            result = self._permuted(model, alike, names, any(overlap.is_slight for overlap in overlaps))
            p_values, scores = result.p_values, result.scores
            test = {"test": result.test, "permutations": result.permutations}
        weakest = max(range(len(overlaps)), key=lambda n: (overlaps[n].is_slight, p_values[n], -scores[n]))
        shared, low, high = overlaps[weakest], np.nan, np.nan
        within = np.nan if compares_few(data, alike, weakest) else scores[weakest]
        if np.isfinite(within):
            low, high = Within(predictions, data.labels, alike).interval(metric, weakest)
        if constant:
            verdict = "constant"
        elif shared.subjects and shared.is_slight:
            verdict = "inseparable"
        elif p_values[weakest] > ALPHA:
            verdict = "not_shown"
        else:
            verdict = "passed_as_measured" if any(name in data.signs for name in names) else "passed"
        return {
            "model": model,
            "confound": " + ".join(names),
            "p_value": p_values[weakest],
            "verdict": verdict,
            "metric": headline_name(data.target),
            "score": headline(predictions, data.labels, data.target),
            "within_metric": metric,
            "within_strata": within,
            "within_low": low,
            "within_high": high,
            **test,
            "subjects": len(subjects),
            "mixed_subjects": shared.mixed,
            "lacking_confound": len(subjects) - shared.subjects,
            "overlap": shared.share,
            "separable": not shared.is_slight,
            "weakest_class": data.target.classes[weakest] if len(overlaps) > 1 and not constant else None,
        }

    def _permuted(self, model: str, alike: Strata, names: Sequence[str], inseparable: bool) -> Permuted:
        # Two confounds can divide the subjects in the same way, as the number and the names of the channels often do.
        key = model, digest([list(alike.codes.index), pd.factorize(alike.codes)[0], alike.graded.to_numpy(dtype=float)])
        if key in self.done:
            return self.done[key]
        if self.permute:
            self.done[key] = self.permute(model, alike, names, inseparable)
        else:
            within = Within(self.predictions[model], self.data.labels, alike)
            self.done[key] = within.fixed_score_test(within_metric(self.data), LEAST_FIXED, self.seed)
        return self.done[key]


def strata_of(data: Dataset, tested: list[str], confounds: Sequence[str], neighbours: int = NEIGHBOURS) -> Strata:
    return strata(data.covariates.loc[tested, list(confounds)], data.labels, data.target, neighbours, data.grouping)


def is_inseparable(data: Dataset, tested: list[str], confound: str, neighbours: int = NEIGHBOURS) -> bool:
    """Whether its verdict is `inseparable`, which depends on the cohort and on no model."""
    if is_constant(data.covariates[confound]):
        return False
    overlaps = class_overlaps(data.labels, data.target, strata_of(data, tested, [confound], neighbours).codes)
    return any(overlap.subjects and overlap.is_slight for overlap in overlaps)


def compares_few(data: Dataset, alike: Strata, number: int | None = None) -> bool:
    """Whether a metric within these strata rests on a few people. Of several classes, `number` picks one."""
    labels = data.labels.loc[alike.codes.index]
    if number is not None and len(data.target.classes) > 2:
        labels = labels == number
        if are_few(data.grouping.people(labels.index[labels])):
            return True
    is_mixed = labels.groupby(alike.codes).transform("nunique") > 1
    return are_few(data.grouping.people(labels.index[is_mixed]))


def within_metric(data: Dataset) -> Literal["r", "auc"]:
    return "r" if data.target.is_regression else "auc"


def _finding(confound: str, rows: pd.DataFrame) -> ConfoundFinding:
    verdicts = set(rows.verdict)
    standing: Standing = "failed"
    if verdicts == {"passed"}:
        standing = "passed"
    elif verdicts <= {*PASSED, "constant"}:
        standing = "undecided"
    survives = bool(benjamini_hochberg(rows.p_value).min() <= ALPHA)
    return ConfoundFinding(test="confound", standing=standing, names=(confound,), survives_correction=survives)
