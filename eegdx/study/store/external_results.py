"""A study's record of its evaluations on other cohorts."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.core.io.durable import file_digest
from eegdx.core.io.files import digest, read_json, write_json
from eegdx.core.progress import log
from eegdx.report.external import ExternalResult
from eegdx.study.store.folder import FINISHED, StudyFolder

EXTERNAL = "external"
EVALUATION = "evaluation.json"
"""An evaluation's last file, and so the sign that it is finished."""


@dataclass(frozen=True, kw_only=True)
class EvaluationRecord:
    """Digests of what was asked for, of the subjects that were scored, and of each model as it was then."""

    request: str
    cohort: str
    models: dict[str, str]
    result: ExternalResult

    def save(self, folder: Path) -> None:
        write_json(folder / EVALUATION, describe(self))


def read_record(folder: Path) -> EvaluationRecord | None:
    if not (path := folder / EVALUATION).is_file():
        return None
    try:
        return parse(EvaluationRecord, read_json(path, "Run `evaluate` again."))
    except UserError as error:
        log.warning("An evaluation is left out. %s", error)
        return None


def external_results(folder: StudyFolder) -> list[ExternalResult]:
    """The evaluations of the models as they are now.

    Those of a model that has since been trained again are left out.
    """
    records = [record for path in sorted(folder.path.glob(f"{EXTERNAL}/*/")) if (record := read_record(path))]
    keys = model_keys(folder, folder.finished_models()) if records else {}
    results, counted, warned = [], set[tuple[str, str]](), set[tuple[str, str]]()
    for record in sorted(records, key=lambda record: -len(record.models)):
        # A model counts once on a cohort, but a warning is never hidden behind a better result.
        is_warning = record.result.tone == "warning"
        shown = warned if is_warning else counted
        models = [m for m, key in record.models.items() if keys.get(m) == key and (record.cohort, m) not in shown]
        pairs = {(record.cohort, model) for model in models}
        counted |= pairs
        if is_warning:
            warned |= pairs
        results += [record.result.of_models(models)] if models else []
    return results


def model_keys(folder: StudyFolder, models: Iterable[str]) -> dict[str, str]:
    folds = range(folder.manifest().n_folds)
    return {name: digest([file_digest(folder.fold(name, index) / FINISHED) for index in folds]) for name in models}
