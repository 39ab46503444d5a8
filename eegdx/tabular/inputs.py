"""From subjects to the standardised matrix that steps and estimators see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from eegdx.core.files import read_json, replacing, write_json
from eegdx.data.dataset import Dataset
from eegdx.evaluation.weighted import Floats
from eegdx.features import FeatureSet, FittedFeatures
from eegdx.tabular.columns import Coding, Scaling
from eegdx.tabular.residuals import Residualisation, Residuals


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


def _eeg(features: FittedFeatures | None, data: Dataset) -> pd.DataFrame:
    return pd.DataFrame(np.empty((len(data), 0))) if features is None else features.table(data)
