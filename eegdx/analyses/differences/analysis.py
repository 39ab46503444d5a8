"""The analysis `differences`: its settings, its tests and its section."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.differences.clusters import Spectra, cluster_test, spectra_of
from eegdx.analyses.differences.contrasts import Contrast, contrasts
from eegdx.analyses.differences.figures import plots
from eegdx.analyses.differences.results import COLUMNS, LEVEL, Tested
from eegdx.analyses.significance import MAX_PERMUTATIONS
from eegdx.core.errors import UserError, require
from eegdx.core.findings import Block, Section, Table, Text, Verdict
from eegdx.core.io.files import digest
from eegdx.core.small_cells import WHY_WITHHELD
from eegdx.core.words import capitalised, counted, first_few, listed, p_text
from eegdx.data.dataset import Dataset
from eegdx.data.variables import variable_name
from eegdx.evaluation.grading.covariates import adjusted_names, diagnosis_column
from eegdx.features import FeatureSet, LogSpectrum
from eegdx.learning import Learner
from eegdx.results.sharing import small_classes

_TITLE = "Where the EEG differs"
_MOSTLY_EXPLAINED = 0.5
_CAUTION = (
    "A cluster's p-value shows that the spectra differ somewhere. Its edges, in frequency and on the scalp, are not "
    "themselves significant, and its effect size is too large on average, since it is measured where the difference "
    "was found."
)
_OF_TRIALS = (
    "These are the spectra of single trials, which hold the ongoing rhythms with the response. The evoked waveforms "
    "are not tested here, and can differ where the spectra do not."
)


@dataclass(frozen=True, kw_only=True)
class Differences(Analysis):
    """A cluster permutation test of the log spectrum, over channels and frequencies. It uses no model.

    It compares two classes, each pair of several, or tests the slope on a rating. Where the label changes within
    people, it compares each person with themselves.
    """

    band: tuple[float, float] = (1.0, 45.0)
    """The frequencies to test, in Hz, as far as the filter passes them."""
    step: float = 1.0
    """The width of each step of frequency, in Hz."""
    relative: bool = False
    """Whether to test each step's share of the total power. A rise in one band then shows as a fall in the others."""
    covariates: tuple[str, ...] | None = None
    """The columns to adjust for. By default, those that the grade adjusts for."""
    threshold: float = 0.05
    """The two-sided p-value below which a point can join a cluster. Set it before you see the result."""
    permutations: int = 1999
    """The number of random flips of sign in each test."""

    def __post_init__(self) -> None:
        low, high = self.band
        require("band", [low, high], 0 <= low <= high - self.step, "two rising frequencies, a step or more apart")
        require("threshold", self.threshold, 0 < self.threshold < 0.5, "a p-value above 0 and below 0.5")
        is_possible = 19 <= self.permutations <= MAX_PERMUTATIONS
        require("permutations", self.permutations, is_possible, f"19 to {MAX_PERMUTATIONS:,}")

    def named_columns(self) -> Sequence[str] | None:
        return self.covariates

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        for name in self.covariates or ():
            data.require_covariate(name, f"The analysis of differences is to adjust for {name}")
        low, high = data.signal.band
        if min(high, self.band[1]) - max(low, self.band[0]) < self.step:
            raise UserError(
                f"The band of the analysis of differences lies outside the filter's, which is {low:g} to {high:g} Hz. "
                "Choose a band that the filter passes."
            )
        self._features.check(data.signal)

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        data = study.data
        if small_classes(data):
            return Section(_TITLE, "markers", [Text(f"The classes are not compared. {WHY_WITHHELD}")])
        covariates = self._covariates(study)
        wanted = contrasts(data, covariates)
        testable = [contrast for contrast in wanted if contrast.is_testable]
        spectra = spectra_of(data, self._features)
        if self.relative:
            spectra = [condition.relative() for condition in spectra]
        results = self._test(study, list(product(testable, spectra)))
        tables = [table for tested in results if len(table := tested.table(data))]
        clusters = pd.concat(tables) if tables else pd.DataFrame(columns=COLUMNS)
        clusters = clusters.sort_values("p_value", kind="stable", ignore_index=True)

        blocks: list[Block] = [Verdict(self._finding(clusters, data, covariates)), Text(_CAUTION)] if results else []
        if data.signal.is_evoked:
            blocks.append(Text(_OF_TRIALS))
        blocks += [Text(note) for contrast in wanted for note in _notes(contrast)]
        shown = [name for name in COLUMNS[:14] if name not in ("significant", "peak_hz", "peak_channel")]
        caption = "The clusters. The direction is that of the class named first, or of a higher rating."
        blocks.append(Table("clusters", caption, clusters, max(int(clusters.significant.sum()), 3), shown, False))
        for number, tested in enumerate(results, start=1):
            suffix = f"_{number}" if len(results) > 1 else ""
            blocks += plots(
                tested, data, capitalised(_name(tested.contrast.name, tested.spectra.condition, data)), suffix
            )
        return Section(_TITLE, "markers", blocks, self._methods(results, covariates) if results else "")

    @property
    def _features(self) -> FeatureSet:
        return FeatureSet(preset="spectrum", families=(LogSpectrum(step=self.step),), bands={"tested": self.band})

    def _covariates(self, study: TrainedStudy) -> list[str]:
        if self.covariates is not None:
            return list(self.covariates)
        # Otherwise a rating would show whatever tells patients from controls.
        diagnosis = diagnosis_column(study.data)
        return [*adjusted_names(study.data, (), study.confounds), *([diagnosis] if diagnosis else [])]

    def _test(self, study: TrainedStudy, tests: Sequence[tuple[Contrast, Spectra]]) -> list[Tested]:
        settings = (study.data.signal, self.threshold, self.permutations, study.context.seed)
        tasks = {}
        for contrast, spectra in tests:
            design = [
                contrast.name,
                spectra.condition,
                len(tests),
                list(contrast.rows),
                contrast.outcome,
                contrast.basis.round(9),
                contrast.units,
            ]
            tasks[digest(design)] = partial(cluster_test, contrast, spectra, *settings, LEVEL / len(tests))
        results = study.compute(tasks, "Cluster tests")
        return [Tested.of(*test, results[key], len(tests)) for key, test in zip(tasks, tests, strict=True)]

    def _finding(self, clusters: pd.DataFrame, data: Dataset, covariates: Sequence[str]) -> str:
        significant = clusters[clusters.significant.astype(bool)]
        if significant.empty:
            return f"No cluster of channels and frequencies reaches p ≤ {LEVEL:g}{_adjusted(covariates)}."
        parts, power = [], "relative power" if self.relative else "power"
        for (comparison, condition), rows in significant.groupby(["comparison", "condition"], sort=False):
            bands = [
                f"{row.direction} at about {row.low_hz:g} to {row.high_hz:g} Hz "
                f"(clearest at {row.peak_channel}, {p_text(row.p_value)})"
                for row in rows.itertuples()
            ]
            place = "with a higher" if data.target.is_regression else "in"
            parts.append(f"{place} {_name(comparison, condition, data)}, {power} is {first_few(bands, 3, ' and ')}")
        return f"{capitalised(first_few(parts, 3, '; '))}{_adjusted(covariates)}."

    def _methods(self, results: Sequence[Tested], covariates: Sequence[str]) -> str:
        steps = results[0].spectra.steps
        spectra = "log spectra of relative power" if self.relative else "log spectra"
        within = " within people" if any(tested.contrast.is_paired for tested in results) else ""
        text = (
            f"The {spectra} were tested{within} from {steps.min():g} to {steps.max():g} Hz in steps of {self.step:g} "
            f"Hz{_adjusted(covariates)}, by a cluster permutation test over channels and frequencies (Maris and "
            "Oostenveld, 2007). The sign of each independent unit's contribution to the adjusted slope was flipped at "
            f"random up to {self.permutations:,} times. Neighbouring points with p < {self.threshold:g} formed "
            "clusters, whose statistic was the sum of their t values. Significant clusters were left out of the null "
            "distribution of the others (a step-down test)."
        )
        if len(results) > 1:
            text += f" The p-values were multiplied by the number of tests, {len(results)} (Bonferroni)."
        return text


def _notes(contrast: Contrast) -> list[str]:
    name = capitalised(contrast.name)
    if not contrast.is_testable:
        units = counted(contrast.n_units, "independent observation")
        return [f"{name} is not tested: with {units}, it cannot be told from the covariates and sites."]
    if not contrast.is_paired and contrast.explained_share > _MOSTLY_EXPLAINED:
        share = f"{contrast.explained_share:.0%}"
        return [f"{name}: the covariates account for {share} of the label, so a true difference is easily missed."]
    return []


def _name(comparison: str, condition: str, data: Dataset) -> str:
    return f"{comparison} ({condition.replace('_', ' ')})" if len(data.signal.conditions) > 1 else comparison


def _adjusted(covariates: Sequence[str]) -> str:
    return f", adjusted for {listed(map(variable_name, covariates))}" if covariates else ""
