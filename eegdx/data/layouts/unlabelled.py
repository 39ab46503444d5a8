"""Recordings to score with a finished study."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.data.cohort import Recording
from eegdx.data.layouts.bids import bids_recording, root_of
from eegdx.data.layouts.conditions import choose_conditions, in_conditions, relevant_exclusions, with_blocks
from eegdx.data.layouts.covariates import covariates
from eegdx.data.layouts.detect import full_path, list_cohort
from eegdx.data.layouts.labelled import in_order, require_someone
from eegdx.data.layouts.listing import NO_ROW, Listing
from eegdx.data.layouts.mumtaz import mumtaz_recording
from eegdx.data.layouts.published import BLOCKS, kind_of, tdbrain_recording
from eegdx.data.layouts.rows import read_rows
from eegdx.data.layouts.table import list_table
from eegdx.data.settings import Block, DataSettings
from eegdx.data.tables.sheet import TABLES


def read_unlabelled(
    paths: Sequence[str | Path], settings: DataSettings, conditions: Sequence[str]
) -> tuple[tuple[Recording, ...], pd.DataFrame]:
    """The recordings, and covariates by subject. `paths` are signal files, or one cohort's table or folder.

    A signal file is a subject of its own, named by its path as given. For a study that needs several conditions, files
    whose names tell the subject and the condition (BIDS, Mumtaz) are put together.
    """
    for path in paths:
        if not full_path(path).exists():
            raise UserError(f"{path} does not exist. Check the path.")
    cohorts = [full_path(p) for p in paths if full_path(p).is_dir() or Path(p).suffix.lower() in TABLES]
    if cohorts and len(paths) > 1:
        raise UserError(f"{cohorts[0]} is a whole cohort. Give it alone, or give only signal files.")
    settings = replace(settings, table=None, layout=None, sheet=None)
    listing = _cohort(cohorts[0], settings) if cohorts else _files(paths, settings, conditions)
    listing = require_someone(in_conditions(listing, choose_conditions(listing, conditions), settings))
    for left in relevant_exclusions(listing, conditions):
        if not cohorts:
            raise UserError(f"{left.path} cannot be scored: {left.reason}")
        if left.reason != NO_ROW:
            log.warning("%s is not scored: %s", left.subject or left.path, left.reason)
    return in_order(listing), covariates(listing, settings)


def _cohort(path: Path, settings: DataSettings) -> Listing:
    if path.is_dir():
        return with_blocks(list_cohort(replace(settings, path=str(path), columns={})), settings)
    return with_blocks(list_table(read_rows(path, settings, mapped=False), path.parent), settings)


def _files(paths: Sequence[str | Path], settings: DataSettings, conditions: Sequence[str]) -> Listing:
    recordings = []
    blocks: dict[str, Block] = {}
    for given in dict.fromkeys(paths):
        path = full_path(given)
        root = root_of(path)
        kind = kind_of(root, settings) if root else ""
        named = mumtaz_recording(path) or (bids_recording(path) if path.name.startswith("sub-") else None)
        recording = named or Recording(str(given), path, "")
        recording = tdbrain_recording(recording) if kind == "tdbrain" else recording
        subject = str(given) if len(conditions) == 1 or not named else f"{root or path.parent}/{named.subject}"
        recordings.append(replace(recording, subject=subject))
        blocks |= BLOCKS.get(kind, {})
    rows = pd.DataFrame(index=[str(recording.path) for recording in recordings])
    listing = with_blocks(Listing(recordings, rows, blocks=blocks), settings)
    usable = {each.path for each in listing.recordings if each.condition in conditions}

    def assumed(recording: Recording) -> list[Recording]:
        if recording.path in usable:
            return [recording]
        if len(conditions) > 1:
            raise UserError(
                f"The study needs {' and '.join(conditions)}, and the name of {recording.path} tells none of them. "
                "Give a table with the columns subject, condition and path."
            )
        if recording.condition:
            log.warning(
                "%s is named as %s, but the study knows only %s.", recording.path, recording.condition, *conditions
            )
        usable.add(recording.path)
        return [replace(recording, condition=conditions[0], spans=None)]

    return listing.mapped(assumed)
