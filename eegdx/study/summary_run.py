"""What a finished study sends to its summary run in Weights & Biases."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.findings import Plot
from eegdx.core.io.files import read_json
from eegdx.report.pictures import finished
from eegdx.report.sections.performance import performance_section
from eegdx.results.sharing import shared_fold_metrics
from eegdx.study.deploy.export import export
from eegdx.study.steps.reporting import conclusion_of
from eegdx.study.store.folder import LOGGED
from eegdx.study.store.results import StoredResults
from eegdx.study.tracking import tracked_image, tracked_table
from eegdx.study.trained import Trained


def log_summary(run: Any, study: Trained, analyses: Sequence[str], is_trial: bool) -> None:
    """A sweep can optimise any number in a trial's run, so there the test subjects' results are only in tables."""
    stored, conclusion = StoredResults(study.folder), conclusion_of(study.folder)
    results = stored.results
    values = {} if is_trial else _numbers(study, results.metrics, analyses)
    values |= {f"conclusion/{name}": getattr(conclusion, name) for name in ("grade", "model", "reason", "text")}
    if results.metrics is not None:
        for key, table in (("tables/metrics", results.metrics), ("tables/folds", _fold_table(study))):
            values[key] = tracked_table(run, key, table)
        for block in performance_section(results, stored.curves(clinical=False)).blocks:
            if isinstance(block, Plot):
                values[f"figures/{block.name}"] = tracked_image(finished(block.figure, study.manifest.simulated))
    run.log(values)


def log_export(run: Any, study: Trained) -> None:
    """The artifact is what `export` writes, and is refused for the same reasons."""
    import wandb

    artifact = wandb.Artifact(f"export-{study.manifest.id[:6]}", type="model")
    with tempfile.TemporaryDirectory() as scratch:
        export(study.folder.path, Path(scratch), allow=study.config.packages())
        artifact.add_dir(scratch)
        run.log_artifact(artifact)


def _numbers(study: Trained, metrics: pd.DataFrame | None, analyses: Sequence[str]) -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    for name in analyses:
        numbers |= read_json(study.folder.analysis(name) / LOGGED)
    if metrics is not None:
        for row in metrics.dropna(subset="value").itertuples():
            key = f"{row.model}/{row.level}/{row.metric}"
            numbers |= {key: row.value, f"{key}_low": row.low, f"{key}_high": row.high}
    return numbers


def _fold_table(study: Trained) -> pd.DataFrame:
    table, shared = study.folder.table("fold_metrics"), shared_fold_metrics(study.folds, study.data)
    return table[[metric in shared[fold] for fold, metric in zip(table.fold, table.metric, strict=True)]]
