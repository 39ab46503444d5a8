"""What a study stores of how its recordings look: a reference for each fold, and a summary of the cohort."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from eegdx.core.files import digest, locked, read_json, write_json
from eegdx.core.ledger import is_ours
from eegdx.core.settings import describe, parse
from eegdx.data.dataset import Dataset
from eegdx.evaluation.appearance import VERSION, appearance, measured
from eegdx.evaluation.familiarity import FEWEST_SUBJECTS, Familiarity
from eegdx.evaluation.splits import Fold
from eegdx.report.profile import CohortProfile, profile_of
from eegdx.study.executors import Executor, run_limited
from eegdx.study.folder import Manifest, StudyFolder

_FOLDER = "reference"


def store_references(
    folder: StudyFolder, manifest: Manifest, data: Dataset, folds: Sequence[Fold], run: Executor
) -> None:
    """A fold's reference sees only the subjects that its models are trained on."""
    inputs = digest([VERSION, manifest.cohort, manifest.subjects, manifest.columns, describe(manifest.signal)])
    large = [fold.index for fold in folds if len(fold.train) + len(fold.validation) >= FEWEST_SUBJECTS]
    files = [profile_path(folder.path), *(reference_path(folder.path, index) for index in large)]
    if folder.is_current("reference", inputs, files):
        return
    run([partial(measured, each, data.signal) for own in data.recordings.values() for each in own], "Spectra")
    with locked(folder.path / _FOLDER):  # The jobs of an array all come here, and the first does the work.
        if folder.is_current("reference", inputs, files):
            return
        folder.mark_current("reference", None)
        folder.remove(*(f"{_FOLDER}/{path.name}" for path in (folder.path / _FOLDER).glob("*.npz")))
        views = appearance(data)
        for fold in map(folds.__getitem__, large):
            rows = data.labels.index.get_indexer(pd.Index(sorted((*fold.train, *fold.validation))))
            reference = run_limited(partial(Familiarity.fit, {name: each[rows] for name, each in views.items()}), 1)
            reference.save(reference_path(folder.path, fold.index))
        save_profile(folder.path, profile_of(data, views))
        folder.mark_current("reference", inputs)


def load_references(root: Path, folds: Iterable[int]) -> list[Familiarity]:
    """None at all unless each of these folds has one."""
    paths = [reference_path(root, index) for index in folds]
    # Those that eegdx wrote must be there, or losing a file would silently turn the check off.
    stored = all(path.exists() or is_ours(path) for path in paths)
    return [Familiarity.load(path) for path in paths] if stored else []


def load_profile(root: Path) -> CohortProfile | None:
    return parse(CohortProfile, read_json(path)) if (path := profile_path(root)).exists() else None


def save_profile(root: Path, profile: CohortProfile) -> None:
    write_json(profile_path(root), describe(profile))


def reference_path(root: Path, fold: int) -> Path:
    return root / _FOLDER / f"{fold}.npz"


def profile_path(root: Path) -> Path:
    return root / _FOLDER / "cohort.json"
