"""Who is in each group, and how large a difference a cohort of this size can show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.core.errors import UserError
from eegdx.core.figures import CHANCE, Axes, class_colour, new_figure
from eegdx.core.findings import Block, Plot, Section, Table
from eegdx.core.small_cells import FEWEST_PEOPLE, WHY_WITHHELD, WITHHELD, are_few, common_values, withheld_cells
from eegdx.core.words import capitalised
from eegdx.data.dataset import Dataset
from eegdx.data.variables import variable_name
from eegdx.learning import Learner
from eegdx.tabular.inputs import covariate

_MAX_LEVELS = 12


@dataclass(frozen=True, kw_only=True)
class Demographics(Analysis):
    """Describes each class by its size and its `columns`, and gives the smallest Cohen's d that the cohort can detect.

    Two classes are compared by Welch's and Fisher's tests, and more by the Alexander-Govern and chi-squared tests. It
    shows no mean of fewer than five people, and counts a category that fewer than five share under "others". The other
    categories appear by name.
    """

    independent_tests = "The tests of demographics, and the detectable effect,"

    columns: tuple[str, ...] | None = None
    """The columns to describe. Null takes age and sex, where the cohort has them."""
    power: float = 0.8
    """The probability with which the smallest detectable effect is found."""
    alpha: float = 0.05
    """The level of the two-sided t-test that finds it."""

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
        columns, title = self._columns(data), f"{data.grouping.noun}s".capitalize()
        by_person = data.covariates.set_axis(data.grouping.people(data.subjects))
        by_person = by_person.assign(**{name: _without_rare_levels(by_person[name]) for name in columns})
        groups = {name: by_person[data.labels.to_numpy() == number] for number, name in enumerate(data.target.classes)}
        table = demographics_table(groups, columns, title)
        blocks: list[Block] = [
            Table("demographics", f"Mean ± standard deviation, or counts. {WHY_WITHHELD}", table, rows=60),
            _plot(groups, columns, title),
            self._detectable_effects({name: len(group) for name, group in groups.items()}),
        ]
        methods = "The minimum detectable effect was computed from the non-central t distribution."
        return Section("Demographics and power", "cohort", blocks, methods)

    def _detectable_effects(self, sizes: Mapping[str, int]) -> Table:
        rows = [
            (one, other, n1, n2, minimum_detectable_effect(n1, n2, self.power, self.alpha))
            for (one, n1), (other, n2) in combinations(sizes.items(), 2)
        ]
        table = pd.DataFrame(rows, columns=["first", "second", "n_first", "n_second", "cohens_d"])
        caption = (
            f"The smallest difference between two classes, as Cohen's d, that a two-sided t-test at {self.alpha:g} "
            f"finds with {self.power:.0%} power."
        )
        return Table("detectable_effects", caption, table, rows=45)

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


def demographics_table(
    groups: Mapping[str, pd.DataFrame], columns: Sequence[str], title: str = "Subjects"
) -> pd.DataFrame:
    """A column for each class in `groups`, which holds its covariates by person. The row `title` gives the sizes."""
    rows: list[tuple[object, ...]] = [(title, *(str(len(group)) for group in groups.values()), "", np.nan)]
    for name in columns:
        rows += describe_column(name, [group[name] for group in groups.values()])
    first, *last = reserved = ["characteristic", "test", "p_value"]
    # A class may be called test, beside one called control.
    classes = [f"{name} " if name in reserved else name for name in groups]
    return pd.DataFrame(rows, columns=[first, *classes, *last])


def describe_column(name: str, groups: Sequence[pd.Series]) -> Iterator[tuple[object, ...]]:
    """Rows of the table: a title, a cell for each group, the test and its p-value."""
    from scipy import stats

    known, two = [group.dropna() for group in groups], len(groups) == 2
    if _is_categorical(pd.concat(known)):
        counts = _level_counts(known)
        test, p_value = "", np.nan
        if len(counts) > 1 and counts.sum().all() and counts.notna().all(axis=None):
            exact = counts.shape == (2, 2)
            test = "Fisher" if exact else "chi-squared"
            p_value = (stats.fisher_exact if exact else stats.chi2_contingency)(counts.to_numpy(int)).pvalue
        levels = " / ".join(counts.index)
        yield f"{name} ({levels})", *map(_counts_text, counts.to_numpy().T), test, p_value
    else:
        test, p_value = "", np.nan
        if all(_are_enough(group) and group.nunique() > 1 for group in known):
            test = "Welch" if two else "Alexander-Govern"
            p_value = (stats.ttest_ind(*known, equal_var=False) if two else stats.alexandergovern(*known)).pvalue
        yield name, *map(_mean_and_sd, known), test, p_value
    if any(group.hasnans for group in groups):
        yield f"{name} missing", *(str(group.isna().sum()) for group in groups), "", np.nan


def _mean_and_sd(values: pd.Series) -> str:
    if _are_enough(values):
        return f"{values.mean():.2f} ± {values.std():.2f}"
    return f"under {FEWEST_PEOPLE} people" if len(values) else ""


def _are_enough(values: pd.Series) -> bool:
    return len(values) > 0 and not are_few(values.index)


def _without_rare_levels(column: pd.Series) -> pd.Series:
    if not _is_categorical(column):
        return column
    common = common_values(column.index, column)
    return column.map({level: _level_name(level) if level in common else "others" for level in column.dropna()})


def _is_categorical(column: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(column) or column.nunique() <= 2


def _level_counts(groups: Sequence[pd.Series]) -> pd.DataFrame:
    """A row for each level and a column for each group, with NaN where the count is withheld."""
    counts = pd.concat([group.value_counts() for group in groups], axis=1, ignore_index=True).fillna(0).astype(float)
    values = pd.concat(dict(enumerate(groups)))
    for level, number in withheld_cells(values.index.get_level_values(1), values, values.index.get_level_values(0)):
        counts.loc[level, number] = np.nan
    return counts.sort_index()


def _counts_text(counts: np.ndarray) -> str:
    return " / ".join(WITHHELD if np.isnan(count) else f"{count:.0f}" for count in counts)


def _level_name(level: object) -> str:
    return level if isinstance(level, str) else f"{level:g}"


def _plot(groups: Mapping[str, pd.DataFrame], columns: Sequence[str], title: str) -> Plot:
    known = [name for name in columns if any(group[name].notna().any() for group in groups.values())]
    figure, axes = new_figure(1 + len(known), size=(max(3.2, 0.7 * len(groups)), 3.0))
    colours = [class_colour(name, list(groups)) for name in groups]
    sizes = pd.DataFrame([[len(group) for group in groups.values()]], ["count"])
    axes[0].bar(range(len(groups)), sizes.iloc[0], color=colours)
    axes[0].axhline(sizes.iloc[0].mean(), **CHANCE)
    axes[0].set_ylabel(title)
    drawn = {title: sizes}
    for ax, name in zip(axes[1:], known, strict=True):
        values = [group[name].dropna() for group in groups.values()]
        if _is_categorical(pd.concat(values)):
            drawn[name] = _draw_levels(ax, name, values)
        else:
            drawn[name] = _draw_violins(ax, name, values, colours)
    for ax in axes:
        ax.set_xticks(range(len(groups)), list(groups), rotation=0 if len(groups) < 4 else 45)
    rows = [
        (name, statistic, group, value)
        for name, table in drawn.items()
        for statistic, row in table.iterrows()
        for group, value in zip(groups, row, strict=True)
    ]
    caption = "The classes side by side. The dotted line is their size if all were equal, and a star is a class's mean."
    caption += f" {WHY_WITHHELD}"
    table = pd.DataFrame(rows, columns=["characteristic", "statistic", "class", "value"])
    return Plot("demographics_by_class", caption, figure, table)


def _draw_levels(ax: Axes, name: str, groups: Sequence[pd.Series]) -> pd.DataFrame:
    """Stacks each level's share of every group, and returns those shares."""
    counts = _level_counts(groups)
    shares = pd.DataFrame(counts.to_numpy() / [max(len(group), 1) for group in groups], counts.index)
    heights = shares.fillna(0)
    greys = np.linspace(0.25, 0.85, len(shares))  # The colours stand for the classes.
    bars = [
        ax.bar(heights.columns, row, bottom=heights.cumsum().loc[level] - row, color=str(grey))
        for grey, (level, row) in zip(greys, heights.iterrows(), strict=True)
    ]
    ax.legend(bars, shares.index, frameon=False, fontsize=8, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
    ax.set_ylabel(f"Share, by {variable_name(name)}")
    return shares.rename(lambda level: f"share of {level}")


def _draw_violins(ax: Axes, name: str, groups: Sequence[pd.Series], colours: Sequence[str]) -> pd.DataFrame:
    """Draws each group's distribution, and returns its mean and standard deviation."""
    for place, values in enumerate(groups):
        if _are_enough(values) and values.nunique() > 1:
            parts: dict[str, Any] = ax.violinplot(values, [place], widths=0.8, showextrema=False)
            parts["bodies"][0].set(facecolor=colours[place], alpha=0.6)
    rows = [(values.mean(), values.std()) if _are_enough(values) else (np.nan, np.nan) for values in groups]
    summary = pd.DataFrame(rows, columns=["mean", "sd"]).T
    ax.plot(summary.columns, summary.loc["mean"], "*", color="white", markeredgecolor="black", markersize=10)
    ax.set_ylabel(capitalised(variable_name(name)))
    return summary
