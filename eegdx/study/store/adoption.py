"""Studies that have no ledger: those of format 1, and copies that were made without their hidden files."""

import re
from collections.abc import Iterator
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.report.recordings import MARK
from eegdx.report.storage import load_section
from eegdx.study.store.folder import (
    CHANCE,
    CLINICAL,
    DESCRIPTION,
    FINISHED,
    GROUP_SCORES,
    LOGGED,
    MANIFEST,
    PRIVATE,
    RESULTS,
    SCORES,
    SIMULATED,
    SIMULATED_FILE,
    StudyFolder,
)

_IN_FOLDS = re.compile(
    r"(predictions|inner|features|scaling|imputing|residuals|fusion)\.npz|network\.pt|last\.ckpt|history\.csv"
    r"|estimator\.ubj|(estimator|steps)\.skops"
    r"|(inputs|tabular|encoder|tuned|screened|(integrated_gradients|agreement)-[0-9a-f]{10})\.json"
)
_STARTS = dict.fromkeys((*SCORES, *CLINICAL, GROUP_SCORES, CHANCE, "confounds.csv"), "model,") | {
    "explanations.jsonl": "{",
    SIMULATED_FILE: SIMULATED,
}
"""How each optional file starts. Not every study has these, so a file of the same name may be the user's."""
_IN_SECTIONS = ("section.json", "logged.json", "confounds.csv", "explanations.jsonl")
_KEYED = ("computed/*.json", "drafts/*.json", "frozen/*/*.npz")


def start_ledger(folder: StudyFolder) -> None:
    """Start a study's ledger, and enter the existing files that have eegdx's names.

    The manifest is entered last, so that this runs again if it is interrupted.
    """
    if ledger.is_ours(folder.path / MANIFEST):
        # Finished folds may have been brought here from a copy of the study.
        brought = [path.parent for path in folder.path.glob(f"folds/*/*/{FINISHED}") if not ledger.is_ours(path)]
        ledger.claim(path for fold in brought for path in _in_fold(fold) if not ledger.is_ours(path))
        return
    found = list(_recognised(folder)) if folder.exists else []
    (folder.path / ledger.LEDGER).mkdir(parents=True, exist_ok=True)
    ledger.claim([*(path for path in found if not ledger.is_ours(path)), folder.path / MANIFEST])


def _recognised(folder: StudyFolder) -> Iterator[Path]:
    root, manifest = folder.path, folder.manifest()
    yield from (
        root / name for name in (*RESULTS, GROUP_SCORES, SIMULATED_FILE) if _starts(root / name, _STARTS.get(name, ""))
    )
    yield from (root / "report" / "pseudonyms.csv", *root.glob(".steps/*"))
    if _starts(root / "feature_index.csv", "name,family,granularity,"):
        yield from (root / "features.csv", root / "feature_index.csv")
    yield from (*root.glob("reference/[0-9]*.npz"), root / "reference/cohort.json", root / DESCRIPTION)
    yield from (path for path in root.glob(f"{PRIVATE}/recordings*.html") if _starts(path, MARK))
    yield from root.glob("external/elsewhere-*/evaluation.json")
    for model in manifest.models:
        yield from (path for fold in folder.model(model).glob("*/") for path in _in_fold(fold))
    for section in (*map(folder.analysis, manifest.analyses), *root.glob("report/*/")):
        yield from (section / name for name in _IN_SECTIONS)
        yield from (path for glob in _KEYED for path in section.glob(glob) if re.search("[0-9a-f]{20}$", path.stem))
        try:
            yield from load_section(section).files
        except UserError:
            if (section / LOGGED).exists():  # Its list of files was withdrawn, so whose these are is unknown.
                for path in (*section.glob("*.csv"), *section.glob("*.svg")):
                    ledger.set_aside(path)


def _in_fold(fold: Path) -> list[Path]:
    return [path for path in fold.rglob("*") if _IN_FOLDS.fullmatch(path.name)]


def _starts(path: Path, text: str) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(200).replace('"', "").startswith(text)
