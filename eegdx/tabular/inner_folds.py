"""Folds for what an estimator settles inside its own fit, such as its calibration, that keep groups whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from eegdx.core.components import Component
from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.data.dataset import Dataset
from eegdx.evaluation.splits import Fold, scorable_folds
from eegdx.evaluation.weighted import Floats
from eegdx.learning.trials import too_few

_SKLEARN_FOLDS = 5
_warn_once = cache(log.warning)


@contextmanager
def unless_too_few() -> Iterator[None]:
    """Skips a correction that needs held-out subjects, if there are too few of them to fit without."""
    try:
        yield
    except (ValueError, UserError) as error:
        if type(error).__module__.startswith("xgboost"):  # Such as too little memory. It needs no more subjects.
            raise
        _warn_once("Too few subjects can be held out to calibrate some predictions.")


def calibration_folds(data: Dataset, folds: int, seed: int) -> Sequence[Fold]:
    """Folds that keep sites whole, or only each person whole if that is impossible, as with a single training site."""
    found = scorable_folds(data, folds, seed)
    if not found and data.grouping.has_large_groups:
        found = scorable_folds(replace(data, grouping=data.grouping.without_groups()), folds, seed)
    if not found:
        raise too_few(data)
    return found


@contextmanager
def grouped_cv(estimator: Any, data: Dataset, seed: int, rows: np.ndarray | None = None) -> Iterator[None]:
    """Replaces its `cv` while it is fitted on `rows` of `data`. The fitted estimator keeps no row numbers."""
    if data.grouping.together(data.subjects) is None or "cv" not in (settings := estimator.get_params(deep=False)):
        yield
        return
    usual = settings["cv"]
    count = usual if isinstance(usual, int) else getattr(usual, "n_splits", _SKLEARN_FOLDS)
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
