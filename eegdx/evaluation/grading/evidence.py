"""The tests behind a grade. They use one model's stored predictions, and have no random element."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.core.numbers import benjamini_hochberg
from eegdx.data.dataset import Dataset
from eegdx.data.grouping import Codes
from eegdx.data.tables.values import value_text
from eegdx.evaluation.grading.conclusion import Finding, Test
from eegdx.evaluation.grading.covariates import Covariate, diagnosis_column, sites_of
from eegdx.evaluation.inference.adjusted import (
    SHARED_TRAINING,
    Association,
    association,
    mean_above_zero,
    normal_scores,
    standardised,
    weaker_than,
)
from eegdx.evaluation.inference.strata import class_overlaps
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Floats

ALPHA = 0.05
_SITE_ALPHA = 0.01
"""For calling a site worse than the others. At 0.05, chance gaps between sites would often decide the grade."""
_SMALLEST_FOLD = 4
_FEWEST_AT_SITE = 3
"""Rows of each class. A rating needs twice as many in all."""
_SHARE_WHO_CHANGE = 0.25
"""If fewer people than this have labels that differ between their visits, the study is not about change."""


@dataclass(frozen=True, eq=False)
class Contrast:
    """Two classes, or a rating. `table` has the `outcome`, `score` and `fold` of a row for each time it was tested."""

    classes: tuple[str, ...]
    table: pd.DataFrame

    @cached_property
    def by_row(self) -> pd.DataFrame:
        """The `outcome`, and the `score` as a mean over the repeats."""
        return self.table.groupby(level=0).agg({"outcome": "first", "score": "mean"})

    def among(self, chosen: pd.Series) -> "Contrast":
        return Contrast(self.classes, self.table[chosen.loc[self.table.index].to_numpy()])


@dataclass(frozen=True, eq=False)
class Evidence:
    """`predictions` are pooled over the folds, or are one test set's."""

    predictions: Predictions
    data: Dataset
    covariates: Sequence[Covariate]

    @cached_property
    def contrasts(self) -> list[Contrast]:
        outputs, target = self.predictions.outputs, self.data.target
        labels = self.data.labels.loc[list(self.predictions.subjects)].to_numpy(dtype=float)
        if target.is_regression:
            return [Contrast((), self._scored(outputs[:, 0], labels, np.ones(len(labels), dtype=bool)))]
        if self.predictions.kind == "probability":
            outputs = np.log(np.maximum(outputs, np.finfo(float).tiny))
        contrasts = []
        for first, second in combinations(sorted(set(map(int, self.data.labels))), 2):
            table = self._scored(outputs[:, second] - outputs[:, first], labels, np.isin(labels, (first, second)))
            contrasts.append(Contrast((target.classes[first], target.classes[second]), table))
        return contrasts

    @property
    def variance_factor(self) -> float:
        return SHARED_TRAINING if np.ptp(self.predictions.fold_numbers) else 1.0

    @cached_property
    def complete(self) -> pd.Series:
        """Whether each row has all the covariates that it must have."""
        known = pd.Series(True, self.data.labels.index)
        for covariate in self.covariates:
            if covariate.must_be_known:
                known &= covariate.values.notna()
        return known

    def chance(self) -> Finding:
        return replace(self, covariates=()).any_contrast("chance", ())

    def inseparable(self) -> list[Finding]:
        """The covariates that nearly determine the target in this cohort, the worst first."""
        findings = []
        for covariate in self.covariates:
            if covariate.kind == "dose":
                continue
            overlaps = class_overlaps(self.data.labels, self.data.target, covariate.strata(self.data))
            if len(overlaps) > 1:
                overlaps = [overlaps[number] for number in sorted(set(self.data.labels))]
            if slight := [overlap.mixed for overlap in overlaps if overlap.is_slight]:
                findings.append(Finding(test="separable", passed=False, names=(covariate.name,), people=min(slight)))
        return sorted(findings, key=lambda finding: (finding.people, finding.names))

    def any_contrast(self, test: Test, names: Sequence[str], within: pd.Series | None = None) -> Finding:
        """Whether the outputs follow the target beyond the covariates. Of several pairs of classes, one is enough."""
        results = [self._finding(test, names, contrast, within) for contrast in self.contrasts]
        if not results:
            return Finding(test=test, passed=False, names=tuple(names))
        p_value = float(benjamini_hochberg([result.p_value or 0.0 for result in results]).min())
        best = min(results, key=lambda result: result.p_value or 0.0)
        rows = {row for contrast in self.contrasts for row in self._usable(contrast, within).index}
        return Finding(
            test=test,
            passed=p_value <= ALPHA,
            names=best.names,
            p_value=p_value,
            r=best.r,
            people=self._people(rows),
            too_few=all(result.too_few for result in results),
        )

    def rests_on(self, sign: Covariate) -> bool:
        """Whether the sign goes with the target, and the model is not shown to predict beyond it."""
        p_values = []
        for contrast in self.contrasts:
            table = contrast.among(sign.values.notna()).by_row
            table = table.assign(score=sign.values.loc[table.index].rank(), fold=0)
            result = self._tested(Contrast(contrast.classes, table), None, 1.0)
            p_values.append(result.two_sided)
        if min(p_values) > ALPHA:
            return False
        return not replace(self, covariates=[*self.covariates, sign]).any_contrast("covariates", ()).passed

    def parts(self) -> list[Finding]:
        """A finding for each part of the claim that this design makes."""
        return [*self._pairs(), *self._within_diagnoses(), *self._within_people(), *self._sites()]

    def _pairs(self) -> Iterator[Finding]:
        if len(self.contrasts) < 2:
            return
        results = [self._finding("pair", contrast.classes, contrast) for contrast in self.contrasts]
        # The correction leaves the largest p-value as it is, so it matters only for naming the pairs that hold.
        corrected = benjamini_hochberg([result.p_value or 0.0 for result in results])
        for result, p_value in zip(results, corrected.tolist(), strict=True):
            yield replace(result, passed=p_value <= ALPHA, p_value=p_value)

    def _within_diagnoses(self) -> Iterator[Finding]:
        if column := diagnosis_column(self.data):
            yield self.any_contrast("within_diagnoses", [column], self.data.covariates[column])

    def _within_people(self) -> Iterator[Finding]:
        people = self.data.grouping.people(self.data.subjects)
        changes = self.data.labels.groupby(people).nunique() > 1
        if changes.mean() >= _SHARE_WHO_CHANGE:
            yield self.any_contrast("within_people", (), people)

    def _sites(self) -> Iterator[Finding]:
        """A site fails if the model is not shown to work there, and is shown to do worse than at the others."""
        sites = sites_of(self.data)
        if sites is None:
            return
        scored = [site for site in sorted(sites.dropna().unique()) if self._contrasts_at(sites == site)]
        results = {value_text(site): self._at(sites == site, sites == site) for site in scored}
        if self.data.grouping.by_site:
            # Whole sites were held out, so the claim is about new sites, and each is one observation.
            p_value = mean_above_zero(list(results.values()), self.variance_factor)
            yield Finding(test="across_sites", passed=p_value <= ALPHA, names=tuple(results), p_value=p_value)
        if len(scored) < 2:
            return
        for site, (name, result) in zip(scored, results.items(), strict=True):
            here = sites == site
            is_behind = weaker_than(result, self._at(~here, here)) <= _SITE_ALPHA / len(scored)
            tested = self.data.labels.index[here].intersection(list(self.predictions.subjects))
            yield Finding(
                test="site",
                passed=result.p_value <= ALPHA or not is_behind,
                names=(name,),
                p_value=result.p_value,
                r=result.r,
                people=self._people(tested),
                score=float(np.mean([_plain_score(contrast) for contrast in self._contrasts_at(here)])),
            )

    def _contrasts_at(self, chosen: pd.Series) -> list[Contrast]:
        """Cut down to the chosen rows, if enough of them were tested."""
        contrasts = []
        for contrast in (contrast.among(chosen) for contrast in self.contrasts):
            counts = contrast.by_row.outcome.value_counts()
            is_enough = len(counts) > 1 and counts.sum() >= 2 * _FEWEST_AT_SITE
            if is_enough and (not contrast.classes or counts.min() >= _FEWEST_AT_SITE):
                contrasts.append(contrast)
        return contrasts

    def _at(self, chosen: pd.Series, site: pd.Series) -> Association:
        """Among the chosen rows, as a mean over the pairs of classes that `site` has."""
        wanted = {contrast.classes for contrast in self._contrasts_at(site)}
        # Only the chosen rows' share of the training set is tested here too, and none of it if sites are held out.
        shared = 0.0 if self.data.grouping.by_site else float(chosen.mean())
        factor = 1 + (self.variance_factor - 1) * shared
        results = [self._tested(c, None, factor) for c in self._contrasts_at(chosen) if c.classes in wanted]
        if not results:
            return Association()
        p_value = benjamini_hochberg([result.p_value for result in results]).min()
        return Association(float(np.mean([each.r for each in results])), float(p_value), max(x.free for x in results))

    def _finding(
        self, test: Test, names: Sequence[str], contrast: Contrast, within: pd.Series | None = None
    ) -> Finding:
        result = self._tested(contrast, within, self.variance_factor)
        people = self._people(self._usable(contrast, within).index)
        return Finding(
            test=test,
            passed=result.p_value <= ALPHA,
            names=tuple(names),
            p_value=result.p_value,
            r=result.r,
            people=people,
            too_few=result.too_few,
        )

    def _tested(self, contrast: Contrast, within: pd.Series | None, variance_factor: float) -> Association:
        table, grouping = self._usable(contrast, within), self.data.grouping
        rows = table.index
        if table.empty:
            return Association()
        columns = np.hstack([np.empty((len(rows), 0)), *(covariate.columns(rows) for covariate in self.covariates)])
        cells = table.fold.to_numpy()
        for codes in (grouping.sites(rows), None if within is None else pd.factorize(within.loc[rows])[0]):
            if codes is not None:
                cells = cells * (codes.max() + 1) + codes
        units = grouping.units(rows)
        owners = pd.factorize(rows)[0] if units is None else units[:, 0]
        return association(table.score.to_numpy(), table.outcome.to_numpy(), columns, cells, owners, variance_factor)

    def _usable(self, contrast: Contrast, within: pd.Series | None) -> pd.DataFrame:
        usable = self.complete if within is None else self.complete & within.notna()
        return contrast.among(usable).table

    def _people(self, rows: Iterable[str]) -> int:
        return int(self.data.grouping.people(rows).nunique())

    def _scored(self, scores: Floats, labels: Floats, chosen: NDArray[np.bool_]) -> pd.DataFrame:
        """Each fold's model has its own offset and scale, so rows are compared within folds where they can be.

        Ranks within folds would leak the label: a stratified fold has fewer other patients to outrank a patient.
        """
        scores, labels, folds = scores[chosen], labels[chosen], self.predictions.fold_numbers[chosen]
        if len(set(folds)) > 1 and (self.data.grouping.by_site or _can_compare_within(folds, labels)):
            scores = standardised(scores, folds)
        else:
            scores, folds = normal_scores(scores), np.zeros_like(folds)
        rows = np.array(self.predictions.subjects, dtype=object)[chosen]
        return pd.DataFrame({"score": scores, "outcome": normal_scores(labels), "fold": folds}, rows)


def _can_compare_within(folds: Codes, labels: Floats) -> bool:
    """Not under leave-one-out, or where most folds hold a single class."""
    by_fold = pd.Series(labels).groupby(folds)
    is_mixed = (by_fold.transform("nunique") > 1) & (by_fold.transform("size") >= _SMALLEST_FOLD)
    return bool(is_mixed.mean() > 0.8)


def _plain_score(contrast: Contrast) -> float:
    """The AUC, or the correlation, with no adjustment."""
    scores, outcome = contrast.by_row.score, contrast.by_row.outcome
    if not contrast.classes:
        return float(scores.corr(outcome)) if scores.nunique() > 1 else 0.0
    positive = outcome == outcome.max()
    return float((scores.rank()[positive].mean() - (positive.sum() + 1) / 2) / (~positive).sum())
