"""The step of `fit` that writes the figures for clinical use, by subgroup, and beside age and sex alone."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from eegdx.assessment.assessment import Assessment
from eegdx.core.config.settings import describe
from eegdx.core.errors import UserError
from eegdx.core.io.csv import write_csv
from eegdx.core.progress import log
from eegdx.data.variables import age_and_sex
from eegdx.evaluation.clinical.table import cutoffs
from eegdx.study.engine.executors import run_limited
from eegdx.study.engine.step import Outcome
from eegdx.study.steps.plan import CLINICAL, runner_of
from eegdx.study.store.results import assessment_of, fold_predictions
from eegdx.study.trained import Trained


def collect_clinical(study: Trained) -> None:
    def make(out: Path) -> Outcome:
        return run_limited(partial(_write_tables, study, out), study.executor.threads)

    if study.manifest.shown_models:
        runner_of(study.folder, study.manifest).run(CLINICAL, make, describe(study.config.clinical))


def _write_tables(study: Trained, out: Path) -> Outcome:
    data, outcome = study.data, Outcome.FINAL
    per_fold = fold_predictions(study.folder, study.manifest.shown_models, study.folds)
    assessment = replace(assessment_of(study.manifest, per_fold), data=data)
    if data.target.is_binary:
        outcome = _write_two_classes(study, assessment, out)
    if age_and_sex(data.covariates, data.target):
        from eegdx.analyses.added_value import added_value_table  # It needs scikit-learn, which is slow to import.

        table = added_value_table(data, study.folds, per_fold, study.config.seed)
        write_csv(out / "added_value.csv", table.assign(note=table.model.map(assessment.note)))
    return outcome


def _write_two_classes(study: Trained, assessment: Assessment, out: Path) -> Outcome:
    from eegdx.analyses.nested_scores import held_out_scores

    data, settings, outcome = study.data, study.config.clinical, Outcome.FINAL
    keeping = replace(study, results=study.folder.path / "reference" / "computed")
    chosen = {}
    for model, predictions in assessment.predictions.items():
        try:
            held_out, source = held_out_scores(keeping, model, settings.nested)
        except UserError as error:
            if settings.nested:
                raise
            log.warning("The inner folds of %s failed, so they set no threshold. %s", model, error)
            held_out, source, outcome = [], "", Outcome.PROVISIONAL
        chosen[model] = [cutoffs(aim, predictions, data.labels, held_out, source) for aim in settings.aims]
    write_csv(out / "clinical_metrics.csv", assessment.clinical(chosen, settings.prevalence))
    # Where each site is tested by models that never saw it, group_metrics.csv has their metrics already.
    skipped = [study.split.group] if study.split.group and data.grouping.has_large_groups else []
    write_csv(out / "subgroup_metrics.csv", assessment.subgroups(skipped))
    return outcome
