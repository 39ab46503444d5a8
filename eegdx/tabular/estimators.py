"""Check, build, seed and weight scikit-learn estimators and XGBoost."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from eegdx.core.components import Component
from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Kind
from eegdx.evaluation.weighted import Floats
from eegdx.tabular.priors import are_unequal

MAX_MEAN_REPEATS = 10
_SKLEARN_TREES = ("BaseDecisionTree", "BaseForest", "BaseGradientBoosting", "BaseHistGradientBoosting")
_PRIORS = ("class_weight", "scale_pos_weight", "priors")


@dataclass(frozen=True, kw_only=True)
class Boosting:
    """The default estimator, under XGBoost's names: shallow trees that each see few of the many correlated features."""

    n_estimators: int = 100
    learning_rate: float = 0.1
    max_depth: int = 3
    min_child_weight: float = 0.5
    subsample: float = 0.8
    colsample_bytree: float = 0.3
    reg_lambda: float = 1.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value < 0 or (value == 0 and name not in ("min_child_weight", "reg_lambda")):
                raise UserError(f"boosting.{name} is {value}. Set a number above 0.")
            if value > 1 and name in ("subsample", "colsample_bytree"):
                raise UserError(f"boosting.{name} is {value}, but it is a share. Set at most 1.")

    def in_words(self) -> str:
        return f"XGBoost ({self.n_estimators} trees of depth {self.max_depth}, learning rate {self.learning_rate:g})"

    def component(self, regression: bool) -> Component:
        # The exact method cuts midway between subjects, and reads only the sampled columns.
        arguments = asdict(self) | {"tree_method": "exact"}
        return Component("xgboost.XGBRegressor" if regression else "xgboost.XGBClassifier", arguments)


def build(component: Component, seed: int, threads: int = 1, **runtime: Any) -> Any:
    """A new estimator or transformer, in which every `random_state` that the user left open is `seed`."""
    built = component.build(**runtime, **({"n_jobs": threads} if is_xgboost(component.cls) else {}))
    unseeded = [name for name, value in built.get_params().items() if name.endswith("random_state") and value is None]
    return built.set_params(**dict.fromkeys(unseeded, seed % 2**32))


def is_xgboost(cls: type[Any]) -> bool:
    return any(base.__module__ == "xgboost.sklearn" for base in cls.__mro__)


def is_trees(cls: type[Any]) -> bool:
    own = (base.__name__ for base in cls.__mro__ if base.__module__.startswith("sklearn."))
    return is_xgboost(cls) or any(name in _SKLEARN_TREES for name in own)


def classifier_kind(estimator: Any) -> Kind:
    return "probability" if hasattr(estimator, "predict_proba") else "decision"


def in_words(component: Component) -> str:
    """Its class and its numeric or one-word settings: longer text could be a path."""
    settings = component.describe()["init_args"]
    shown = [f"{k} = {v}" for k, v in settings.items() if isinstance(v, int | float) or str(v).isidentifier()]
    return component.class_path.rpartition(".")[2] + (f" ({', '.join(shown)})" if shown else "")


def numbered_labels(data: Dataset) -> tuple[list[int], np.ndarray]:
    """XGBoost refuses labels that skip a class, so the classes that are present are numbered anew."""
    if data.target.is_regression:
        return [], data.labels.to_numpy(dtype=float)
    classes, labels = np.unique(data.labels.to_numpy(dtype=int), return_inverse=True)
    if len(classes) < 2:
        raise UserError(f"A fold's {len(data)} training subjects are all of one class. Use more folds or subjects.")
    return classes.tolist(), labels


def estimator_outputs(estimator: Any, values: Floats, classes: Sequence[int], n_outputs: int) -> Floats:
    """`Predictions.outputs`. The estimator's class number i is the target's `classes[i]`; regression has none."""
    if not classes:
        return np.asarray(estimator.predict(values), dtype=float).reshape(-1, 1)
    if classifier_kind(estimator) == "probability":
        scores = estimator.predict_proba(values).astype(float)
        scores, absent = scores / scores.sum(axis=1, keepdims=True), 0.0  # XGBoost's sum to 1 only in float32.
    else:
        scores = estimator.decision_function(values)
        scores, absent = np.c_[-scores, scores] if scores.ndim == 1 else scores, float(np.finfo(np.float32).min)
    outputs = np.full((len(values), n_outputs), absent)
    outputs[:, list(classes)] = scores
    return outputs


def fit_weighted(
    estimator: Any,
    values: Floats,
    labels: np.ndarray,
    weights: Floats,
    given: Floats | None,
    while_fitting: Callable[..., AbstractContextManager[Any]] = nullcontext,
) -> None:
    """`weights` balance the classes too. An estimator whose own settings do that gets only the `given` ones.

    `while_fitting` is told the rows, if some are repeated.
    """
    from sklearn.utils.validation import has_fit_parameter

    settings = estimator.get_params(deep=False)
    if any(settings.get(name) is not None for name in _PRIORS):
        weights = np.ones(len(labels)) if given is None else given / given.mean()
    if has_fit_parameter(estimator, "sample_weight"):
        with while_fitting():
            estimator.fit(values, labels, sample_weight=weights)
    elif "priors" in settings and given is None:
        shares = np.bincount(labels, weights) / weights.sum()
        (estimator.set_params(priors=shares) if settings["priors"] is None else estimator).fit(values, labels)
    else:
        rows = _repeated(weights)
        with while_fitting(rows):
            estimator.fit(values[rows], labels[rows])


def needs_odds(component: Component | None, data: Dataset) -> bool:
    """Whether probabilities are corrected for unequal classes: not if the estimator's settings weigh them unequally."""
    if data.target.is_regression or not are_unequal(data.labels):
        return False
    if component is None:
        return True
    estimator = component.build()
    stated = [estimator.get_params(deep=False).get(name) for name in _PRIORS]
    return classifier_kind(estimator) == "probability" and all(each is None or isinstance(each, str) for each in stated)


def _repeated(weights: Floats) -> np.ndarray:
    """Rows repeated in proportion to their weights, for estimators that take none."""
    order = np.argsort(weights, kind="stable")  # Rounding then evens out within each class.
    scale = min(1 / weights[weights > 0].min(), MAX_MEAN_REPEATS)
    return np.sort(np.repeat(order, np.diff(np.round(scale * weights[order].cumsum()).astype(int), prepend=0)))


def check_component(component: Component, method: str) -> Any:
    component.check()
    built = component.build()
    if missing := [name for name in ("get_params", "fit", method) if not hasattr(built, name)]:
        role = "transformer" if method == "transform" else "estimator"
        raise UserError(f"{component.class_path} has no method {missing[0]}. Name a scikit-learn {role}.")
    if hasattr(built, "_parameter_constraints"):
        try:
            built._validate_params()  # scikit-learn would do this only in fit, after the features have been computed.
        except ValueError as error:
            raise UserError(str(error)) from error
    return built


def check_takes_table(component: Component) -> None:
    if component.cls.__module__.startswith(("pyriemann.", "mne.decoding.")):
        raise UserError(
            f"{component.class_path} takes epochs or covariances, and a TabularLearner gives it one row of features "
            "for each subject. Set the model's class_path to eegdx.tabular.PipelineLearner."
        )


def check_estimator(component: Component, data: Dataset) -> None:
    from sklearn.base import is_classifier, is_regressor

    estimator = check_component(component, "predict")
    wanted, fits = ("regressor", is_regressor) if data.target.is_regression else ("classifier", is_classifier)
    if not fits(estimator):
        raise UserError(
            f"The estimator {component.class_path} is no {wanted}, but {data.target.name} calls for "
            f"{data.target.task}. Name a {wanted}, or leave estimator out to get XGBoost."
        )
    if wanted == "classifier" and not any(hasattr(estimator, name) for name in ("predict_proba", "decision_function")):
        raise UserError(f"{component.class_path} gives neither probabilities nor decision scores. Name another.")
    if len(data.target.classes) > 2 and getattr(estimator, "decision_function_shape", None) == "ovo":
        raise UserError("decision_function_shape is ovo, which scores pairs of classes. Set it to ovr.")
