"""Gives a ledger to a study that has none, such as a copy that was made without its hidden files."""

from eegdx.core.io import inventory, ledger
from eegdx.study.store.folder import FINISHED, MANIFEST, StudyFolder
from eegdx.study.store.migrations.file_names import recognised_files, recognised_in_fold


def start_ledger(folder: StudyFolder) -> None:
    """The manifest is entered last, so that this runs again if it is interrupted."""
    root = folder.path
    if not ledger.is_ours(root / MANIFEST):
        files = inventory.listed(root)
        if folder.exists and root / MANIFEST not in files:
            files = set(recognised_files(folder))
        (root / ledger.LEDGER).mkdir(parents=True, exist_ok=True)
        ledger.claim(path for path in files - {root / MANIFEST} if not ledger.is_ours(path))
        ledger.claim([root / MANIFEST])
    if not (root / inventory.INVENTORY).exists():
        ledger.complete_inventory(root)
    # Finished folds may have been brought here from a copy of the study, without its inventory.
    brought = [path.parent for path in root.glob(f"folds/*/*/{FINISHED}") if not ledger.is_ours(path)]
    ledger.claim(path for fold in brought for path in recognised_in_fold(fold) if not ledger.is_ours(path))
