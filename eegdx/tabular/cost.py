"""What refitting a model costs, estimated from its settings. A clock would make the choice of test irreproducible."""

from collections.abc import Sequence

from eegdx.core.config.components import Component
from eegdx.data.store import SignalInfo
from eegdx.features import FeatureSet

# Seconds on one core, from timed fits. A cell is one feature of one subject.
_FIT, _FIT_PER_CELL = 0.01, 5e-8
_BOOSTED_TREE, _OTHER_TREE, _TREE_PER_CELL_AND_LEVEL = 1e-4, 1.2e-3, 2e-8
_SOLVER_PER_CELL, _RESAMPLE_PER_CELL = 5e-8, 1e-9
_RIDGE, _RIDGE_PER_PAIR = 2e-3, 3e-9
_LEARNED_FEATURES_PER_SUBJECT = 0.02
_COLUMN_OVERHEAD = 80  # In subjects.


def pipeline_seconds(
    parts: Sequence[Component], features: FeatureSet | None, covariates: int, subjects: float, signal: SignalInfo
) -> float:
    columns, seconds = covariates, _FIT
    if features is not None:
        index = features.index(signal)
        columns += len(index)
        if index["learned"].any():
            seconds += _LEARNED_FEATURES_PER_SUBJECT * subjects
    cells = (subjects + _COLUMN_OVERHEAD) * columns
    return seconds + _FIT_PER_CELL * cells + sum(_component_seconds(part, cells) for part in parts)


def ridge_seconds(subjects: float, outputs: int) -> float:
    """Of one labelling among many, since the fold is prepared once for all."""
    return _RIDGE + _RIDGE_PER_PAIR * subjects**2 * outputs


def _component_seconds(component: Component, cells: float) -> float:
    """Also counts the estimators nested in this one, and their inner folds."""
    settings = {name.rpartition("__")[2]: value for name, value in component.build().get_params().items()}
    folds = 1
    if "cv" in settings:
        folds = settings["cv"] if isinstance(settings["cv"], int) else 5
    if "max_depth" not in settings:
        resamples = settings.get("n_subsamples") or settings.get("n_bootstraps") or 0
        return float(folds * cells * (_SOLVER_PER_CELL + _RESAMPLE_PER_CELL * resamples))
    trees = settings.get("n_estimators") or settings.get("max_iter") or 100
    sampled = 0.05 if settings.get("max_features") in ("sqrt", "log2") else settings.get("colsample_bytree") or 1
    levels = min(settings["max_depth"] or 6, 6)
    per_tree = _BOOSTED_TREE if "colsample_bytree" in settings else _OTHER_TREE
    return float(folds * trees * (per_tree + _TREE_PER_CELL_AND_LEVEL * cells * sampled * levels))
