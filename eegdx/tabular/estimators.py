"""Check, build, seed and weight scikit-learn estimators and XGBoost."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset
from eegdx.evaluation.predictions import Kind
from eegdx.evaluation.weighted import Floats
from eegdx.learning.inner_folds import InnerFolds

MAX_MEAN_REPEATS = 10
_SKLEARN_TREES = ("DecisionTree", "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")
_SKLEARN_FOLDS = 5
_PRIORS = ("class_weight", "scale_pos_weight", "priors")


@dataclass(frozen=True, kw_only=True)
class Boosting:
    """The default estimator, under XGBoost's names: shallow trees that each see few of the many correlated features."""

    n_estimators: int = 100
    """The number of trees."""
    learning_rate: float = 0.1
    """The factor by which each tree's contribution is shrunk."""
    max_depth: int = 3
    """The largest number of splits from a tree's root to a leaf."""
    min_child_weight: float = 0.5
    """The least summed weight (Hessian) of the subjects in a leaf. More gives smaller trees."""
    subsample: float = 0.8
    """The share of the training subjects that each tree sees."""
    colsample_bytree: float = 0.3
    """The share of the features that each tree sees."""
    reg_lambda: float = 1.0
    """The L2 penalty on the leaves' values."""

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
    if is_xgboost(component.cls):
        runtime["n_jobs"] = threads
    built = component.build(**runtime)
    unseeded = [name for name, value in built.get_params().items() if name.endswith("random_state") and value is None]
    return built.set_params(**dict.fromkeys(unseeded, seed % 2**32))


def is_xgboost(cls: type[Any]) -> bool:
    return any(base.__module__ == "xgboost.sklearn" for base in cls.__mro__)


def is_trees(cls: type[Any]) -> bool:
    names = (base.__name__ for base in cls.__mro__ if base.__module__.startswith("sklearn."))
    return is_xgboost(cls) or any(name.startswith(_SKLEARN_TREES) for name in names)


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
    data: Dataset,
    seed: int,
    owners: np.ndarray | None = None,
) -> None:
    """Subjects count by their weights, and classes alike unless the estimator's own settings weigh them.

    If subjects have several rows, `owners` gives each row's place in `data`.
    """
    from sklearn.utils.validation import has_fit_parameter

    owners = np.arange(len(data)) if owners is None else owners
    settings = estimator.get_params(deep=False)
    weights = _row_weights(data, owners, balance=all(settings.get(name) is None for name in _PRIORS))
    if has_fit_parameter(estimator, "sample_weight"):
        with grouped_cv(estimator, data, seed, owners):
            estimator.fit(values, labels, sample_weight=weights)
    elif "priors" in settings and data.weights is None:
        if settings["priors"] is None:
            estimator.set_params(priors=np.bincount(labels, weights) / weights.sum())
        estimator.fit(values, labels)
    else:
        rows = _repeated(weights)
        with grouped_cv(estimator, data, seed, owners[rows]):
            estimator.fit(values[rows], labels[rows])


def _row_weights(data: Dataset, owners: np.ndarray, balance: bool) -> Floats:
    """A subject with few rows counts as much as any other."""
    counts = np.bincount(owners)
    if balance:
        return np.asarray(data.training_weights().to_numpy() * counts.mean() / counts)[owners]
    if data.weights is None:
        return np.ones(len(owners))
    weights = (data.weights.to_numpy() / counts)[owners]
    return np.asarray(weights / weights.mean())


def leaves_classes_equal(estimator: Any) -> bool:
    """Whether its settings give no weights or priors of their own, other than a word such as `balanced`."""
    settings = estimator.get_params(deep=False)
    return all(isinstance(settings.get(name), str | None) for name in _PRIORS)


@contextmanager
def grouped_cv(estimator: Any, data: Dataset, seed: int, owners: np.ndarray | None = None) -> Iterator[None]:
    """While it is fitted, its `cv` keeps groups whole. The fitted estimator keeps no row numbers."""
    if data.grouping.together(data.subjects) is None or "cv" not in estimator.get_params(deep=False):
        yield
        return
    usual = estimator.get_params(deep=False)["cv"]
    subjects = data.labels.index if owners is None else data.labels.index[owners]
    inner = InnerFolds(data, fold_count(usual), seed, may_divide_sites=True)
    tests = [subjects.isin(fold.test) for fold in inner.folds]
    estimator.set_params(cv=[(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests])
    try:
        yield
    finally:
        estimator.set_params(cv=usual)


def fold_count(cv: Any) -> int:
    return cv if isinstance(cv, int) else getattr(cv, "n_splits", _SKLEARN_FOLDS)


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
    try:
        if hasattr(built, "check_settings"):
            built.check_settings()
        elif hasattr(built, "_parameter_constraints") and hasattr(built, "_validate_params"):
            # scikit-learn has no public way to do this before fit, by when the features have been computed.
            built._validate_params()
    except (TypeError, ValueError) as error:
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
        raise UserError(f"{component.class_path} gives neither probabilities nor decision values. Name another.")
    if len(data.target.classes) > 2 and getattr(estimator, "decision_function_shape", None) == "ovo":
        raise UserError("decision_function_shape is ovo, which gives outputs for pairs of classes. Set it to ovr.")


def check_splits_by_group(component: Component, data: Dataset) -> None:
    """Refuses an estimator that would split its training rows by itself, and so divide a group or a person."""
    if data.grouping.together(data.subjects) is None:
        return
    estimator = component.build()
    for name, value in estimator.get_params().items():
        last = name.rpartition("__")[2]
        if name.endswith("__cv") or (last in ("early_stopping", "probability") and value is True):
            remedy = {
                "cv": "Let only the outermost estimator cross-validate, or tune with eegdx.learning.Tuned",
                "probability": "Set it to false, and wrap the estimator in sklearn.calibration.CalibratedClassifierCV",
            }.get(last, "Set it to false")
            raise UserError(
                f"{type(estimator).__name__} has {name} = {value}, and so splits its training rows by itself, which "
                f"would divide groups or a person's recordings. {remedy}."
            )
