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
from eegdx.study.engine.step import File, Step
from eegdx.study.store import columns
from eegdx.study.store.external_results import EVALUATION, EXTERNAL
from eegdx.study.store.folder import MANIFEST

CARD = "MODEL_CARD.md"
_FOLDS = File("folds/", "The fitted models, as in a study, without any subject's predictions")
_REFERENCE = File(
    "reference/",
    "The set-ups and a summary of the training recordings, with which new ones are checked; the cohort's means and "
    "counts; the controls' norms; and each class's distribution of outputs",
)
_CARD = File(CARD, "The conclusion, intended use, internal and external metrics, the cohort, preprocessing and limits")
_EXPORT = File(EXPORT, "The model card's facts, and the settings for reading, cleaning and loading the models")
EXPORTING = Step(
    "export",
    ("models", "reference"),
    (_FOLDS, _REFERENCE, File(f"{ONNX}/", "With `--onnx`, a file for each network and fold"), _CARD, _EXPORT),
)
CALIBRATING = Step(
    "calibrate",
    ("models", "reference"),
    (
        _FOLDS,
        _REFERENCE,
        File("labs/", "Each lab's summary for the check of the signal, its norms, and its controls' outputs"),
        File(f"{EXTERNAL}/", "The summaries of evaluations"),
        File(
            PEOPLE,
            "Ids and signal fingerprints of the controls, and of the study's subjects if you calibrated the study "
            "itself. Do not share it",
        ),
        _CARD,
        _EXPORT,
    ),
)
EVALUATING = Step(
    "evaluate",
    ("models", "reference"),
    (
        File("recordings.csv", "Every recording, with its quality and whether it was used", columns.RECORDINGS),
        File("audit.csv", "The audit of this cohort", columns.AUDIT),
        File("predictions.csv", "Each model's prediction for each subject", columns.EXTERNAL_PREDICTIONS),
        File("metrics.csv", "Each model's metrics in this cohort", columns.METRICS),
        File("chance.csv", "Each model's test against chance", columns.CHANCE),
        File(
            "confounds.csv",
            "The tests against the confounds that you declare, those that this cohort's audit flags, and those of the "
            "study that this cohort has values for",
            columns.CONFOUNDS,
        ),
        File("clinical_metrics.csv", "For two classes, metrics at the study's thresholds", columns.CLINICAL_METRICS),
        File("subgroup_metrics.csv", "For two classes, each model's metrics in subgroups", columns.SUBGROUP_METRICS),
        File(
            CONCLUSION,
            "The evaluation's grade, for the primary model. If `--model` leaves that out, it is for the first model "
            "that you name",
        ),
        File("report/", "The report's figures and tables"),
        File(
            "report.html",
            "A report like a study's, with the external metrics beside the internal ones, and a section on how the "
            "cohorts differ in spectra, age, sex and set-up",
        ),
        File(EVALUATION, "The summary that the study's report reads"),
    ),
)
DEVIATIONS = "deviations.csv"
PERSON_PAGES = Step(
    "predict",
    ("models", "reference"),
    (
        File("*-??????????.html", "A page for each person"),
        File(DEVIATIONS, "Each measure of each person, compared with the controls", columns.DEVIATIONS),
    ),
)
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
