"""The imputed and standardised matrix that steps and estimators see. Every parameter comes from training subjects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.io.files import read_json, replacing, write_json
from eegdx.data.dataset import Dataset
from eegdx.data.store import SignalInfo
from eegdx.evaluation.weighted import Floats
from eegdx.features import FeatureSet, FittedFeatures
from eegdx.tabular.residuals import Residualisation, Residuals


@dataclass(frozen=True, eq=False)
class Scaling:
    """Median imputation, then z-scores. A column that is constant or empty in training is zero for everyone."""

    fill: Floats
    mean: Floats
    gain: Floats

    @classmethod
    def fit(cls, values: Floats) -> Self:
        known = np.isfinite(values)
        ordered = np.sort(np.where(known, values, np.nan), axis=0)
        counts = known.sum(axis=0)
        middle = np.take_along_axis(ordered, np.stack([(counts - 1) // 2, counts // 2]), axis=0)
        fill = np.nan_to_num(middle.mean(axis=0))
        filled = np.where(known, values, fill)
        mean, spread = filled.mean(axis=0), filled.std(axis=0)
        varies = spread > 1e-12 * np.abs(mean)  # Rounding must not make a constant vary.
        return cls(fill, mean, np.divide(1, spread, out=np.zeros_like(spread), where=varies))

    @property
    def spread(self) -> Floats:
        return np.divide(1, self.gain, out=np.zeros_like(self.gain), where=self.gain > 0)

    def filled(self, values: Floats) -> Floats:
        return np.where(np.isfinite(values), values, self.fill)

    def transform(self, values: Floats) -> Floats:
        return (self.filled(values) - self.mean) * self.gain


@dataclass(frozen=True)
class Coding:
    """Covariates as numbers. `levels` is None for a numeric one; a text gets a 0/1 column for each training level."""

    levels: Mapping[str, Sequence[str] | None]

    @classmethod
    def fit(cls, covariates: pd.DataFrame, names: Sequence[str]) -> Self:
        columns = {name: covariate(covariates, name) for name in names}
        return cls({name: None if _is_numeric(c) else sorted(set(c.dropna())) for name, c in columns.items()})

    @property
    def categories(self) -> dict[str, Sequence[str]]:
        return {name: levels for name, levels in self.levels.items() if levels is not None}

    @property
    def names(self) -> list[str]:
        return [
            column
            for name, levels in self.levels.items()
            for column in ([name] if levels is None else [f"{name}={level}" for level in levels])
        ]

    @property
    def numeric(self) -> list[bool]:
        return [levels is None for levels in self.levels.values() for _ in ([0] if levels is None else levels)]

    def spreads(self, means: Floats, deviations: Floats) -> dict[str, tuple[float, float]]:
        """The mean and standard deviation of each numeric covariate that varied, from those of all coded columns."""
        columns = zip(self.names, self.numeric, means.tolist(), deviations.tolist(), strict=True)
        return {name: (mean, sd) for name, is_numeric, mean, sd in columns if is_numeric and 0 < sd < np.inf}

    def transform(self, covariates: pd.DataFrame) -> Floats:
        """NaN for a missing value, and for a level that no training subject had."""
        blocks = [np.empty((len(covariates), 0))]
        for name, levels in self.levels.items():
            column = covariate(covariates, name)
            if levels is not None:
                # A new table may hold only those of the levels that look like numbers.
                text = column.map("{:g}".format) if _is_numeric(column) else column
                hot = text.to_numpy(dtype=object, na_value=None)[:, None] == np.array(levels, dtype=object)
                blocks.append(np.where(hot.any(axis=1, keepdims=True), hot, np.nan))
            elif _is_numeric(column) or column.isna().all():
                blocks.append(column.to_numpy(dtype=float, na_value=np.nan)[:, None])
            else:
                raise UserError(f"The column {name} holds text, but the model was trained on numbers. Give numbers.")
        return np.hstack(blocks)


def covariate(covariates: pd.DataFrame, name: str) -> pd.Series:
    if name not in covariates:
        raise UserError(
            f"The model needs the column {name}, which the subjects' table lacks. "
            f"It has: {', '.join(covariates.columns) or 'no covariate'}."
        )
    return covariates[name]


def _is_numeric(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column))


@dataclass(frozen=True, eq=False)
class Inputs:
    """The EEG features in `columns`, less the confounds if there are any, and then the covariates."""

    features: FittedFeatures | None
    columns: Sequence[str]
    covariates: Coding
    confounds: Coding
    scaling: Scaling
    imputing: Scaling | None = None
    residuals: Residuals | None = None

    @classmethod
    def fit(
        cls,
        data: Dataset,
        features: FittedFeatures | None,
        covariates: Sequence[str],
        residualise: Residualisation | None,
        seed: int,
    ) -> tuple[Self, Floats]:
        """Also returns the training subjects' matrix."""
        table = _eeg(features, data)
        columns, values = table.columns.tolist(), table.to_numpy(dtype=float)
        coding = Coding.fit(data.covariates, covariates)
        confounds = Coding.fit(data.covariates, residualise.confounds if residualise else ())
        imputing = residuals = None
        if residualise:
            imputing, coded = Scaling.fit(values), confounds.transform(data.covariates)
            residuals = Residuals.fit(residualise, imputing.filled(values), coded, confounds.numeric, seed)
            values = residuals.transform(imputing.filled(values), coded)
        values = np.hstack([values, coding.transform(data.covariates)])
        scaling = Scaling.fit(values)
        return cls(features, columns, coding, confounds, scaling, imputing, residuals), scaling.transform(values)

    @property
    def names(self) -> list[str]:
        return [*self.columns, *self.covariates.names]

    @property
    def spreads(self) -> dict[str, tuple[float, float]]:
        first = len(self.columns)
        spreads = self.covariates.spreads(self.scaling.mean[first:], self.scaling.spread[first:])
        if self.residuals:
            spreads |= self.confounds.spreads(self.residuals.centre, self.residuals.spread)
        return spreads

    def transform(self, data: Dataset) -> Floats:
        values = _eeg(self.features, data).to_numpy(dtype=float)
        if self.imputing and self.residuals:
            values = self.residuals.transform(self.imputing.filled(values), self.confounds.transform(data.covariates))
        return self.scaling.transform(np.hstack([values, self.covariates.transform(data.covariates)]))

    def save(self, folder: Path) -> None:
        if self.features is not None:
            self.features.save(folder)
        for name in ("scaling", "imputing", "residuals"):
            if (part := getattr(self, name)) is not None:
                with replacing(folder / f"{name}.npz") as partial:
                    np.savez(partial, **vars(part))
        levels = {"covariates": self.covariates.levels, "confounds": self.confounds.levels}
        write_json(folder / "inputs.json", {"columns": self.columns, **levels})

    @classmethod
    def load(cls, folder: Path, features: FeatureSet | None) -> Self:
        def arrays(name: str) -> dict[str, Any]:
            with np.load(folder / f"{name}.npz") as stored:
                return dict(stored)

        stored = read_json(folder / "inputs.json")
        fitted = None if features is None else features.load(folder)
        codings = Coding(stored["covariates"]), Coding(stored["confounds"])
        inputs = cls(fitted, stored["columns"], *codings, Scaling(**arrays("scaling")))
        if stored["confounds"]:
            return replace(inputs, imputing=Scaling(**arrays("imputing")), residuals=Residuals(**arrays("residuals")))
        return inputs


def features_in_words(features: FeatureSet, residualise: Residualisation | None) -> str:
    words = f"the {features.preset} feature set"
    if features != FeatureSet(preset=features.preset):
        words += " (modified)"
    if not residualise:
        return words
    how = "quadratically residualised" if residualise.degree == 2 else "residualised"
    if residualise.normalise:
        how = f"quantile-normalised and {how}"
    return f"{words}, {how} for {' and '.join(residualise.confounds)}"


def features_by_kind(features: FeatureSet, signal: SignalInfo) -> dict[str, list[str]]:
    """The labels of the features that can be measured on this signal."""
    index = features.index(signal)
    index = index[~index.name.isin(features.absences(signal).name)]
    names = {"ratio": "power ratios", "hjorth": "Hjorth parameters", "aperiodic": "the 1/f line", "dfa": "DFA"}
    names |= {"log_spectrum": "the log spectrum", "tangent": "covariance in tangent space"}
    places = index.granularity.map({"channel": " by channel", "region": " by region", "global": ""})
    kinds = "features of " + index.family.map(lambda family: names.get(family, family.replace("_", " "))) + places
    return {str(kind): list(labels) for kind, labels in index.label.groupby(kinds, sort=False)}


def _eeg(features: FittedFeatures | None, data: Dataset) -> pd.DataFrame:
    return pd.DataFrame(np.empty((len(data), 0))) if features is None else features.table(data)
