"""The numbers behind the report's figures of performance and of clinical use."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from eegdx.assessment.assessment import Assessment, by_model
from eegdx.evaluation.clinical.prevalence import at_prevalence, net_benefit, predictive_values
from eegdx.evaluation.metrics import curves
from eegdx.results.tables import Curves

_PREVALENCES = (0.005, *(np.arange(1, 100) / 100))
_EXAMPLE_PROBABILITY = 0.8


def curves_of(assessment: Assessment, clinical: pd.DataFrame | None) -> Curves:
    """`clinical` is `clinical_metrics.csv`."""
    labels, target, models = assessment.data.labels, assessment.data.target, assessment.predictions
    if target.is_regression:
        tables = {
            model: pd.DataFrame({"label": labels.loc[list(predictions.subjects)].array, "predicted": predictions.score})
            for model, predictions in models.items()
        }
        # In no order that leads back to subjects.
        return Curves(predicted=by_model({model: table.sort_values("predicted") for model, table in tables.items()}))

    def of_all_models(curve: Callable[..., pd.DataFrame]) -> pd.DataFrame:
        return by_model({model: curve(predictions, labels, target) for model, predictions in models.items()})

    confusion = of_all_models(curves.confusion)
    if not assessment.can_compare:
        return Curves(confusion=confusion)
    by_epoch = {
        model: curves.roc(predictions, labels, target, "epoch")
        for model, predictions in models.items()
        if predictions.epoch_rows is not None
    }
    performance = Curves(
        calibrated=[model for model, predictions in models.items() if predictions.uncalibrated is not None],
        confusion=confusion,
        roc=of_all_models(curves.roc_with_band),
        calibration=of_all_models(curves.calibration),
        epoch_roc=by_model(by_epoch) if by_epoch else None,
    )
    if clinical is None:
        return performance
    prevalence = float(clinical.prevalence.iloc[0])
    return replace(
        performance,
        predictive_values=_predictive_values(clinical, prevalence),
        net_benefit=_net_benefit(assessment, prevalence),
        example_risk=(_EXAMPLE_PROBABILITY, float(at_prevalence(_EXAMPLE_PROBABILITY, prevalence))),
    )


def _predictive_values(clinical: pd.DataFrame, assumed: float) -> pd.DataFrame:
    rows = []
    for threshold, figures in clinical.groupby(["model", "fixed", "aim"], sort=False, dropna=False):
        rates = dict(zip(figures.metric, zip(figures.value, figures.low, figures.high, strict=True), strict=True))
        for prevalence in sorted({*_PREVALENCES, assumed}):
            values = predictive_values(rates["sensitivity"], rates["specificity"], prevalence)
            rows += [(*threshold, prevalence, metric, *bounded) for metric, bounded in values.items()]
    return pd.DataFrame(rows, columns=["model", "fixed", "aim", "prevalence", "metric", "value", "low", "high"])


def _net_benefit(assessment: Assessment, prevalence: float) -> pd.DataFrame | None:
    """For the models that give probabilities, if there are any."""
    highest_risk = min(max(5 * prevalence, 0.05), max(0.9, (1 + prevalence) / 2))
    risks = np.linspace(0, highest_risk, 51)[1:].round(9)
    benefits = {}
    for model, predictions in assessment.predictions.items():
        if predictions.kind == "probability":
            positive = assessment.data.labels.loc[list(predictions.subjects)].to_numpy() == 1
            benefits[model] = net_benefit(predictions.score, positive, prevalence, risks)
    if not benefits:
        return None
    points = pd.concat(benefits, names=["model", "risk"]).reset_index(name="net_benefit")
    everyone = prevalence - (1 - prevalence) * points.risk / (1 - points.risk)
    return points.assign(act_on_everyone=everyone, prevalence=prevalence)
