"""The cohort's variables by class: the table of demographics, and a picture of those that the audit flagged."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from eegdx.core.figures import Axes, class_colour, new_figure, wrapped
from eegdx.core.findings import Block, Plot, Table
from eegdx.core.small_cells import (
    FEWEST_PEOPLE,
    WHY_WITHHELD,
    WITHHELD,
    are_few,
    common_values,
    is_small,
    small_groups,
    withheld_cells,
)
from eegdx.core.words import capitalised
from eegdx.data.target import Target
from eegdx.data.variables import role_of, variable_name, variable_title
from eegdx.report.wording.terms import VARIABLES
from eegdx.results.cohort import MOST_OTHER_COLUMNS, Description, holds_answers, names_a_date

_DATE = "recording_date"
_READABLE = ("file_format", "recorded_reference")
_MOST_CATEGORIES, _MOST_BINS, _MOST_PANELS = 10, 32, 15
_OTHERS, _MISSING, _KIND = "rare values", "missing", "kind"


@dataclass(frozen=True)
class Characteristics:
    description: Description
    target: Target
    show_ids: bool

    def tables(self) -> list[Block]:
        """Age, sex, site and the confounds come first, and the table's other columns fold away."""
        description = self.description
        in_table = [str(name) for name in description.variables if name not in description.signs]
        main = [name for name in in_table if role_of(name) or name in description.confounds]
        dated = list(description.variables.filter([_DATE]).select_dtypes("number").dropna(axis=1, how="all"))
        columns = [description.variables[name] for name in (*main, *dated)]
        if self.target.is_regression:
            columns.insert(0, description.members.label.rename(self.target.name))
        caption = "Who the subjects are: the mean (standard deviation), or the number (percent) of those with a value."
        if not any(role_of(name) in ("age", "sex") for name in (*in_table, self.target.name)):
            caption += " The cohort's table gives neither age nor sex."
        table = self._table(columns)
        caption += _explained(table.Variable) + _why_withheld(table)
        blocks: list[Block] = [Table("demographics", caption, table, rows=120, folded=len(table) > 24)]
        if others := [description.variables[name] for name in in_table if name not in main]:
            table = self._table(others)
            caption = (
                f"The numbers and yes-or-no answers in the table's other columns, up to {MOST_OTHER_COLUMNS} of them."
            )
            caption += _explained(table.Variable) + _why_withheld(table)
            blocks.append(Table("other_columns", caption, table, rows=200, folded=True))
        return blocks

    def flagged(self, names: Sequence[str]) -> list[Block]:
        description = self.description
        if not (names := [name for name in names if name in description.variables][:_MOST_PANELS]):
            return []
        figure, axes = new_figure(len(names), columns=2 if len(names) == 4 else 3, size=(3.6, 2.2))
        # Fixed margins, since laying out this many panels automatically takes a second.
        figure.set_layout_engine(None)
        width, height = figure.get_size_inches()
        figure.subplots_adjust(0.6 / width, 0.6 / height, 1, 1, wspace=0.25, hspace=0.55)
        counts = {name: self._draw(ax, description.variables[name]) for ax, name in zip(axes, names, strict=True)}
        labels = [wrapped(name, 30) for name in description.groups]
        columns = 2 * min(len(names), 2)
        figure.legend(
            axes[0].collections, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False
        )
        meanings = [
            f"{capitalised(variable_name(n))}: {VARIABLES[n]}"
            for n in names
            if n in VARIABLES and n in description.signs
        ]
        table = pd.concat(counts, names=["variable", "value"]).stack().rename("count").reset_index()
        caption = (
            "How each flagged variable is distributed. The less the colours overlap, the harder the variable is to "
            "rule out as a confound. A bar's height is its count, and bars of numbers are widened until each part has "
            f"{FEWEST_PEOPLE} people."
        )
        if table["count"].isna().any():
            caption += f" {WHY_WITHHELD} A star marks each bar that lacks a part."
        caption = " ".join([caption + _explained(table.value), *meanings])
        return [Plot("flagged", caption, figure, table)]

    @property
    def _members(self) -> pd.DataFrame:
        """Each person's first row in each group."""
        return self.description.members.drop_duplicates(["person", "group"])

    def _withheld(self, column: pd.Series, categories: pd.Series) -> dict[str, set[int]]:
        """By category, the numbers of the groups whose count is withheld."""
        members = self._members
        values = column[members.index]
        category_of = dict(zip(values, categories[members.index], strict=True))
        withheld: dict[str, set[int]] = {}
        for value, number in withheld_cells(members.person, values, members.group):
            withheld.setdefault(category_of[value], set()).add(int(number))
        return withheld

    def _table(self, columns: Sequence[pd.Series]) -> pd.DataFrame:
        """A person counts once in a column, with the values of their first session there."""
        members, groups = self._members, self.description.groups
        parts = [members.index[members.group == number] for number in range(len(groups))]
        parts.append(members.index[~members.person.duplicated()])
        rows = [["Subjects", *(str(len(part)) for part in parts)]]
        for column in columns:
            title = variable_title(str(column.name), measured=False)
            if column.name != _DATE:
                column, title = _without_dates(column, title)
            if self._is_categorical(column):
                values = self._categories(column)
                withheld = self._withheld(column, values)
                for value in values.cat.categories:
                    cells = [_share(values[part], value) for part in parts]
                    for number in withheld.get(value, ()):
                        cells[number] = cells[-1] = WITHHELD
                    rows.append([f"{title}: {value}", *cells])
            else:
                summary = _months if column.name == _DATE else _mean
                known = [column[part].dropna() for part in parts]
                cells = [_summarised(numbers, summary) for numbers in known]
                if small_groups(members.person, members.group.where(column.notna())) and not are_few(known[-1].index):
                    cells[-1] = WITHHELD  # Less the other groups' means, it would give that of the few.
                rows.append([title, *cells])
            if column.isna().any():
                rows.append([f"{title}: {_MISSING}", *(str(column[part].isna().sum()) for part in parts)])
        headings = ["Variable", *groups, "All"]
        # A class may be called All, as a leukaemia is.
        return pd.DataFrame(rows, columns=[name + " " * headings[:n].count(name) for n, name in enumerate(headings)])

    def _is_categorical(self, column: pd.Series) -> bool:
        name = str(column.name)
        if not pd.api.types.is_numeric_dtype(column) or role_of(name) in ("sex", "site"):
            return True
        return column.nunique() <= 2 and name not in (_DATE, self.target.name) and role_of(name) != "age"

    def _categories(self, column: pd.Series) -> pd.Series:
        """Rare values are pooled. Text that could name a family or a clinician is numbered, unless ids are shown."""
        is_numeric, name = pd.api.types.is_numeric_dtype(column), str(column.name)
        values = column.map("{:g}".format if is_numeric else str, na_action="ignore").astype(object)
        members = self._members
        common = common_values(members.person, values[members.index])[:_MOST_CATEGORIES]
        is_plain = is_numeric or role_of(name) or name in _READABLE or holds_answers(column)
        if is_plain or (self.show_ids and name not in self.description.signs):
            names = {value: value for value in sorted(common)}
        else:
            names = {value: f"{_KIND} {number}" for number, value in enumerate(common, 1)}
        names |= {value: _OTHERS for value in values.dropna() if value not in common}
        return values.map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))

    def _draw(self, ax: Axes, column: pd.Series) -> pd.DataFrame:
        """Bars with the groups stacked. Returns their counts of people, which are missing where withheld."""
        from matplotlib.collections import PolyCollection

        name, groups, members = str(column.name), self.description.groups, self._members
        column, title = _without_dates(column, variable_title(name, measured=name in self.description.signs))
        if self._is_categorical(column) or column.nunique() < 2:
            counts = self._category_counts(column)
            edges = np.arange(len(counts) + 1) - 0.5
            ticks = [wrapped(tick, max(4, 44 // (len(counts) + 1)), lines=2) for tick in counts.index]
            ax.set_xticks(range(len(counts)), ticks, size=8)
            step = 1.0
        else:
            counts, edges = _histogram(column[members.index], members.group, len(groups))
            step = 2 * np.ptp(edges) / _MOST_BINS
            ax.locator_params(axis="x", nbins=5)
            if WITHHELD in counts.index:
                ax.set_xticks([])
        lefts, rights = edges[:-1], edges[1:]
        missing = np.bincount(members.group[column[members.index].isna()], minlength=len(groups))
        if missing.any():
            counts = pd.concat([counts, pd.DataFrame([missing], [_MISSING])])
            lefts, rights = np.append(lefts, edges[-1] + step), np.append(rights, edges[-1] + 2 * step)
            ax.annotate(_MISSING, (edges[-1] + 1.5 * step, missing.sum()), ha="center", va="bottom", size=8)
        heights = counts.fillna(0).to_numpy(float)
        xs = np.c_[lefts, rights, rights, lefts] + 0.05 * step * np.array([1, -1, -1, 1])
        for group, sizes, tops in zip(groups, heights.T, heights.cumsum(axis=1).T, strict=True):
            ys = tops[:, None] - sizes[:, None] * np.array([1, 1, 0, 0])
            bars = PolyCollection(list(np.dstack([xs, ys])), facecolors=class_colour(group, groups), linewidths=0)
            ax.add_collection(bars)
        for bar in np.flatnonzero(counts.isna().any(axis=1)):
            ax.annotate("*", (xs[bar].mean(), heights[bar].sum()), ha="center", va="bottom")
        highest = max(heights.sum(axis=1).max(), 1)
        ax.set(xlabel=wrapped(title, 40, lines=1), ylabel="Subjects", yticks=[0, highest])
        ax.set(xlim=(lefts[0] - 0.2 * step, rights[-1] + 0.2 * step), ylim=(0, 1.12 * highest))
        return counts.set_axis(pd.Index(groups, name="group"), axis=1).astype("Int64")

    def _category_counts(self, column: pd.Series) -> pd.DataFrame:
        is_date = column.name == _DATE
        values = column.map(lambda _: "known", na_action="ignore") if is_date else self._categories(column)
        members = self._members
        codes, labels = pd.factorize(values[members.index], sort=True)
        counts = np.zeros((len(labels) + 1, len(self.description.groups)))
        np.add.at(counts, (codes, members.group.to_numpy()), 1)
        table = pd.DataFrame(counts[:-1], [*map(str, labels)])
        for value, numbers in self._withheld(column, values).items():
            table.loc[value, list(numbers)] = np.nan
        return table


def _histogram(values: pd.Series, groups: pd.Series, n_groups: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Counts by bin and group, and the bins' edges. There is one value for each person in a group.

    The edges are round numbers, since the least and the greatest value are each one person's. A small group does not
    move them, or the bars beyond the other groups would show where its people lie.
    """
    from matplotlib.ticker import MaxNLocator

    values, groups = values.dropna(), groups[values.notna()]
    small = small_groups(values.index, groups)
    values, groups = values[~groups.isin(small)], groups[~groups.isin(small)]
    if values.empty:
        return pd.DataFrame(np.nan, [WITHHELD], range(n_groups)), np.array([0.0, 1.0])
    edges = np.asarray(MaxNLocator(_MOST_BINS).tick_values(values.min(), values.max()))
    counts = np.zeros((len(edges) - 1, n_groups))
    np.add.at(counts, (np.digitize(values, edges[1:-1]), groups.to_numpy()), 1)
    counts[:, small] = np.nan
    kept = _finest_edges(counts)
    counts, edges = np.add.reduceat(counts, kept[:-1]), edges[kept]
    return pd.DataFrame(counts, [f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)]), edges


def _finest_edges(counts: np.ndarray) -> list[int]:
    """The most edges of these bins that can stay, so that no small cell lies between two of them."""
    finest = {0: [0]}
    for stop in range(1, len(counts) + 1):
        options = [
            [*kept, stop] for start, kept in finest.items() if not is_small(counts[start:stop].sum(axis=0)).any()
        ]
        if options:
            finest[stop] = max(options, key=len)
    return finest[len(counts)]


def _without_dates(column: pd.Series, title: str) -> tuple[pd.Series, str]:
    """A column of dates counts from its earliest, since a person's exact date could identify them."""
    if not (names_a_date(str(column.name)) and pd.api.types.is_numeric_dtype(column)):
        return column, title
    unit = "days" if column.max() < 10**6 else "counted"  # A date such as 20200131 can have been read as a number.
    return column - column.min(), f"{title} ({unit} after the first)"


def _explained(labels: Iterable[str]) -> str:
    """Sentences for a caption, on the stand-ins for categories that these rows or bars show."""
    values = {label.rpartition(": ")[2] for label in labels}
    rare = (
        f" “{capitalised(_OTHERS)}” are those that fewer than {FEWEST_PEOPLE} people share, or that are not among the "
        f"{_MOST_CATEGORIES} commonest."
    )
    numbered = f" Text that could be a person's name is numbered from the commonest value, as “{_KIND} 1”."
    meanings = {_OTHERS: rare, f"{_KIND} 1": numbered}
    return "".join(sentence for stand_in, sentence in meanings.items() if stand_in in values)


def _share(values: pd.Series, value: str) -> str:
    count = (values == value).sum()
    return f"{count} ({count / values.count():.0%})" if values.count() else "–"


def _mean(values: pd.Series) -> str:
    size = max(abs(values.mean()), values.std(), 1e-6)
    digits = max(0, 2 - int(np.floor(np.log10(size)))) if np.isfinite(size) else 0
    return f"{values.mean():.{digits}f} ({values.std():.{digits}f})"


def _months(days: pd.Series) -> str:
    months = np.floor([days.min(), days.max()]).astype("int64").astype("datetime64[D]").astype("datetime64[M]")
    return " to ".join(dict.fromkeys(map(str, months)))


def _summarised(values: pd.Series, summary: Callable[[pd.Series], str]) -> str:
    """`values` has one for each person."""
    if are_few(values.index):
        return f"under {FEWEST_PEOPLE} values"
    return summary(values) if len(values) else "–"


def _why_withheld(table: pd.DataFrame) -> str:
    return f" {WHY_WITHHELD}" if table.isin([WITHHELD]).any(axis=None) else ""
