"""A labelled cohort from elsewhere, read into a finished study's classes, conditions, channels and rate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from eegdx.core.config.layers import merged
from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.core.findings import Verdict
from eegdx.core.tasks import Runner
from eegdx.core.words import counted, listed, quoted
from eegdx.data.cohort import Cohort
from eegdx.data.ingest import Ingested, ingest, plan_signal
from eegdx.data.layouts import read_cohort
from eegdx.data.layouts.names import RESTING
from eegdx.data.layouts.rules.labels import is_control
from eegdx.data.layouts.rules.observations import recorded_conditions
from eegdx.data.reading.marks import EYES
from eegdx.data.settings import DataSettings
from eegdx.data.split_columns import with_split_columns
from eegdx.data.tables.sheet import find_column
from eegdx.data.tables.values import value_key, value_text
from eegdx.data.target import Target
from eegdx.data.variables import role_of
from eegdx.study.deploy.bundle import ModelBundle, Overrides

_UNSTATED = "rest"
"""The condition of a cohort that states none."""


@dataclass(frozen=True)
class ExternalCohort:
    """`notes` say what was done to make it fit the study. `left_out` are the subjects who have the study's signals."""

    ingested: Ingested
    confounds: Sequence[str]
    """The declared confounds, and the column of the groups if those are sites."""
    simulated: bool
    notes: Sequence[Verdict]
    left_out: Sequence[str]
    maybe_known: int
    """How many of the remaining subjects have an id or a group that also occurs in the study."""


def could_be_same_condition(first: str, second: str) -> bool:
    """Whether two conditions are compatible. `rest` does not say whether the eyes were open, so it fits both."""
    pair = {first, second}
    return first == second or (pair <= {*RESTING, *EYES} and pair != set(EYES))


def external_settings(bundle: ModelBundle, paths: Sequence[Path], overrides: Overrides) -> DataSettings:
    """The settings for reading the new cohort.

    Only a few are inherited, since the rest describe the study's own files and table.
    """
    facts, own = bundle.facts, bundle.config.data
    inherited = {
        "target": facts.target.name,
        "task": facts.target.task,
        "conditions": []
        if facts.signal.conditions == (_UNSTATED,)
        else list(recorded_conditions(facts.signal.conditions)),
        "label_per": own.label_per,
        "montage": own.montage,
        "skip_annotations": describe(own.skip_annotations),
    }
    settings = parse(DataSettings, merged([{"data": inherited}, *overrides])["data"], "data")
    if settings.paths or settings.channels or settings.task != facts.target.task:
        key = "path" if settings.paths else "channels" if settings.channels else "task"
        why = "The cohort is the command's second argument" if settings.paths else "The study's models have fixed it"
        raise UserError(f"data.{key} is {getattr(settings, key)!r}, but it cannot be set here. {why}. Leave it out.")
    return replace(settings, path=tuple(map(str, paths)))


def read_external(
    bundle: ModelBundle, settings: DataSettings, cache: Path, run: Runner, group: str | None
) -> ExternalCohort:
    """`group` is the `split.group` that was set for this cohort, if any."""
    notes: list[Verdict] = []
    cohort = read_cohort(settings, cache, partial(_encode, bundle, notes))
    cohort = _in_study_conditions(cohort, bundle.facts.signal.conditions, bool(settings.conditions), notes)
    cohort, sites = _with_relatives(cohort, group, bundle.config.split.group, notes)
    try:
        everyone = ingest(cohort, settings, bundle.config.cleaning, cache, run, bundle.facts.signal)
    except UserError:
        _blame_channels(bundle, cohort, settings, cache)
        raise
    if 2 * len(everyone.data) < len(cohort.labels):
        _blame_channels(bundle, cohort, settings, cache)
    people = everyone.data.grouping.people(everyone.data.subjects)
    matches = {row: found for row, own in everyone.signatures.items() if (found := bundle.known.matching(own))}
    known = {people[row]: min(bundle.known.people(found)) for row, found in matches.items()}
    if len(known) == people.nunique():
        raise UserError(
            f"All {len(known)} subjects have signals that are in the study, so nothing is left to test on. "
            "Give a cohort of other people."
        )
    ingested = _without(everyone, known)
    others = people[ingested.data.subjects]
    same_ids = set(others) & bundle.known.everyone()
    related = set(others[_in_study_groups(bundle, cohort, list(matches))[others.index]])
    notes += _overlap(bundle, len(known), len(same_ids), len(related)) + _adaptations(ingested)
    confounds = list(dict.fromkeys([*settings.confounds, *sites]))
    return ExternalCohort(ingested, confounds, cohort.simulated, notes, list(known), len(same_ids | related))


def _encode(
    bundle: ModelBundle, notes: list[Verdict], values: pd.Series, settings: DataSettings
) -> tuple[Target, pd.Series]:
    target, gathered = bundle.facts.target, bundle.config.data.merged
    if target.is_regression:
        return target, values.astype(float).rename(target.name)
    names = {value: value_text(value) for value in sorted(set(values))}
    by_key = {value_key(member): name for name, members in gathered.items() for member in members}
    by_key |= {value_key(name): name for name in target.classes}
    classes = {value: by_key.get(value_key(value), "") for value in names}
    if len(controls := [name for name in target.classes if is_control(name)]) == 1:
        classes |= {value: controls[0] for value, name in names.items() if is_control(name) and not classes[value]}
    if target.is_binary and settings.positive is not None:
        others = [value for value in names if value_key(value) != value_key(settings.positive)]
        if len(others) > 1:
            raise UserError(
                f"data.positive is {str(settings.positive)!r}, which leaves {quoted(map(names.get, others))} for the "
                f"one class {target.classes[0]}. Map the classes with data.merge, or choose two with data.select."
            )
        classes = {value: target.classes[value not in others] for value in names}
        # Two cohorts may use codes such as 1 and 2 the other way round, but hardly words.
        words = {value_key(name): name for name in target.classes if not name.isdigit()}
        if turned := [names[value] for value, name in classes.items() if words.get(value_key(value), name) != name]:
            raise UserError(
                f"data.positive is {str(settings.positive)!r}, which would read {turned[0]!r} as the study's other "
                f"class. The study has fixed {target.classes[1]!r} as positive. Leave data.positive out."
            )
    if unknown := [names[value] for value, name in classes.items() if name not in target.classes]:
        raise UserError(
            f"{settings.target!r} holds {quoted(unknown)}, but the study's classes are {quoted(target.classes)}. Say "
            f'which is which, as in --data.merge.{target.classes[-1]} "[{unknown[0]}]", or leave those subjects out '
            f'with --data.select.{settings.target} "!={unknown[0]}".'
        )
    if renamed := [f"{names[v]} as {name}" for v, name in classes.items() if value_key(v) != value_key(name)]:
        notes.append(Verdict(f"The cohort's classes were read as the study's: {listed(renamed)}."))
    return target, values.map(lambda value: target.classes.index(classes[value])).astype(int).rename(target.name)


def _with_relatives(
    cohort: Cohort, asked: str | None, own: str | None, notes: list[Verdict]
) -> tuple[Cohort, list[str]]:
    """Apply `split.group` to the new cohort.

    A family counts once, as in the study, and a column of sites becomes a confound.
    """
    if not (group := asked or own) or group == "subject":
        return cohort, []
    if not asked and not find_column(cohort.subjects, group):
        notes.append(Verdict(f"The cohort has no column {group}, so its subjects are taken to be unrelated."))
        return cohort, []
    related = with_split_columns(cohort, group, None)
    if len((grouping := related.grouping).group_sizes) == 1:
        notes.append(
            Verdict(f"Everyone in this cohort has the same {group}, so each person counts as one observation.")
        )
        return cohort, []
    if grouping.by_site or (grouping.has_large_groups and role_of(group) == "site"):
        notes.append(
            Verdict(f"Each {group} is treated as a site: each person counts as one observation, and it is a confound.")
        )
        return cohort, [str(find_column(cohort.subjects, group))]
    notes.append(Verdict(f"A {group} of this cohort counts once in intervals and tests."))
    return related, []


def _in_study_groups(bundle: ModelBundle, cohort: Cohort, known: Sequence[str]) -> pd.Series:
    """For each row, whether its group has a name that the study has too, or holds one of the `known` rows."""
    found, own = pd.Series(False, cohort.labels.index), bundle.config.split.group
    if own and (column := find_column(cohort.subjects, own)):
        found |= cohort.subjects[column].map(value_key).isin([*map(value_key, bundle.known.groups())])
    if "group" in cohort.relations:
        found |= cohort.relations["group"].isin(cohort.relations["group"].loc[known])
    return found


def _in_study_conditions(cohort: Cohort, conditions: tuple[str, ...], chosen: bool, notes: list[Verdict]) -> Cohort:
    # A model of single recordings takes any of its conditions.
    singly = cohort.grouping.noun == "recording" and len(conditions) == 1
    if set(cohort.conditions) == set(conditions) or (
        singly and {*recorded_conditions(cohort.conditions)} <= {*recorded_conditions(conditions)}
    ):
        return replace(cohort, conditions=conditions)
    theirs, ours = listed(cohort.conditions), listed(conditions)
    alike = all(map(could_be_same_condition, cohort.conditions, conditions))
    if len(cohort.conditions) != len(conditions) or not (alike or chosen):
        raise UserError(
            f"The study was trained on {ours}, and this cohort's recordings are of {theirs}. Set data.conditions to "
            "the ones that stand for the study's, in that order."
        )
    text = f"Recordings of the condition {theirs} were scored as the study's {ours}."
    notes.append(Verdict(text, "neutral" if alike else "warning"))
    renamed = dict(zip(cohort.conditions, conditions, strict=True))
    recordings = tuple(
        replace(each, condition=renamed.get(each.condition, each.condition)) for each in cohort.recordings
    )
    return replace(cohort, recordings=recordings, conditions=conditions)


def _blame_channels(bundle: ModelBundle, cohort: Cohort, settings: DataSettings, cache: Path) -> None:
    """Raise `UserError` if the cohort lacks too many of the study's channels, and name the shared ones to train on."""
    signal, cleaning = bundle.facts.signal, bundle.config.cleaning
    present = plan_signal(cohort, settings, replace(cleaning, reference="auto", ica=None), cache).ch_names
    lacking = [name for name in signal.ch_names if name not in present]
    most = cleaning.bad_channels.most_interpolated(signal)
    if len(lacking) <= most:
        return
    shared = [name for name in signal.ch_names if name in present]
    remedy = f'Train a study on the {len(shared)} that both have: --data.channels "[{", ".join(shared)}]".'
    raise UserError(
        f"The cohort lacks {len(lacking)} of the study's {signal.n_chans} channels ({quoted(lacking)}), and at most "
        f"{most} can be interpolated. {remedy if len(shared) > 1 else 'Name its electrodes in data.channel_map.'}"
    )


def _without(everyone: Ingested, known: Mapping[str, str]) -> Ingested:
    """`known` gives the study's id for each subject to leave out."""
    recordings = everyone.recordings.assign(study_subject=everyone.recordings.subject.map(known))
    rows = recordings.study_subject.notna() & (recordings.status == "used")
    recordings.loc[rows, ["status", "reason", "n_epochs"]] = ["excluded", "The study has this subject's signal.", 0]
    people = everyone.data.grouping.people(everyone.data.subjects)
    data = everyone.data.select(people.index[~people.isin(list(known))])
    return replace(
        everyone, data=data, recordings=recordings, signatures={s: everyone.signatures[s] for s in data.subjects}
    )


def _overlap(bundle: ModelBundle, left_out: int, same_ids: int, related: int) -> list[Verdict]:
    if not bundle.known.is_complete:
        return [Verdict("An export cannot recognise its training recordings, so any in this cohort are not left out.")]
    text = f"These scores leave out {counted(left_out, 'subject')} whose recordings are also in the study."
    notes = [Verdict(text, "warning")] if left_out else []
    if same_ids:
        text = f"For {counted(same_ids, 'subject')}, the id also occurs in the study, with other recordings."
        notes.append(Verdict(f"{text} If they are the same people, the scores are optimistic.", "warning"))
    if related:
        text = f"For {counted(related, 'subject')}, the family or site, or a member's recording, is also in the study."
        notes.append(Verdict(f"{text} If it is the same one, the scores are optimistic for a new one.", "warning"))
    return notes


def _adaptations(ingested: Ingested) -> list[Verdict]:
    data, used, notes = ingested.data, ingested.recordings[ingested.recordings.status == "used"], []
    if counts := Counter(name for names in used.interpolated for name in names.split()):
        channels = listed(f"{name} in {count}" for name, count in counts.most_common())
        text = f"Missing or bad channels were interpolated. Of the {len(used)} recordings: {channels}."
        notes.append(Verdict(text, "warning" if 2 * max(counts.values()) > len(used) else "neutral"))
    if rates := sorted(set(data.covariates.sfreq) - {data.signal.sfreq}):
        others = listed(f"{rate:g}" for rate in rates)
        notes.append(Verdict(f"Recordings at {others} Hz were resampled to the study's {data.signal.sfreq:g} Hz."))
    return notes
