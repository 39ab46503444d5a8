"""Refuse estimators and steps that cannot work, before any feature is computed."""

from typing import Any

from eegdx.core.components import Component
from eegdx.core.errors import UserError
from eegdx.data.dataset import Dataset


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
