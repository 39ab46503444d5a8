"""The kinds of folder that open as a `ModelBundle`: a study, and an export of one."""

import errno
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from eegdx.core.config.components import only_from
from eegdx.core.config.layers import merged
from eegdx.core.config.settings import parse
from eegdx.core.errors import UserError
from eegdx.core.io.durable import file_digest
from eegdx.core.io.files import digest, locked, read_json
from eegdx.core.progress import log
from eegdx.data.layouts.kinds.detect import full_path
from eegdx.evaluation.clinical.thresholds import StudyThreshold
from eegdx.evaluation.splits import Fold
from eegdx.report.facts import ModelFacts
from eegdx.report.stated import StatedConclusion
from eegdx.study.config import Config
from eegdx.study.deploy.bundle import KnownSubjects, ModelBundle, Overrides
from eegdx.study.steps.reporting import conclusion_of, model_facts, write_report
from eegdx.study.store.adoption import start_ledger
from eegdx.study.store.external_results import EXTERNAL, EvaluationRecord, model_keys, next_number
from eegdx.study.store.folder import StudyFolder, check_names
from eegdx.study.store.migrations import current_export
from eegdx.study.store.migrations.recordings import resuming_layer
from eegdx.study.store.results import StoredResults
from eegdx.study.stored import stored_config

EXPORT = "model.json"
"""An export's last file. It holds the format, the facts and the config."""
_WITHOUT_OWN_COHORT = {"data": {"table": None, "layout": None, "sheet": None}}


@dataclass(frozen=True)
class Choice:
    """Which of a folder's models and folds to use, by default all. `overrides` apply to its config."""

    fold: int | None = None
    models: Sequence[str] = ()
    allow: Collection[str] = ()
    overrides: Overrides = ()
    with_analyses: bool = False

    def folds_of(self, facts: ModelFacts) -> tuple[int, ...]:
        if self.fold is None:
            return facts.folds
        if self.fold in facts.folds:
            return (self.fold,)
        first, last = facts.folds[0], facts.folds[-1]
        known = f"folds are {first} to {last}" if first < last else f"only fold is {first}"
        raise UserError(f"--fold is {self.fold}, but the study's {known}.")

    def narrowed(self, facts: ModelFacts, finished: Sequence[str]) -> ModelFacts:
        """The facts of the chosen models and folds alone."""
        names = self.models or list(facts.models)
        for name in names:
            if name not in finished:
                raise UserError(f"The study has no finished model {name}. Choose with --model: {', '.join(finished)}.")
        return replace(facts, models={name: facts.models[name] for name in names}, folds=self.folds_of(facts))


def open_bundle(path: Path, choice: Choice = Choice()) -> ModelBundle:
    _check_cleaning(choice.overrides)
    kind = ExportBundle if read_export(path) else StudyBundle
    bundle = kind.open(StudyFolder(path), choice)
    for name in bundle.facts.models:
        if bundle.config.models.get(name) is None:
            raise UserError(f"models.{name} is null. To score with only some of the models, name them with --model.")
    return bundle


def _check_cleaning(overrides: Overrides) -> None:
    """Only `min_epochs` leaves the epochs as the models know them."""
    cleaning = merged(overrides).get("cleaning", {})
    keys = [f"cleaning.{key}" for key in cleaning] if isinstance(cleaning, Mapping) else ["cleaning"]
    for key in keys:
        if key != "cleaning.min_epochs":
            raise UserError(f"{key} cannot be set here, since the study has fixed it. Set only cleaning.min_epochs.")


class StudyBundle(ModelBundle):
    """A study knows its subjects, and keeps account of its evaluations."""

    @classmethod
    def open(cls, folder: StudyFolder, choice: Choice) -> Self:
        facts, all_folds = model_facts(folder), folder.folds()
        folds = [all_folds[index] for index in choice.folds_of(facts)]
        finished = [name for name in facts.models if folder.is_finished(name, folds)]
        if not finished:
            raise UserError(f"The study {folder.path} has no finished model. Run its `fit` command to the end.")
        facts = choice.narrowed(facts, finished)
        layers = [resuming_layer(folder), _WITHOUT_OWN_COHORT, *choice.overrides]
        if not choice.with_analyses:
            layers.append({"analyses": dict.fromkeys(folder.manifest().analyses)})
        return cls(folder, facts, stored_config(folder, choice.allow, layers), folds)

    @property
    def identity(self) -> str:
        return self.folder.manifest().id

    @cached_property
    def known(self) -> KnownSubjects:
        signatures = read_json(self.folder.path / "signatures.json")
        return KnownSubjects(signatures, self.folder.manifest().grouping, is_complete=True)

    @property
    def thresholds(self) -> tuple[StudyThreshold, ...]:
        return StoredResults(self.folder).thresholds(self.facts.models)

    @property
    def evaluations_folder(self) -> Path:
        return full_path(self.folder.path) / EXTERNAL

    def conclusion(self) -> StatedConclusion:
        return conclusion_of(self.folder)

    def stamped(self, record: EvaluationRecord) -> EvaluationRecord:
        return replace(record, models=model_keys(self.folder, self.facts.models), number=next_number(self.folder))

    def take_note(self, record: EvaluationRecord, out: Path) -> None:
        """Store a summary wherever the results went, so that the study's report mentions every evaluation."""
        try:
            if out.resolve().parent != self.evaluations_folder.resolve():
                with locked(self.folder.path):
                    start_ledger(self.folder)
                    record.save(record.folder_in(self.evaluations_folder, f"elsewhere-{digest(str(out))[:8]}"))
            write_report(self.folder)  # With pseudonyms: only a command that asks for a study's real ids shows them.
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
            text = "The study %s cannot be written to, so its report will not show this evaluation."
            log.warning(text, self.folder.path)


class ExportBundle(ModelBundle):
    """An export knows none of its subjects, and is never written to, since it may be passed on."""

    @classmethod
    def open(cls, folder: StudyFolder, choice: Choice) -> Self:
        exported = read_export(folder.path)
        assert exported is not None
        facts, settings = exported
        facts = choice.narrowed(facts, finished=list(facts.models))
        with only_from(choice.allow):
            config = parse(Config, merged([settings, _WITHOUT_OWN_COHORT, *choice.overrides]))
        folds = [Fold(0, index, (), (), ()) for index in facts.folds]
        return cls(folder, facts, config, folds)

    @property
    def identity(self) -> str:
        return file_digest(self.folder.path / EXPORT)

    @property
    def known(self) -> KnownSubjects:
        return KnownSubjects()

    @property
    def thresholds(self) -> tuple[StudyThreshold, ...]:
        return self.facts.thresholds

    @property
    def evaluations_folder(self) -> Path:
        """Beside the export and not inside it, since evaluations hold ids."""
        path = full_path(self.folder.path)
        return path.with_name(f"{path.name}-{EXTERNAL}")

    def stamped(self, record: EvaluationRecord) -> EvaluationRecord:
        return record

    def take_note(self, record: EvaluationRecord, out: Path) -> None:
        pass


def read_export(path: Path) -> tuple[ModelFacts, dict[str, Any]] | None:
    """An export's facts and config, or None for any other folder."""
    if StudyFolder(path).exists or not (path / EXPORT).is_file():
        return None
    content = read_json(path / EXPORT, "Ask for a new copy of the exported model.")
    if not isinstance(content, dict) or not {"format", "facts", "config"} <= set(content):
        return None
    content = current_export(content, path)
    facts = parse(ModelFacts, content["facts"])
    check_names("models", facts.models)
    return facts, content["config"]
