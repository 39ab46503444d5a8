"""A labelled cohort from elsewhere, read into a finished study's classes, conditions, channels and rate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.config.layers import merged
from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.core.findings import Verdict
from eegdx.core.io.files import digest
from eegdx.core.tasks import Runner
from eegdx.core.words import counted, listed, quoted
from eegdx.data.cohort import Cohort
from eegdx.data.ingest import Ingested, ingest, plan_signal
from eegdx.data.layouts import read_cohort
from eegdx.data.layouts.names import RESTING
from eegdx.data.layouts.rules.labels import is_control
from eegdx.data.layouts.rules.observations import recorded_conditions
from eegdx.data.reading.marks import EYES
from eegdx.data.reading.memo import FileMemo
from eegdx.data.settings import DataSettings
from eegdx.data.split_columns import with_split_columns
from eegdx.data.tables.sheet import find_column
from eegdx.data.tables.values import value_key, value_text
from eegdx.data.target import Target
from eegdx.data.variables import role_of
from eegdx.screening.setups import Setups
from eegdx.study.deploy.bundle import ModelBundle, Overrides
from eegdx.study.steps.origin import setups_of

_UNSTATED = "rest"
"""The condition of a cohort that states none."""
_SEEN_EARLIER = "The model's starting weights had seen this subject's signal."


@dataclass(frozen=True)
class ExternalCohort:
    """`notes` say what was done to make it fit the study. `left_out` are the subjects who have the study's signals."""

    ingested: Ingested
    setups: Setups
    confounds: Sequence[str]
    """The declared confounds, and the column of the groups if those are sites."""
    simulated: bool
    notes: Sequence[Verdict]
    left_out: Sequence[str]
    maybe_known: int
    """How many of the remaining subjects have an id or a group that also occurs in the study."""
    files: str
    """A digest of what the cohort's files hold, whatever they are called and however they are read."""


def could_be_same_condition(first: str, second: str) -> bool:
    """Whether two conditions are compatible. `rest` does not say whether the eyes were open, so it fits both."""
    pair = {first, second}
    return first == second or (pair <= {*RESTING, *EYES} and pair != set(EYES))


def external_settings(bundle: ModelBundle, paths: Sequence[Path], overrides: Overrides) -> DataSettings:
    """The settings for reading the new cohort.

    Only a few are inherited, since the rest describe the study's own files and table.
    """
    facts, study_data = bundle.facts, bundle.config.data
    states_conditions = facts.signal.conditions != (_UNSTATED,)
    inherited = {
        "target": facts.target.name,
        "task": facts.target.task,
        "conditions": list(recorded_conditions(facts.signal.conditions)) if states_conditions else [],
        "label_per": study_data.label_per,
        "montage": study_data.montage,
        "skip_annotations": describe(study_data.skip_annotations),
    }
    if facts.signal.is_evoked:
        inherited |= {"events": describe(study_data.events), "event_window": describe(study_data.event_window)}
    if study_data.predicts_change:
        inherited["target"] = study_data.target
        # A cohort that sets either of them has a table of its own shape.
        if not {"baseline", "follow_up"} & set(merged(overrides).get("data") or {}):
            inherited |= {"baseline": study_data.baseline, "follow_up": study_data.follow_up}
    settings = parse(DataSettings, merged([{"data": inherited}, *overrides])["data"], "data")
    if study_data.predicts_change and not settings.predicts_change:
        raise UserError("The study predicts a change, so the cohort needs data.baseline or data.follow_up. Set one.")
    if settings.predicts_change and not study_data.predicts_change:
        raise _not_settable(settings, "follow_up" if settings.follow_up else "baseline", "The study predicts no change")
    if settings.paths:
        raise _not_settable(settings, "path", "The cohort is the command's second argument")
    if settings.channels:
        raise _not_settable(settings, "channels", "The study's models have fixed it")
    if settings.task != facts.target.task:
        raise _not_settable(settings, "task", "The study's models have fixed it")
    return replace(settings, path=tuple(map(str, paths)))


def _not_settable(settings: DataSettings, key: str, why: str) -> UserError:
    return UserError(f"data.{key} is {getattr(settings, key)!r}, but it cannot be set here. {why}. Leave it out.")


def read_external(
    bundle: ModelBundle, settings: DataSettings, cache: Path, run: Runner, group: str | None
) -> ExternalCohort:
    """`group` is the `split.group` that was set for this cohort, if any."""
    notes: list[Verdict] = []
    cohort = read_cohort(settings, cache, partial(_encode, bundle, notes), classes=bundle.facts.target.classes)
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
    matches = {row: bundle.known.matching(signatures) for row, signatures in everyone.signatures.items()}
    recognised = [row for row in matches if matches[row]]
    study_ids = {people[row]: min(bundle.known.people(matches[row])) for row in recognised}
    calibrating = {people[row] for row in recognised if matches[row] <= bundle.known.controls}
    pretrained = {people[row] for row in bundle.known.earlier.among(everyone.signatures)} - set(study_ids)
    if len(study_ids) + len(pretrained) == people.nunique():
        whose = "that calibrated the model or are in the study" if calibrating else "that are in the study"
        if pretrained:
            whose += ", or that its starting weights had seen"
        raise UserError(
            f"All {people.nunique()} subjects have signals {whose}, so nothing is left to test on. "
            "Give a cohort of other people."
        )
    study_ids = {person: study_ids[person] for person in study_ids if person not in calibrating}
    recordings = everyone.recordings.assign(study_subject=everyone.recordings.subject.map(study_ids))
    reasons = {row: "The study has this subject's signal." for row in people.index if people[row] in study_ids}
    reasons |= {row: "This subject calibrated the model." for row in people.index if people[row] in calibrating}
    reasons |= {row: _SEEN_EARLIER for row in people.index if people[row] in pretrained}
    ingested = _without(replace(everyone, recordings=recordings), reasons)
    others = people[ingested.data.subjects]
    same_ids = set(others) & bundle.known.everyone()
    related = set(others[_in_study_groups(bundle, cohort, recognised)[others.index]])
    notes += _overlap(bundle, len(study_ids), len(same_ids), len(related))
    if pretrained:
        text = f"These metrics leave out {counted(len(pretrained), 'subject')} whom the starting weights had seen."
        notes.append(Verdict(text, "warning"))
    if calibrating:
        notes.append(
            Verdict(f"These metrics leave out {counted(len(calibrating), 'subject')} who calibrated the model.")
        )
    elif bundle.labs and not bundle.known.controls:
        text = "Without its private/, the model cannot recognise the people who calibrated it. Leave them out yourself."
        notes.append(Verdict(text, "warning"))
    notes += _adaptations(ingested)
    return ExternalCohort(
        ingested=ingested,
        setups=setups_of(ingested, settings, cache),
        confounds=list(dict.fromkeys([*settings.confounds, *sites])),
        simulated=cohort.simulated,
        notes=notes,
        left_out=list(study_ids),
        maybe_known=len(same_ids | related),
        files=_files_digest(everyone, settings, cache),
    )


def with_usable_covariates(bundle: ModelBundle, external: ExternalCohort) -> ExternalCohort:
    """Leave out those whose covariate is missing or far out. If they are mostly of one class, it would give them away.

    They are left out for all models, which are compared on the same people. A new category stays, with its caveat:
    every subject of another lab has a new site.
    """
    data = external.ingested.data
    reasons: dict[str, str] = {}
    for model in bundle.facts.models:
        if lacking := bundle.lacking(model, data):
            raise UserError(
                f"The model {model} needs the column {lacking}, which the cohort lacks. Add it, map it with "
                "data.columns, or choose other models with --model."
            )
        for subject, fault in bundle.covariate_faults(model, data, allow_new=True).items():
            if fault:
                reasons.setdefault(str(subject), f"{fault} The model {model} needs it.")
    if not reasons:
        return external
    remedy = "Correct the table, or choose other models with --model."
    if len(reasons) == len(data):
        raise UserError(f"No {data.grouping.noun} can be assessed. {' '.join(sorted(set(reasons.values())))} {remedy}")
    text = f"These metrics leave out {counted(len(reasons), data.grouping.noun)} whose covariates a model cannot use."
    notes = [*external.notes, Verdict(f"{text} {remedy}", "warning")]
    return replace(external, ingested=_without(external.ingested, reasons), notes=notes)


def _files_digest(ingested: Ingested, settings: DataSettings, cache: Path) -> str:
    """It takes in the files that were excluded, so that it stays the same when they are read in a better way."""
    contents = {FileMemo(source.path, settings, cache).known_content for source in ingested.sources}
    for signatures in ingested.signatures.values():  # The cache does not remember every kind of file.
        contents.update(signature["content"] for signature in signatures)
    return digest(sorted(filter(None, contents)))


def _encode(
    bundle: ModelBundle, notes: list[Verdict], values: pd.Series, settings: DataSettings
) -> tuple[Target, pd.Series]:
    """Number the cohort's labels as the study's classes."""
    target = bundle.facts.target
    if target.is_regression:
        return target, values.astype(float).rename(target.name)
    labels = sorted(set(values))
    if target.is_binary and settings.positive is not None:
        classes = _classes_by_positive(labels, target, settings.positive)
    else:
        classes = _classes_by_name(labels, target, bundle.config.data)
    unknown = [value_text(label) for label, name in classes.items() if name not in target.classes]
    if unknown:
        raise UserError(
            f"{settings.target!r} holds {quoted(unknown)}, but the study's classes are {quoted(target.classes)}. Say "
            f'which is which, as in --data.merge.{target.classes[-1]} "[{unknown[0]}]", or leave those subjects out '
            f'with --data.select.{settings.target} "!={unknown[0]}".'
        )
    renamed = [
        f"{value_text(label)} as {name}" for label, name in classes.items() if value_key(label) != value_key(name)
    ]
    if renamed:
        notes.append(Verdict(f"The cohort's classes were read as the study's: {listed(renamed)}."))
    return target, values.map(lambda label: target.classes.index(classes[label])).astype(int).rename(target.name)


def _classes_by_name(labels: Sequence[Any], target: Target, study_data: DataSettings) -> dict[Any, str]:
    """The study's class for each label, or an empty text."""
    by_key = {value_key(member): name for name, members in study_data.merged.items() for member in members}
    by_key |= {value_key(name): name for name in target.classes}
    controls = [name for name in target.classes if is_control(name)]
    classes = {}
    for label in labels:
        classes[label] = by_key.get(value_key(label), "")
        if not classes[label] and len(controls) == 1 and is_control(value_text(label)):
            classes[label] = controls[0]
    return classes


def _classes_by_positive(labels: Sequence[Any], target: Target, positive: Any) -> dict[Any, str]:
    negative_class, positive_class = target.classes
    others = [label for label in labels if value_key(label) != value_key(positive)]
    if len(others) > 1:
        raise UserError(
            f"data.positive is {str(positive)!r}, which leaves {quoted(map(value_text, others))} for the "
            f"one class {negative_class}. Map the classes with data.merge, or choose two with data.select."
        )
    classes = {label: negative_class if label in others else positive_class for label in labels}
    # Two cohorts may use codes such as 1 and 2 the other way round, but hardly words.
    words = {value_key(name): name for name in target.classes if not name.isdigit()}
    for label, name in classes.items():
        if words.get(value_key(label), name) != name:
            raise UserError(
                f"data.positive is {str(positive)!r}, which would read {value_text(label)!r} as the study's other "
                f"class. The study has fixed {positive_class!r} as positive. Leave data.positive out."
            )
    return classes


def _with_relatives(
    cohort: Cohort, asked: str | None, study_group: str | None, notes: list[Verdict]
) -> tuple[Cohort, list[str]]:
    """Apply `split.group` to the new cohort.

    A family counts once, as in the study, and a column of sites becomes a confound.
    """
    group = asked or study_group
    if not group or group == "subject":
        return cohort, []
    if not asked and not find_column(cohort.subjects, group):
        notes.append(Verdict(f"The cohort has no column {group}, so its subjects are taken to be unrelated."))
        return cohort, []
    related = with_split_columns(cohort, group, None)
    grouping = related.grouping
    if len(grouping.group_sizes) == 1:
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
    is_shared = pd.Series(False, cohort.labels.index)
    study_group = bundle.config.split.group
    column = study_group and find_column(cohort.subjects, study_group)
    if column:
        is_shared |= cohort.subjects[column].map(value_key).isin([*map(value_key, bundle.known.groups())])
    if "group" in cohort.relations:
        groups = cohort.relations["group"]
        is_shared |= groups.isin(groups.loc[known])
    return is_shared


def _in_study_conditions(cohort: Cohort, conditions: tuple[str, ...], chosen: bool, notes: list[Verdict]) -> Cohort:
    # A model of single recordings takes any of its conditions.
    is_single = cohort.grouping.noun == "recording" and len(conditions) == 1
    are_known = set(recorded_conditions(cohort.conditions)) <= set(recorded_conditions(conditions))
    if set(cohort.conditions) == set(conditions) or (is_single and are_known):
        return replace(cohort, conditions=conditions)
    theirs, ours = listed(cohort.conditions), listed(conditions)
    alike = all(map(could_be_same_condition, cohort.conditions, conditions))
    if len(cohort.conditions) != len(conditions) or not (alike or chosen):
        raise UserError(
            f"The study was trained on {ours}, and this cohort's recordings are of {theirs}. Set data.conditions to "
            "the ones that stand for the study's, in that order."
        )
    text = f"Recordings of the condition {theirs} were treated as the study's {ours}."
    notes.append(Verdict(text, "neutral" if alike else "warning"))
    renamed = dict(zip(cohort.conditions, conditions, strict=True))
    recordings = tuple(
        replace(recording, condition=renamed.get(recording.condition, recording.condition))
        for recording in cohort.recordings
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


def _without(ingested: Ingested, reasons: Mapping[str, str]) -> Ingested:
    """Exclude these subjects, sessions or recordings of the dataset, each for its reason."""
    recordings = ingested.recordings.copy()
    owners = recordings.get("observation", recordings.subject)
    rows = owners.isin(list(reasons)) & (recordings.status == "used")
    recordings.loc[rows, "reason"] = [reasons[owner] for owner in owners[rows]]
    recordings.loc[rows, ["status", "n_epochs"]] = ["excluded", 0]
    kept = [subject for subject in ingested.data.subjects if subject not in reasons]
    signatures = {subject: ingested.signatures[subject] for subject in kept}
    return replace(ingested, data=ingested.data.select(kept), recordings=recordings, signatures=signatures)


def _overlap(bundle: ModelBundle, left_out: int, same_ids: int, related: int) -> list[Verdict]:
    if not bundle.known.in_study():
        return [Verdict("An export cannot recognise its training recordings, so any in this cohort are not left out.")]
    notes = []
    if not bundle.known.is_complete:
        notes.append(
            Verdict(
                "It is not known whose recordings trained the starting weights, so those people are not left out if "
                "they are in this cohort."
            )
        )
    if left_out:
        text = f"These metrics leave out {counted(left_out, 'subject')} whose recordings are also in the study."
        notes.append(Verdict(text, "warning"))
    if same_ids:
        text = f"For {counted(same_ids, 'subject')}, the id also occurs in the study, with other recordings."
        notes.append(Verdict(f"{text} If they are the same people, the metrics are optimistic.", "warning"))
    if related:
        text = f"For {counted(related, 'subject')}, the family or site, or a member's recording, is also in the study."
        notes.append(Verdict(f"{text} If it is the same one, the metrics are optimistic for a new one.", "warning"))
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
