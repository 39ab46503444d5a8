"""A cohort in summary, by which two can be compared. It holds nothing of a single subject."""

import numpy as np
import pandas as pd

from eegdx.core.small_cells import (
    FEWEST_PEOPLE,
    WITHHELD,
    are_few,
    common_values,
    small_groups,
    withheld_cells,
)
from eegdx.data.dataset import Dataset
from eegdx.data.variables import role_of
from eegdx.results.cohort import SET_UP, CohortProfile, label_groups
from eegdx.screening.appearance import Views, decibels, frequencies

_EVERYONE = "all subjects"


def profile_of(data: Dataset, views: Views) -> CohortProfile:
    """A person counts once, so that a few people's many recordings cannot pass for a crowd."""
    people, target = data.grouping.people(data.subjects), data.target
    classes = label_groups(data.labels, target)[1]
    groups = pd.Series(_EVERYONE, data.labels.index)
    details = {"Subjects": str(people.nunique())}
    if target.is_regression:
        details[f"Target: {target.name}"] = _summary(data.labels, people, classes)
    else:
        groups = data.labels.map(dict(enumerate(target.classes)))
        details |= {f"Class: {name}": str(people[groups == name].nunique()) for name in target.classes}
    for role in ("age", "sex"):
        if columns := [name for name in data.covariates if role_of(str(name)) == role]:
            details[role.capitalize()] = _summary(data.covariates[columns[0]], people, classes)
    details |= {name: _summary(data.covariates[name], people, classes) for name in SET_UP if name in data.signs}
    spectra = {}
    for name, in_class in pd.DataFrame(decibels(views, data.signal), data.labels.index).groupby(groups):
        if len(rows := in_class.groupby(people).mean()) >= FEWEST_PEOPLE:
            # In half decibels: an exact mean, less that of a fold which lacks one subject, would give that subject.
            mean, spread = (tuple(((2 * statistic).round() / 2).tolist()) for statistic in (rows.mean(), rows.std()))
            spectra[str(name)] = (mean, spread)
    return CohortProfile(details=details, frequencies=tuple(frequencies(data.signal).tolist()), spectra=spectra)


def _summary(column: pd.Series, people: pd.Series, classes: np.ndarray) -> str:
    """The report gives the same variables by class, so no total here may undo what it withholds."""
    rows = pd.DataFrame({"person": people.to_numpy(), "label": classes, "value": column.to_numpy()})
    by_class = rows.drop_duplicates(["person", "label"]).dropna()
    known = rows.drop_duplicates("person").dropna()
    if known.empty:
        return "not known"
    if are_few(known.person):
        return f"known for fewer than {FEWEST_PEOPLE}"
    withheld = {value for value, _ in withheld_cells(by_class.person, by_class.value, by_class.label)}
    if pd.api.types.is_numeric_dtype(column):
        if known.value.nunique() == 1:
            return f"{known.value.iloc[0]:g}"
        is_coded = known.value.nunique() == 2  # The mean of two values gives their counts.
        if small_groups(by_class.person, by_class.label) or (is_coded and withheld):
            return WITHHELD
        return f"{_rounded(known.value.mean())} ± {_rounded(known.value.std())}"
    common = common_values(known.person, known.value)
    parts = {str(value): known.value[known.value == value] for value in common}
    if len(rare := known.value[~known.value.isin(common)]):
        parts["others"] = rare
    return ", ".join(f"{name} ({WITHHELD if withheld & set(part) else len(part)})" for name, part in parts.items())


def _rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 10 else f"{value:.2g}"
