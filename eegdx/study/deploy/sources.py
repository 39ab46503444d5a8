"""The kinds of folder that open as a `ModelBundle`: a study, an export of one, and a calibration of either."""

import errno
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from eegdx.core.config.components import only_from
from eegdx.core.config.layers import merged
from eegdx.core.config.settings import parse
from eegdx.core.errors import UserError
from eegdx.core.io.durable import file_digest
from eegdx.core.io.files import digest, locked, read_json
from eegdx.core.progress import log
from eegdx.data.duplicates import Signature
from eegdx.data.grouping import Grouping
from eegdx.data.layouts.kinds.detect import full_path
from eegdx.evaluation.clinical.thresholds import StudyThreshold
from eegdx.evaluation.splits import Fold
from eegdx.report.facts import ModelFacts
from eegdx.report.stated import StatedConclusion, stated
from eegdx.study.config import Config
from eegdx.study.deploy.bundle import CONTROL, KnownSubjects, ModelBundle, Overrides
from eegdx.study.deploy.labs import EARLIER_THRESHOLD, HOME, Lab, lab_sentences
from eegdx.study.pretraining.origins import seen_before
from eegdx.study.pretraining.seen import Seen
from eegdx.study.steps.norms import GroupScores, held_out_scores
from eegdx.study.steps.reporting import conclusion_of, model_facts, write_report
from eegdx.study.store.adoption import start_ledger
from eegdx.study.store.conclusion import with_results
from eegdx.study.store.external_results import EXTERNAL, EvaluationRecord, model_keys, next_number, records_in
from eegdx.study.store.folder import PRIVATE, StudyFolder, check_names
from eegdx.study.store.migrations import current_export
from eegdx.study.store.migrations.recordings import resuming_layer
from eegdx.study.store.results import StoredResults
from eegdx.study.stored import stored_config

EXPORT = "model.json"
"""An export's last file. It holds the format, the facts and the config. A calibration's also has `labs`."""
PEOPLE = f"{PRIVATE}/people.json"
"""In a calibration: all that recognises people."""
_WITHOUT_OWN_COHORT = {"data": {"table": None, "layout": None, "sheet": None, "review": None}}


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
    kind: type[StudyBundle | ExportBundle] = StudyBundle
    if read_export(path):
        kind = CalibratedBundle if "labs" in read_json(path / EXPORT) else ExportBundle
    bundle = kind.open(StudyFolder(path), choice)
    for name in bundle.facts.models:
        if bundle.config.models.get(name) is None:
            raise UserError(f"models.{name} is null. To predict with only some of the models, name them with --model.")
    return bundle


def beside_export(export: Path) -> Path:
    """The folder of an export's evaluations. It is not inside the export, since evaluations hold ids."""
    path = full_path(export)
    return path.with_name(f"{path.name}-{EXTERNAL}")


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
        earlier = seen_before(self.folder, self.facts.models)
        return KnownSubjects(signatures, self.folder.manifest().grouping, earlier.is_complete, earlier=earlier)

    @property
    def thresholds(self) -> tuple[StudyThreshold, ...]:
        return StoredResults(self.folder).thresholds(self.facts.models)

    def group_scores(self, lab: int = HOME) -> GroupScores:
        return self._held_out_scores

    @cached_property
    def _held_out_scores(self) -> GroupScores:
        return held_out_scores(self.folder, self.facts.models)

    @property
    def evaluations_folder(self) -> Path:
        return full_path(self.folder.path) / EXTERNAL

    def conclusion(self) -> StatedConclusion:
        return conclusion_of(self.folder)

    def stamped(self, record: EvaluationRecord) -> EvaluationRecord:
        return replace(record, models=model_keys(self.folder, self.facts.models), number=next_number(self.folder))

    def take_note(self, record: EvaluationRecord, out: Path) -> None:
        """Store a summary wherever the results went, so that the study's report mentions every evaluation."""
        with _unless_read_only(f"The study {self.folder.path}", "its report"):
            if out.resolve().parent != self.evaluations_folder.resolve():
                with locked(self.folder.path):
                    start_ledger(self.folder)
                    record.save(record.folder_in(self.evaluations_folder, f"elsewhere-{digest(str(out))[:8]}"))
            write_report(self.folder)  # With pseudonyms: only a command that asks for a study's real ids shows them.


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
        return beside_export(self.folder.path)

    def stamped(self, record: EvaluationRecord) -> EvaluationRecord:
        return record

    def take_note(self, record: EvaluationRecord, out: Path) -> None:
        pass

    @property
    def notes_evaluations(self) -> bool:
        return False


class CalibratedBundle(ExportBundle):
    """An export that knows further labs. It knows people too, unless it was passed on without `private/`."""

    @classmethod
    def open(cls, folder: StudyFolder, choice: Choice) -> Self:
        bundle = super().open(folder, replace(choice, fold=None))
        if choice.folds_of(bundle.facts) != bundle.facts.folds:
            raise UserError(
                "The thresholds of this calibration are for the mean of its folds, and do not hold for one alone. "
                f"Leave out --fold, or calibrate the study or its export with --fold {choice.fold}."
            )
        trained = _read_people(folder).get("trained", {})
        folds = [replace(fold, train=tuple(trained.get(str(fold.index), ()))) for fold in bundle.folds]
        return replace(bundle, facts=with_own_evaluations(folder, bundle.facts), folds=folds)

    def conclusion(self) -> StatedConclusion:
        exported = read_export(self.folder.path)
        assert exported is not None
        facts = with_own_evaluations(self.folder, exported[0])
        return stated(facts.conclusion, facts.stored_verdict)

    @cached_property
    def labs(self) -> tuple[Lab, ...]:
        labs = [parse(Lab, content) for content in read_json(self.folder.path / EXPORT)["labs"]]
        return tuple(
            replace(lab, thresholds={name: lab.thresholds[name] for name in self.facts.models}) for lab in labs
        )

    @cached_property
    def known(self) -> KnownSubjects:
        if not (people := _read_people(self.folder)):
            return KnownSubjects()
        grouping = Grouping(pd.DataFrame(people["relations"]))
        controls, earlier = frozenset(people["controls"]), Seen(people.get("earlier", ()))
        return KnownSubjects(people["signatures"], grouping, people["is_complete"], controls, earlier)

    @property
    def thresholds(self) -> tuple[StudyThreshold, ...]:
        """Those of the study were set in its own lab."""
        return ()

    def calibration_notes(self) -> list[str]:
        current, _ = _own_records(self.folder)
        records = [record for record in current if set(self.facts.models) <= set(record.result.models)]
        evaluated = {number for record in records for number in record.labs}
        notes = [" ".join(lab_sentences(lab, self.facts.target, n in evaluated)) for n, lab in enumerate(self.labs)]
        # Any others are of a calibration that this one replaced, or came with its source.
        if len(self.facts.external) > len(current):
            notes[-1] += f" {EARLIER_THRESHOLD}"
        return notes

    def stamped(self, record: EvaluationRecord) -> EvaluationRecord:
        return replace(record, models=dict.fromkeys(self.facts.models, self.identity))

    def take_note(self, record: EvaluationRecord, out: Path) -> None:
        """The record names nobody, so it can travel with the models."""
        with _unless_read_only(f"The folder {self.folder.path}", "`predict`"), locked(self.folder.path):
            record.save(note_folder(self.folder.path, record))

    @property
    def notes_evaluations(self) -> bool:
        return True


def with_own_evaluations(folder: StudyFolder, facts: ModelFacts) -> ModelFacts:
    """An export's stored facts with the evaluations that it has noted since, which only a calibration does."""
    current, earlier = _own_records(folder)
    if not (records := [*earlier, *current]):
        return facts
    external = (*facts.external, *(record.result for record in records))
    return replace(facts, external=external, conclusion=facts.conclusion and with_results(facts.conclusion, external))


def _own_records(folder: StudyFolder) -> tuple[list[EvaluationRecord], list[EvaluationRecord]]:
    """The evaluations of this calibration, and those of the ones that it replaced, which ranked people as it does.

    An earlier one gives way only to another with the same grades on the same cohort.
    """
    identity, records = file_digest(folder.path / EXPORT), records_in(folder)
    current = [record for record in records if set(record.models.values()) == {identity}]
    by_outcome = {_outcome(record): record for record in records}
    for record in current:
        by_outcome.pop(_outcome(record), None)
    return current, list(by_outcome.values())


def _outcome(record: EvaluationRecord) -> str:
    grades = sorted((model, conclusion.grade) for model, conclusion in record.result.conclusions.items())
    return digest([record.cohort, grades])


def note_folder(calibration: Path, record: EvaluationRecord) -> Path:
    """Where a calibration notes an evaluation. A repeat has the same place."""
    return calibration / EXTERNAL / digest([record.request, record.files])


def people_record(source: ModelBundle, controls: Mapping[str, Sequence[Signature]]) -> dict[str, Any]:
    """The content of `PEOPLE`: those whom the source knows, and these controls."""
    known = source.known
    signatures = dict(known.signatures)
    for person, of_person in controls.items():
        signatures[CONTROL + person] = [*signatures.get(CONTROL + person, ()), *of_person]
    return {
        "signatures": signatures,
        "controls": sorted({*known.controls, *(CONTROL + person for person in controls)}),
        "relations": known.grouping.table.to_dict(),
        "trained": {str(fold.index): [*fold.train, *fold.validation] for fold in source.folds},
        "is_complete": known.is_complete,
        "earlier": known.earlier.signatures,
    }


def _read_people(folder: StudyFolder) -> dict[str, Any]:
    path = folder.path / PEOPLE
    return dict(read_json(path, "Run `calibrate` again.")) if path.exists() else {}


@contextmanager
def _unless_read_only(place: str, reader: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        log.warning("%s cannot be written to, so %s will not show this evaluation.", place, reader)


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
