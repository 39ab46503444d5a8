"""Which configuration each fold of a tuned model chose, and what a threshold from the inner split would have scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, StoredFold, TrainedStudy
from eegdx.analyses.models import chosen_models, for_each_fold, out_of_fold
from eegdx.core.findings import Block, Section, Table, Text
from eegdx.data.dataset import Dataset
from eegdx.evaluation.metrics import intervals
from eegdx.evaluation.predictions import decide
from eegdx.learning import Learner

_METRICS = ["accuracy", "balanced_accuracy", "sensitivity", "specificity", "f1"]


@dataclass(frozen=True, kw_only=True)
class TuningChoices(Analysis):
    """Counts the folds that chose each configuration. With two classes, it also compares two decision thresholds."""

    models: tuple[str, ...] = ()
    """By default, all that are tuned."""

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        chosen_models(self.models, learners)

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        counts, thresholds, notes = {}, {}, []
        for model in chosen_models(self.models, study.learners):
            folds = for_each_fold(study, model, partial(_read, study.data), "tuning/", f"Reading {model}")
            if not all(folds):
                notes.append(Text(f"The model {model} is skipped, because it is not tuned."))
                continue
            counts[model] = _counts(folds)
            if all(fold["predicted"] is not None for fold in folds):
                thresholds[model] = _at_both_thresholds(study, model, folds)
            elif study.data.target.is_binary:
                notes.append(
                    Text(f"Some folds of {model} hold no inner threshold, so its thresholds are not compared.")
                )
        blocks: list[Block] = [*notes]
        methods = ""
        if counts:
            caption = (
                "How many folds chose each configuration, and its mean inner AUC or R², which is not a test result."
            )
            table = pd.concat(counts, names=["model"]).reset_index()
            blocks.append(Table("configurations", caption, table, rows=60))
        if thresholds:
            caption = (
                "Out-of-fold metrics with 95% intervals, at the usual threshold (a probability of 0.5, or a decision "
                "value of 0) and at each fold's inner one. The AUC does not depend on the threshold."
            )
            table = pd.concat(thresholds, names=["model"]).reset_index()
            blocks.append(Table("thresholds", caption, table, rows=60))
            methods = (
                "Tuned models were also evaluated at the threshold that gave the best balanced accuracy on each fold's "
                "inner validation subjects."
            )
        return Section("What tuning chose", "performance", blocks, methods)


def _read(data: Dataset, stored: StoredFold) -> dict[str, Any]:
    """Empty for a model that is not tuned. `predicted` holds the test subjects' classes at the inner threshold."""
    if (tuning := stored.model().tuning()) is None:
        return {}
    model = tuning.at_inner_threshold
    test = data.select(stored.predictions().subjects).blinded()
    predicted = None if model is None else model.predict(test).predicted.tolist()
    return {"chosen": tuning.chosen, "scores": [*tuning.scores.items()], "predicted": predicted}


def _counts(folds: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    scores = pd.DataFrame([dict(fold["scores"]) for fold in folds], dtype=float)
    chosen = pd.Series([fold["chosen"] for fold in folds]).value_counts().reindex(scores.columns, fill_value=0)
    return pd.DataFrame({"folds": chosen, "mean_inner_score": scores.mean()}).rename_axis("configuration")


def _at_both_thresholds(study: TrainedStudy, model: str, folds: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    pooled, data = out_of_fold(study, model), study.data
    classes = {
        "usual": decide(pooled.kind, pooled.outputs),
        "inner": np.concatenate([fold["predicted"] for fold in folds]),
    }
    scores = {
        name: intervals(replace(pooled, predicted=own), data.labels, data.target, study.context.seed).loc[_METRICS]
        for name, own in classes.items()
    }
    return pd.concat(scores, names=["threshold"])
