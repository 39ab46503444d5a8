"""What both tests need: a model, the grade's covariates, and means that rest on enough people to be shown."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.core.figures import Axes
from eegdx.core.small_cells import FEWEST_PEOPLE
from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.data.tables.sheet import find_column
from eegdx.data.variables import variable_name
from eegdx.evaluation.grading.covariates import Covariate, adjusted_names, covariate
from eegdx.evaluation.inference.adjusted import Association, association
from eegdx.evaluation.weighted import Floats


def tested_model(study: TrainedStudy, named: str | None) -> str:
    return named or study.primary or next(iter(study.learners))


def column_of(data: Dataset, name: str, request: str) -> pd.Series:
    column = find_column(data.covariates, name) or name
    data.require_covariate(column, request)
    return data.covariates[column]


def covariates_beside(study: TrainedStudy, column: pd.Series) -> list[Covariate]:
    """Those that the grade adjusts for, but for the column under test."""
    names = adjusted_names(study.data, (), study.confounds)
    return [covariate(study.data, name) for name in names if name != column.name]


def adjusted_for(names: Sequence[str]) -> str:
    return f", adjusted for {listed(map(variable_name, names))}" if names else ""


def slope_in_folds(
    values: Floats, predictor: Floats, columns: Sequence[Floats], table: pd.DataFrame, data: Dataset, factor: float
) -> Association:
    """The slope of `values` on `predictor`, among the rows of one `fold` of `table` and of one site."""
    rows = table.index
    sites, units = data.grouping.sites(rows), data.grouping.units(rows)
    cells = pd.factorize(table.fold)[0]
    if sites is not None:
        cells = cells * (sites.max() + 1) + sites
    owners = pd.factorize(rows)[0] if units is None else units[:, 0]
    return association(values, predictor, np.column_stack([np.empty((len(rows), 0)), *columns]), cells, owners, factor)


def binned_means(rows: pd.DataFrame, data: Dataset, most_bins: int) -> pd.DataFrame | None:
    """The mean `x` and `y` of each `line` in bins of `x`, as many as leave no small cell. Each person counts once."""
    from scipy.stats import t  # Slow to import.

    rows = rows.assign(person=data.grouping.people(rows.index).to_numpy()).reset_index(drop=True)
    for count in range(most_bins, 1, -1):
        # Equal values share a rank, and so a bin.
        bins = np.ceil(rows.x.rank(pct=True) * count).rank(method="dense").astype(int)
        by_person = rows.assign(bin=bins).groupby(["line", "bin", "person"]).mean()
        means = by_person.groupby(["line", "bin"]).agg(
            people=("y", "size"), x=("x", "mean"), y=("y", "mean"), error=("y", "sem")
        )
        is_whole = len(means) == rows.line.nunique() * bins.nunique()
        if is_whole and bins.nunique() > 1 and means.people.min() >= FEWEST_PEOPLE:
            half = t.ppf(0.975, means.people - 1) * means.pop("error")
            return means.assign(low=means.y - half, high=means.y + half).reset_index()
    return None


def draw_means(ax: Axes, means: pd.DataFrame, style: str, label: str | None = None) -> None:
    ax.errorbar(means.x, means.y, means.high - means.y, fmt=style, capsize=3, label=label)
