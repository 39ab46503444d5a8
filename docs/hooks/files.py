"""The reference of the output files, from the declarations that the steps write by."""

from collections.abc import Mapping, Sequence

from docs.hooks.markdown import paragraphs, table
from eegdx.study.deploy.destinations import CALIBRATING, EVALUATING, EXPORTING, PERSON_PAGES
from eegdx.study.engine.step import File
from eegdx.study.steps.plan import all_steps
from eegdx.study.store import columns, contents

FOLDERS: Mapping[str, Sequence[File]] = {
    "study": [*contents.STUDY, *(file for step in all_steps(["<name>"]) for file in step.files)],
    "fold": contents.FOLD,
    "evaluation": EVALUATING.files,
    "export": EXPORTING.files,
    "calibration": CALIBRATING.files,
    "pretraining": contents.PRETRAINING,
    "pages": PERSON_PAGES.files,
    "any": contents.IN_EVERY_FOLDER,
}


def files(folder: str) -> str:
    """A table of the folder's files, and then one for the columns of each file that is the first to have them."""
    rows, details = [], []
    for file in sorted(FOLDERS[folder], key=lambda file: ("/" in file.pattern, file.pattern.lower())):
        name = f"`{file.pattern}`"
        if file.columns:
            first = _first_folder_with(file)
            anchor = f"#{first}-{file.pattern.removesuffix('.csv')}"
            if first == folder:
                details += [f"### {name} {{{anchor}}}", _columns(file.columns)]
            name = f"[{name}]({anchor})"
        rows.append((name, file.holds))
    return paragraphs([table(("File", "Content"), rows), *details])


def predict_columns() -> str:
    return _columns(columns.PREDICT)


def predict_statuses() -> str:
    return table(("`status`", "Meaning"), [(f"`{status}`", meaning) for status, meaning in columns.STATUSES.items()])


def _first_folder_with(file: File) -> str:
    return next(name for name, files in FOLDERS.items() if any(other.columns is file.columns for other in files))


def _columns(meanings: Mapping[str, str]) -> str:
    rows = [(", ".join(f"`{name}`" for name in names.split(", ")), meaning) for names, meaning in meanings.items()]
    return table(("Column", "Meaning"), rows)
