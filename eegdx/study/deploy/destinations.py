"""The folders that `evaluate` and `export` write to."""

from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.io.ledger import LEDGER, our_files
from eegdx.study.deploy.sources import EXPORT
from eegdx.study.store.external_results import EVALUATION
from eegdx.study.store.folder import MANIFEST

_KINDS = {MANIFEST: "a study", EXPORT: "an exported model", EVALUATION: "an evaluation"}
CARD = "MODEL_CARD.md"
EXPORTED_FOLDERS = ("folds", "reference")


def check_destination(path: Path, marker: str) -> None:
    """Refuse a folder unless it is new, empty, or from an earlier run of the same command.

    `marker` is the last file that the command writes.
    """
    if path.is_file():
        raise UserError(f"{path} is a file, and a folder is needed. Give a new one.")
    if other := next((kind for name, kind in _KINDS.items() if name != marker and (path / name).exists()), None):
        raise UserError(f"{path} holds {other}, which would be overwritten. Give a new folder.")
    if path.is_dir() and not (path / LEDGER).is_dir() and (found := next(path.glob("[!.]*"), None)):
        raise UserError(f"{path} holds {found.name}, which eegdx did not write there. Give a new or empty folder.")
    if (path / LEDGER).is_dir():  # A command that was killed has left no marker. An evaluation's files hold ids.
        parts = {file.relative_to(path).parts[0] for file in our_files(path)}
        if stray := [part for part in parts if (part in (EXPORT, CARD, *EXPORTED_FOLDERS)) != (marker == EXPORT)]:
            raise UserError(f"{path} holds {min(stray)}, which another command wrote. Give a new folder.")
    # A copy of an export may have lost its hidden ledger.
    if export := next(
        (up for up in path.absolute().parents if (up / EXPORT).is_file() and (up / CARD).is_file()), None
    ):
        raise UserError(
            f"{path} lies in the exported model {export}, and would be sent on with it. Give a folder outside."
        )


def start_destination(path: Path) -> None:
    """Create the folder with a ledger, which records every later write to it."""
    (path / LEDGER).mkdir(parents=True, exist_ok=True)
