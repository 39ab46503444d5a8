"""Who is in each group, and how large a difference a cohort of this size can show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.core.errors import UserError
from eegdx.core.findings import Block, Section, Table, Text
from eegdx.data.dataset import Dataset
from eegdx.learning import Learner
from eegdx.tabular.inputs import covariate

_MAX_LEVELS = 12


@dataclass(frozen=True, kw_only=True)
class Demographics(Analysis):
    columns: tuple[str, ...] | None = None
    """By default age and sex, where the cohort has them."""
    power: float = 0.8
    alpha: float = 0.05

    def __post_init__(self) -> None:
        if not 0 < self.alpha < self.power < 1:
            raise UserError(f"alpha is {self.alpha} and power is {self.power}. Set 0 < alpha < power < 1.")

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        if data.target.is_regression:
            raise UserError(f"Demographics compares classes, and {data.target.name} has none. Set data.extremes.")
        for name in self._columns(data):
            column = covariate(data.covariates, name)
            if _is_categorical(column) and column.nunique() > _MAX_LEVELS:
                raise UserError(f"{name} has {column.nunique()} levels, which could single people out. Take it out.")

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        data = study.data
        groups = {name: data.covariates[data.labels == number] for number, name in enumerate(data.target.classes)}
        rows = [("Subjects", *(str(len(group)) for group in groups.values()), "", np.nan)]
        for name in self._columns(data):
            rows += describe_column(name, [group[name] for group in groups.values()])
        table = pd.DataFrame(rows, columns=["characteristic", *groups, "test", "p_value"])
        blocks: list[Block] = [Table("demographics", "Mean ± standard deviation, or counts.", table, rows=60)]
        for (one, n1), (other, n2) in combinations(((name, len(group)) for name, group in groups.items()), 2):
            d = minimum_detectable_effect(n1, n2, self.power, self.alpha)
            blocks.append(
                Text(
                    f"With {n1} subjects in {one} and {n2} in {other}, the smallest difference that a two-sided t-test "
                    f"at {self.alpha:g} finds with {self.power:.0%} power is Cohen's d = {d:.3f}."
                )
            )
        methods = "The minimum detectable effect was computed from the non-central t distribution."
        return Section("Demographics and power", "cohort", blocks, methods)

    def _columns(self, data: Dataset) -> Sequence[str]:
        return [name for name in ("age", "sex") if name in data.covariates] if self.columns is None else self.columns


def minimum_detectable_effect(n1: int, n2: int, power: float = 0.8, alpha: float = 0.05) -> float:
    """Cohen's d for a two-sided, two-sample t-test."""
    from scipy import optimize, stats

    freedom = n1 + n2 - 2
    critical = stats.t.isf(alpha / 2, freedom)

    def shortfall(shift: float) -> float:
        return float(stats.nct.sf(critical, freedom, shift) + stats.nct.sf(critical, freedom, -shift) - power)

    return float(optimize.brentq(shortfall, 0, 4 * critical + 6) * np.sqrt(1 / n1 + 1 / n2))


def describe_column(name: str, groups: Sequence[pd.Series]) -> Iterator[tuple[object, ...]]:
    """Rows of the table: a title, a cell for each group, the test and its p-value."""
    from scipy import stats

    known, two = [group.dropna() for group in groups], len(groups) == 2
    if _is_categorical(pd.concat(known)):
        counts = pd.concat([group.value_counts() for group in known], axis=1).fillna(0).astype(int).sort_index()
        test, p_value = "", np.nan
        if len(counts) > 1 and counts.sum().all():
            exact = counts.shape == (2, 2)
            test = "Fisher" if exact else "chi-squared"
            p_value = (stats.fisher_exact if exact else stats.chi2_contingency)(counts.to_numpy()).pvalue
        levels = " / ".join(level if isinstance(level, str) else f"{level:g}" for level in counts.index)
        yield f"{name} ({levels})", *(" / ".join(map(str, cells)) for cells in counts.to_numpy().T), test, p_value
    else:
        test, p_value = "", np.nan
        if all(group.nunique() > 1 for group in known):
            test = "Welch" if two else "Alexander-Govern"
            p_value = (stats.ttest_ind(*known, equal_var=False) if two else stats.alexandergovern(*known)).pvalue
        yield name, *(f"{g.mean():.2f} ± {g.std():.2f}" if len(g) > 1 else "" for g in known), test, p_value
    if any(group.hasnans for group in groups):
        yield f"{name} missing", *(str(group.isna().sum()) for group in groups), "", np.nan


def _is_categorical(column: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(column) or column.nunique() <= 2
