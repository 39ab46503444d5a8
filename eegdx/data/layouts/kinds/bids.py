"""BIDS roots: their recordings, and the tables that describe their subjects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.cohort import Recording
from eegdx.data.layouts.kinds.datasets import dataset_names, refuse_shared_ids
from eegdx.data.layouts.listing import Listing, join
from eegdx.data.layouts.names import condition_name
from eegdx.data.layouts.rows import beside, read_rows, stacked
from eegdx.data.reading.files import GENERIC_SUFFIXES, is_recording, suffix_of
from eegdx.data.reading.marks import EYES
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import find_column, read_sheet
from eegdx.data.tables.values import fold


def entities(path: Path) -> dict[str, str]:
    from mne_bids import get_entities_from_fname

    return {key: value for key, value in get_entities_from_fname(path.name, on_error="ignore").items() if value}


def root_of(path: Path) -> Path | None:
    """The BIDS root that a signal file lies in, if any."""
    if path.parent.name == "eeg" and path.name.startswith("sub-"):
        return next((folder.parent for folder in path.parents[1:3] if folder.name.startswith("sub-")), None)
    return None


def is_root(folder: Path) -> bool:
    return any(folder.glob("sub-*/eeg")) or any(folder.glob("sub-*/ses-*/eeg"))


def bids_recording(path: Path) -> Recording:
    named = entities(path)
    acquisition = condition_name(named.get("acquisition", ""))
    condition = acquisition if acquisition in EYES else condition_name(named.get("task", ""))
    return Recording(f"sub-{named.get('subject', '')}", path, condition, named.get("session", ""))


def bids_files(root: Path) -> list[Recording]:
    paths = sorted(
        path
        for folder in (*root.glob("sub-*/eeg"), *root.glob("sub-*/ses-*/eeg"))
        for path in folder.iterdir()
        if _is_eeg(path) and entities(path).get("split", "1").lstrip("0") == "1"
    )
    # The folder says whose recording it is: an id with an underscore is cut short in a file's name.
    return [replace(bids_recording(path), subject=path.relative_to(root).parts[0]) for path in paths]


def _is_eeg(path: Path) -> bool:
    """Whether a file in an `eeg` folder is a recording. A table or an array counts only if its name ends in `_eeg`."""
    suffix = suffix_of(path.name)
    is_named = suffix in GENERIC_SUFFIXES and path.name.lower().endswith(f"_eeg{suffix}")
    return is_recording(path) or (
        is_named and not any(map(is_recording, path.parent.glob(f"{path.name[: -len(suffix)]}.*")))
    )


def prefixed(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the `sub-` prefix to ids, since sheets often leave it out."""
    return rows.assign(subject=[each if "sub-" in fold(each) else f"sub-{each}" for each in rows["subject"]])


def list_bids(roots: Sequence[Path], settings: DataSettings, renamed: Mapping[str, str] | None = None) -> Listing:
    names = dataset_names(roots, renamed) if len(roots) > 1 else [""]
    files = [bids_files(root) for root in roots]
    refuse_shared_ids(files, settings, "BIDS root")
    table = prefixed(read_rows(Path(settings.table).expanduser(), settings)) if settings.table else None
    parts = []
    for root, name, found in zip(roots, names, files, strict=True):
        if not found:
            raise UserError(f"{root} holds no recording in sub-*/eeg or sub-*/ses-*/eeg. Check data.path.")
        rows = _participants(root, name, found, settings)
        if name and not find_column(rows, "dataset"):
            rows = rows.assign(dataset=name)
        if name and settings.shared_ids == "different_people":
            rows = rows.assign(subject=[f"{name}/{subject}" for subject in rows["subject"]])
            found = [replace(file, subject=f"{name}/{file.subject}") for file in found]
        parts.append(join(found, rows if table is None else beside(rows, table)))
    return Listing.joined(parts)


def _participants(root: Path, name: str, files: Sequence[Recording], settings: DataSettings) -> pd.DataFrame:
    if (own := root / "participants.tsv").exists():
        rows = prefixed(read_rows(own, settings, f"{name}/{own.name}".lstrip("/"), mapped=not settings.table))
    else:
        subjects = sorted({file.subject for file in files})
        rows = pd.DataFrame({"subject": subjects}, [f"the folder {subject}" for subject in subjects], dtype=object)
    # A table of sessions with one column holds nothing but their names.
    if visits := [path for path in sorted(root.glob("sub-*/sub-*_sessions.tsv")) if b"\t" in path.read_bytes()]:
        rows = beside(rows, stacked([_sessions(path, settings.encoding) for path in visits]))
    return rows


def _sessions(path: Path, encoding: str | None) -> pd.DataFrame:
    sheet = read_sheet(path, ["session_id"], encoding=encoding)
    return sheet.rename(columns={find_column(sheet, "session_id"): "session"}).assign(subject=path.parent.name)
