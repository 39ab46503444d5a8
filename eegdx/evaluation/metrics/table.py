"""The table of metrics. All that the package knows of a metric stands in its entry."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from eegdx.data.target import Target
from eegdx.evaluation import weighted
from eegdx.evaluation.inference import intervals
from eegdx.evaluation.inference.intervals import NO_INTERVAL, Interval, Wilson
from eegdx.evaluation.weighted import Floats, Sample, Scored, ratio, scored_classes

Use = Literal["summary", "compare", "permutation", "confounds", "monitor", "planning"]
"""Where a metric appears, beyond the tables that hold them all.

`summary` is the top of the report and of the terminal's output, and `compare` that command. The others are the settings
that can name it: `metric` of the permutation test, `metric` of the confound controls and of pairs of classes, a
network's `monitor`, and `metric` of `subjects_needed`. The confound controls ask how far a metric stays above chance,
so those that they use must be higher for better models, and have the use `permutation`.
"""


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    label: str
    """As it stands inside a sentence."""
    judges: Literal["classes", "probabilities", "values"]
    """Values are a regression's, and the other two a classification's."""
    formula: Callable[[Sample], Floats]
    """A value for each draw, NaN where it is undefined."""
    interval: Callable[[Sample, Floats], Interval]
    chance: float | Callable[[Scored], float] | Literal["guessing"]
    """What is scored without the EEG. `guessing` applies the formula to `Sample.guessed`."""
    higher_is_better: bool = True
    limits: tuple[float, float] = (0, 1)
    weighs_classes: bool = False
    """Whether it would still give a number, but mean less, among people of whom a class is missing."""
    uses: tuple[Use, ...] = ()
    against_shuffles: Callable[[Floats, NDArray[Any]], Floats] | None = None
    """A faster formula for permutation tests. It takes a row of labels for each shuffle, and the predictions."""

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    @property
    def has_fixed_chance(self) -> bool:
        return isinstance(self.chance, float)

    def values(self, sample: Sample) -> Floats:
        if self.judges == "probabilities" and sample.rows.kind != "probability":
            return np.full(len(sample.counts), np.nan)
        return self.formula(sample)

    def score(self, sample: Sample) -> float:
        return float(self.values(sample)[0])

    def bounds(self, sample: Sample, values: Floats | None = None) -> Interval:
        """The 95% interval. `values` spares computing them again."""
        if values is None:
            values = self.values(sample)
        return NO_INTERVAL if np.isnan(values[0]) else self.interval(sample, values)

    def chance_in(self, sample: Sample) -> float:
        if isinstance(self.chance, str):
            return self.score(sample.guessed())
        return self.chance(sample.rows) if callable(self.chance) else self.chance

    def chance_among(self, n_classes: int = 2) -> float:
        """Where the classes are equally common. A fixed level needs no classes."""
        if isinstance(self.chance, float):
            return self.chance
        level = self.chance_in(Sample(Scored.one_of_each(n_classes)))
        return float(Fraction(level).limit_denominator())  # A mean of six sixths is not quite one sixth.


def _judged(by_class: Floats) -> Floats:
    """That of the positive class, or the mean of each class against the rest."""
    return by_class[:, 1] if by_class.shape[1] == 2 else by_class.mean(axis=1)


def _shuffled_balanced_accuracy(truths: Floats, predicted: NDArray[Any]) -> Floats:
    hits = truths == predicted
    members = [truths == number for number in np.unique(truths[0])]
    recalls = [(hits & inside).sum(axis=1) / inside.sum(axis=1) for inside in members]
    return np.mean(recalls, axis=0)


def _largest_share(rows: Scored) -> float:
    shares = Sample(rows).confusion.matrices[0] / len(rows.truth)
    return float(shares.sum(axis=1).max())


def _brier(sample: Sample) -> Floats:
    return sample.mean(weighted.squared_errors(sample.rows), weighted.equal_class_weights(sample.rows.truth))


def _calibration_error(sample: Sample) -> Floats:
    weights = weighted.equal_class_weights(sample.rows.truth)
    probability, outcome, bins = weighted.confidence(sample.rows)
    gaps = sample.totals(weights * (probability - outcome), bins, weighted.CALIBRATION_BINS)
    return ratio(np.abs(gaps).sum(axis=1), sample.totals(weights)[:, 0])


_TABLE = (
    Metric(
        name="auc",
        label="AUC",
        judges="classes",
        formula=weighted.auc,
        interval=intervals.newcombe,
        chance=0.5,
        uses=("summary", "compare", "permutation", "confounds", "monitor", "planning"),
    ),
    Metric(
        name="balanced_accuracy",
        label="balanced accuracy",
        judges="classes",
        formula=lambda sample: sample.confusion.recall.mean(axis=1),
        interval=intervals.wilson_by_class,
        chance="guessing",
        uses=("summary", "compare", "permutation", "confounds", "monitor", "planning"),
        against_shuffles=_shuffled_balanced_accuracy,
    ),
    Metric(
        name="accuracy",
        label="accuracy",
        judges="classes",
        formula=lambda sample: ratio(sample.confusion.hits.sum(axis=1), sample.confusion.total[:, 0]),
        interval=Wilson(lambda rows: [np.ones(len(rows.truth), bool)]),
        chance=_largest_share,
        uses=("permutation",),
        against_shuffles=lambda truths, predicted: (truths == predicted).mean(axis=1),
    ),
    Metric(
        name="sensitivity",
        label="sensitivity",
        judges="classes",
        formula=lambda sample: _judged(sample.confusion.recall),
        interval=Wilson(lambda rows: [rows.truth == number for number in scored_classes(rows.n_classes)]),
        chance="guessing",
        uses=("planning",),
    ),
    Metric(
        name="specificity",
        label="specificity",
        judges="classes",
        formula=lambda sample: _judged(sample.confusion.specificity),
        interval=Wilson(lambda rows: [rows.truth != number for number in scored_classes(rows.n_classes)]),
        chance="guessing",
        uses=("planning",),
    ),
    Metric(
        name="precision",
        label="precision",
        judges="classes",
        formula=lambda sample: _judged(sample.confusion.precision),
        interval=Wilson(lambda rows: [rows.predicted == number for number in scored_classes(rows.n_classes)]),
        chance="guessing",
        weighs_classes=True,
    ),
    Metric(
        name="f1",
        label="F1",
        judges="classes",
        formula=lambda sample: _judged(sample.confusion.f1),
        interval=intervals.wilson_for_f1,
        chance="guessing",
        weighs_classes=True,
    ),
    Metric(
        name="macro_f1",
        label="macro-F1",
        judges="classes",
        formula=lambda sample: sample.confusion.f1.mean(axis=1),
        interval=intervals.wilson_by_class,
        chance="guessing",
        weighs_classes=True,
    ),
    Metric(
        name="brier",
        label="brier",
        judges="probabilities",
        formula=_brier,
        interval=intervals.wilson_for_brier,
        chance=lambda rows: 0.25 if rows.n_classes == 2 else 1 - 1 / rows.n_classes,
        higher_is_better=False,
        limits=(0, 2),
        weighs_classes=True,
    ),
    Metric(
        name="calibration_error",
        label="calibration error",
        judges="probabilities",
        formula=_calibration_error,
        interval=intervals.wilson_for_calibration,
        chance=math.nan,
        higher_is_better=False,
        weighs_classes=True,
    ),
    Metric(
        name="r2",
        label="R²",
        judges="values",
        formula=lambda sample: 1 - ratio(sample.mean(sample.rows.errors**2), sample.variance(sample.rows.truth)),
        interval=intervals.log_unexplained,
        chance=0.0,
        limits=(-math.inf, 1),
        uses=("summary", "compare", "permutation"),
        against_shuffles=lambda truths, values: 1 - ratio(((truths - values) ** 2).mean(axis=1), truths.var(axis=1)),
    ),
    Metric(
        name="mae",
        label="MAE",
        judges="values",
        formula=lambda sample: sample.mean(np.abs(sample.rows.errors)),
        interval=intervals.log_error,
        chance=lambda rows: float(np.abs(rows.truth - np.median(rows.truth)).mean()),
        higher_is_better=False,
        limits=(0, math.inf),
        uses=("summary", "compare", "monitor"),
    ),
    Metric(
        name="r",
        label="r",
        judges="values",
        formula=weighted.correlation,
        interval=intervals.fisher,
        chance=0.0,
        limits=(-1, 1),
        uses=("summary", "permutation", "planning"),
    ),
)
METRICS = {metric.name: metric for metric in _TABLE}


def _recall(number: int, name: str) -> Metric:
    return Metric(
        name=f"recall_{name}",
        label=f"recall {name}",
        judges="classes",
        formula=lambda sample: sample.confusion.recall[:, number],
        interval=Wilson(lambda rows: [rows.truth == number]),
        chance="guessing",
    )


def metrics_of(target: Target) -> dict[str, Metric]:
    """Those of its task, with the recall of each class, in the order of `metrics.csv`."""

    def judging(what: str) -> list[Metric]:
        return [metric for metric in METRICS.values() if metric.judges == what]

    if target.is_regression:
        metrics = judging("values")
    else:
        recalls = [_recall(number, name) for number, name in enumerate(target.classes)]
        metrics = [*judging("classes"), *recalls, *judging("probabilities")]
    return {metric.name: metric for metric in metrics}


def metrics_for(use: Use, target: Target | None = None) -> tuple[str, ...]:
    """The names of those that have this use, in every task or in the target's."""
    metrics = METRICS if target is None else metrics_of(target)
    return tuple(name for name, metric in metrics.items() if use in metric.uses)


def headline_name(target: Target) -> str:
    return metrics_for("summary", target)[0]


def metric_name(metric: str) -> str:
    """Also for a class's recall, and for the clinical figures."""
    return METRICS[metric].label if metric in METRICS else metric.replace("_", " ", 1)


def metric_title(metric: str) -> str:
    name = metric_name(metric)
    is_symbol = len(name) == 1
    return name if is_symbol else name[0].upper() + name[1:]


def score_above_chance(metric: str, value: float) -> str:
    """Empty unless it reads as better than a guess. Cross-validation puts a useless predictor below chance."""
    return f"{metric_name(metric)} {value:.2f}" if round(value, 2) > METRICS[metric].chance_among() else ""


# The types of the settings that name a metric. A type checker cannot read choices that are computed.
if TYPE_CHECKING:
    PermutedMetric = str
    ControlledMetric = str
    PairwiseMetric = str
    Monitor = str
else:
    PermutedMetric = Literal[metrics_for("permutation")]
    ControlledMetric = Literal[metrics_for("confounds")]
    PairwiseMetric = Literal["balanced_accuracy", *metrics_for("confounds")]
    Monitor = Literal["loss", *metrics_for("monitor")]
