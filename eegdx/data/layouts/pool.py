"""Cohorts whose labels are unknown or unwanted, as one pool of people."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.data.cohort import Cohort, Exclusion, Recording
from eegdx.data.layouts.kinds.datasets import list_datasets, refuse_lost_datasets
from eegdx.data.layouts.kinds.detect import full_path, has_layout, list_cohort
from eegdx.data.layouts.kinds.folder import FileNames
from eegdx.data.layouts.labelled import in_order, require_someone
from eegdx.data.layouts.listing import Listing, signal_files
from eegdx.data.layouts.rules.conditions import choose_conditions, in_conditions, relevant_exclusions, with_blocks
from eegdx.data.layouts.rules.observations import model_conditions
from eegdx.data.layouts.rules.selection import selected
from eegdx.data.layouts.rules.stated import with_stated_conditions
from eegdx.data.layouts.rules.visits import at_visits
from eegdx.data.reading.files import is_plain_folder
from eegdx.data.settings import DataSettings
from eegdx.data.simulation import is_simulated, simulate_once
from eegdx.data.tables.sheet import find_column
from eegdx.data.target import Target

COHORT = "dataset"
"""The pool's only column: the name of each person's cohort."""
_NO_TARGET = Target("nothing", "regression")


def read_pool(settings: DataSettings, cache: Path) -> Cohort:
    """Every label is missing. By default all visits are used, and a person needs only one of several conditions."""
    settings = _for_pool(settings, cache)
    chosen = require_someone(selected(require_someone(_list_pool(settings)), settings))
    listing = require_someone(with_stated_conditions(with_blocks(chosen, settings), settings))
    conditions = choose_conditions(listing, settings.conditions)
    singly = replace(settings, label_per="recording", visits=None)
    listing = require_someone(in_conditions(at_visits(listing, conditions, settings), conditions, singly))
    refuse_lost_datasets(chosen, listing)
    [either] = model_conditions(conditions, singly)
    recordings = tuple(replace(recording, condition=either) for recording in in_order(listing))
    cohorts = pd.Series({recording.subject: recording.dataset for recording in recordings}).rename_axis("subject")
    return Cohort(
        recordings=recordings,
        subjects=cohorts.to_frame(COHORT),
        labels=pd.Series(np.nan, cohorts.index),
        target=_NO_TARGET,
        conditions=(either,),
        exclusions=relevant_exclusions(listing, conditions),
        simulated=any(is_simulated(recording.path) for recording in recordings),
    )


def lacks_labels(settings: DataSettings) -> bool:
    """Whether the cohort has no labels, and the settings do not ask for any."""
    if not settings.paths or settings.target != DataSettings.target or settings.target in settings.columns:
        return False
    with suppress(UserError):  # Reading it as a labelled cohort will name the fault.
        rows = _list_pool(_with_separate_ids(settings)).rows
        column = find_column(rows, settings.target)
        return not column or not rows[column].fillna("").astype(bool).any()
    return False


def fellow_files(settings: DataSettings) -> dict[Path, set[Path]]:
    """For each file of the cohort, all files of the same person, of whatever condition or visit."""
    recordings = _list_pool(_with_separate_ids(settings)).recordings if settings.paths else ()
    by_person: dict[str, set[Path]] = defaultdict(set)
    for recording in recordings:
        by_person[recording.subject].add(recording.path)
    return {recording.path: by_person[recording.subject] for recording in recordings}


def _for_pool(settings: DataSettings, cache: Path) -> DataSettings:
    if not settings.paths:
        if not settings.simulate:
            raise UserError("data.path is not set. Set it to a table or a folder of recordings.")
        settings = replace(settings, path=str(simulate_once(cache, settings.simulate)), layout=None)
    return replace(_with_separate_ids(settings), label_per="subject", visits=settings.visits or "all")


def _with_separate_ids(settings: DataSettings) -> DataSettings:
    """Taking one person for two leaks nothing in a pool, so cohorts that share ids need no decision."""
    return replace(settings, shared_ids=settings.shared_ids or "different_people")


def _list_pool(settings: DataSettings) -> Listing:
    paths = list(dict.fromkeys(map(full_path, settings.paths)))
    if not any(_is_bare_folder(path, settings) for path in paths) or not all(path.exists() for path in paths):
        return list_cohort(settings)
    return _list_one(paths, settings) if len(paths) == 1 else list_datasets(paths, settings, _list_one, None)


def _is_bare_folder(path: Path, settings: DataSettings) -> bool:
    return is_plain_folder(path) and not (settings.table or has_layout(path, settings))


def _list_one(paths: list[Path], settings: DataSettings) -> Listing:
    """In a folder without a table, `data.pattern` tells whose each file is. By default each is another person's."""
    [path] = paths
    if not _is_bare_folder(path, settings):
        return list_cohort(replace(settings, path=str(path), datasets={}))
    files = signal_files(path, settings)
    if not files:
        raise UserError(f"{path} holds no recording in a format that is read. Check data.path.")
    named: list[Recording | Exclusion]
    if settings.pattern == DataSettings.pattern:
        named = [Recording(file.relative_to(path).with_suffix("").as_posix(), file, "") for file in files]
    else:
        names = FileNames(settings.pattern, set())
        named = [names.read(file, path) for file in files]
    recordings = [file for file in named if isinstance(file, Recording)]
    rows = pd.DataFrame({"subject": [file.subject for file in recordings]}, [str(file.path) for file in recordings])
    return Listing(recordings, rows, [file for file in named if isinstance(file, Exclusion)])
