"""How far to trust a model's outputs, judged by those of training subjects who were held out from its fit."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from eegdx.core.io.files import read_json, write_json
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Floats, ratio

LEAST_SLOPE = 0.05
"""A model with no evidence says next to nothing, but it still ranks the subjects, and never in reverse."""
_POWERS = np.geomspace(1, 4, 57)
_LOG_POWER_SD = 0.5
"""Of the normal prior on the power's logarithm, so that a few lucky subjects do not make a model sure."""
_LEAST_PROBABILITY = 1e-4
_SETTINGS, _HELD_OUT = "calibration.json", "held_out.npz"


@dataclass(frozen=True, eq=False)
class Calibration:
    """Raises the odds to a `power`, and then keeps a `share` of each probability's distance from equal odds.

    The power is for a mean of unlike models, which is too timid. The share is for models that fit noise. Neither
    changes a decision or the order of subjects. With more than two classes a power would reorder them, so it is 1.
    """

    share: float | None = None
    """None leaves the model as it is."""
    power: float = 1.0
    held_out: Predictions | None = None
    """Of the training subjects, by models that were fitted without them, and on the scale of the model's own."""

    @classmethod
    def fit(cls, held_out: Predictions, data: Dataset) -> Self:
        subjects, n_classes = list(held_out.subjects), held_out.outputs.shape[1]
        members = np.eye(n_classes)[data.labels[subjects].to_numpy(dtype=int)]
        weights = data.training_weights()[subjects].to_numpy()
        people = count_independent(data)
        power = _best_power(held_out.outputs, members, weights * people / weights.sum()) if n_classes == 2 else 1.0
        sharpened = _sharpened(held_out.outputs, power).reshape(1, -1)
        [share] = trusted_shares(sharpened, members.reshape(1, -1), weights.repeat(n_classes), people * (n_classes - 1))
        calibration = cls(float(share), power)
        return replace(calibration, held_out=calibration.predictions(held_out))

    def probabilities(self, outputs: Floats) -> Floats:
        if self.share is None:
            return outputs
        equal = 1 / outputs.shape[1]
        return equal + self.share * (_sharpened(outputs, self.power) - equal)

    def predictions(self, uncalibrated: Predictions) -> Predictions:
        if self.share is None:
            return uncalibrated
        outputs = uncalibrated.outputs
        return replace(uncalibrated, outputs=self.probabilities(outputs), uncalibrated=outputs)

    def for_export(self) -> Self:
        return replace(self, held_out=None)

    def save(self, folder: Path) -> None:
        if self.share is not None:
            write_json(folder / _SETTINGS, {"share": self.share, "power": self.power})
        if self.held_out is not None:
            self.held_out.save(folder / _HELD_OUT)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A model that was stored without a calibration gets the default."""
        settings = read_json(folder / _SETTINGS) if (folder / _SETTINGS).exists() else {}
        held_out = Predictions.load(folder / _HELD_OUT) if (folder / _HELD_OUT).exists() else None
        return cls(**settings, held_out=held_out)


UNCALIBRATED = Calibration()


def _sharpened(probabilities: Floats, power: float) -> Floats:
    raised = probabilities**power
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))


def _best_power(probabilities: Floats, members: Floats, weights: Floats) -> float:
    """The likeliest of `_POWERS`, for two classes."""
    logs = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
    odds_of_truth = (logs * (2 * members - 1)).sum(axis=1)
    losses = np.logaddexp(0, -np.outer(_POWERS, odds_of_truth)) @ weights
    prior = (np.log(_POWERS) / _LOG_POWER_SD) ** 2 / 2
    return float(_POWERS[np.argmin(losses + prior)])


def trusted_shares(predicted: Floats, values: Floats, weights: Floats, independent: int) -> Floats:
    """The share of a prediction's distance from the mean that is kept, from `LEAST_SLOPE` to 1.

    It is the slope of the true `values` on the held-out predictions, times the James-Stein factor 1 - 1/t², since a
    slope that is estimated from `independent` people is partly luck.
    """
    predicted, values = (rows - np.average(rows, axis=1, weights=weights)[:, None] for rows in (predicted, values))
    shared, spread = (predicted * values) @ weights, np.square(predicted) @ weights
    explained = ratio(shared**2, spread * (np.square(values) @ weights))
    luck = ratio(1 - explained, explained * max(independent - 2, 1))
    return np.clip(np.nan_to_num(ratio(shared, spread) * np.maximum(1 - luck, 0)), LEAST_SLOPE, 1)


def count_independent(data: Dataset) -> int:
    """A person or a family is one observation. A site is held out whole, but each of its people counts."""
    units = data.grouping.units(data.subjects)
    return len(data) if units is None else len(np.unique(units[:, 0]))
