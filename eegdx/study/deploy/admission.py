"""Which of a model's labs each new recording comes from, whether it looks so, and how it is then scored."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Predictions
from eegdx.screening.alignment import aligned
from eegdx.screening.appearance import appearance
from eegdx.screening.setups import Setups, unknown_traits
from eegdx.study.deploy.bundle import ModelBundle, OnFold
from eegdx.study.deploy.labs import HOME

OTHER_SETUP = "other_setup"


@dataclass(frozen=True)
class Admitted:
    """`labs` and `checks` are indexed by subject."""

    bundle: ModelBundle
    data: Dataset
    """As the models take it: the epochs from a calibrated lab are aligned with the study's."""
    labs: pd.Series
    """A place in `bundle.labs`, or `HOME`. An unknown set-up, if it is forced, counts as the latest lab."""
    checks: pd.DataFrame
    """`status` and `reason`."""
    unfamiliar: int | None
    """How many have an unfamiliar signal, whatever their set-up. It is None if that could not be checked."""

    def predict(
        self, model: str, data: Dataset, noun: str, on_fold: OnFold | None = None
    ) -> tuple[Predictions, tuple[str, ...]]:
        """As `ModelBundle.predict` for a part of `self.data`, with each lab's threshold."""
        predictions, caveats = self.bundle.predict(model, data, noun, on_fold)
        predicted, labs = predictions.predicted.copy(), self.labs[list(predictions.subjects)].to_numpy()
        for number, lab in enumerate(self.bundle.labs):
            predicted[labs == number] = lab.decided(model, predictions)[labs == number]
        return replace(predictions, predicted=predicted), caveats

    def thresholds(self, model: str, kind: str) -> pd.Series:
        """For each subject, beside predictions of this `kind`. It is missing for those of the study's own lab."""
        target = self.data.target
        return self.labs.map({number: lab.cutoff(model, target, kind) for number, lab in enumerate(self.bundle.labs)})

    def percentiles(self, model: str, rows: pd.DataFrame) -> pd.Series:
        """For predictions by subject: each output's place among those of the healthy people of the same lab."""
        percentiles = pd.Series(float("nan"), rows.index)
        for number in self.labs[rows.index].unique():
            of_lab = self.labs[rows.index] == number
            percentiles[of_lab] = self.bundle.group_scores(number).percentiles(model, rows[of_lab])
        return percentiles

    def labs_with_patients(self) -> tuple[int, ...]:
        """The calibrated labs in which these subjects' labels can show a sensitivity."""
        known = self.checks.status != OTHER_SETUP
        return tuple(
            number
            for number, lab in enumerate(self.bundle.labs)
            if (known & (self.labs == number) & (self.data.labels != lab.healthy)).any()
        )


def admit(bundle: ModelBundle, data: Dataset, setups: Setups, scratch: Path) -> Admitted:
    """If several labs have a recording's set-up, the latest calibration takes it."""
    known = {HOME: bundle.origin.setups} | {number: list(lab.setups) for number, lab in enumerate(bundle.labs)}
    labs = pd.Series(max(known), data.labels.index)
    strangers = {}
    for subject in data.subjects:
        traits = {number: unknown_traits(setups[subject], known[number]) for number in reversed(known)}
        nearest = min(traits, key=lambda number: len(traits[number]))
        if traits[nearest]:
            strangers[subject] = _other_setup(traits[nearest])
        else:
            labs[subject] = nearest
    checks = pd.DataFrame("", data.labels.index, ["status", "reason"])
    for number in labs.unique():
        subjects = labs.index[labs == number]
        checks.loc[subjects] = bundle.statuses(appearance(data.select(subjects)), number)
    unfamiliar = None if (checks.status == "unchecked").any() else int((checks.status == "unfamiliar").sum())
    for subject, reason in strangers.items():
        checks.loc[subject] = [OTHER_SETUP, f"{reason} {checks.reason[subject]}".strip()]
    gains = {str(subject): bundle.labs[number].gains for subject, number in labs[labs != HOME].items()}
    return Admitted(bundle, aligned(data, gains, scratch), labs, checks, unfamiliar)


def _other_setup(traits: list[str]) -> str:
    return (
        f"It was recorded with another set-up than any that the model knows: it differs in its {listed(traits)}. "
        "Adapt the model with `eegdx calibrate` on ten or more healthy people who were recorded in the same way."
    )
