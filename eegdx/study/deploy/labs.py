"""What a calibration has learned of one lab, and the decisions that follow from it."""

import math
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from eegdx.data.target import Target
from eegdx.evaluation.clinical.conformal import CONFIDENCE, Guarantee
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Floats
from eegdx.screening.setups import Setup

HOME = -1
"""In place of a lab's number: the study's own lab."""
EARLIER_THRESHOLD = (
    "An evaluation from before the latest calibration counts towards the grade, but its accuracy, sensitivity and "
    "specificity are for the threshold of that time."
)


@dataclass(frozen=True, kw_only=True)
class Lab:
    """It is stored in the part of the folder that may be passed on, so it holds no id and no person's row."""

    setups: tuple[Setup, ...]
    gains: tuple[float, ...]
    """In dB, for `alignment.aligned`."""
    healthy: int
    """The number of the healthy class."""
    guarantee: Guarantee
    thresholds: dict[str, float]
    """For each model, on the scale of `illness`."""
    warnings: tuple[str, ...] = ()

    def shares_setup(self, other: "Lab") -> bool:
        """Whether either would take some of the other's recordings for its own."""
        pairs = product(self.setups, other.setups)
        return any(not ours.differences(theirs) or not theirs.differences(ours) for ours, theirs in pairs)

    def cutoff(self, model: str, target: Target, kind: str) -> float:
        """The threshold as users see it. With two classes it is on the scale of the positive one's output."""
        threshold = self.thresholds[model]
        if not target.is_binary or self.healthy == 0:
            return threshold
        return 1 - threshold if kind == "probability" else -threshold

    def decided(self, model: str, predictions: Predictions) -> np.ndarray:
        """Above the threshold, the likeliest class other than the healthy one."""
        others = predictions.outputs.copy()
        others[:, self.healthy] = -np.inf
        is_ill = illness(predictions, self.healthy) > self.thresholds[model]
        return np.where(is_ill, others.argmax(axis=1), self.healthy)


def illness(predictions: Predictions, healthy: int) -> Floats:
    """How strongly the outputs speak against the healthy class. With two classes it is the other one's output."""
    others = np.delete(predictions.outputs, healthy, axis=1)
    if predictions.kind == "probability" or others.shape[1] == 1:
        return np.asarray(others.sum(axis=1))
    return np.asarray(others.max(axis=1) - predictions.outputs[:, healthy])


def lab_sentences(lab: Lab, target: Target, was_evaluated: bool) -> list[str]:
    """What the calibration promises, and what it does not."""
    given, better = lab.guarantee, lab.guarantee.improved()
    sentences = [
        f"Calibrated on {given.people} healthy people, for a specificity of {100 * given.aim:g}%.",
        f"Of other healthy people like them, {_rounded_down(given.aim)} are expected to be called healthy, "
        f"and with {CONFIDENCE:.0%} confidence at least {_rounded_down(given.lowest)}.",
    ]
    if better.people > given.people:
        more = better.people - given.people
        sentences.append(f"With {more} more, that would be at least {_rounded_down(better.lowest)}.")
    if given.rank.denominator > 1:
        sentences.append(
            "That assumes that the density of healthy people's outputs does not rise in its upper tail. "
            f"With no assumption, at least {_rounded_down(given.worst)} are expected to be called healthy."
        )
    if not target.is_binary:
        sentences.append("The threshold tells healthy from ill. The choice between the illnesses is not calibrated.")
    if not was_evaluated:
        sentences.append(
            "Calibration repairs specificity, and proves nothing about sensitivity: the model may miss every patient "
            "in this lab. Run `evaluate` on some to find out."
        )
    return [*sentences, *lab.warnings]


def _rounded_down(share: float) -> str:
    """A promise is never rounded up. In floating point, 0.57 times 100 is below 57."""
    return f"{math.floor(round(100 * share, 9))}%"


def lab_folder(root: Path, number: int) -> Path:
    """It holds the lab's `reference/`. That of the study's own lab is the root."""
    return root if number == HOME else root / "labs" / str(number)
