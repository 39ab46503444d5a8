"""The figures by which a two-class model would be judged in a clinic, as one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.core.errors import require
from eegdx.evaluation.clinical.prevalence import predictive_values
from eegdx.evaluation.clinical.thresholds import Aim, StudyThreshold, decided
from eegdx.evaluation.codes import OTHER_FOLDS, STUDY
from eegdx.evaluation.inference.intervals import Bounded, effective_subjects, share_interval
from eegdx.evaluation.metrics import two_class_scores
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Floats

CLINICAL_COLUMNS = ["fixed", "aim", "chosen_on", "prevalence", "metric", "value", "low", "high"]


@dataclass(frozen=True, kw_only=True)
class ClinicalSettings:
    """The figures for clinical use. These settings change no model, so you may change them in a finished study."""

    prevalence: float = 0.1
    """The share of the positive class among the people whom the test is meant for."""
    specificity: float = 0.9
    """The share of the negative class that one threshold aims to call negative."""
    sensitivity: float = 0.9
    """The share of the positive class that the other threshold aims to call positive."""
    nested: bool = False
    """Whether slow models too get their thresholds from inner folds, which fits them five more times in each fold."""

    def __post_init__(self) -> None:
        for name in ("prevalence", "specificity", "sensitivity"):
            value = getattr(self, name)
            require(f"clinical.{name}", value, 0 < value < 1, "a share above 0 and below 1, such as 0.25 for 25%")

    @property
    def aims(self) -> tuple[Aim, Aim]:
        return Aim("specificity", self.specificity), Aim("sensitivity", self.sensitivity)


@dataclass(frozen=True)
class Cutoffs:
    """For one aim: the threshold of each fold, and the one that the study hands on."""

    aim: Aim
    chosen_on: str
    by_fold: Floats
    overall: float


def cutoffs(
    aim: Aim, pooled: Predictions, labels: pd.Series, held_out: Sequence[Mapping[str, list[float]]] = (), by: str = ""
) -> Cutoffs:
    """`held_out` has, for each fold, the `scores` and `labels` of its own training subjects, got as `by` says.

    Without them the other folds serve, of which a single test set has none.
    """
    positive = labels.loc[list(pooled.subjects)].to_numpy() == 1
    if held_out:
        thresholds = [aim.threshold(np.array(fold["scores"]), np.array(fold["labels"]) == 1) for fold in held_out]
        by_fold, chosen_on = np.array(thresholds), by
    else:
        by_fold, chosen_on = aim.from_other_folds(pooled, positive), OTHER_FOLDS
    overall = aim.from_all_folds(pooled, positive) if len(by_fold) > 1 else float(by_fold[0])
    return Cutoffs(aim, chosen_on, by_fold, overall)


def given_cutoffs(thresholds: Sequence[StudyThreshold], model: str) -> list[Cutoffs]:
    of_model = [threshold for threshold in thresholds if threshold.model == model]
    return [Cutoffs(threshold.aim, STUDY, np.array([threshold.value]), threshold.value) for threshold in of_model]


def clinical_table(
    pooled: Predictions, labels: pd.Series, chosen: Sequence[Cutoffs], prevalence: float
) -> pd.DataFrame:
    """`CLINICAL_COLUMNS`. `fixed` is blank for the model's own threshold. One that could not be set has no rows."""
    from eegdx.evaluation.clinical.calibration import calibration_line  # SciPy's solvers are slow to import.

    def at_threshold(scores: Mapping[str, Bounded]) -> dict[str, Bounded]:
        rates = {name: scores[name] for name in ("sensitivity", "specificity")}
        return rates | predictive_values(rates["sensitivity"], rates["specificity"], prevalence)

    def rows(fixed: str | None, aim: float, chosen_on: str | None, figures: Mapping[str, Bounded]) -> list[tuple]:
        return [(fixed, aim, chosen_on, prevalence, name, *values) for name, values in figures.items()]

    positive = labels.loc[list(pooled.subjects)].to_numpy() == 1
    cross_validated = bool(pooled.fold_numbers.any())
    as_trained = two_class_scores(pooled, labels)
    table = rows(None, np.nan, None, at_threshold(as_trained))
    if pooled.kind == "probability":
        line = calibration_line(pooled.score, positive, pooled.owners, cross_validated, as_trained["auc"][0])
        table += rows(None, np.nan, None, line)
    for cutoff in chosen:
        if not np.isfinite(cutoff.by_fold).all():
            continue
        aim = cutoff.aim
        scores = two_class_scores(decided(pooled, cutoff.by_fold), labels)
        if cross_validated:
            scores[aim.fixed] = _sparing_one(scores[aim.fixed], pooled.owners[aim.concerns(positive)])
        figures = at_threshold(scores)
        figures["threshold"] = (cutoff.overall, np.nan, np.nan)
        table += rows(aim.fixed, aim.level, cutoff.chosen_on, figures)
    return pd.DataFrame(table, columns=CLINICAL_COLUMNS)


def study_thresholds(table: pd.DataFrame) -> tuple[StudyThreshold, ...]:
    """From the models' clinical tables."""
    rows = table[table.metric == "threshold"].to_dict("records")
    return tuple(StudyThreshold(row["model"], Aim(row["fixed"], row["aim"]), row["value"]) for row in rows)


def _sparing_one(share: Bounded, owners: NDArray[np.intp]) -> Bounded:
    """The most extreme subject lies beyond any threshold that the others set, so the upper end excuses one mistake."""
    value, low, _ = share
    subjects = effective_subjects(owners)
    return value, low, share_interval(min(value + 1 / subjects, 1), subjects, cross_validated=True)[1]
