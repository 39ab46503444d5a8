"""Stored summaries of a study's recordings: one per fold, for checking new files, and one of the whole cohort."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd

from eegdx.assessment.profile import profile_of
from eegdx.core.config.settings import describe, parse
from eegdx.core.io.files import read_json, write_json
from eegdx.core.io.ledger import is_ours
from eegdx.core.tasks import Runner
from eegdx.data.dataset import Dataset
from eegdx.data.grouping import Grouping
from eegdx.data.ingest import Ingested
from eegdx.evaluation.splits import Fold
from eegdx.results.cohort import CohortProfile
from eegdx.screening import measures
from eegdx.screening.appearance import VERSION, Views, appearance, is_measured, measured
from eegdx.screening.familiarity import FEWEST_SUBJECTS, Familiarity
from eegdx.screening.setups import VERSION as SETUPS_VERSION
from eegdx.study.config import Config
from eegdx.study.steps.norms import store_norms
from eegdx.study.steps.origin import Origin, setups_of
from eegdx.study.steps.plan import REFERENCE, runner_of
from eegdx.study.store.folder import Manifest, StudyFolder

_FOLDER = "reference"
_FOLDS_A_TASK = 50


def store_references(
    folder: StudyFolder, manifest: Manifest, config: Config, ingested: Ingested, folds: Sequence[Fold], run: Runner
) -> None:
    """Store the summaries. That of a fold is made only from the subjects that its models are trained on."""
    # The columns are no input, since `predict` needs the summaries until the next fit.
    settings = [VERSION, SETUPS_VERSION, measures.VERSION, manifest.columns]
    runner_of(folder, manifest).run(REFERENCE, partial(_summarise, config, ingested, folds, run), settings)


def _summarise(config: Config, ingested: Ingested, folds: Sequence[Fold], run: Runner, out: Path) -> None:
    data = ingested.data
    Origin.of(data, setups_of(ingested, config.data, config.cache_path), folds).save(out)
    measure_recordings(data, run)
    # Large groups are too few to estimate a spread from, so people are the units here, even where a test counts a site
    # once.
    grouping = data.grouping.without_groups() if data.grouping.has_large_groups else data.grouping
    large = [fold.index for fold in folds if _count_units(grouping, fold) >= FEWEST_SUBJECTS]
    views = appearance(data)
    batches = [large[start : start + _FOLDS_A_TASK] for start in range(0, len(large), _FOLDS_A_TASK)]
    run([partial(_store, out, views, data.labels.index, grouping, folds, batch) for batch in batches], "References")
    save_profile(out, profile_of(data, views))
    store_norms(out, data)


def measure_recordings(data: Dataset, run: Runner) -> None:
    """Measure the recordings' spectra in parallel. If the cache has them all, no worker is started."""
    recordings = chain.from_iterable(data.recordings.values())
    pending = [recording for recording in recordings if not is_measured(recording)]
    run([partial(measured, recording, data.signal) for recording in pending], "Spectra")


def _store(
    root: Path, views: Views, subjects: pd.Index, grouping: Grouping, folds: Sequence[Fold], numbers: Sequence[int]
) -> None:
    for fold in map(folds.__getitem__, numbers):
        rows = subjects.get_indexer(pd.Index(sorted((*fold.train, *fold.validation))))
        units = grouping.units(subjects[rows])
        reference = Familiarity.fit(
            {name: values[rows] for name, values in views.items()}, None if units is None else units[:, 0]
        )
        reference.save(reference_path(root, fold.index))


def _count_units(grouping: Grouping, fold: Fold) -> int:
    rows = fold.train + fold.validation
    units = grouping.units(rows)
    return len(rows) if units is None else len(set(units[:, 0]))


def load_references(root: Path, folds: Iterable[int]) -> list[Familiarity]:
    """The summaries of these folds, or an empty list unless every fold has one."""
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
