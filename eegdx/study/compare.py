"""`compare`: every pair of models, within and across studies. It reads predictions and loads no model."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.io.files import digest
from eegdx.core.numbers import holm
from eegdx.evaluation.inference.comparison import compare_models
from eegdx.evaluation.metrics import metrics_for
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from eegdx.study.store.folder import StudyFolder

_COLUMNS = ["metric", "model_a", "model_b", "score_a", "score_b", "difference", "low", "high", "p_value", "test"]


def compare(folders: Sequence[Path]) -> pd.DataFrame:
    """A row for each metric and pair of models. `p_holm` corrects for the number of pairs."""
    studies = [StudyFolder(path) for path in {path.resolve(): path for path in folders}.values()]
    if not studies:
        raise UserError("There is nothing to compare. Give one or more study folders.")
    manifest, folds = studies[0].manifest(), studies[0].folds()
    for other in studies[1:]:
        _check_comparable(studies[0], other)
    models, notes = _models(studies, folds)
    if len(models) < 2:
        raise UserError(
            f"Only one model is there to compare: {', '.join(models)}. Add a model to the study, or give another study "
            "with the same subjects, seed and split."
        )
    rows, labels, target = [], manifest.labels, manifest.target
    for metric in metrics_for("compare", target):
        for a, b in combinations(models, 2):
            d = compare_models(models[a], models[b], labels, target, metric, manifest.cohort["seed"])
            rows.append((metric, a, b, d.first, d.second, d.difference, d.low, d.high, d.p_value, d.test))
    table = pd.DataFrame(rows, columns=_COLUMNS)
    table.insert(len(_COLUMNS) - 1, "p_holm", table.groupby("metric").p_value.transform(holm))
    if any(notes.values()):
        pairs = zip(table.model_a, table.model_b, strict=True)
        table["note"] = ["; ".join(dict.fromkeys([*notes[a], *notes[b]])) for a, b in pairs]
    return table


def _models(
    studies: Sequence[StudyFolder], folds: Sequence[Fold]
) -> tuple[dict[str, list[Predictions]], dict[str, list[str]]]:
    """Each model's predictions and caveats, under the shortest name that tells the studies apart."""
    models, notes = {}, {}
    taken = Counter(study.path.resolve().name for study in studies)
    for study in studies:
        manifest, short = study.manifest(), study.path.resolve().name
        prefix = "" if len(studies) == 1 else f"{short if taken[short] == 1 else study.path}/"
        if not manifest.shown_models:
            raise UserError(f"The study {study.path} has no model. Run `fit` on it first.")
        for model, caveats in manifest.shown_models.items():
            if not study.is_finished(model, folds):
                raise UserError(f"The model {model} in {study.path} has unfinished folds. Run its `fit` command again.")
            models[prefix + model] = study.predictions(model, folds)
            notes[prefix + model] = ["simulated"] if manifest.simulated else []
            notes[prefix + model] += [f"{prefix}{model}: {caveat}" for caveat in caveats]
    return models, notes


def _check_comparable(first: StudyFolder, second: StudyFolder) -> None:
    def people(study: StudyFolder) -> list[str]:
        # How a fold's other subjects are divided for early stopping is part of the model, not of the comparison.
        return [digest([fold.test, sorted(fold.train + fold.validation)]) for fold in study.folds()]

    a, b = first.manifest(), second.manifest()
    start = f"{first.path} and {second.path} cannot be compared"
    if lone := a.subjects.keys() ^ b.subjects.keys():
        raise UserError(
            f"{start}: {len(lone)} subject(s) are in only one of them, such as {min(lone)}, so their folds differ. "
            "Fit both on the same subjects; recordings.csv says why each exclusion was made."
        )
    if a.target.classes != b.target.classes or a.labels.to_dict() != b.labels.to_dict():
        raise UserError(
            f"{start}: their subjects have different labels, of {a.target.name} and of {b.target.name}. "
            "Fit both with the same data.target, classes and data.positive."
        )
    subjects = sorted(a.subjects)
    if not np.array_equal(a.grouping.units(subjects), b.grouping.units(subjects)):  # type: ignore[arg-type]
        raise UserError(f"{start}: they group their subjects differently. Fit both with the same split.group.")
    if people(first) != people(second):
        raise UserError(
            f"{start}: they were scored on different folds. Fit both with the same seed and split settings."
        )
