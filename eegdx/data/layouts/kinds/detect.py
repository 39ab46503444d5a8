"""Which layout a path is in."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.layouts.kinds.bids import is_root, list_bids
from eegdx.data.layouts.kinds.datasets import list_datasets
from eegdx.data.layouts.kinds.folder import fitting_pattern, list_by_names, list_folder
from eegdx.data.layouts.kinds.mumtaz import list_mumtaz, mumtaz_recording
from eegdx.data.layouts.kinds.published import BLOCKS, kind_of, list_tdbrain, without_second_runs
from eegdx.data.layouts.kinds.table import list_table
from eegdx.data.layouts.levels import levels_beside
from eegdx.data.layouts.listing import Listing, signal_files
from eegdx.data.layouts.rows import beside, read_rows
from eegdx.data.layouts.rules.gathering import gathered
from eegdx.data.reading.files import ARRAY_SUFFIXES, is_plain_folder, is_recording, suffix_of
from eegdx.data.settings import DataSettings
from eegdx.data.tables.values import as_text


def full_path(text: str | Path) -> Path:
    """An absolute path.

    Symbolic links are not resolved, because in a git-annex dataset only the links have the files' names.
    """
    return Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100


def list_cohort(settings: DataSettings, renamed: Mapping[str, str] | None = None) -> Listing:
    paths = _paths(settings)
    for path in paths:
        if not path.exists():
            raise UserError(f"data.path is {path}, which does not exist. Set it to a table or a folder of recordings.")
    if _are_one(paths, settings):
        listing = _list(paths, settings, renamed)
    else:
        listing = list_datasets(paths, settings, _list, renamed)
    # An id in two letter cases is one person, whose visits must stay in one fold.
    spellings = as_text(pd.Series([f"id {subject}" for subject in listing.subjects], dtype=object))
    recordings = [replace(each, subject=name[3:]) for each, name in zip(listing.recordings, spellings, strict=True)]
    return replace(listing, recordings=recordings)


def named_cohorts(settings: DataSettings) -> list[Path]:
    """The paths after which the column `dataset` names its cohorts. A single cohort has no name."""
    paths = _paths(settings)
    if paths and _are_one(paths, settings):
        paths = [root for path in paths for root in _roots(path)]
    return paths if len(paths) > 1 else []


def has_layout(folder: Path, settings: DataSettings) -> bool:
    return bool(_roots(folder)) or _is_mumtaz(signal_files(folder, settings))


def _paths(settings: DataSettings) -> list[Path]:
    return list(dict.fromkeys(map(full_path, settings.paths)))


def _are_one(paths: list[Path], settings: DataSettings) -> bool:
    return len(paths) == 1 or (_are_alike(paths, settings) and not any(settings.datasets.values()))


def _list(paths: list[Path], settings: DataSettings, renamed: Mapping[str, str] | None = None) -> Listing:
    first, layout = paths[0], settings.layout
    table = full_path(settings.table) if settings.table else None
    if len(paths) == 1 and not is_plain_folder(first):
        if is_recording(first) or suffix_of(first.name) in ARRAY_SUFFIXES:
            raise UserError(f"data.path is one recording, {first}. Set it to a table or a folder of recordings.")
        rows = read_rows(first, settings, mapped=not table)
        if table:
            rows = beside(rows, read_rows(table, settings, mapped=False), settings.target)
        listing = gathered(list_table(rows, first.parent), settings)
        return listing.explained_by(levels_beside([first, table], settings))
    if layout == "table":
        raise UserError(f"data.layout is table, but {first} is not one file. Set data.path to the table.")
    if layout not in ("folder", "mumtaz") and (roots := [root for path in paths for root in _roots(path)]):
        kind = layout or kind_of(roots[0], settings)
        if kind == "tdbrain":
            if len(roots) > 1:
                raise UserError(f"data.path holds {len(roots)} roots, but TDBRAIN is one. Set it to one of them.")
            return list_tdbrain(roots[0], settings)
        folder = first if len(paths) == 1 else first.parent
        listing = replace(list_bids(roots, settings, renamed), blocks=BLOCKS.get(kind, {}))
        listing = fitting_pattern(listing, folder, settings)
        return without_second_runs(listing) if kind == "hbn" else listing
    if layout not in (None, "folder", "mumtaz"):
        raise UserError(f"data.layout is {layout}, but {first} has no folder sub-*/eeg or sub-*/ses-*/eeg.")
    if settings.pattern_columns and not table and layout != "mumtaz":
        return list_by_names(first, settings)
    files = signal_files(first, settings)
    if layout == "mumtaz" or (not layout and _is_mumtaz(files) and not (table and _names_files(table, settings))):
        return list_mumtaz(first, settings)
    if table:
        listing = gathered(list_folder(first, read_rows(table, settings), settings), settings)
        return listing.explained_by(levels_beside([table], settings))
    raise UserError(
        f"{first} holds {len(files)} recordings and is in no known layout, so their labels are unknown. Set data.table "
        "to a sheet of its subjects, or data.path to a table with the columns subject, path and diagnosis. If the "
        "names of folders or files give the class, set data.pattern, as in '{diagnosis}/{subject}.edf'."
    )


def _is_mumtaz(files: list[Path]) -> bool:
    return 2 * sum(bool(mumtaz_recording(file)) for file in files) > len(files)


def _names_files(table: Path, settings: DataSettings) -> bool:
    return settings.pattern != "{subject}" or "path" in read_rows(table, settings)


def _are_alike(paths: list[Path], settings: DataSettings) -> bool:
    """Whether they are BIDS roots of one kind, such as a cohort's releases, which can share their table."""
    roots = [_roots(path) for path in paths]
    if not all(roots) or settings.layout in ("table", "folder", "mumtaz"):
        return False
    return bool(settings.layout) or len({kind_of(own[0], settings) for own in roots}) == 1


def _roots(path: Path) -> list[Path]:
    """The BIDS roots at a path: the folder itself, or the releases or sites directly under it."""
    if is_root(path):
        return [path]
    under = [folder for folder in sorted(path.glob("*/")) if folder.name not in ("derivatives", "sourcedata")]
    return [folder for folder in under if is_root(folder)]
