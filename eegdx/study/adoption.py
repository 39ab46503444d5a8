"""Studies that have no ledger: those of format 1, and copies that were made without their hidden files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from eegdx.core import ledger
from eegdx.core.errors import UserError
from eegdx.report.storage import load_section
from eegdx.study.folder import CHANCE, MANIFEST, RESULTS, SIMULATED, SIMULATED_FILE, StudyFolder

_IN_FOLDS = re.compile(
    r"(predictions|inner|features|scaling|imputing|residuals|fusion)\.npz|network\.pt|last\.ckpt|history\.csv"
    r"|estimator\.ubj|(estimator|steps)\.skops"
    r"|(inputs|tabular|encoder|tuned|screened|(integrated_gradients|agreement)-[0-9a-f]{10})\.json"
)
_IN_SECTIONS = ("section.json", "logged.json", "confounds.csv", "explanations.jsonl")
_KEYED = ("computed/*.json", "drafts/*.json", "frozen/*/*.npz")


def start_ledger(folder: StudyFolder) -> None:
    """An existing study's files are known by their names. The manifest comes last, so that a kill repeats this."""
    if ledger.is_ours(folder.path / MANIFEST):
        return
    found = list(_recognised(folder)) if folder.exists else []
    (folder.path / ledger.LEDGER).mkdir(parents=True, exist_ok=True)
    ledger.claim([*(path for path in found if not ledger.is_ours(path)), folder.path / MANIFEST])


def _recognised(folder: StudyFolder) -> Iterator[Path]:
    root, manifest = folder.path, folder.manifest()
    yield from (root / name for name in RESULTS if name != CHANCE or manifest.format > 1)
    yield from (root / "report" / "pseudonyms.csv", *root.glob(".steps/*"))
    if _starts(root / SIMULATED_FILE, SIMULATED):
        yield root / SIMULATED_FILE
    if _starts(root / "feature_index.csv", "name,family,granularity,"):
        yield from (root / "features.csv", root / "feature_index.csv")
    for model in manifest.models:
        yield from (path for path in folder.model(model).glob("*/**/*") if _IN_FOLDS.fullmatch(path.name))
    for section in (*map(folder.analysis, manifest.analyses), *root.glob("report/*/")):
        yield from (section / name for name in _IN_SECTIONS)
        yield from (path for glob in _KEYED for path in section.glob(glob) if re.search("[0-9a-f]{20}$", path.stem))
        with suppress(UserError):
            yield from load_section(section).files


def _starts(path: Path, text: str) -> bool:
    return path.is_file() and path.read_text(encoding="utf-8", errors="replace").replace('"', "").startswith(text)
