"""A study's figures for clinical use, as the report, an evaluation and an export read them. It loads no model."""

from collections.abc import Collection, Mapping

import pandas as pd

from eegdx.core.findings import Section
from eegdx.evaluation.clinical.table import ClinicalSettings, clinical_table, cutoffs, of_models, study_thresholds
from eegdx.evaluation.clinical.thresholds import StudyThreshold
from eegdx.evaluation.predictions import Predictions
from eegdx.report.headline import Headline
from eegdx.report.sections.added_value import added_value_section, reference_rows
from eegdx.report.sections.clinical import ClinicalUse
from eegdx.study.store.folder import StudyFolder


def clinical_sections(folder: StudyFolder) -> dict[str, Section]:
    manifest, sections = folder.manifest(), {}
    if (added := _stored(folder, "added_value")) is not None:
        sections["added_value"] = added_value_section(added, manifest.target)
    if manifest.target.is_binary and (predictions := _predictions(folder)):
        figures, subgroups = _stored(folder, "clinical_metrics"), _stored(folder, "subgroup_metrics")
        figures = _by_default(folder, predictions) if figures is None else figures
        use = ClinicalUse(figures, subgroups, predictions, manifest.labels, manifest.target)
        sections["clinical"] = use.section(manifest.grouping)
    return sections


def reference_headline(folder: StudyFolder) -> list[Headline]:
    """The row of age and sex alone, if the study has one."""
    added = _stored(folder, "added_value")
    return [] if added is None else reference_rows(added, folder.manifest().target)


def stored_thresholds(folder: StudyFolder, models: Collection[str]) -> tuple[StudyThreshold, ...]:
    if not folder.manifest().target.is_binary:
        return ()
    if (figures := _stored(folder, "clinical_metrics")) is None and (predictions := _predictions(folder)):
        figures = _by_default(folder, predictions)
    return () if figures is None else study_thresholds(figures[figures.model.isin(list(models))])


def _stored(folder: StudyFolder, name: str) -> pd.DataFrame | None:
    """The stored table, or None unless it covers all of the study's models, as it does once `fit` has finished."""
    if not (folder.path / f"{name}.csv").exists():
        return None
    table, models = folder.table(name), folder.finished_models()
    if table.empty:
        return table
    has_models = table.gain.notna() if "gain" in table else slice(None)
    return table if list(table.model[has_models].unique()) == models else None


def _predictions(folder: StudyFolder) -> dict[str, Predictions]:
    folds = folder.folds() if (models := folder.finished_models()) else ()
    return {model: Predictions.pooled(folder.predictions(model, folds)) for model in models}


def _by_default(folder: StudyFolder, predictions: Mapping[str, Predictions]) -> pd.DataFrame:
    """For a study of an earlier version, or one whose `fit` was cut short."""
    manifest, settings, tables = folder.manifest(), ClinicalSettings(), {}
    for model, pooled in predictions.items():
        chosen = [cutoffs(aim, pooled, manifest.labels) for aim in settings.aims]
        tables[model] = clinical_table(pooled, manifest.labels, chosen, settings.prevalence)
    return of_models(tables, manifest.shown_models)
