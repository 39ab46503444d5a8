"""Where stored weights come from: a pretraining, a study, or a file of unknown origin."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.files import read_json, replacing, write_json
from eegdx.data.duplicates import Signature
from eegdx.data.layouts.pool import fellow_files
from eegdx.data.settings import DataSettings
from eegdx.study.pretraining.seen import UNKNOWN, Seen, whole_files
from eegdx.study.store.folder import StudyFolder
from eegdx.study.stored import stored_data
from eegdx.training.pretraining.starting import STARTING_WEIGHTS, weights_file
from eegdx.training.settings import LAST, WEIGHTS

ORIGIN = "origin.json"
"""Beside a pretraining's weights, or a study's copy of its starting weights: how they were made, in words."""
PEOPLE = "people.json"
"""Beside it: all that recognises the people whom they have seen."""
STARTS = "starts"
"""In a study: a folder for each set of starting weights, named by their digest."""
_OUR_NAMES = (WEIGHTS, LAST)
"""They tell our files in a folder that was copied without its ledger."""


@dataclass(frozen=True)
class Origin:
    """`words` complete "It started from ...", and name no path and no person."""

    file: Path
    words: str
    root: Path | None = None
    """The folder that wrote the file."""

    def seen(self, cache: Path | None) -> Seen:
        if self.root is None:
            return UNKNOWN
        folder = StudyFolder(self.root)
        if not folder.exists:
            return _stored_people(self.root)
        signatures = [part for parts in read_json(self.root / "signatures.json").values() for part in parts]
        in_study = Seen([*signatures, *_peoples_files(folder, cache)])
        return Seen.joined([in_study, seen_before(folder, [_model_of(self.file, self.root)])])

    def keep(self, folder: Path, seen: Seen) -> None:
        """Write a copy that can stand in for the original. The weights come last, and mark it as whole."""
        write_origin(folder, self.words, seen)
        with replacing(folder / WEIGHTS) as partial:
            shutil.copyfile(self.file, partial)


def origin_of(source: str) -> Origin:
    """A file that was merely put into a study's or a pretraining's folder is of unknown origin."""
    file = weights_file(source).resolve()
    has_ledger = any((folder / ledger.LEDGER).is_dir() for folder in file.parents)
    if ledger.is_intact(file) if has_ledger else file.name in _OUR_NAMES:
        for root in file.parents:
            place = file.relative_to(root).parts
            if (root / ORIGIN).is_file() and place[:-1] in ((), ("checkpoints",)):
                return Origin(file, read_json(root / ORIGIN)["words"], root)
            if StudyFolder(root).exists and place[0] == "folds" and len(place) > 3:
                return Origin(file, _study_in_words(StudyFolder(root), _model_of(file, root)), root)
    return Origin(file, "stored weights of unknown origin")


def write_origin(folder: Path, words: str, seen: Seen) -> None:
    write_json(folder / PEOPLE, asdict(seen))
    write_json(folder / ORIGIN, {"words": words})


def seen_before(study: StudyFolder, models: Iterable[str]) -> Seen:
    """The people whom these models' starting weights had seen, through every earlier start."""
    return Seen.joined(_stored_people(copy) for copy in _copies(study, models))


def _copies(study: StudyFolder, models: Iterable[str]) -> list[Path]:
    records = study.manifest().models
    inputs = {name for model in models for name in records.get(model, {}).get("inputs", ())}
    digests = [name.removeprefix(STARTING_WEIGHTS) for name in sorted(inputs) if name.startswith(STARTING_WEIGHTS)]
    return [study.path / STARTS / key for key in digests]


def _peoples_files(study: StudyFolder, cache: Path | None) -> list[Signature]:
    """Another study may cut other conditions from the same files, or read those that this one has left aside."""
    used = map(Path, study.table("recordings").query("status == 'used'").path)
    settings, fellows = DataSettings(), {}
    with suppress(UserError, OSError):  # The study may have come without its cohort.
        settings = stored_data(study)
        fellows = fellow_files(settings)
    return whole_files({file for path in used for file in fellows.get(path, {path})}, settings, cache)


def _stored_people(folder: Path) -> Seen:
    """Weights may be passed on without the file, since it holds traces of signals."""
    return Seen(**read_json(folder / PEOPLE)) if (folder / PEOPLE).is_file() else UNKNOWN


def _model_of(file: Path, study: Path) -> str:
    return file.relative_to(study).parts[1]


def _study_in_words(study: StudyFolder, model: str) -> str:
    manifest = study.manifest()
    people = manifest.grouping.people(list(manifest.subjects)).nunique()
    kind = "simulated people" if manifest.simulated else "people"
    words = f"the weights of one fold of another study, which predicted {manifest.target.spoken} in {people} {kind}"
    earlier = [read_json(copy / ORIGIN)["words"] for copy in _copies(study, [model]) if (copy / ORIGIN).is_file()]
    return f"{words}, and had started from {' or '.join(earlier)}" if earlier else words
