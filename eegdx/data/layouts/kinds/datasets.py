"""Several cohorts as one, whatever their layouts. The column `dataset` says which is which."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.words import quoted
from eegdx.data.cohort import Recording
from eegdx.data.layouts.listing import Listing
from eegdx.data.layouts.names import condition_name
from eegdx.data.layouts.rows import column_or_blank
from eegdx.data.settings import DatasetSettings, DataSettings
from eegdx.data.tables.sheet import find_column
from eegdx.data.tables.values import fold


def list_datasets(
    paths: Sequence[Path],
    settings: DataSettings,
    list_one: Callable[[list[Path], DataSettings], Listing],
    renamed: Mapping[str, str] | None,
) -> Listing:
    names = dataset_names(paths, renamed)
    if unknown := [name for name, own in settings.datasets.items() if own and name not in names]:
        raise UserError(
            f"data.datasets names {unknown[0]!r}, but the cohorts in data.path are called {quoted(names, 20)}. "
            "Use one of these names."
        )
    parts = []
    for name, path in zip(names, paths, strict=True):
        own = settings.datasets.get(name) or DatasetSettings()
        try:
            parts.append(_named(list_one([path], own.laid_over(settings)), name, own))
        except UserError as error:
            raise UserError(f"In the cohort {name}: {error} Its own settings go under data.datasets.{name}.") from error
    refuse_shared_ids([part.recordings for part in parts], settings, "cohort")
    if settings.shared_ids == "different_people":
        parts = [_with_prefix(part, name) for part, name in zip(parts, names, strict=True)]
    return Listing.joined(parts)


def dataset_names(paths: Sequence[Path], renamed: Mapping[str, str] | None = None) -> list[str]:
    """A name for each cohort: the shortest end of its path that is unique, or what `renamed` gives for that.

    A table is named after its folder, unless another table shares that folder.
    """
    folders = [path.parent if path.is_file() else path for path in paths]
    named = [each if folders.count(each) == 1 else path for each, path in zip(folders, paths, strict=True)]
    stems = [path.with_suffix("") if path.is_file() else path for path in named]
    named = stems if len(set(stems)) == len(stems) else named
    depths = range(1, max((len(path.parts) for path in named), default=1) + 1)
    choices = (["/".join(path.parts[-depth:]) for path in named] for depth in depths)
    unique = next(names for names in choices if len(set(names)) == len(paths))
    return [renamed.get(name, name) for name in unique] if renamed else unique


def refuse_shared_ids(files: Sequence[Sequence[Recording]], settings: DataSettings, source: str) -> None:
    counts = Counter(subject for found in files for subject in {fold(file.subject) for file in found})
    shared = sorted({file.subject for found in files for file in found if counts[fold(file.subject)] > 1})
    if settings.shared_ids is None and shared:
        raise UserError(
            f"Several {source}s hold the ids {quoted(shared, 3)}. Set data.shared_ids to different_people if each "
            "numbers its own subjects, or to same_person if they are further visits."
        )


def refuse_lost_datasets(before: Listing, after: Listing) -> None:
    """Stop if a cohort has lost all its recordings, so that the study does not silently go on without it."""
    if lost := {each.dataset for each in before.recordings} - {each.dataset for each in after.recordings}:
        name = min(lost)
        paths = {each.path for each in before.recordings if each.dataset == name}
        reasons = Counter(each.reason for each in after.exclusions if each.path in paths)
        raise UserError(
            f"No recording of the cohort {name} is left to use. {' '.join(dict(reasons.most_common(2)))} "
            f"Map its columns or conditions under data.datasets.{name}, or take it out of data.path."
        )


def _named(listing: Listing, name: str, own: DatasetSettings) -> Listing:
    ours = {condition_name(theirs): condition_name(condition) for condition, theirs in own.conditions.items()}
    if absent := ours.keys() - {each.condition for each in listing.recordings}:
        found = quoted(sorted({each.condition for each in listing.recordings} - {""})) or "none"
        raise UserError(f"conditions names {min(absent)!r}, but its files' conditions are {found}.")
    listing = listing.mapped(lambda r: [replace(r, dataset=name, condition=ours.get(r.condition, r.condition))])
    column = find_column(listing.rows, "dataset") or "dataset"
    rows = listing.rows.assign(**{column: [cell or name for cell in column_or_blank(listing.rows, column)]})
    return replace(listing, rows=rows.set_axis([f"{place} ({name})" for place in rows.index]))


def _with_prefix(listing: Listing, name: str) -> Listing:
    return replace(
        listing,
        recordings=[replace(each, subject=f"{name}/{each.subject}") for each in listing.recordings],
        exclusions=[replace(each, subject=each.subject and f"{name}/{each.subject}") for each in listing.exclusions],
    )
