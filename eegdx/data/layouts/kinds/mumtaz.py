"""The Mumtaz depression cohort as published: a flat folder whose file names hold the diagnoses."""

import re
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.cohort import Exclusion, Recording
from eegdx.data.layouts.listing import Listing, join, signal_files
from eegdx.data.layouts.names import condition_name
from eegdx.data.layouts.rows import beside, read_rows
from eegdx.data.settings import DataSettings

UNFINISHED = ".downloading"
"""A folder that is there until the last file has been fetched."""

# Figshare puts a file's number in front when two files share a name.
_NAME = re.compile(r"(?:\d+_)?(H|MDD)[ _]+S(\d+)[ _]+(EC|EO|TASK) *\.edf", re.IGNORECASE)


def mumtaz_recording(path: Path) -> Recording | None:
    """`H S1` and `MDD S1` are different people, so the group is part of the id."""
    if match := _NAME.fullmatch(path.name):
        return Recording(f"{match[1].upper()} S{match[2]}", path, condition_name(match[3]), line_freq=50.0)
    return None


def list_mumtaz(folder: Path, settings: DataSettings) -> Listing:
    if (folder / UNFINISHED).exists():
        raise UserError(f"The download is unfinished. Run `eegdx download mumtaz {folder}` again.")
    named = {path: mumtaz_recording(path) for path in signal_files(folder, settings)}
    files = [recording for recording in named.values() if recording]
    if not files:
        raise UserError(f"{folder} holds no file named like 'H S1 EC.edf'. Check data.path and data.layout.")
    subjects = sorted({file.subject for file in files})
    rows = pd.DataFrame(
        {"subject": subjects, "diagnosis": [subject.split()[0] for subject in subjects]},
        [f"the name of {subject}'s files" for subject in subjects],
        dtype=object,
    )
    if settings.table:
        rows = beside(rows, read_rows(Path(settings.table).expanduser(), settings), settings.target)
    reason = "The file is not named like those of the Mumtaz cohort."
    return join(files, rows).excluding(Exclusion("", path, reason) for path, file in named.items() if not file)
