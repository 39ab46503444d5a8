"""XGBoost and libsvm without scikit-learn's wrappers, for the many refits of permutation tests.

The wrapper adds about 3 ms to 25 ms for the default trees, and 1.2 ms to 0.1 ms for an SVM on a three-part marker.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from eegdx.core.config.components import Component
from eegdx.data.target import Target
from eegdx.evaluation.predictions import Kind
from eegdx.evaluation.weighted import Floats
from eegdx.tabular.estimators import build

NativeFit = Callable[[Floats, np.ndarray, Floats, Floats], tuple[Kind, Floats]]
"""From the training values, labels and weights, and the test values, to the estimator's `Predictions.outputs`."""

_SVM_SETTINGS = {"C", "kernel", "gamma", "degree", "coef0", "tol"}


def native_fit(component: Component, is_default: bool, target: Target, seed: int, threads: int) -> NativeFit | None:
    """For the default trees, and for a plain SVM of two classes. Every other estimator is fitted in the usual way."""
    if is_default:
        estimator = build(component, seed, threads)
        settings = estimator.get_xgb_params()
        if target.n_outputs > 2:
            settings |= {"objective": "multi:softprob", "num_class": target.n_outputs}
        return partial(_boosted, settings, estimator.n_estimators, target)
    if component.class_path == "sklearn.svm.SVC" and set(component.init_args) <= _SVM_SETTINGS and target.is_binary:
        settings = component.build().get_params()
        if settings["kernel"] in ("linear", "rbf", "poly", "sigmoid") and _libsvm_agrees():
            return partial(_svm, settings)
    return None


def _boosted(
    settings: dict[str, Any],
    trees: int,
    target: Target,
    values: Floats,
    labels: np.ndarray,
    weights: Floats,
    test: Floats,
) -> tuple[Kind, Floats]:
    from xgboost import Booster, DMatrix

    train = DMatrix(values, labels, weight=weights, nthread=settings["n_jobs"])
    booster = Booster(settings, [train])
    for tree in range(trees):
        booster.update(train, tree)
    scores = booster.inplace_predict(test).reshape(len(test), -1)
    if target.is_regression:
        return "value", scores.astype(float)
    scores = (np.hstack([1 - scores, scores]) if target.is_binary else scores).astype(float)
    return "probability", scores / scores.sum(axis=1, keepdims=True)


def _svm(
    settings: Mapping[str, Any], values: Floats, labels: np.ndarray, weights: Floats, test: Floats
) -> tuple[Kind, Floats]:
    from sklearn.svm import _libsvm

    values, labels, weights, test = (np.array(array, float, order="C") for array in (values, labels, weights, test))
    gamma, columns = settings["gamma"], values.shape[1]
    if isinstance(gamma, str):
        gamma = 1 / columns if gamma == "auto" else 1 / (columns * values.var() or 1)
    kernel = {"gamma": gamma} | {name: settings[name] for name in ("kernel", "degree", "coef0")}
    _libsvm.set_verbosity_wrap(0)
    fitted = _libsvm.fit(values, labels, sample_weight=weights, C=settings["C"], tol=settings["tol"], **kernel)
    first = _libsvm.decision_function(test, *fitted[:7], **kernel)
    return "decision", np.hstack([first, -first])


@cache
def _libsvm_agrees() -> bool:
    """scikit-learn's binding is private, so a later release may change it. Refits then go through `SVC` again."""
    from sklearn.svm import SVC

    values, labels, weights = np.random.default_rng(0).normal(size=(12, 2)), np.arange(12) % 2, np.linspace(1, 2, 12)
    public = SVC().fit(values, labels, weights)
    try:
        outputs = _svm(public.get_params(), values, labels, weights, values)[1]
        return np.allclose(outputs[:, 1], public.decision_function(values))
    except (ImportError, AttributeError, TypeError, ValueError, IndexError):
        return False
