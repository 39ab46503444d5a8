"""Recordings to score with a finished study."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.data.cohort import Exclusion, Recording
from eegdx.data.layouts.kinds.bids import bids_recording, root_of
from eegdx.data.layouts.kinds.detect import full_path, has_layout, list_cohort
from eegdx.data.layouts.kinds.folder import FileNames
from eegdx.data.layouts.kinds.mumtaz import mumtaz_recording
from eegdx.data.layouts.kinds.published import BLOCKS, kind_of, tdbrain_recording
from eegdx.data.layouts.kinds.table import NoFilesError, list_table
from eegdx.data.layouts.labelled import in_order
from eegdx.data.layouts.levels import levels_beside
from eegdx.data.layouts.listing import Listing, excluded, is_signal, signal_files
from eegdx.data.layouts.names import RESTING
from eegdx.data.layouts.rows import read_rows
from eegdx.data.layouts.rules.change import at_baseline_for_scoring
from eegdx.data.layouts.rules.codes import each_by_its_sidecar
from eegdx.data.layouts.rules.conditions import (
    choose_conditions,
    eyes_in,
    in_conditions,
    relevant_exclusions,
    with_blocks,
)
from eegdx.data.layouts.rules.covariates import covariates
from eegdx.data.layouts.rules.gathering import gathered
from eegdx.data.layouts.rules.observations import model_conditions, observed, recorded_conditions
from eegdx.data.layouts.rules.stated import as_stated_for_scoring
from eegdx.data.layouts.rules.visits import at_visits_for_scoring
from eegdx.data.reading.files import is_plain_folder
from eegdx.data.reading.marks import EYES
from eegdx.data.settings import Block, DataSettings
from eegdx.data.tables.sheet import TABLES, find_column


def read_unlabelled(
    paths: Sequence[str | Path],
    settings: DataSettings,
    conditions: Sequence[str],
    failures: list[Exclusion],
    labels: Sequence[str] = (),
) -> tuple[tuple[Recording, ...], pd.DataFrame]:
    """The recordings, and covariates by their `owner`. `paths` are signal files, or one cohort's table or folder.

    A signal file is a subject of its own, named by its path as given. For a study that needs several conditions, files
    whose names tell the subject and the condition are put together. `failures` gains each file or row that is left
    out, except those of other conditions whose subject is accounted for. In the columns that `labels` names, a code
    gives way to what its sidecar says it means.
    """
    missing = [path for path in dict.fromkeys(paths) if not full_path(path).exists()]
    failures += [Exclusion(str(path), full_path(path), "It does not exist. Check the path.") for path in missing]
    paths = [path for path in paths if path not in missing]
    cohorts = [
        path
        for path in map(full_path, paths)
        if is_plain_folder(path) or (path.suffix.lower() in TABLES and not is_signal(path, settings))
    ]
    if cohorts and len(paths) > 1:
        raise UserError(f"{cohorts[0]} is a whole cohort. Give it alone, or give only signal files.")
    if cohorts and cohorts[0].is_dir() and not (settings.table or settings.layout or has_layout(cohorts[0], settings)):
        paths, cohorts = signal_files(cohorts[0], settings), []
        if not paths:
            raise UserError("That folder holds no recording. Check the path.")
    known = recorded_conditions(conditions)
    try:
        listing = _in_stated_conditions(cohorts[0], settings, known) if cohorts else _files(paths, settings, known)
    except NoFilesError as error:
        log.warning("%s", error)
        failures += error.exclusions
        return (), pd.DataFrame()
    if cohorts or not _scores_single_files(settings, known):
        choose = at_baseline_for_scoring if settings.predicts_change else at_visits_for_scoring
        listing = choose(listing, known, settings)
    stated = sorted({each.condition for each in listing.recordings} - {""})
    if settings.label_per == "recording":  # Any one of the study's conditions will do.
        conditions = [name for name in known if name in stated] or known[:1]
    listing = _usable(listing, conditions, stated, settings)
    failures += relevant_exclusions(listing, conditions)
    if not listing.recordings:
        return (), pd.DataFrame()
    recordings = in_order(listing)
    if settings.label_per == "recording":
        recordings = tuple(replace(each, condition=model_conditions(known, settings)[0]) for each in recordings)
    for name in labels:
        if column := find_column(listing.rows, name):
            listing = each_by_its_sidecar(listing, column)
    return recordings, covariates(listing, settings)


def _usable(listing: Listing, conditions: Sequence[str], stated: Sequence[str], settings: DataSettings) -> Listing:
    """The recordings in these conditions. Every subject who is left without one has an exclusion."""
    lacking = [name for name in conditions if name not in stated]
    if stated and lacking:
        reason = (
            f"The study was trained on {lacking[0]}, and these recordings are of {', '.join(stated)}. "
            f"Give a table whose column condition marks those to assess as {lacking[0]}."
        )
        return listing.mapped(lambda recording: [excluded(recording, reason)])
    if not listing.recordings:
        return listing
    usable = in_conditions(listing, choose_conditions(listing, conditions), settings)
    mentioned = {*usable.subjects, *(exclusion.subject for exclusion in usable.exclusions)}
    passed_over = [recording for recording in listing.recordings if recording.subject not in mentioned]
    reason = f"The subject has no {' or '.join(conditions)} recording."
    return usable.excluding(excluded(recording, reason) for recording in passed_over)


def _in_stated_conditions(path: Path, settings: DataSettings, known: Sequence[str]) -> Listing:
    """A cohort's recordings. If it lists no conditions, each file counts as it would if it were given alone."""
    listed = _cohort(path, settings)
    listing = observed(as_stated_for_scoring(listed, [path], known, settings), settings)
    is_restated = [each.condition for each in listing.recordings] != [each.condition for each in listed.recordings]
    unstated = ("", *RESTING) if is_restated else ("",)
    if any(each.condition not in unstated for each in listed.recordings) or not _scores_single_files(settings, known):
        return listing
    if len(known) > 1:
        return listing.mapped(lambda each: [replace(each, condition=each.condition or known[0])])
    # Someone who has a file that states the study's condition is scored from that.
    served = {(each.owner, each.session) for each in listing.recordings if each.condition in known}
    needed = (each.condition in known or (each.owner, each.session) not in served for each in listing.recordings)
    listing = listing.keep(needed, None)
    cuts = {each: _as_marked(each, {}, settings, known) for each in listing.recordings}
    blocks = {name: block for cut in cuts.values() for name, block in cut.blocks.items()}
    return replace(listing.mapped(lambda each: cuts[each].recordings), blocks=blocks)


def _cohort(path: Path, settings: DataSettings) -> Listing:
    if path.is_dir() or settings.table:
        columns = settings.columns if settings.table else {}
        # New subjects have no label yet.
        columns = {name: theirs for name, theirs in columns.items() if name != settings.target}
        return with_blocks(list_cohort(replace(settings, path=str(path), columns=columns)), settings)
    listing = gathered(list_table(read_rows(path, settings, mapped=False), path.parent), settings)
    return with_blocks(listing.explained_by(levels_beside([path], settings)), settings)


def _files(paths: Sequence[str | Path], settings: DataSettings, conditions: Sequence[str]) -> Listing:
    alone = _scores_single_files(settings, conditions)
    files, kinds = [], []
    for given in dict.fromkeys(paths):
        path = full_path(given)
        root = root_of(path)
        kind = kind_of(root, settings) if root else ""
        named = _named(path, settings, conditions)
        recording = named or Recording(str(given), path, "")
        recording = tdbrain_recording(recording) if kind == "tdbrain" else recording
        subject = str(given) if alone or not named else f"{root or path.parent}/{named.subject}"
        files.append(replace(recording, subject=subject))
        kinds.append(kind)
    stated = as_stated_for_scoring(Listing(files, pd.DataFrame(index=range(len(files)))), [], conditions, settings)
    recordings: list[Recording] = []
    exclusions: list[Exclusion] = []
    blocks: dict[str, Block] = {}
    for file, kind in zip(stated.recordings, kinds, strict=True):
        cut = _as_marked(file, BLOCKS.get(kind, {}), settings, conditions)
        recordings += cut.recordings
        exclusions += cut.exclusions
        blocks |= cut.blocks
    return Listing(recordings, pd.DataFrame(index=[str(each.path) for each in recordings]), exclusions, blocks)


def _as_marked(file: Recording, blocks: dict[str, Block], settings: DataSettings, conditions: Sequence[str]) -> Listing:
    """Cut a file by its events, so that no part that is marked as another condition is scored."""
    others = [] if file.condition in EYES else [name for name in eyes_in(file.path, settings) if name not in conditions]
    wanted = replace(settings, conditions=tuple(conditions)) if others or len(conditions) > 1 else settings
    cut = with_blocks(whole := Listing([file], pd.DataFrame(index=[0]), blocks=blocks), wanted)
    if any(each.condition in conditions for each in cut.recordings):
        return cut
    if _scores_single_files(settings, conditions):
        return replace(whole, recordings=[_assumed(file, others, conditions)], blocks=cut.blocks)
    reason = (
        f"The study needs {' and '.join(conditions)}, and its name states none of them. "
        "Give a table with the columns subject, condition and path."
    )
    return Listing([], pd.DataFrame(), [Exclusion(file.subject, file.path, reason)])


def _scores_single_files(settings: DataSettings, conditions: Sequence[str]) -> bool:
    return len(conditions) == 1 or settings.label_per == "recording"


def _named(path: Path, settings: DataSettings, conditions: Sequence[str]) -> Recording | None:
    if path.name.startswith("sub-"):
        return bids_recording(path)
    found = FileNames(settings.pattern, set()).read(path, Path(path.anchor))
    return found if isinstance(found, Recording) and found.condition in (*EYES, *conditions) else mumtaz_recording(path)


def _assumed(recording: Recording, marked: Sequence[str], conditions: Sequence[str]) -> Recording:
    if recording.condition or marked:
        how = f"marked as {marked[0]}" if marked else f"named as {recording.condition}"
        log.warning("%s is %s, but the study knows only %s.", recording.path, how, " and ".join(conditions))
    stated = next(iter(marked), recording.condition)
    return replace(recording, condition=conditions[0], spans=None, stated_condition=stated)
