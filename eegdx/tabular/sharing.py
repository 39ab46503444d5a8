"""Which fitted estimators may leave the lab: those that are known to keep no training row."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from eegdx.core.errors import UserError
from eegdx.tabular.inputs import Inputs

_ROWS = ("support_vectors_", "_fit_X", "X_train_", "X_fit_", "X_", "component_indices_", "quantiles_", "X_thresholds_")
"""Where scikit-learn keeps training rows, or every subject's value of a column."""
_BY_PRODUCTS = (
    *("_sample_weight", "oob_decision_function_", "oob_prediction_", "inlier_mask_", "outliers_", "cv_results_"),
    *("dual_coef_", "subsamples_", "x_scores_", "y_scores_", "_x_scores", "_y_scores"),
)
"""These have an entry for each training subject, and predicting does without them."""
_SUMMARISING = (
    *("eegdx.tabular.", "xgboost.", "sklearn.linear_model.", "sklearn.svm.", "sklearn.tree.", "sklearn.ensemble."),
    *("sklearn.discriminant_analysis.", "sklearn.naive_bayes.", "sklearn.neural_network.", "sklearn.dummy."),
    *("sklearn.preprocessing.", "sklearn.feature_selection.", "sklearn.decomposition.", "sklearn.covariance."),
    *("sklearn.cross_decomposition.", "sklearn.impute._base.", "sklearn.calibration.", "sklearn.multiclass."),
    *("sklearn.pipeline.", "sklearn.compose.", "sklearn.model_selection.", "sklearn.neighbors._nearest_centroid."),
    *(
        "mne.decoding.csp.",
        "pyriemann.tangentspace.",
        "pyriemann.spatialfilters.CSP.",
        "pyriemann.spatialfilters.SPoC.",
    ),
    *(f"pyriemann.classification.{name}." for name in ("MDM", "FgMDM", "TSClassifier", "MeanField")),
    *(f"pyriemann.estimation.{name}." for name in ("Covariances", "Shrinkage")),
)
"""Their estimators keep coefficients, trees or moments, unless they have one of `_ROWS`."""


def check_inputs(inputs: Inputs) -> None:
    if inputs.residuals is not None and len(inputs.residuals.quantiles):
        raise UserError("Its residualise.normalise keeps every training subject's value of each feature.")


def without_subjects(steps: Sequence[Any], estimator: Any) -> dict[str, Any]:
    """Copies of a model's `steps` and `estimator` without their by-products. Raises if they keep training rows."""
    parts = deepcopy({"steps": steps, "estimator": estimator})
    found = [each for each in _objects(parts, set()) if hasattr(each, "get_params")]
    for each in found:
        if any(name in vars(each) for name in _ROWS):
            raise UserError(
                f"Its {type(each).__name__} stores the rows of training subjects, and needs them to predict."
            )
    for each in found:
        path = f"{type(each).__module__}.{type(each).__name__}."
        if getattr(each, "stores_training_rows", not path.startswith(_SUMMARISING)):
            raise UserError(
                f"Its {type(each).__name__} may store the rows of training subjects. A class of your own that does "
                "not can say so with the attribute `stores_training_rows = False`."
            )
        vars(each).update({name: None for name in _BY_PRODUCTS if name in vars(each)})
    return parts


def rarest_categories(model: Any) -> Iterator[tuple[str, float]]:
    """Each column of categories that a model takes, with the share of its training rows in the rarest one."""
    for inputs in (each for each in _objects(model, set()) if isinstance(each, Inputs)):
        shares = dict(zip(inputs.names, inputs.scaling.mean, strict=True))
        if inputs.residuals is not None:
            shares |= dict(zip(inputs.confounds.names, inputs.residuals.centre, strict=True))
        for name, levels in (inputs.covariates.categories | inputs.confounds.categories).items():
            yield name, min((shares[f"{name}={level}"] for level in levels), default=1.0)


def _objects(value: Any, seen: set[int]) -> Iterator[Any]:
    """At any depth, as in a pipeline, a vote or a calibration."""
    if id(value) in seen or isinstance(value, type):
        return
    seen.add(id(value))
    yield value
    if isinstance(value, list | tuple):
        inside = list(value)
    elif isinstance(value, np.ndarray):
        inside = list(value.flat) if value.dtype == object else []
    else:
        inside = list((value if isinstance(value, Mapping) else getattr(value, "__dict__", {})).values())
    for item in inside:
        yield from _objects(item, seen)
