"""`compare`: every pair of models, within and across studies. It reads predictions and loads no model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.io.files import read_json
from eegdx.core.numbers import holm
from eegdx.evaluation.inference.comparison import among, compare_models
from eegdx.evaluation.metrics import metrics_for
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Folds
from eegdx.study.store.folder import Manifest, StudyFolder

_FEWEST_OF_A_CLASS, _FEWEST_RATINGS = 2, 4


@dataclass(frozen=True, eq=False)
class _Study:
    folder: StudyFolder
    prefix: str
    """Before its models' names: the shortest text that tells the studies apart."""

    @cached_property
    def manifest(self) -> Manifest:
        return self.folder.manifest()

    @cached_property
    def folds(self) -> Folds:
        return self.folder.folds()

    @cached_property
    def tested(self) -> set[str]:
        return {subject for fold in self.folds for subject in fold.test}

    @cached_property
    def recordings(self) -> set[tuple[str, str]]:
        """Each subject with the content of each of their recordings."""
        signatures = read_json(self.folder.path / "signatures.json")
        return {(subject, signature["content"]) for subject in signatures for signature in signatures[subject]}


@dataclass(frozen=True)
class _Model:
    name: str
    study: _Study
    predictions: list[Predictions]
    caveats: list[str]


@dataclass(frozen=True)
class _Overlap:
    """What the models of two studies, or of one, are compared on."""

    subjects: list[str]
    has_same_folds: bool
    notes: list[str]


def compare(folders: Sequence[Path], models: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each metric and pair of models. `p_holm` corrects for the number of pairs."""
    studies = _studies(folders)
    _check_names(studies, models)
    chosen = [_model(study, name) for study in studies for name in _chosen_names(study, models)]
    if len(chosen) < 2:
        remedy = "Name another with --model" if models else "Add a model to the study"
        raise UserError(f"Only one model is there to compare: {chosen[0].name}. {remedy}, or give another study.")
    pairs = list(combinations(chosen, 2))
    overlaps = {both: _overlap(*both) for both in dict.fromkeys((a.study, b.study) for a, b in pairs)}
    manifest = studies[0].manifest
    table = pd.DataFrame(
        _row(a, b, overlaps[a.study, b.study], metric, manifest.cohort["seed"])
        for metric in metrics_for("compare", manifest.target)
        for a, b in pairs
    )
    table.insert(list(table).index("test"), "p_holm", table.groupby("metric").p_value.transform(holm))
    return table.drop(columns="note") if (table.note == "").all() else table


def _studies(folders: Sequence[Path]) -> list[_Study]:
    paths = {path.resolve(): path for path in folders}
    if not paths:
        raise UserError("There is nothing to compare. Give one or more study folders.")
    if len(paths) == 1:
        return [_Study(StudyFolder(folders[0]), "")]
    taken = Counter(resolved.name for resolved in paths)
    names = [resolved.name if taken[resolved.name] == 1 else path for resolved, path in paths.items()]
    return [_Study(StudyFolder(path), f"{name}/") for path, name in zip(paths.values(), names, strict=True)]


def _spellings(study: _Study, model: str) -> set[str]:
    return {model, study.prefix + model, f"{study.folder.path}/{model}"}


def _check_names(studies: Sequence[_Study], wanted: Sequence[str]) -> None:
    every = [(study, model) for study in studies for model in study.manifest.shown_models]
    for name in wanted:
        if every and not any(name in _spellings(*model) for model in every):
            known = ", ".join(study.prefix + model for study, model in every)
            raise UserError(f"There is no model {name} to compare. The models are: {known}.")


def _chosen_names(study: _Study, wanted: Sequence[str]) -> list[str]:
    models, path = study.manifest.shown_models, study.folder.path
    if not models:
        raise UserError(f"The study {path} has no model. Run `fit` on it first.")
    chosen = [model for model in models if not wanted or _spellings(study, model).intersection(wanted)]
    if not chosen:
        raise UserError(f"The study {path} has none of the named models. Add one of its own: {', '.join(models)}.")
    return chosen


def _model(study: _Study, model: str) -> _Model:
    folder, name = study.folder, study.prefix + model
    if not folder.is_finished(model, study.folds):
        raise UserError(f"The model {model} in {folder.path} has unfinished folds. Run its `fit` command again.")
    caveats = ["simulated"] if study.manifest.simulated else []
    caveats += [f"{name}: {caveat}" for caveat in study.manifest.shown_models[model]]
    return _Model(name, study, folder.predictions(model, study.folds), caveats)


def _row(a: _Model, b: _Model, overlap: _Overlap, metric: str, seed: int) -> dict[str, Any]:
    manifest = a.study.manifest
    first, second = (among(model.predictions, overlap.subjects) for model in (a, b))
    result = compare_models(first, second, manifest.labels, manifest.target, metric, seed)
    return {
        "metric": metric,
        "model_a": a.name,
        "model_b": b.name,
        "score_a": result.first,
        "score_b": result.second,
        **{name: getattr(result, name) for name in ("difference", "low", "high", "p_value", "test")},
        "subjects": len(overlap.subjects),
        "folds": "same" if overlap.has_same_folds else "different",
        "note": "; ".join(dict.fromkeys([*a.caveats, *b.caveats, *overlap.notes])),
    }


def _overlap(first: _Study, second: _Study) -> _Overlap:
    subjects = sorted(first.tested & second.tested)
    if first is second:
        return _Overlap(subjects, True, [])
    _check_comparable(first, second, subjects)
    notes = [
        f"without {lone} whom only {study.prefix.removesuffix('/')} tested"
        for study in (first, second)
        if (lone := len(study.tested) - len(subjects))
    ]
    if not first.recordings & second.recordings:
        notes.append("the studies share no recording, so check that an id means the same person in both")
    return _Overlap(subjects, _sides(first) == _sides(second), notes)


def _sides(study: _Study) -> list[tuple[int, int]]:
    """How a fold's other subjects are divided for early stopping is part of the model, not of the comparison."""
    return [(hash(frozenset(fold.test)), hash(frozenset(fold.train + fold.validation))) for fold in study.folds]


def _check_comparable(first: _Study, second: _Study, tested: Sequence[str]) -> None:
    a, b = first.manifest, second.manifest
    start = f"{first.folder.path} and {second.folder.path} cannot be compared"
    shared = sorted(a.subjects.keys() & b.subjects.keys())
    if a.target.classes != b.target.classes or a.labels[shared].tolist() != b.labels[shared].tolist():
        raise UserError(
            f"{start}: their subjects have different labels, of {a.target.name} and of {b.target.name}. "
            "Fit both on the same people, with the same data.target, classes and data.positive."
        )
    counts = a.labels[list(tested)].value_counts()
    if a.target.is_regression:
        is_enough = len(tested) >= _FEWEST_RATINGS and len(counts) > 1
    else:
        is_enough = (counts >= _FEWEST_OF_A_CLASS).sum() == len(a.target.classes)
    if not is_enough:
        raise UserError(
            f"{start}: both have tested only {len(tested)} of the same subjects, too few of each label. Subjects are "
            "matched by their ids. Fit both on the same people, and with a locked test set, on the same split."
        )
    if _units(a, tested) != _units(b, tested):
        raise UserError(f"{start}: they group their subjects differently. Fit both with the same split.group.")


def _units(manifest: Manifest, subjects: Sequence[str]) -> list[list[int]] | None:
    """Numbered among these subjects alone, since each study's own numbers depend on whom else it has."""
    units = manifest.grouping.units(subjects)
    return None if units is None else [np.unique(level, return_inverse=True)[1].tolist() for level in units.T]
