"""Residualised versions of a study's models, and how much of the confound their features still hold."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.models import tabular_learners
from eegdx.core.files import digest
from eegdx.core.settings import describe, rebuilt
from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.evaluation.metrics import headline, headline_name
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, make_folds
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import cross_validate
from eegdx.tabular import Residualisation, TabularLearner

LEAK_LIMITS = {"r2": 0.2, "auc": 0.7}
_SPLIT = SplitSettings()


def has_only_features(learner: Learner) -> bool:
    return [leaf for leaf in tabular_learners(learner) if leaf.eeg] == learner.leaves()


def residualised(learner: Learner, how: Residualisation) -> Any:
    """A learner in which every tabular one also regresses out `how.confounds`."""

    def change(part: Any) -> Any:
        if not (isinstance(part, Learner) and "table" in part.abilities()):
            return part
        tabular = cast(TabularLearner, part)
        own = tabular.residualise.confounds if tabular.residualise else ()
        return replace(tabular, residualise=replace(how, confounds=tuple(dict.fromkeys([*own, *how.confounds]))))

    return rebuilt(learner, change)


def leak_check(
    study: TrainedStudy, model: str, data: Dataset, confound: str, variants: Mapping[str, Residualisation]
) -> list[dict[str, Any]]:
    """How well trees recover the confound from the model's features, before and after each residualisation."""
    recovering = _with_confound_as_target(data, confound)
    if recovering is None:
        return []
    [leaf, *_] = tabular_learners(study.learners[model])
    trees = {
        name: TabularLearner(features=leaf.features, residualise=how) for name, how in {"": None, **variants}.items()
    }
    values = data.covariates[confound].tolist()
    keys = {name: f"recovered/{confound}/{digest([describe(learner), values])}" for name, learner in trees.items()}
    tasks = {keys[name]: partial(_recovered, learner, recovering, study.context) for name, learner in trees.items()}
    found, metric = study.compute(tasks, f"Recovering {confound}"), headline_name(recovering.target)
    return [
        {"model": model, "confound": confound, "control": name, "metric": metric, "before": found[keys[""]]}
        | {"after": found[keys[name]], "leaks": found[keys[name]] > LEAK_LIMITS[metric]}
        for name in variants
    ]


def _with_confound_as_target(data: Dataset, confound: str) -> Dataset | None:
    values = data.covariates[confound]
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > 2:
        return data.relabelled(values, Target(confound, "regression"))
    codes, levels = pd.factorize(values[values.groupby(values).transform("size") >= _SPLIT.folds], sort=True)
    if len(levels) < 2:
        return None
    labels = pd.Series(codes, values.index[values.isin(levels)])
    return data.relabelled(labels, Target(confound, "classification", tuple(map(str, levels))))


def _recovered(learner: Learner, data: Dataset, context: FitContext) -> float:
    folds = make_folds(data.labels, data.target, _SPLIT, context.seed)
    return headline(Predictions.pooled(cross_validate(learner, data, folds, context)), data.labels, data.target)
