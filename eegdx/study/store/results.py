"""A study's results, read from its folder alone. It loads no model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import pandas as pd

from eegdx.assessment.assessment import Assessment
from eegdx.assessment.curves import curves_of
from eegdx.core.config.settings import parse
from eegdx.core.io.csv import read_csv
from eegdx.core.io.files import read_json
from eegdx.data.dataset import Dataset
from eegdx.evaluation.clinical.table import ClinicalSettings, cutoffs, study_thresholds
from eegdx.evaluation.clinical.thresholds import StudyThreshold
from eegdx.evaluation.grading.conclusion import Conclusion
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold
from eegdx.report.storage import SECTION, StoredSection, load_section
from eegdx.results.tables import Audited, Curves, Results
from eegdx.study.store.folder import HOME_GRADE, Manifest, StudyFolder
from eegdx.study.store.migrations import awaits_verdicts

_FOR_ALL_MODELS = ("chance", "clinical_metrics", "subgroup_metrics", "added_value")
"""These are shown only if they cover the study's models, as they do once `fit` has finished."""


def fold_predictions(folder: StudyFolder, models: Iterable[str], folds: Sequence[Fold]) -> dict[str, list[Predictions]]:
    return {model: folder.predictions(model, folds) for model in models}


def assessment_of(manifest: Manifest, per_fold: Mapping[str, Sequence[Predictions]]) -> Assessment:
    """Its data has no covariates, since a study does not store them."""
    labels = manifest.labels
    covariates, recordings = pd.DataFrame(index=labels.index), dict.fromkeys(labels.index, ())
    data = Dataset(labels, covariates, recordings, manifest.target, manifest.signal, grouping=manifest.grouping)
    pooled = {model: Predictions.pooled(parts) for model, parts in per_fold.items()}
    return Assessment(data, pooled, manifest.cohort["seed"], manifest.shown_models, manifest.simulated)


@dataclass(frozen=True)
class StoredResults:
    """Each file is read when it is first needed, and once."""

    folder: StudyFolder

    @cached_property
    def manifest(self) -> Manifest:
        return self.folder.manifest()

    @cached_property
    def audit(self) -> Audited:
        manifest = self.manifest
        cleared = self._conclusion.cleared_signs if self._conclusion else ()
        return Audited(self.folder.table("audit"), manifest.audit, manifest.target, manifest.grouping, cleared)

    @cached_property
    def analyses(self) -> list[StoredSection]:
        folders = map(self.folder.analysis, self.manifest.shown_analyses)
        return [load_section(path) for path in folders if (path / SECTION).exists()]

    @cached_property
    def results(self) -> Results:
        manifest, table = self.manifest, cache(self._table)
        # The report then says that it is out of date, and does not call the confounds untested.
        is_out_of_date = awaits_verdicts(table("confounds")) and table("chance") is None
        return Results(
            table=table,
            labels=manifest.labels,
            audit=self.audit,
            models={model: manifest.shown_models[model] for model in self._models},
            confounds=() if is_out_of_date else manifest.confounds,
            conclusion=self._conclusion,
            simulated=manifest.simulated,
            held_out_column=manifest.split.group if manifest.grouping.has_large_groups else None,
        )

    def curves(self, clinical: bool = True) -> Curves:
        if self.results.metrics is None:
            return Curves()
        histories = []
        for model in self._models:
            for index in range(self.manifest.n_folds):
                if (path := self.folder.fold(model, index) / "history.csv").exists():
                    histories.append(read_csv(path).assign(model=model, fold=index))
        curves = curves_of(self._assessment, self.results.table("clinical_metrics") if clinical else None)
        return replace(curves, history=pd.concat(histories) if histories else None)

    def thresholds(self, models: Collection[str]) -> tuple[StudyThreshold, ...]:
        figures = self._table("clinical_metrics")
        return () if figures is None else study_thresholds(figures[figures.model.isin(list(models))])

    @cached_property
    def _models(self) -> list[str]:
        return self.folder.finished_models()

    @cached_property
    def _assessment(self) -> Assessment:
        return assessment_of(self.manifest, fold_predictions(self.folder, self._models, self.folder.folds()))

    @cached_property
    def _conclusion(self) -> Conclusion | None:
        path = self.folder.path / HOME_GRADE
        conclusion = parse(Conclusion, read_json(path)) if path.exists() else None
        return conclusion if conclusion and conclusion.model in self._models else None

    def _table(self, name: str) -> pd.DataFrame | None:
        table = self.folder.table(name) if (self.folder.path / f"{name}.csv").exists() else None
        if table is not None and name == "metrics":
            table = table[table.model.isin(self._models)]
            return table if len(table) else None
        if table is not None and name in _FOR_ALL_MODELS and not self._covers_models(table):
            table = None
        if table is None and name == "clinical_metrics":
            return self._default_clinical()
        return table

    def _covers_models(self, table: pd.DataFrame) -> bool:
        of_models = table[table.gain.notna()] if "gain" in table else table  # The reference has no gain.
        return table.empty or list(of_models.model.unique()) == self._models

    def _default_clinical(self) -> pd.DataFrame | None:
        """Until `fit` has stored the figures, the other folds' predictions set the thresholds."""
        if not (self._models and self.manifest.target.is_binary):
            return None
        settings, assessment = ClinicalSettings(), self._assessment
        chosen = {
            model: [cutoffs(aim, predictions, assessment.data.labels) for aim in settings.aims]
            for model, predictions in assessment.predictions.items()
        }
        return assessment.clinical(chosen, settings.prevalence)
