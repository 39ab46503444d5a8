"""BIDS roots: their recordings, and the tables that describe their subjects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.data.cohort import Recording
from eegdx.data.layouts.kinds.datasets import dataset_names, refuse_shared_ids
from eegdx.data.layouts.levels import levels_beside
from eegdx.data.layouts.listing import Listing, join
from eegdx.data.layouts.names import condition_name
from eegdx.data.layouts.rows import beside, read_rows, stacked, with_ids_of, with_missing_visits, with_sessions_of
from eegdx.data.layouts.rules.gathering import gathered, is_needed
from eegdx.data.reading.files import GENERIC_SUFFIXES, is_recording, suffix_of
from eegdx.data.reading.marks import EYES
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import find_column, read_sheet, require_column
from eegdx.data.tables.values import fold

_PHENOTYPES = "phenotype/[!.]*.tsv"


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
    given = Path(settings.table).expanduser() if settings.table else None
    table = prefixed(read_rows(given, settings)) if given else None
    parts = []
    for root, name, found in zip(roots, names, files, strict=True):
        if not found:
            raise UserError(f"{root} holds no recording in sub-*/eeg or sub-*/ses-*/eeg. Check data.path.")
        rows = _participants(root, name, found, settings)
        described = [root / "participants.tsv", root / "sessions.tsv", *root.glob("sub-*/sub-*_sessions.tsv")]
        phenotypes = dict(_phenotypes(root, settings))
        if phenotypes and table is None:
            _require_mapped(stacked([sheet[:0] for sheet in (rows, *phenotypes.values())]), settings)
        for path, measures in phenotypes.items():
            if columns := _needed_from(measures, [rows] if table is None else [rows, table], settings):
                rows = _beside(rows, measures[columns], found, settings)
                described.append(path)
        if name and not find_column(rows, "dataset"):
            rows = rows.assign(dataset=name)
        if name and settings.shared_ids == "different_people":
            rows = rows.assign(subject=[f"{name}/{subject}" for subject in rows["subject"]])
            found = [replace(file, subject=f"{name}/{file.subject}") for file in found]
        if table is not None:
            rows = _beside(rows, table, found, settings)
        listing = gathered(join(found, rows), settings)
        parts.append(listing.explained_by(levels_beside([*described, given], settings)))
    return Listing.joined(parts)


def _participants(root: Path, name: str, files: Sequence[Recording], settings: DataSettings) -> pd.DataFrame:
    is_only_sheet = not settings.table and not any(root.glob(_PHENOTYPES))
    if (own := root / "participants.tsv").exists():
        rows = prefixed(read_rows(own, settings, f"{name}/{own.name}".lstrip("/"), mapped=is_only_sheet))
    else:
        subjects = sorted({file.subject for file in files})
        rows = pd.DataFrame({"subject": subjects}, [f"the folder {subject}" for subject in subjects], dtype=object)
    # A table of sessions with one column holds nothing but their names.
    if visits := [path for path in sorted(root.glob("sub-*/sub-*_sessions.tsv")) if b"\t" in path.read_bytes()]:
        rows = _beside(rows, stacked([_sessions(path, settings.encoding) for path in visits]), files, settings)
    return rows


def _beside(rows: pd.DataFrame, more: pd.DataFrame, files: Sequence[Recording], settings: DataSettings) -> pd.DataFrame:
    """A file keeps its person's row although the sheet `more` does not list its visit."""
    subjects = [file.subject for file in files]
    more = with_missing_visits(with_sessions_of(with_ids_of(more, subjects), files), files)
    return beside(with_ids_of(rows, subjects), more, settings.target)


def _phenotypes(root: Path, settings: DataSettings) -> Iterator[tuple[Path, pd.DataFrame]]:
    for path in sorted(root.glob(_PHENOTYPES)):
        try:
            yield path, prefixed(read_rows(path, replace(settings, sheet=None), f"phenotype/{path.name}", mapped=False))
        except UserError as error:
            log.warning("%s That table is not used.", error)


def _require_mapped(headers: pd.DataFrame, settings: DataSettings) -> None:
    """A column of `data.columns` may be in any of the sheets. That of the ids has been found in each."""
    for ours, theirs in settings.columns.items():
        if ours.lower() != "subject":
            require_column(headers, theirs, f"data.columns.{ours}")


def _needed_from(measures: pd.DataFrame, sheets: Sequence[pd.DataFrame], settings: DataSettings) -> list[str]:
    """The columns that the study needs and no other sheet has, with those that say whose they are."""
    lacking = [column for column in measures if not any(find_column(sheet, column) for sheet in sheets)]
    needed = [column for column in lacking if column != "session" and is_needed(column, settings)]
    keys = [column for column in ("subject", "session") if column in measures]
    return [*keys, *needed] if needed else []


def _sessions(path: Path, encoding: str | None) -> pd.DataFrame:
    sheet = read_sheet(path, ["session_id"], encoding=encoding)
    return sheet.rename(columns={find_column(sheet, "session_id"): "session"}).assign(subject=path.parent.name)
