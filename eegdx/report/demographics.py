"""The cohort's variables by class: the table of demographics, and a picture of those that the audit flagged."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from eegdx.core.figures import COLOURS, Axes, new_figure, wrapped
from eegdx.core.findings import Block, Plot, Table
from eegdx.core.words import capitalised
from eegdx.data.target import Target
from eegdx.data.variables import role_of, variable_name, variable_title
from eegdx.evaluation.clinical.subgroups import FEWEST_PEOPLE
from eegdx.report.description import MOST_OTHER_COLUMNS, Description, holds_answers, names_a_date
from eegdx.report.terms import VARIABLES

_DATE = "recording_date"
_READABLE = ("file_format", "recorded_reference")
_MOST_CATEGORIES, _MOST_BINS, _MOST_PANELS = 10, 16, 15
_OTHERS, _MISSING, _KIND = "rare values", "missing", "kind"


@dataclass(frozen=True)
class Characteristics:
    description: Description
    target: Target
    show_ids: bool

    def tables(self) -> list[Block]:
        """Age, sex, site and the confounds come first, and the table's other columns fold away."""
        found = self.description
        own = [str(name) for name in found.variables if name not in found.signs]
        main = [name for name in own if role_of(name) or name in found.confounds]
        dated = list(found.variables.filter([_DATE]).select_dtypes("number").dropna(axis=1, how="all"))
        columns = [found.variables[name] for name in (*main, *dated)]
        if self.target.is_regression:
            columns.insert(0, found.members.label.rename(self.target.name))
        caption = "Who the subjects are: the mean (standard deviation), or the number (percent) of those with a value."
        if not any(role_of(name) in ("age", "sex") for name in (*own, self.target.name)):
            caption += " The cohort's table gives neither age nor sex."
        table = self._table(columns)
        caption += _explained(table.Variable)
        blocks: list[Block] = [Table("demographics", caption, table, rows=120, folded=len(table) > 24)]
        if others := [found.variables[name] for name in own if name not in main]:
            table = self._table(others)
            caption = (
                f"The numbers and yes-or-no answers in the table's other columns, up to {MOST_OTHER_COLUMNS} of them."
            )
            blocks.append(Table("other_columns", caption + _explained(table.Variable), table, rows=200, folded=True))
        return blocks

    def flagged(self, names: Sequence[str], noun: str) -> list[Block]:
        found = self.description
        if not (names := [name for name in names if name in found.variables][:_MOST_PANELS]):
            return []
        figure, axes = new_figure(len(names), columns=2 if len(names) == 4 else 3, size=(3.6, 2.2))
        # Fixed margins, since laying out this many panels automatically takes a second.
        figure.set_layout_engine(None)
        width, height = figure.get_size_inches()
        figure.subplots_adjust(0.6 / width, 0.6 / height, 1, 1, wspace=0.25, hspace=0.55)
        counts = {name: self._draw(ax, found.variables[name], noun) for ax, name in zip(axes, names, strict=True)}
        labels = [wrapped(name, 30) for name in found.groups]
        columns = 2 * min(len(names), 2)
        figure.legend(
            axes[0].collections, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False
        )
        meanings = [
            f"{capitalised(variable_name(n))}: {VARIABLES[n]}" for n in names if n in VARIABLES and n in found.signs
        ]
        table = pd.concat(counts, names=["variable", "value"]).stack().rename("count").reset_index()
        caption = "How each flagged variable is distributed. The less the colours mix, the harder it is to rule out."
        caption = " ".join([caption + _explained(table.value), *meanings])
        return [Plot("flagged", caption, figure, table)]

    def _table(self, columns: Sequence[pd.Series]) -> pd.DataFrame:
        """A person counts once in a column, with the values of their first session there."""
        members, groups = self.description.members, self.description.groups
        parts = [members.index[members.group == number] for number in range(len(groups))] + [members.index]
        parts = [rows[~members.person[rows].duplicated()] for rows in parts]
        rows = [["Subjects", *(str(len(part)) for part in parts)]]
        for column in columns:
            title = variable_title(str(column.name), measured=False)
            if column.name != _DATE:
                column, title = _without_dates(column, title)
            if self._is_categorical(column):
                values = self._categories(column)
                for value in values.cat.categories:
                    rows.append([f"{title}: {value}", *(_share(values[part], value) for part in parts)])
            else:
                summary = _months if column.name == _DATE else _mean
                known = [column[part].dropna() for part in parts]
                cells = [summary(each) if len(each) >= FEWEST_PEOPLE else _too_few(each) for each in known]
                if (
                    0
                    < sum(len(each) for each in known[:-1] if len(each) < FEWEST_PEOPLE)
                    < FEWEST_PEOPLE
                    <= len(known[-1])
                ):
                    cells[-1] = "withheld"  # Less the other groups' means, it would give that of the few.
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
        people = self.description.members.person.groupby(values).nunique().sort_values(ascending=False, kind="stable")
        common = list(people.index[people >= FEWEST_PEOPLE][:_MOST_CATEGORIES])
        is_plain = is_numeric or role_of(name) or name in _READABLE or holds_answers(column)
        if is_plain or (self.show_ids and name not in self.description.signs):
            names = {value: value for value in sorted(common)}
        else:
            names = {value: f"{_KIND} {number}" for number, value in enumerate(common, 1)}
        names |= {value: _OTHERS for value in people.index if value not in common}
        return values.map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))

    def _draw(self, ax: Axes, column: pd.Series, noun: str) -> pd.DataFrame:
        """Bars with the groups stacked. Returns their counts."""
        from matplotlib.collections import PolyCollection

        name = str(column.name)
        column, title = _without_dates(column, variable_title(name, measured=name in self.description.signs))
        if self._is_categorical(column) or column.nunique() < 2:
            known = self._categories(column) if name != _DATE else column.map(lambda _: "known", na_action="ignore")
            codes, labels = pd.factorize(known, sort=True)
            ticks, places, width = [*map(str, labels)], np.arange(len(labels), dtype=float), 1.0
            ax.set_xticks(places, [wrapped(tick, max(4, 44 // (len(ticks) + 1)), lines=2) for tick in ticks], size=8)
        else:
            edges = np.linspace(column.min(), column.max(), _MOST_BINS + 1)
            codes = np.where(column.isna(), -1, np.digitize(column, edges[1:-1]))
            places, width = (edges[:-1] + edges[1:]) / 2, np.ptp(edges) / _MOST_BINS
            ticks = [f"{place - width / 2:.4g} to {place + width / 2:.4g}" for place in places]
            ax.locator_params(axis="x", nbins=5)
        groups = self.description.groups
        counts = np.zeros((len(places) + 1, len(groups)), int)
        np.add.at(counts, (codes, self.description.members.group.to_numpy()), 1)
        if counts[-1].any():
            places = np.append(places, places[-1] + 2 * width if len(places) else 0)
            ax.annotate(_MISSING, (places[-1], counts[-1].sum()), ha="center", va="bottom", size=8)
        counts = counts[: len(places)]
        for number, (heights, tops) in enumerate(zip(counts.T, counts.cumsum(axis=1).T, strict=True)):
            xs = places[:, None] + 0.45 * width * np.array([-1, 1, 1, -1])
            ys = tops[:, None] - heights[:, None] * np.array([1, 1, 0, 0])
            bars = PolyCollection(list(np.dstack([xs, ys])), facecolors=COLOURS[number % len(COLOURS)], linewidths=0)
            ax.add_collection(bars)
        highest = counts.sum(axis=1).max()
        ax.set(xlabel=wrapped(title, 40, lines=1), ylabel=f"{noun.capitalize()}s", yticks=[0, highest])
        ax.set(xlim=(places[0] - 0.7 * width, places[-1] + 0.7 * width), ylim=(0, 1.12 * highest))
        return pd.DataFrame(counts, [*ticks, _MISSING][: len(places)], pd.Index(groups, name="group"))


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
    return rare * (_OTHERS in values) + numbered * (f"{_KIND} 1" in values)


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


def _too_few(values: pd.Series) -> str:
    return f"under {FEWEST_PEOPLE} values" if len(values) else "–"
