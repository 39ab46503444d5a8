"""Folds for what an estimator settles inside its own fit, such as its calibration, that keep groups whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from eegdx.core.components import Component
from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.evaluation.splits import Fold
from eegdx.evaluation.weighted import Floats
from eegdx.learning.inner_folds import TooFewSubjectsError, inner_folds
from eegdx.tabular.priors import INNER_FOLDS

_SKLEARN_FOLDS = 5
_warn_once = cache(log.warning)


@contextmanager
def unless_too_few(data: Dataset, parts: Sequence[Component], seed: int) -> Iterator[None]:
    """Skips a correction from inner folds if a count shows them to be too small for `parts`. Other errors pass."""
    try:
        yield
    except (ValueError, UserError) as error:
        if not isinstance(error, TooFewSubjectsError):
            training_labels = [data.labels.drop(list(fold.test)) for fold in calibration_folds(data, INNER_FOLDS, seed)]
            if all(_suffice(labels, data.target, parts) for labels in training_labels):
                raise
        _warn_once("Too few subjects can be held out to calibrate some predictions.")


def _suffice(labels: pd.Series, target: Target, parts: Sequence[Component]) -> bool:
    """Whether there are as many subjects as the parts' settings ask for, and two of each class."""
    needed, needed_per_class = 2, 2
    for part in parts:
        for name, value in part.build().get_params().items():
            setting = name.rpartition("__")[2]
            if setting == "cv":
                needed_per_class = max(needed_per_class, _fold_count(value))
            elif setting in ("n_neighbors", "n_components") and isinstance(value, int):
                needed = max(needed, value)
    smallest_class = len(labels) if target.is_regression else labels.value_counts().min()
    return bool(len(labels) >= needed and smallest_class >= needed_per_class)


def _fold_count(cv: Any) -> int:
    return cv if isinstance(cv, int) else getattr(cv, "n_splits", _SKLEARN_FOLDS)


def calibration_folds(data: Dataset, folds: int, seed: int) -> Sequence[Fold]:
    return inner_folds(data, folds, seed, may_divide_sites=True)


@contextmanager
def grouped_cv(estimator: Any, data: Dataset, seed: int, rows: np.ndarray | None = None) -> Iterator[None]:
    """Replaces its `cv` while it is fitted on `rows` of `data`. The fitted estimator keeps no row numbers."""
    if data.grouping.together(data.subjects) is None or "cv" not in (settings := estimator.get_params(deep=False)):
        yield
        return
    usual = settings["cv"]
    count = _fold_count(usual)
    subjects = data.labels.index if rows is None else data.labels.index[rows]
    tests = [subjects.isin(fold.test) for fold in calibration_folds(data, count, seed)]
    estimator.set_params(cv=[(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests])
    try:
        yield
    finally:
        estimator.set_params(cv=usual)


def fit_step(step: Any, values: Floats, labels: np.ndarray, data: Dataset, seed: int) -> Floats:
    """A step that takes `groups` and has no folds, such as a stable selector, is given the independent units."""
    from sklearn.utils.validation import has_fit_parameter

    units = data.grouping.units(data.subjects)
    takes_groups = has_fit_parameter(step, "groups") and "cv" not in step.get_params(deep=False)
    with grouped_cv(step, data, seed):
        return np.asarray(
            step.fit_transform(
                values, labels, **({"groups": units[:, 0]} if units is not None and takes_groups else {})
            )
        )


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
