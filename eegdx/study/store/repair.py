"""Removes damaged files, and the marks that their work is finished, so that `fit` makes them again."""

from collections.abc import Collection
from pathlib import Path

from eegdx.core.io import ledger
from eegdx.study.store.folder import FEATURES, FINISHED, StudyFolder


def repair(folder: StudyFolder, own_children: Collection[str]) -> None:
    """Repair a study.

    `own_children` are the config's child studies, which repair themselves. Others belong to analyses.
    """
    for path in folder.changed_files():
        match path.relative_to(folder.path).parts:
            case ("folds", model, index, *_):
                ledger.remove([folder.model(model) / index / FINISHED])
            case ("analyses", name, *rest):
                folder.withdraw(name)
                if len(rest) > 1 and rest[0] != "computed":  # A kept result would hide that its by-product is gone.
                    ledger.discard(folder.analysis(name) / "computed")
            case (name,) if name in FEATURES:
                continue  # `fit` neither reads nor makes them.
            case ("report", *_):
                ledger.remove([folder.path / "report.html"])
        ledger.remove([path])
    children = [path for path in folder.path.glob("studies/*/") if path.name not in own_children]
    if any(map(_is_damaged, children)):
        for name in folder.manifest().analyses:
            folder.withdraw(name)


def _is_damaged(child: Path) -> bool:
    return bool(StudyFolder(child).changed_files())
