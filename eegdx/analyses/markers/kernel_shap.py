"""Kernel SHAP for a model on few features: each subject is explained by the fold that tested it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, StoredFold, TrainedStudy
from eegdx.analyses.models import able, feature_index, features_of, for_each_fold, suitable_models
from eegdx.core.errors import UserError, require
from eegdx.core.figures import CHANCE, class_colour, draw_bars, new_figure, wrapped
from eegdx.core.findings import Block, Plot, Section, Text
from eegdx.core.small_cells import small_groups
from eegdx.data.dataset import Dataset
from eegdx.learning import Learner
from eegdx.tabular import TabularModel

MAX_FEATURES = 200
_COLUMNS = ["fold", "subject", "name", "value", "shap", "base"]
_SHOWN, _PLOTTED = 10, 6


@dataclass(frozen=True, kw_only=True)
class KernelShap(Analysis):
    """How far each feature moved each test subject's output, compared with that fold's training subjects.

    It draws the mean SHAP values and dependence plots, for any tabular model of up to 200 features.
    """

    models: tuple[str, ...] = ()
    """By default, every tabular model, tuned or not."""
    background: int = 100
    """The largest number of training subjects in the background, whose values replace a feature that is left out."""

    def __post_init__(self) -> None:
        require("background", self.background, self.background >= 1, "1 or more subjects")

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        for name in self._models(learners):
            for learner in able(learners[name], "table"):
                if not learner.steps:
                    _check_width(name, len(feature_index([learner], data.signal)))

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        data = study.data
        blocks: list[Block] = [Text(f"SHAP values say how far each feature moved {_output(data)}, out of fold.")]
        for model in self._models(study.learners):
            task = partial(explain_fold, model, data=data, background=self.background)
            folds = for_each_fold(study, model, task, "shap/", f"Kernel SHAP of {model}")
            values = pd.DataFrame([row for rows in folds for row in rows], columns=_COLUMNS)
            blocks += _blocks(model, values, features_of(study, model)["label"], data)
        methods = (
            "Test subjects' predictions were explained by Kernel SHAP, against a background of at most "
            f"{self.background} of their fold's training subjects."
        )
        return Section("Kernel SHAP", "markers", blocks, methods)

    def _models(self, learners: Mapping[str, Learner]) -> list[str]:
        refusal = "KernelShap explains tabular models, and {} is not one. Name another model."
        return suitable_models(self.models, learners, _is_tabular, refusal)


def _is_tabular(learner: Learner) -> bool:
    return able(learner, "table") == learner.leaves(False)


def explain_fold(name: str, stored: StoredFold, data: Dataset, background: int) -> list[tuple[Any, ...]]:
    """Rows of `_COLUMNS`. A subject's values and `base` add up to its `Predictions.score`."""
    import shap

    model = cast(TabularModel, stored.model().innermost())
    _check_width(name, len(model.names))
    fold, seed = stored.fold, stored.context.seed
    training = sorted([*fold.train, *fold.validation])
    known = model.table(data.select(np.random.default_rng(seed).permutation(training)[:background].tolist()))
    tested = model.table(data.select(fold.test).blinded())
    columns = model.outputs(tested.to_numpy()).argmax(axis=1) if model.n_outputs > 2 else [-1] * len(tested)
    state = np.random.get_state()
    np.random.seed(seed)  # The explainer draws its coalitions from the global generator.
    try:
        explainer = shap.KernelExplainer(model.outputs, known.to_numpy())
        found = explainer.shap_values(tested.to_numpy(), l1_reg=False, silent=True).reshape(*tested.shape, -1)
    finally:
        np.random.set_state(state)
    bases = np.atleast_1d(explainer.expected_value)
    return [
        (fold.index, subject, feature, value, share, bases[column])
        for (subject, row), shares, column in zip(tested.iterrows(), found, columns, strict=True)
        for (feature, value), share in zip(row.items(), shares[:, column], strict=True)
    ]


def _check_width(model: str, width: int) -> None:
    if width > MAX_FEATURES:
        raise UserError(
            f"The model {model} uses {width} features, and Kernel SHAP is too slow beyond {MAX_FEATURES}. "
            "Put a selector in its steps, or name other models."
        )


def _output(data: Dataset) -> str:
    if data.target.is_regression:
        return f"the predicted {data.target.name}"
    return f"the output for {data.target.classes[1] if data.target.is_binary else 'the predicted class'}"


def _blocks(model: str, values: pd.DataFrame, labels: pd.Series, data: Dataset) -> list[Block]:
    # A feature counts as zero in the folds that did not select it.
    explained = len(values[["fold", "subject"]].drop_duplicates())
    totals = values["shap"].abs().groupby(values["name"]).sum().sort_values(ascending=False, kind="stable")
    importance = (totals / explained).rename("mean_abs_shap").reset_index()
    importance.insert(1, "label", [labels.get(name, name) for name in importance["name"]])
    bars, [ax] = new_figure(size=(8, 1 + 0.4 * min(len(importance), _SHOWN)))
    draw_bars(ax, importance.head(_SHOWN).set_index("label")["mean_abs_shap"], "Mean absolute SHAP value")

    names = dict(enumerate(data.target.classes))
    values = values.assign(group=values["subject"].map(data.labels).map(names) if names else "subjects")
    small = small_groups(data.grouping.people(values["subject"]), values["group"])
    drawn = [group for group in data.target.classes or ["subjects"] if group not in small]
    top = importance.head(_PLOTTED)
    dependence, axes = new_figure(len(top))
    for ax, name, label in zip(axes, top["name"], top["label"], strict=True):
        for group in drawn:
            rows = values[(values["name"] == name) & (values["group"] == group)]
            ax.scatter(rows["value"], rows["shap"], s=14, color=class_colour(group, data.target.classes), label=group)
        ax.axhline(0, **CHANCE)
        ax.set_title(wrapped(label), fontsize=9)
        ax.set(xlabel="Standardised value", ylabel="SHAP value")
    axes[0].legend(frameon=False)
    return [
        Plot(f"{model}_shap_importance", f"{model}: global importance.", bars, importance),
        Plot(f"{model}_shap_dependence", f"{model}: each test subject's value and its effect.", dependence, values),
    ]
