"""Where a study keeps what, and the manifest that says what it was made from."""

import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import Timeout

from eegdx import __version__
from eegdx.core.csv import read_csv
from eegdx.core.errors import UserError
from eegdx.core.files import digest, locked, read_json, write_json
from eegdx.core.settings import describe, parse, texts_in
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.data.variables import Scope
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import Fold, folds_from_table
from eegdx.report.storage import SECTION

FORMAT = 2
MANIFEST = "study.json"
FINISHED = "predictions.npz"
"""A fold's last file, and so the sign that it is finished."""
LOGGED = "logged.json"
"""What an analysis gave the tracker. It outlasts the analysis's results, and so shows that it has once finished."""
SCORES = ("predictions.csv", "metrics.csv", "fold_metrics.csv")
CHANCE = "chance.csv"
GATHERED = ("confounds.csv", "explanations.jsonl")
"""The study's files that are put together from the analyses' files of the same name."""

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
)
_OUR_NAMES = (
    *("config.yaml", "report.html", "explanations.jsonl", "signatures.json", "folds", "analyses", "report", "studies"),
    *(f"{name}.csv" for name in ("recordings", "audit", "splits", "predictions", "metrics", "fold_metrics")),
    *(f"{name}.csv" for name in ("chance", "confounds", "features", "feature_index")),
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
    """By id: the label, and a digest of the recordings' content."""
    columns: dict[str, str]
    """A digest of each covariate."""
    models: dict[str, Any]
    analyses: dict[str, Any]
    shown_models: dict[str, tuple[str, ...]]
    """The models in the results, each with its caveats. `models` also remembers those that were set to null."""
    shown_analyses: tuple[str, ...]
    confounds: tuple[str, ...]
    audit: Scope = Scope()
    methods: str
    versions: dict[str, str]

    @property
    def labels(self) -> pd.Series:
        return pd.Series({subject: record["label"] for subject, record in self.subjects.items()})

    @property
    def data_fingerprint(self) -> str:
        return digest(self.subjects)

    def fingerprint(self, model: str) -> str:
        record = self.models.get(model)
        columns = {name: self.columns[name] for name in texts_in(record) if name in self.columns}
        return digest([self.cohort, self.subjects, record, columns])


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / MANIFEST).exists()

    def manifest(self) -> Manifest:
        if not self.exists:
            raise UserError(f"{self.path} is not a study: it has no {MANIFEST}. Give the folder that `fit` wrote.")
        try:
            content = read_json(self.path / MANIFEST)
        except ValueError as error:
            raise UserError(f"{self.path / MANIFEST} is damaged ({error}). Restore it from a copy.") from error
        if content["format"] > FORMAT:
            raise UserError(
                f"The study {self.path} has format {content['format']}, and this eegdx reads up to {FORMAT}. "
                "Upgrade eegdx."
            )
        manifest = parse(Manifest, content)
        check_names("models", {*manifest.models, *manifest.shown_models})
        check_names("analyses", {*manifest.analyses, *manifest.shown_analyses})
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.path / MANIFEST, describe(manifest))

    def check_usable(self) -> None:
        if self.path.is_file():
            raise UserError(f"out is {self.path}, which is a file. Set --out to a folder.")
        taken = [name for name in _OUR_NAMES if (self.path / name).exists()]
        if taken and not self.exists:
            raise UserError(
                f"{self.path} is not a study, and its {taken[0]} would be overwritten. Set --out to a new folder."
            )

    def is_current(self, step: str, inputs: str, files: Iterable[str]) -> bool:
        """Whether `step` last ran on these inputs in this version of eegdx, and its files are still there."""
        marker = self.path / ".steps" / step
        same = marker.exists() and read_json(marker) == [__version__, inputs]
        return same and all((self.path / name).exists() for name in files)

    def mark_current(self, step: str, inputs: str | None) -> None:
        write_json(self.path / ".steps" / step, [__version__, inputs])

    def model(self, name: str) -> Path:
        return self.path / "folds" / name

    def fold(self, model: str, index: int) -> Path:
        return self.model(model) / str(index)

    def analysis(self, name: str) -> Path:
        return self.path / "analyses" / name

    def withdraw(self, analysis: str) -> None:
        """Take an analysis's results out of the study's until it has run again. What it has computed stays."""
        for name in (SECTION, *GATHERED):
            (self.analysis(analysis) / name).unlink(missing_ok=True)

    def child(self, name: str) -> "StudyFolder":
        return StudyFolder(self.path / "studies" / name)

    def table(self, name: str) -> pd.DataFrame:
        path = self.path / f"{name}.csv"
        if not path.exists():
            there = ", ".join(sorted(each.stem for each in self.path.glob("*.csv"))) or "none"
            raise UserError(
                f"The study {self.path} has no {name}.csv: nothing in its config writes it, or the command that does "
                f"has not finished. Its main tables are: {there}."
            )
        classes = () if self.manifest().target.is_regression else ("label", "predicted")
        return read_csv(path, text=(*_TEXT_COLUMNS, *classes))

    def folds(self) -> list[Fold]:
        return folds_from_table(self.table("splits"))

    def predictions(self, model: str, folds: Iterable[Fold]) -> list[Predictions]:
        return [Predictions.load(self.fold(model, fold.index) / FINISHED) for fold in folds]

    def is_finished(self, model: str, folds: Iterable[Fold]) -> bool:
        return all((self.fold(model, fold.index) / FINISHED).exists() for fold in folds)

    def finished_models(self) -> list[str]:
        folds = self.folds() if (self.path / "splits.csv").exists() else []
        return [name for name in self.manifest().shown_models if folds and self.is_finished(name, folds)]

    def has_training(self, model: str) -> bool:
        """Whether anything of this model would be lost: a result, a checkpoint, or a fit in progress."""
        folder = self.model(model)
        stored = any(folder.glob(f"*/{FINISHED}")) or any(folder.rglob("*.ckpt"))
        return stored or any(_is_held(lock.parent) for lock in folder.glob("*/.lock"))


def check_names(key: str, names: Iterable[str]) -> None:
    """These become folder names, also on file systems that ignore letter case."""
    seen = set()
    for name in names:
        if not re.fullmatch(r"\w[\w.+ -]{0,99}", name) or name.endswith((".", " ")):
            raise UserError(f"{key} holds {name!r}, which cannot name a folder. Use letters, digits, _ and -.")
        if name.casefold() in seen:
            raise UserError(f"{key} holds {name!r} twice, in different letter case. Rename one.")
        seen.add(name.casefold())


def _is_held(folder: Path) -> bool:
    try:
        with locked(folder).acquire(blocking=False):
            return False
    except Timeout:
        return True
