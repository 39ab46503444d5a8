"""A study folder as a report, as lines for the terminal, and as a tracked summary. It loads no model."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from eegdx import __version__
from eegdx.core.csv import read_csv, write_csv
from eegdx.core.files import digest, file_digest, locked, write_text
from eegdx.core.findings import Plot, Section
from eegdx.evaluation.predictions import Predictions
from eegdx.report.cohort import audit_verdicts, cohort_section, cohort_sentence, quality_section
from eegdx.report.headline import headline_rows, headline_text
from eegdx.report.page import Page, render
from eegdx.report.performance import performance_section
from eegdx.report.storage import SECTION, StoredSection, finished, load_section, save_section
from eegdx.study.folder import MANIFEST, StudyFolder
from eegdx.study.tracking import Tracker


def write_report(folder: StudyFolder, show_ids: bool = False, force: bool = False) -> None:
    manifest = folder.manifest()
    with locked(folder.path):
        analyses = _analysis_sections(folder)
        sources = [folder.path / name for name in (MANIFEST, "recordings.csv", "audit.csv", "metrics.csv")]
        sources += [section.folder / SECTION for section in analyses]
        inputs = digest([__version__, show_ids, [file_digest(path) for path in sources if path.exists()]])
        if not force and folder.is_current("report", inputs, ["report.html"]):
            return
        recordings, metrics = folder.table("recordings"), _metrics(folder)
        own = {
            "cohort": cohort_section(recordings, folder.table("audit"), manifest.labels, manifest.target),
            "quality": quality_section(recordings, manifest.target),
        } | ({} if metrics is None else {"performance": _performance(folder, metrics)})
        for name, section in own.items():
            save_section(section, folder.path / "report" / name, manifest.simulated)
        # The order of pseudonyms must not follow the ids, and the study's id never leaves the folder whole.
        subjects = sorted({*recordings.subject.dropna(), *manifest.subjects}, key=lambda s: digest([manifest.id, s]))
        pseudonyms = {subject: f"P{number:03}" for number, subject in enumerate(subjects, 1)}
        write_csv(
            folder.path / "report" / "pseudonyms.csv",
            pd.DataFrame(pseudonyms.items(), columns=["subject", "pseudonym"]),
        )
        page = Page(
            name=manifest.name,
            simulated=manifest.simulated,
            summary=cohort_sentence(manifest.labels, manifest.target),
            headline=[] if metrics is None else headline_rows(metrics, manifest.target, manifest.shown_models),
            sections=[*(load_section(folder.path / "report" / name) for name in own), *analyses],
            confounds=manifest.confounds,
            methods=manifest.methods,
            provenance={"Seed": str(manifest.cohort["seed"]), "Data fingerprint": manifest.data_fingerprint},
            versions=manifest.versions,
            pseudonyms=None if show_ids else pseudonyms,
        )
        write_text(folder.path / "report.html", render(page))
        folder.mark_current("report", inputs)


def audit_lines(folder: StudyFolder) -> list[str]:
    manifest, recordings = folder.manifest(), folder.table("recordings")
    lines = ["SIMULATED DATA: these results say nothing about real people."] if manifest.simulated else []
    lines.append(cohort_sentence(manifest.labels, manifest.target))
    if excluded := int((recordings.status == "excluded").sum()):
        lines.append(f"{excluded} of {len(recordings)} recordings are excluded; recordings.csv says why.")
    return lines + [verdict.text for verdict in audit_verdicts(recordings, folder.table("audit"), manifest.target)]


def result_lines(folder: StudyFolder) -> list[str]:
    manifest, metrics = folder.manifest(), _metrics(folder)
    lines = (
        [] if metrics is None else [headline_text(headline_rows(metrics, manifest.target, manifest.shown_models)), ""]
    )
    lines += audit_lines(folder)
    return lines + [verdict["text"] for section in _analysis_sections(folder) for verdict in section.verdicts]


def track_summary(
    folder: StudyFolder, tracker: Tracker, config: Mapping[str, Any], logged: Mapping[str, float]
) -> None:
    import wandb

    metrics, values = _metrics(folder), dict[str, Any](logged)
    with tracker.run("summary", "summary", "", config) as run:
        if metrics is not None:
            for row in metrics.dropna(subset="value").itertuples():
                key = f"{row.model}/{row.level}/{row.metric}"
                values |= {key: row.value, f"{key}_low": row.low, f"{key}_high": row.high}
            plots = [block for block in _performance(folder, metrics).blocks if isinstance(block, Plot)]
            values |= {f"figures/{plot.name}": wandb.Image(finished(plot.figure, tracker.simulated)) for plot in plots}
        run.log(values)


def _metrics(folder: StudyFolder) -> pd.DataFrame | None:
    """The metrics of the models that the study shows, if they have been collected."""
    if not (folder.path / "metrics.csv").exists():
        return None
    metrics = folder.table("metrics")
    metrics = metrics[metrics.model.isin(folder.finished_models())]
    return metrics if len(metrics) else None


def _performance(folder: StudyFolder, metrics: pd.DataFrame) -> Section:
    manifest, folds, models = folder.manifest(), folder.folds(), list(metrics.model.unique())
    predictions = {model: Predictions.pooled(folder.predictions(model, folds)) for model in models}
    histories = [
        read_csv(path).assign(model=model, fold=fold.index)
        for model in models
        for fold in folds
        if (path := folder.fold(model, fold.index) / "history.csv").exists()
    ]
    return performance_section(metrics, predictions, manifest.labels, manifest.target, histories)


def _analysis_sections(folder: StudyFolder) -> list[StoredSection]:
    folders = map(folder.analysis, folder.manifest().shown_analyses)
    return [load_section(path) for path in folders if (path / SECTION).exists()]
