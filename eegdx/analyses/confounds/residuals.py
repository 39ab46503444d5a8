"""Residualised versions of a study's models, and how much of the confound their features still hold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.core.config.settings import describe
from eegdx.core.config.walk import rebuilt
from eegdx.core.io.files import digest
from eegdx.data.dataset import Dataset
from eegdx.data.target import Target
from eegdx.evaluation.metrics import headline, headline_name
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, can_split, split_dataset
from eegdx.learning import FitContext, Learner
from eegdx.learning.folds import fit_folds
from eegdx.tabular import Residualisation, TabularLearner, TabularModel

LEAK_LIMITS = {"r2": 0.2, "auc": 0.7}
_SPLIT = SplitSettings()


@dataclass(frozen=True)
class Leak:
    """How much of a confound one model's features hold, before and after the residualisation that `control` names.

    `before` and `after` are the metrics of trees that predict the confound. `correlations` has columns of those names,
    with each feature's absolute correlation with the confound.
    """

    model: str
    confound: str
    control: str
    metric: str
    before: float
    after: float
    correlations: pd.DataFrame

    @property
    def leaks(self) -> bool:
        return self.after > LEAK_LIMITS[self.metric]

    def row(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "correlations"} | {"leaks": self.leaks}


def has_only_features(learner: Learner) -> bool:
    return all("features" in leaf.abilities() for leaf in learner.leaves())


def residualised(learner: Learner, how: Residualisation) -> Any:
    """A learner in which every one that trains on features also regresses out `how.confounds`."""

    def change(part: Any) -> Any:
        if not (isinstance(part, Learner) and "features" in part.abilities()):
            return part
        tabular = cast(TabularLearner, part)
        earlier = tabular.residualise.confounds if tabular.residualise else ()
        return replace(tabular, residualise=replace(how, confounds=tuple(dict.fromkeys([*earlier, *how.confounds]))))

    return rebuilt(learner, change)


def leak_check(
    study: TrainedStudy, model: str, data: Dataset, confound: str, variants: Mapping[str, Residualisation]
) -> list[Leak]:
    """How well trees recover the confound from the model's features, before and after each residualisation.

    Where a model has several feature sets, as an ensemble may, the one that leaks most stands for it.
    """
    recovering = _with_confound_as_target(data, confound)
    if recovering is None:
        return []
    # Trees cannot name a site that they never saw, so there the check has to divide the sites.
    choices = (recovering, replace(recovering, grouping=data.grouping.without_groups()))
    if not (possible := [choice for choice in choices if can_split(choice, _SPLIT, study.context.seed)]):
        return []
    recovering = possible[0]
    leaves = cast(list[TabularLearner], study.learners[model].leaves())
    sets = {repr(leaf.features): leaf.features for leaf in leaves}
    trees = {
        (key, control): TabularLearner(features=features, residualise=how, shrink=False)
        for key, features in sets.items()
        for control, how in {"": None, **variants}.items()
    }
    values = data.covariates[confound].tolist()
    keys = {name: f"leak/{confound}/{digest([describe(learner), values])}" for name, learner in trees.items()}
    tasks = {keys[name]: partial(_recovered, learner, recovering, study.context) for name, learner in trees.items()}
    recovered, metric = study.compute(tasks, f"Recovering {confound}"), headline_name(recovering.target)

    def leak(control: str) -> Leak:
        worst = max(sets, key=lambda key: recovered[keys[key, control]]["score"])
        before, after = recovered[keys[worst, ""]], recovered[keys[worst, control]]
        correlations = pd.DataFrame({"before": before["correlations"], "after": after["correlations"]})
        return Leak(model, confound, control, metric, before["score"], after["score"], correlations.dropna())

    return [leak(control) for control in variants]


def _with_confound_as_target(data: Dataset, confound: str) -> Dataset | None:
    values = data.covariates[confound]
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > 2:
        return data.relabelled(values, Target(confound, "regression"))
    codes, levels = pd.factorize(values[values.groupby(values).transform("size") >= _SPLIT.folds], sort=True)
    if len(levels) < 2:
        return None
    labels = pd.Series(codes, values.index[values.isin(levels)])
    return data.relabelled(labels, Target(confound, "classification", tuple(map(str, levels))))


def _recovered(learner: Learner, data: Dataset, context: FitContext) -> dict[str, Any]:
    """The trees' metric for the confound, which is the target of `data`, and each feature's correlation with it.

    Both come from held-out subjects. In the training subjects, the residuals' correlation is 0 by construction. For
    more than two categories, the correlation is the correlation ratio.
    """
    from eegdx.tabular.scores import explained_share  # Its module imports SciPy's statistics.

    predictions, tables = [], []
    for fitted in fit_folds([learner], data, split_dataset(data, _SPLIT, context.seed), context):
        predictions.append(fitted.predictions())
        tables.append(cast(TabularModel, fitted.model).table(fitted.test))
    values = pd.concat(tables)
    values = values.loc[:, values.max() > values.min()]
    labels, everyone = data.labels[values.index].to_numpy(), np.ones((1, len(values)), dtype=bool)
    [shares] = explained_share(values.to_numpy(), labels, everyone, data.target.is_regression)
    return {
        "score": headline(Predictions.pooled(predictions), data.labels, data.target),
        "correlations": dict(zip(values.columns, np.sqrt(shares).tolist(), strict=True)),
    }
