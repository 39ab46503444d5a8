"""The steps that write a folder of their own, outside the study's work, and the folders that they may write to."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.commit import committing, owned_files
from eegdx.core.io.durable import PARTIAL
from eegdx.core.io.files import locked
from eegdx.report.stated import CONCLUSION
from eegdx.study.deploy.networks import ONNX
from eegdx.study.deploy.sources import EXPORT, PEOPLE
from eegdx.study.engine.step import Step
from eegdx.study.store.external_results import EVALUATION, EXTERNAL
from eegdx.study.store.folder import MANIFEST

CARD = "MODEL_CARD.md"
EXPORTING = Step("export", ("models", "reference"), ("folds/", "reference/", f"{ONNX}/", CARD, EXPORT))
CALIBRATING = Step(
    "calibrate", ("models", "reference"), ("folds/", "reference/", "labs/", f"{EXTERNAL}/", PEOPLE, CARD, EXPORT)
)
EVALUATING = Step(
    "evaluate",
    ("models", "reference"),
    (
        "recordings.csv",
        "audit.csv",
        "predictions.csv",
        "metrics.csv",
        "chance.csv",
        "confounds.csv",
        "clinical_metrics.csv",
        "subgroup_metrics.csv",
        CONCLUSION,
        "report/",
        "report.html",
        EVALUATION,
    ),
)
DEVIATIONS = "deviations.csv"
PERSON_PAGES = Step("predict", ("models", "reference"), ("*-??????????.html", DEVIATIONS))
_KINDS = {MANIFEST: "a study", EXPORT: "an exported model", EVALUATION: "an evaluation"}
"""By the file that shows it, what a folder holds."""


def check_destination(path: Path, step: Step) -> None:
    """Refuse a folder unless it is new, empty, or from an earlier run of the same step."""
    if path.is_file():
        raise UserError(f"{path} is a file, and a folder is needed. Give a new one.")
    for marker, kind in _KINDS.items():
        if marker not in step.outputs and (path / marker).exists():
            raise UserError(f"{path} holds {kind}, which would be overwritten. Give a new folder.")
    if (path / ledger.LEDGER).is_dir():
        _check_contents(path, step)
    elif visible := next(path.glob("[!.]*"), None):
        raise UserError(f"{path} holds {visible.name}, which eegdx did not write there. Give a new or empty folder.")
    for parent in path.absolute().parents:
        if (parent / EXPORT).is_file() and (parent / CARD).is_file():  # A copy may have lost its hidden ledger.
            raise UserError(
                f"{path} lies in the exported model {parent}, and would be sent on with it. Give a folder outside."
            )


@contextmanager
def writing(path: Path, step: Step) -> Iterator[Path]:
    """Yield an empty folder for the step's outputs. They replace those in `path` only once they are all there."""
    with locked(path):
        with committing(path, step.outputs) as staging:
            yield staging
        # A killed evaluation may have left ids here, which must not travel with an export.
        for leftover in path.glob(f"{PARTIAL}*/"):
            shutil.rmtree(leftover)


def _check_contents(path: Path, step: Step) -> None:
    """A command that was killed may have left its files without the one that shows their kind."""
    strays = set(ledger.our_files(path)) - set(owned_files(path, step.outputs))
    if strays:
        name = min(strays).relative_to(path).parts[0]
        raise UserError(f"{path} holds {name}, which another command wrote. Give a new folder.")
    for output in step.outputs:
        if not output.endswith("/"):
            ledger.refuse_foreign(path / output)
