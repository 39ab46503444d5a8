"""The healthy people whom `calibrate` is given: one row for each, and none who trained the models."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.words import counted, first_few, quoted
from eegdx.data.cohort import Recording
from eegdx.data.dataset import Dataset
from eegdx.data.duplicates import Signature
from eegdx.data.ingest import matching_subjects
from eegdx.data.layouts.rules.labels import control_class, is_control
from eegdx.data.tables.sheet import find_column
from eegdx.data.tables.values import value_key, value_text
from eegdx.data.target import Target
from eegdx.screening.setups import Setup, Setups, anonymous, unknown_traits
from eegdx.study.deploy.bundle import ModelBundle
from eegdx.study.deploy.newcomers import read_newcomers
from eegdx.study.deploy.withholding import other_conditions

_USUAL_LABELS = ("diagnosis", "group", "label", "class", "dx")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Controls:
    data: Dataset
    setups: tuple[Setup, ...]
    signatures: dict[str, list[Signature]]
    """Of all their recordings, by person."""
    left_out: Sequence[str]
    """Sentences on the inputs that were not used."""


def healthy_class(target: Target, named: str | None) -> int:
    """The number of the class that stands for healthy people."""
    if target.is_regression:
        raise UserError(
            f"This model predicts a rating, {target.name}, and cannot be calibrated: a rating has no threshold, and "
            "healthy people cannot show whether its scale holds in your lab. Run `evaluate` on people whose "
            f"{target.name} is known."
        )
    wanted = control_class(target) if named is None else named
    numbers = [number for number, name in enumerate(target.classes) if wanted and value_key(name) == value_key(wanted)]
    if len(numbers) != 1:
        raise UserError(
            f"Calibration needs a healthy class, and the model's classes are {quoted(target.classes)}. If one of them "
            "is healthy, name it with --healthy. Healthy people cannot set a threshold between illnesses."
        )
    return numbers[0]


def read_controls(bundle: ModelBundle, paths: Sequence[Path], healthy: int, cache: Path) -> Controls:
    settings = bundle.config.data
    labels = [settings.columns.get(settings.target, settings.target), settings.target, *_USUAL_LABELS]
    newcomers = read_newcomers(_keeping_labels(bundle), paths, cache, labels=list(dict.fromkeys(labels)))
    data, inputs = newcomers.data, newcomers.inputs
    signatures = {row: [part.signature for part in parts] for row, parts in newcomers.cleaned.items()}
    _refuse_training_people(bundle, signatures)
    people = {source.owner: source.subject for source in newcomers.sources}
    reasons = _with_bad_covariates(bundle, data) | other_conditions(newcomers) | _not_healthy(bundle, data, healthy)
    reasons |= _in_patients_folders(newcomers.sources, _names_of_illnesses(data.target, healthy))
    usable = [row for row in data.subjects if row not in reasons]
    reasons |= _of_other_setups({row: newcomers.setups[row] for row in usable}, people)
    kept = []
    by_person: dict[str, list[Signature]] = {}
    for row in usable:
        if row in reasons:
            continue
        if people[row] in by_person:
            reasons[row] = "A person counts once, and another of their recordings is used."
            by_person[people[row]] += signatures[row]
        elif any(matching_subjects(signature, by_person) for signature in signatures[row]):
            reasons[row] = "The same signal is there under another name."
        else:
            kept.append(row)
            by_person[people[row]] = list(signatures[row])
    failed = [(row.path or row.subject, row.failure) for row in inputs[inputs.failure != ""].itertuples()]
    shared = anonymous({row: newcomers.setups[row] for row in kept}, people)
    setups = sorted({setup for of_person in shared.values() for setup in of_person}, key=repr)
    return Controls(data.select(kept), tuple(setups), by_person, _sentences([*failed, *reasons.items()]))


def _with_bad_covariates(bundle: ModelBundle, data: Dataset) -> dict[str, str]:
    reasons: dict[str, str] = {}
    for model in bundle.facts.models if len(data) else ():
        if lacking := bundle.lacking(model, data):
            raise UserError(f"The model {model} needs {lacking}. Give a table with subject, path and {lacking}.")
        reasons |= {str(row): fault for row, fault in bundle.covariate_faults(model, data).items() if fault}
    return reasons


def _of_other_setups(setups: Setups, people: dict[str, str]) -> dict[str, str]:
    """All but those of the commonest set-up. One filter and threshold for a mixture would suit neither part."""
    candidates = dict.fromkeys(tuple(of_person) for of_person in anonymous(setups, people).values())
    misfits = [[row for row in setups if unknown_traits(setups[row], candidate)] for candidate in candidates]
    reason = "Most of the controls were recorded with another set-up. Calibrate for each set-up in turn."
    fewest = min(misfits, key=len, default=[])
    return dict.fromkeys(fewest, reason)


def _keeping_labels(bundle: ModelBundle) -> ModelBundle:
    """Reading for scoring drops the target's column. Under another target it is read like any other."""
    data = bundle.config.data
    columns = {name: theirs for name, theirs in data.columns.items() if name != data.target}
    return replace(bundle, config=replace(bundle.config, data=replace(data, target="no target", columns=columns)))


def _refuse_training_people(bundle: ModelBundle, signatures: dict[str, list[Signature]]) -> None:
    known = [row for row in signatures if bundle.known.matching(signatures[row]) - bundle.known.controls]
    known += [row for row in bundle.known.earlier.among(signatures) if row not in known]
    if known:
        raise UserError(
            f"The study has the signal of {first_few(known, _MOST_NAMED)}. A model predicts its own subjects too well, "
            "so the threshold would be too low. Give only healthy people who are new to it."
        )


def _not_healthy(bundle: ModelBundle, data: Dataset, healthy: int) -> dict[str, str]:
    """Those whom a column of labels does not call healthy, each with the reason. Without one, all are healthy."""
    settings, name = bundle.config.data, bundle.facts.target.classes[healthy]
    names = {value_key(member) for member in (name, *settings.merged.get(name, ()))}

    def is_healthy(label: object) -> bool:
        return bool(pd.notna(label)) and (value_key(label) in names or is_control(value_text(label)))

    table = data.covariates.dropna(axis=1, how="all")
    column = find_column(table, settings.columns.get(settings.target, settings.target), settings.target)
    if not column:  # The lab's table may call it something else, and its patients must not set the threshold.
        column = _usual_column(table, is_healthy, bundle.facts.target, healthy)
    if not column:
        return {}
    others = [row for row, label in table[column].items() if not is_healthy(label)]
    return dict.fromkeys(map(str, others), f"The column {column} does not say {name}.")


def _usual_column(
    table: pd.DataFrame, is_healthy: Callable[[object], bool], target: Target, healthy: int
) -> str | None:
    """The column of a usual name that says who is healthy. One that may hold patients, and does not say, is refused."""
    columns = [column for name in _USUAL_LABELS if (column := find_column(table, name))]
    for column in columns:
        if table[column].map(is_healthy).any():
            return column
    for column in columns:
        labels = sorted(set(table[column].dropna().map(value_text)))
        if len(labels) > 1 or value_key(labels[0]) in _names_of_illnesses(target, healthy):
            name = target.classes[healthy]
            raise UserError(
                f"The column {column} holds {quoted(labels)}, and none of these is known to mean {name}. Say which "
                f'does, as in --data.merge.{name} "[LABEL]", or give a table of the healthy people without that column.'
            )
    return None


def _names_of_illnesses(target: Target, healthy: int) -> set[str | float]:
    names = [name for number, name in enumerate(target.classes) if number != healthy]
    return {value_key(name + ending) for name in names for ending in ("", "s")}


def _in_patients_folders(recordings: Sequence[Recording], illnesses: set[str | float]) -> dict[str, str]:
    """A folder that holds them all is the cohort's, and may well be named after its illness. A number is an id."""
    folders = [recording.path.absolute().parent for recording in recordings]
    cohort = os.path.commonpath(folders) if folders else ""
    reasons = {}
    for recording, folder in zip(recordings, folders, strict=True):
        for name in folder.relative_to(cohort).parts:
            if value_key(name) in illnesses and not name.isdigit():
                reasons[recording.owner] = f"It lies in the folder {name}."
    return reasons


def _sentences(unused: Sequence[tuple[object, str]]) -> list[str]:
    table = pd.DataFrame(unused, columns=["name", "reason"])
    return [
        f"Left out {counted(len(names), 'input')} ({first_few(map(str, names), _MOST_NAMED)}): {reason}"
        for reason, names in table.groupby("reason", sort=False).name
    ]
