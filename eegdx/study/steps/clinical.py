"""The step of `fit` that writes the figures for clinical use, by subgroup, and beside age and sex alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from eegdx.core.config.settings import describe
from eegdx.core.errors import UserError
from eegdx.core.io.csv import write_csv
from eegdx.core.io.files import digest, locked
from eegdx.core.progress import log
from eegdx.data.variables import age_and_sex
from eegdx.evaluation.clinical.subgroups import subgroup_table, subgroups
from eegdx.evaluation.clinical.table import clinical_table, cutoffs, of_models
from eegdx.evaluation.predictions import Predictions
from eegdx.study.engine.executors import run_limited
from eegdx.study.steps.results import results_key
from eegdx.study.store.folder import CLINICAL
from eegdx.study.trained import Trained

_STEP = "clinical"


def collect_clinical(study: Trained) -> None:
    folder, manifest, data = study.folder, study.manifest, study.data
    has_reference = bool(age_and_sex(data.covariates, data.target))
    applies = (data.target.is_binary, data.target.is_binary, has_reference)
    wanted = [name for name, needed in zip(CLINICAL, applies, strict=True) if needed]
    inputs = digest([results_key(folder, manifest), manifest.columns, describe(study.config.clinical), wanted])
    if not manifest.shown_models or folder.is_current(_STEP, inputs, wanted):
        return
    with locked(folder.path):
        folder.mark_current(_STEP, None)
        folder.remove(*CLINICAL)
    tables, is_final = run_limited(partial(_tables, study, has_reference), study.executor.threads)
    with locked(folder.path):
        for name, table in zip(wanted, tables, strict=True):
            write_csv(folder.path / name, table)
        folder.mark_current(_STEP, inputs if is_final else None)


def _tables(study: Trained, has_reference: bool) -> tuple[list[pd.DataFrame], bool]:
    """The tables of `CLINICAL` that apply, and whether they were all computed without a failure."""
    manifest, simulated = study.manifest, ["simulated"] * study.manifest.simulated
    per_fold = {model: study.folder.predictions(model, study.folds) for model in manifest.shown_models}
    notes = {model: [*simulated, *caveats] for model, caveats in manifest.shown_models.items()}
    tables, is_final = _two_classes(study, per_fold, notes) if study.data.target.is_binary else ([], True)
    if has_reference:
        from eegdx.analyses.added_value import added_value_table  # It needs scikit-learn, which is slow to import.

        table = added_value_table(study.data, study.folds, per_fold, study.config.seed)
        tables.append(table.assign(note=["; ".join(notes.get(model, simulated)) for model in table.model]))
    return tables, is_final


def _two_classes(
    study: Trained, per_fold: Mapping[str, Sequence[Predictions]], notes: Mapping[str, Sequence[str]]
) -> tuple[list[pd.DataFrame], bool]:
    from eegdx.analyses.nested_scores import held_out_scores

    data, settings, is_final = study.data, study.config.clinical, True
    keeping = replace(study, results=study.folder.path / "reference" / "computed")
    # Where each site is tested by models that never saw it, group_metrics.csv has their scores already.
    skipped = [study.split.group] if study.split.group and data.grouping.has_large_groups else []
    columns, figures, by_subgroup = subgroups(data, skipped), {}, {}
    for model, parts in per_fold.items():
        try:
            held_out, by = held_out_scores(keeping, model, settings.nested)
        except UserError as error:
            if settings.nested:
                raise
            log.warning("The inner folds of %s failed, so they set no threshold. %s", model, error)
            held_out, by, is_final = [], "", False
        pooled = Predictions.pooled(parts)
        chosen = [cutoffs(aim, pooled, data.labels, held_out, by) for aim in settings.aims]
        figures[model] = clinical_table(pooled, data.labels, chosen, settings.prevalence)
        by_subgroup[model] = subgroup_table(pooled, data, columns)
    return [of_models(figures, notes), of_models(by_subgroup, notes)], is_final
