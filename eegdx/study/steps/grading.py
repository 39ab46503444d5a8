"""The step of `fit` that grades the primary model in the study's own cohort."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from eegdx.analyses.clearing import without_setup
from eegdx.analyses.confounds.confound_test import ConfoundTest
from eegdx.core.config.settings import describe
from eegdx.core.io.files import write_json
from eegdx.evaluation.grading.conclusion import Primary, Sweep
from eegdx.study.engine.executors import run_limited
from eegdx.study.steps.plan import GRADE, runner_of
from eegdx.study.store.folder import HOME_GRADE
from eegdx.study.store.results import StoredResults, assessment_of, fold_predictions
from eegdx.study.store.tried import TRIAL
from eegdx.study.trained import Trained


def grade(study: Trained) -> None:
    manifest = study.manifest
    primary, declared = manifest.primary, _declared(study)
    if primary is None or primary.model not in manifest.shown_models:
        return

    def make(out: Path) -> None:
        run_limited(partial(_write_grade, study, primary, declared, out), study.executor.threads)

    runner_of(study.folder, manifest).run(GRADE, make, [declared, _sweep(study)])


def _sweep(study: Trained) -> Sweep | None:
    if not (study.folder.path / TRIAL).exists():
        return None
    return "apart" if len(study.folds) == 1 else "overlapping"


def _declared(study: Trained) -> list[str]:
    """A column that a confound test names is declared too."""
    names = set(study.config.data.confounds)
    for analysis in study.config.active_analyses().values():
        if isinstance(analysis, ConfoundTest):
            names.update(analysis.confounds)
    return sorted(names - {study.data.target.name})


def _write_grade(study: Trained, primary: Primary, declared: list[str], out: Path) -> None:
    model = primary.model
    per_fold = fold_predictions(study.folder, [model], study.folds)
    assessment = replace(assessment_of(study.manifest, per_fold), data=study.data)
    keeping = replace(study, results=study.folder.path / "reference" / "without-setup")
    conclusion = assessment.conclusion(
        primary,
        study.metrics(),
        declared,
        list(StoredResults(study.folder).audit.flagged.variable),
        partial(without_setup, keeping, model),
        study.split.group,
    )
    write_json(out / HOME_GRADE, describe(replace(conclusion, sweep=_sweep(study))))
