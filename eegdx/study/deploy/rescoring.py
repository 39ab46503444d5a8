"""How a person's output changes with the fold's model, with the stretch of their recording, and with a filter."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Floats
from eegdx.learning import Model
from eegdx.screening.deviations import Comparison
from eegdx.study.deploy.bundle import ModelBundle
from eegdx.study.deploy.variants import Variants, filtered
from eegdx.study.steps.caveats import with_numbers

UNCERTAINTY = ["score_sd_folds", "score_se_epochs"]
_AT_A_TIME = 50
"""People whose filtered copies lie on the disk together."""


@dataclass(frozen=True)
class Uncertainty:
    """Gathers what each fold's model says of some subjects and of their `stretches`, while that model is loaded."""

    stretches: Variants
    _by_fold: list[Floats] = field(default_factory=list)
    _by_stretch: list[Floats] = field(default_factory=list)

    def add(self, fitted: Model, predictions: Predictions) -> None:
        self._by_fold.append(predictions.outputs)
        if len(self.stretches.data):
            self._by_stretch.append(_outputs(fitted, self.stretches))

    def columns(self, predicted: pd.Series) -> pd.DataFrame:
        """`UNCERTAINTY` by subject. One fold has no spread, and nor has a recording that is too short to cut."""
        target, owners = self.stretches.data.target, self.stretches.owners
        by_fold = [_scores(outputs, predicted, target) for outputs in self._by_fold]
        over_folds = pd.DataFrame(by_fold, columns=predicted.index).std()
        over_epochs = pd.Series(np.nan, predicted.index)
        if self._by_stretch:
            scores = _scores(np.mean(self._by_stretch, axis=0), predicted.loc[owners], target)
            over_epochs = pd.Series(self.stretches.variances_of_mean(scores)) ** 0.5
        return pd.DataFrame(dict(zip(UNCERTAINTY, (over_folds, over_epochs), strict=True)), predicted.index)


def movers(
    bundle: ModelBundle,
    model: str,
    data: Dataset,
    comparisons: Mapping[str, Comparison],
    predicted: pd.Series,
    scratch: Path,
) -> dict[str, dict[str, float]]:
    """By subject: how far their output falls when a band, or `all`, is filtered to the healthy people's power."""
    changes, everyone = {}, list(comparisons)
    for start in range(0, len(everyone), _AT_A_TIME):
        subjects = everyone[start : start + _AT_A_TIME]
        gains = {subject: _towards_healthy(comparisons[subject]) for subject in subjects}
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            copies = filtered(data, gains, Path(folder))
            outputs = np.mean([_outputs(stored.model(), copies) for stored in bundle.stored(model)], axis=0)
        by_subject = _scores(outputs, predicted.loc[copies.owners], data.target).reshape(len(subjects), -1)
        for subject, scores in zip(subjects, by_subject, strict=True):
            names = [*comparisons[subject].measures.bands, "all"]
            changes[subject] = dict(zip(names, (scores[0] - scores[1:]).tolist(), strict=True))
    return changes


def _towards_healthy(comparison: Comparison) -> list[Floats]:
    """No gain, then that of each band alone, then all. The first shows what the copies' choice of epochs does."""
    gains = -comparison.excess().maps
    return [np.zeros_like(gains), *(gains * only for only in np.eye(gains.shape[-1])), gains]


def _outputs(fitted: Model, variants: Variants) -> Floats:
    return fitted.predict(with_numbers(variants.data, fitted)).outputs


def _scores(outputs: Floats, predicted: pd.Series, target: Target) -> Floats:
    """With more than two classes, those of the class that the whole recording was given."""
    chosen = pd.Index(target.classes).get_indexer(pd.Index(predicted)) if target.n_outputs > 2 else -1
    return np.asarray(outputs[np.arange(len(outputs)), chosen])
