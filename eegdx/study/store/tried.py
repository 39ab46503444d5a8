"""How many configurations were tried on a cohort, in one study and in the studies and sweeps of its parent folder."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from eegdx.core.config.agent import SWEEP_FOLDER
from eegdx.core.errors import UserError
from eegdx.core.io.files import digest, read_json, write_json
from eegdx.study.store.folder import MANIFEST, Manifest, StudyFolder

TRIED = "reference/tried.json"
TRIAL = "reference/trial.json"
"""It marks a study as one trial of a sweep."""
_LEAST_SHARED = 0.5
"""The share of the smaller study's recordings from which two studies are of one cohort."""
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, UserError)


@dataclass(frozen=True)
class Tried:
    """Digests of a study's recordings, and of each configuration that has had results in it."""

    recordings: frozenset[str] = frozenset()
    configurations: frozenset[str] = frozenset()

    @classmethod
    def load(cls, path: Path) -> Self:
        content = read_json(path)
        return cls(_digests(content["recordings"]), _digests(content["configurations"]))


def record_present(folder: StudyFolder, manifest: Manifest, out: Path) -> None:
    tried = _with_present(folder, manifest)
    write_json(out / TRIED, {name: sorted(digests) for name, digests in vars(tried).items()})


def _with_present(folder: StudyFolder, manifest: Manifest) -> Tried:
    """What the study has recorded, with its present configuration."""
    recordings, configurations = _recordings(folder), {configuration(manifest)}
    with suppress(*_UNREADABLE):  # The count is a lower bound in any case.
        configurations |= _recorded(folder, recordings)
    return Tried(recordings, frozenset(configurations))


def configuration(manifest: Manifest) -> str:
    """A digest of the choices that can change the grade. No name, id or path is among them."""
    subjects = sorted(digest([record["label"], record["signal"]]) for record in manifest.subjects.values())
    primary = manifest.primary.model if manifest.primary else ""
    model = [manifest.models.get(primary), manifest.sources.get(f"models/{primary}")]
    return digest([manifest.cohort, subjects, model, sorted(manifest.confounds)])


def count_configurations(folder: StudyFolder, manifest: Manifest) -> int:
    """A copy or a repeat of a study adds nothing, and neither does a folder that cannot be read."""
    try:
        tried = _with_present(folder, manifest)
    except _UNREADABLE:
        return 1
    configurations = set(tried.configurations)
    for sibling in _siblings(folder):
        with suppress(*_UNREADABLE):
            configurations |= _tried_in(sibling, tried.recordings)
    return len(configurations)


def _siblings(folder: StudyFolder) -> list[StudyFolder]:
    """Child studies have none: one config names them all before any has results.

    A sweep's trials count as lying where its `out` does.
    """
    path = folder.path.resolve()
    try:
        if path.parent.name == "studies" and StudyFolder(path.parent.parent).exists:
            return []
        is_in_sweep = (path / TRIAL).is_file() and path.parent.name.startswith(SWEEP_FOLDER)
        parent = path.parent.parent.parent if is_in_sweep else path.parent
        trials = [marker.parents[1] for marker in parent.glob(f"*/{SWEEP_FOLDER}*/*/{TRIAL}")]
        return [StudyFolder(other) for other in {*parent.iterdir(), *path.parent.iterdir(), *trials} if other != path]
    except OSError:
        return []


def _tried_in(sibling: StudyFolder, recordings: frozenset[str]) -> frozenset[str]:
    if (sibling.path / TRIED).is_file():
        return _recorded(sibling, recordings)
    has_results = all((sibling.path / name).is_file() for name in ("metrics.csv", "signatures.json", MANIFEST))
    if has_results and _are_one_cohort(_recordings(sibling), recordings):
        return frozenset([configuration(sibling.manifest())])
    return frozenset()


def _recorded(folder: StudyFolder, recordings: frozenset[str]) -> frozenset[str]:
    tried = Tried.load(folder.path / TRIED)
    return tried.configurations if _are_one_cohort(tried.recordings, recordings) else frozenset()


def _are_one_cohort(first: frozenset[str], second: frozenset[str]) -> bool:
    shared = len(first & second)
    return shared > 0 and shared >= _LEAST_SHARED * min(len(first), len(second))


def _recordings(folder: StudyFolder) -> frozenset[str]:
    by_subject = read_json(folder.path / "signatures.json")
    return _digests([signature["content"] for signatures in by_subject.values() for signature in signatures])


def _digests(values: object) -> frozenset[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise TypeError("Not a list of digests.")
    return frozenset(values)
