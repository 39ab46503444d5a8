"""`features.csv` and its index, for statistics in other programs."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from eegdx.core.io.csv import write_csv
from eegdx.data.dataset import Dataset
from eegdx.data.variables import is_free_text
from eegdx.evaluation.splits import row_names
from eegdx.features import FeatureSet

_RESERVED_IN_R = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "in", "next", "break", "TRUE", "FALSE", "NULL", "Inf", "NaN"}
    | {"NA", "NA_integer_", "NA_real_", "NA_character_", "NA_complex_"}
)


def write_features(features: FeatureSet, data: Dataset, seed: int, out: Path) -> None:
    """The features come straight after the ids, and then the label and the covariates."""
    index = features.index(data.signal).rename(columns={"learned": "fitted_on_everyone"})
    index["absent"] = index.name.map(features.absences(data.signal).set_index("name").reason)
    values = features.fit(data.blinded(), seed).table(data)
    ids = row_names(values.index, data.grouping)
    described = _described(data).loc[values.index]
    table = pd.concat([ids, values.reset_index(drop=True), described.reset_index(drop=True)], axis=1)
    table.columns = pd.Index(names_for_r(table.columns))
    renamed = dict(zip(values.columns, table.columns[len(ids.columns) :], strict=False))
    write_csv(out / "features.csv", table)
    write_csv(out / "feature_index.csv", index.assign(name=index.name.map(renamed), name_in_study=index.name))


def names_for_r(names: Iterable[str]) -> list[str]:
    """Distinct names that R's `read.csv` leaves as they are, in any locale.

    A name in ASCII becomes what R would make of it, so a script that is written for those names goes on working.
    """
    valid = [_valid_in_r(str(name)) for name in names]
    reserved, distinct = set(valid), dict[str, None]()
    for name in valid:
        free, number = name, 0
        while free in distinct or (number and free in reserved):
            number += 1
            free = f"{name}.{number}"
        distinct[free] = None
    return list(distinct)


def _valid_in_r(name: str) -> str:
    unaccented = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    if not re.match(r"[A-Za-z]|\.[A-Za-z_]", unaccented):
        unaccented = f"X{unaccented}"
    plain = re.sub(r"[^A-Za-z0-9_.]", ".", unaccented)
    return f"{plain}." if plain in _RESERVED_IN_R else plain


def _described(data: Dataset) -> pd.DataFrame:
    """Free text, such as names and notes, is no covariate and may identify people."""
    labels = data.labels if data.target.is_regression else data.labels.map(dict(enumerate(data.target.classes)))
    covariates = [name for name, column in data.covariates.items() if not is_free_text(column)]
    return pd.concat([labels.rename("label"), data.covariates[covariates]], axis=1)
