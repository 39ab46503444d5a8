"""A study's record of its evaluations on other cohorts."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.durable import file_digest
from eegdx.core.io.files import digest, read_json, write_json
from eegdx.core.progress import log
from eegdx.report.external import ExternalResult
from eegdx.study.store.folder import FINISHED, StudyFolder
from eegdx.study.store.migrations import FORMAT, current_evaluation

EXTERNAL = "external"
EVALUATION = "evaluation.json"
"""An evaluation's last file, and so the sign that it is finished."""


@dataclass(frozen=True, kw_only=True)
class EvaluationRecord:
    """Digests of what was asked for, of the subjects that were scored, and of each model as it was then."""

    request: str
    cohort: str
    files: str = ""
    """Of what the cohort's files held, which tells two batches apart that were saved under the same names."""
    models: dict[str, str] = field(default_factory=dict)
    number: int = 0
    """Its place in time among the study's evaluations. Unlike a file's date, it survives copying."""
    labs: tuple[int, ...] = ()
    """The calibrated labs whose patients were among the subjects."""
    result: ExternalResult

    def repeats(self, earlier: "EvaluationRecord") -> bool:
        """Whether the same was asked of the same people, so that this evaluation may replace the earlier one."""
        return self.request == earlier.request and (self.cohort == earlier.cohort or self.files == earlier.files)

    def folder_in(self, root: Path, name: str) -> Path:
        """The first of `name`, `name-2` and so on in which this evaluation would destroy no other."""
        folder, number = root / name, 1
        while folder.exists() and not self._may_take(folder):
            number += 1
            folder = root / f"{name}-{number}"
        return folder

    def _may_take(self, folder: Path) -> bool:
        earlier = read_record(folder)
        if earlier is None:
            return (folder / ledger.LEDGER).is_dir()  # An evaluation was interrupted there.
        return self.repeats(earlier) and ledger.is_ours(folder / EVALUATION)

    def save(self, folder: Path) -> None:
        write_json(folder / EVALUATION, {"format": FORMAT, **describe(self)})


def read_record(folder: Path) -> EvaluationRecord | None:
    path = folder / EVALUATION
    if not path.is_file():
        return None
    try:
        content = read_json(path, "Run `evaluate` again.")
        return parse(EvaluationRecord, current_evaluation(content, folder))
    except UserError as error:
        log.warning("An evaluation is left out. %s", error)
        return None


def external_results(folder: StudyFolder) -> list[ExternalResult]:
    """The evaluations of the models as they are now, leaving out those of a model that has since been trained again.

    A model counts once on a cohort: by the evaluation that had the most models, and of those by the latest. But a
    warning is never hidden behind a better result.
    """
    records = sorted(records_in(folder), key=lambda record: -len(record.models))
    current_keys = model_keys(folder, folder.finished_models()) if records else {}
    counted: set[tuple[str, str]] = set()
    warned: set[tuple[str, str]] = set()
    results = {}
    by_precedence = sorted(enumerate(records), key=lambda pair: (-len(pair[1].models), -pair[1].number))
    for place, record in by_precedence:
        models = []
        for model, key in record.models.items():
            is_negative, pair = record.result.is_negative(model), (record.cohort, model)
            if current_keys.get(model) != key or pair in (warned if is_negative else counted):
                continue
            models.append(model)
            counted.add(pair)
            if is_negative:
                warned.add(pair)
        if models:
            results[place] = record.result.of_models(models)
    return [results[place] for place in sorted(results)]


def next_number(folder: StudyFolder) -> int:
    return 1 + max((record.number for record in records_in(folder)), default=0)


def model_keys(folder: StudyFolder, models: Iterable[str]) -> dict[str, str]:
    folds = range(folder.manifest().n_folds)
    return {name: digest([file_digest(folder.fold(name, index) / FINISHED) for index in folds]) for name in models}


def records_in(folder: StudyFolder) -> list[EvaluationRecord]:
    records = map(read_record, sorted(folder.path.glob(f"{EXTERNAL}/*/")))
    return [record for record in records if record]
