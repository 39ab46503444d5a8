"""The layout of a study's folder, and the manifest that records what the study was made from."""

import json
import re
import unicodedata
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import Timeout

from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.csv import read_csv
from eegdx.core.io.files import digest, locked, write_json
from eegdx.data.grouping import Grouping
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.data.variables import MEASURED, Scope
from eegdx.evaluation.grading.conclusion import Primary
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold, Folds, SplitSettings
from eegdx.study.store.migrations import FORMAT, current_manifest

MANIFEST = "study.json"
CONFIG = "config.yaml"
PRETRAINING = "pretraining.json"
"""In the folder of a pretraining, all that decides its weights. It is written before the training starts."""
FINISHED = "predictions.npz"
"""A fold's last file, and so the sign that it is finished."""
LOGGED = "logged.json"
"""What an analysis gave the tracker. It outlasts the analysis's results, and so shows that it has once finished."""
DESCRIPTION = "reference/description.json"
HOME_GRADE = "reference/grade.json"
"""The conclusion in the study's own cohort, before any evaluation is taken in."""
PRIVATE = "private"
"""The folder of the pages that are for the researcher alone."""
SIMULATED_FILE = "SIMULATED.txt"
SIMULATED = "Every recording behind this study is simulated. Its results say nothing about real people.\n"

_TEXT_COLUMNS = (
    "model",
    "path",
    "reason",
    "variable",
    "confound",
    "condition",
    "session",
    "duplicate_of",
    "weakest_class",
    "group",
    "subgroup",
)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """`study.json`. `cohort`, `subjects`, `columns`, `models` and `analyses` hold all that changes results."""

    format: int = FORMAT
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    name: str
    simulated: bool
    target: Target
    signal: SignalInfo
    cohort: dict[str, Any]
    subjects: dict[str, Any]
    """For each id: the label, a digest of the recordings, and under `relations` its row of the `Grouping`."""
    columns: dict[str, str]
    """A digest of each covariate."""
    lost_columns: dict[str, str] = field(default_factory=dict)
    """The same of those that the table no longer has. A stored model may have read them, and they may come back."""
    models: dict[str, Any]
    analyses: dict[str, Any]
    shown_models: dict[str, tuple[str, ...]]
    """The models in the results, each with its caveats. `models` also remembers those that were set to null."""
    shown_analyses: tuple[str, ...]
    confounds: tuple[str, ...]
    primary: Primary | None = None
    sources: dict[str, dict[str, str]] = field(default_factory=dict)
    """By `models/<name>` or `analyses/<name>`: a digest of the code of each of the user's classes in it."""
    redone: dict[str, int] = field(default_factory=dict)
    """With the same keys: a counter that rises when the model or analysis is redone. Child studies follow it."""
    uses: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """With the same keys: the columns that it reads. A model or analysis that is not listed may read any column."""
    datasets: tuple[str, ...] = ()
    """The names of several cohorts, which outlast a renaming of their folders."""
    clinical: str | None = None
    """A digest of the config's `clinical` section."""
    audit: Scope = Scope()
    methods: str
    versions: dict[str, str]

    @property
    def labels(self) -> pd.Series:
        return pd.Series({subject: record["label"] for subject, record in self.subjects.items()})

    @property
    def data_fingerprint(self) -> str:
        return digest(self.subjects)

    @property
    def known_columns(self) -> dict[str, str]:
        return self.lost_columns | self.columns

    def fingerprint(self, model: str) -> str:
        key = f"models/{model}"
        columns = {name: self.known_columns.get(name) for name in self.used_columns(key)}
        return digest([self.cohort, self.subjects, self.models.get(model), columns, *self.history(key)])

    def used_columns(self, key: str) -> Iterable[str]:
        return self.uses.get(key, [name for name in self.known_columns if name not in MEASURED])

    def history(self, key: str) -> list[Any]:
        return [records[key] for records in (self.sources, self.redone) if key in records]

    @property
    def n_folds(self) -> int:
        return self.split.count(len(self.subjects), self.grouping)

    @property
    def split(self) -> SplitSettings:
        return parse(SplitSettings, self.cohort["split"])

    @cached_property
    def grouping(self) -> Grouping:
        rows = {subject: record["relations"] for subject, record in self.subjects.items() if "relations" in record}
        return Grouping.of(pd.DataFrame(rows.values(), list(rows)), self.labels)


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / MANIFEST).exists()

    def manifest(self) -> Manifest:
        if not self.exists:
            raise UserError(f"{self.path} is not a study: it has no {MANIFEST}. Give the folder that `fit` wrote.")
        path = self.path / MANIFEST
        remedy = f"Restore it from a copy. If it is right as it is, delete {self.path / ledger.LEDGER / MANIFEST}.sum."
        try:
            content = current_manifest(json.loads(path.read_bytes()), self.path)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from error
        ledger.verify(path, remedy)
        manifest = parse(Manifest, content)
        check_names("models", {*manifest.models, *manifest.shown_models})
        check_names("analyses", {*manifest.analyses, *manifest.shown_analyses})
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.path / MANIFEST, describe(manifest))

    def model(self, name: str) -> Path:
        return self.path / "folds" / name

    def fold(self, model: str, index: int) -> Path:
        return self.model(model) / str(index)

    def analysis(self, name: str) -> Path:
        return self.path / "analyses" / name

    def discard(self, folder: Path) -> None:
        """Remove a folder's work. What marks a fold as finished goes first, so an interruption cannot leave it."""
        ledger.remove(path for path in ledger.our_files(folder) if path.name == FINISHED)
        ledger.discard(folder)

    def changed_files(self) -> list[Path]:
        """The damaged or edited files.

        Checkpoints are skipped: they are large, and are verified when a fit resumes from them.
        """
        return [path for path in ledger.our_files(self.path) if path.suffix != ".ckpt" and ledger.is_changed(path)]

    def child(self, name: str) -> "StudyFolder":
        return StudyFolder(self.path / "studies" / name)

    def table(self, name: str) -> pd.DataFrame:
        path = self.path / f"{name}.csv"
        if not path.exists():
            there = ", ".join(sorted(table.stem for table in self.path.glob("*.csv"))) or "none"
            raise UserError(
                f"The study {self.path} has no {name}.csv: nothing in its config writes it, or the command that does "
                f"has not finished. Its main tables are: {there}."
            )
        classes = () if self.manifest().target.is_regression else ("label", "predicted")
        return read_csv(path, text=(*_TEXT_COLUMNS, *classes))

    def folds(self) -> Folds:
        manifest, path = self.manifest(), self.path / "splits.csv"
        if len(folds := Folds.load(path, list(manifest.subjects))) != manifest.n_folds:
            raise UserError(f"{path} is cut short. {ledger.REBUILD}")
        return folds

    def predictions(self, model: str, folds: Iterable[Fold]) -> list[Predictions]:
        return [Predictions.load(self.fold(model, fold.index) / FINISHED) for fold in folds]

    def is_finished(self, model: str, folds: Iterable[Fold]) -> bool:
        return all((self.fold(model, fold.index) / FINISHED).exists() for fold in folds)

    def finished_models(self) -> list[str]:
        manifest = self.manifest()
        folds = range(manifest.n_folds)
        return [m for m in manifest.shown_models if all((self.fold(m, index) / FINISHED).exists() for index in folds)]

    def has_results(self) -> bool:
        """Whether any fold has been tested, so that someone may have seen how a model does."""
        return any(self.path.glob(f"folds/*/*/{FINISHED}"))

    def has_training(self, model: str) -> bool:
        """Whether anything of this model would be lost: a result, a checkpoint, or a fit in progress."""
        folder = self.model(model)
        stored = any(folder.glob(f"*/{FINISHED}")) or any(folder.rglob("last.ckpt"))
        return stored or any(_is_held(lock.parent) for lock in folder.glob("*/.lock"))

    def has_analysed(self, analysis: str) -> bool:
        return bool(ledger.our_files(self.analysis(analysis)))

    def holds_work(self) -> bool:
        if not self.exists:
            return False
        manifest = self.manifest()
        return any(map(self.has_training, manifest.models)) or any(map(self.has_analysed, manifest.analyses))


def check_names(key: str, names: Iterable[str]) -> None:
    """Refuse names that cannot name folders, also on file systems that ignore letter case or how accents are stored."""
    seen = set()
    for name in names:
        letters = "".join(sign for sign in name if not unicodedata.category(sign).startswith("M"))
        if not re.fullmatch(r"\w[\w.+ -]*", letters) or len(name) > 100 or name.endswith((".", " ")):
            raise UserError(f"{key} holds {name!r}, which cannot name a folder. Use letters, digits, _ and -.")
        if (folded := unicodedata.normalize("NFC", name.casefold())) in seen:
            raise UserError(f"{key} holds {name!r} twice, in different letter case. Rename one.")
        seen.add(folded)


def _is_held(folder: Path) -> bool:
    try:
        with locked(folder).acquire(blocking=False):
            return False
    except Timeout:
        return True
