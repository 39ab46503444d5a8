"""Recognises eegdx's files by their names, in a study of format 1 or 2 that has no ledger.

These formats kept no inventory. The names are those that they used, and do not follow the present steps.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.report.individual.recordings import MARK
from eegdx.report.storage import load_section
from eegdx.study.store.folder import SIMULATED, StudyFolder

_ALWAYS = (
    *("config.yaml", "recordings.csv", "audit.csv", "splits.csv", "signatures.json", "report.html"),
    *("report/pseudonyms.csv", "report/wandb-run.json", "external/elsewhere-*/evaluation.json"),
    *("reference/[0-9]*.npz", "reference/cohort.json", "reference/description.json"),
    *("reference/grade.json", "reference/verdict.json"),
)
_BY_MODEL = (
    *("predictions", "metrics", "fold_metrics", "group_metrics", "chance", "confounds"),
    *("clinical_metrics", "subgroup_metrics", "added_value"),
)
_STARTS = {f"{table}.csv": "model," for table in _BY_MODEL} | {
    "explanations.jsonl": "{",
    "conclusion.json": "{\n grade:",
    "SIMULATED.txt": SIMULATED,
    "private/recordings*.html": MARK,
}
"""How each optional file starts. Not every study has these, so a file of the same name may be the user's."""
_IN_FOLDS = re.compile(
    r"(predictions|inner|features|scaling|imputing|residuals|fusion|linear|held_out)\.npz|network\.pt|last\.ckpt|history\.csv"
    r"|estimator\.ubj|(estimator|steps|pipeline)\.skops"
    r"|(inputs|tabular|encoder|tuned|screened|pipeline|inner_scores|wandb-run|calibration)\.json"
    r"|(integrated_gradients|agreement)-[0-9a-f]{10}\.json"
)
_IN_SECTIONS = ("section.json", "logged.json", "confounds.csv", "explanations.jsonl", "ablations.jsonl")
_KEYED = ("computed/*.json", "drafts/*.json", "frozen/*/*.npz")


def recognised_files(folder: StudyFolder) -> Iterator[Path]:
    root, manifest = folder.path, folder.manifest()
    for pattern in _ALWAYS:
        yield from root.glob(pattern)
    for pattern, start in _STARTS.items():
        yield from (path for path in root.glob(pattern) if _starts(path, start))
    if _starts(root / "feature_index.csv", "name,family,granularity,"):
        yield from (root / "features.csv", root / "feature_index.csv")
    yield from _keyed_files(root / "reference")
    for model in manifest.models:
        for fold in folder.model(model).glob("*/"):
            yield from recognised_in_fold(fold)
    for section in (*map(folder.analysis, manifest.analyses), *root.glob("report/*/")):
        yield from _in_section(section)


def recognised_in_fold(fold: Path) -> list[Path]:
    return [path for path in fold.rglob("*") if _IN_FOLDS.fullmatch(path.name)]


def _in_section(section: Path) -> Iterator[Path]:
    yield from (section / name for name in _IN_SECTIONS)
    yield from _keyed_files(section)
    try:
        yield from load_section(section).files
    except UserError:
        if (section / "logged.json").exists():  # Its list of files was withdrawn, so whose these are is unknown.
            for path in (*section.glob("*.csv"), *section.glob("*.svg")):
                ledger.set_aside(path)


def _keyed_files(folder: Path) -> list[Path]:
    return [path for pattern in _KEYED for path in folder.glob(pattern) if re.search("[0-9a-f]{20}$", path.stem)]


def _starts(path: Path, text: str) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(200).replace('"', "").startswith(text)
