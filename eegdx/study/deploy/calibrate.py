"""Adapt finished models to another lab, from that lab's healthy people alone. Nothing is trained again."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from eegdx.assessment.assessment import output_columns
from eegdx.core.config.components import only_from
from eegdx.core.config.layers import merged
from eegdx.core.config.settings import describe
from eegdx.core.errors import UserError
from eegdx.core.io.files import digest, read_json, write_json, write_text
from eegdx.core.progress import log
from eegdx.core.small_cells import FEWEST_PEOPLE
from eegdx.core.words import counted
from eegdx.data.dataset import Dataset
from eegdx.data.layouts.kinds.detect import full_path
from eegdx.evaluation.clinical.conformal import Guarantee, fewest_people
from eegdx.evaluation.weighted import Floats
from eegdx.report.facts import model_card
from eegdx.screening.alignment import aligned, correction
from eegdx.screening.appearance import Views, appearance, decibels
from eegdx.screening.familiarity import Familiarity, are_misplaced, unfamiliarity
from eegdx.screening.norms import Norms, ages_of
from eegdx.study.deploy.bundle import ModelBundle, Overrides
from eegdx.study.deploy.controls import Controls, healthy_class, read_controls
from eegdx.study.deploy.destinations import CALIBRATING, CARD, check_destination, writing
from eegdx.study.deploy.export import Shareable
from eegdx.study.deploy.labs import EARLIER_THRESHOLD, Lab, illness, lab_folder, lab_sentences
from eegdx.study.deploy.sources import EXPORT, PEOPLE, Choice, note_folder, open_bundle, people_record
from eegdx.study.engine.executors import run_limited
from eegdx.study.engine.scratch import scratch_folder
from eegdx.study.steps.norms import GroupScores, distribution_of, load_group_scores, save_norms
from eegdx.study.steps.references import load_profile, load_references, reference_path
from eegdx.study.store.external_results import records_in
from eegdx.study.store.folder import StudyFolder

FEWEST_CONTROLS = 10


@dataclass(frozen=True)
class Calibration:
    """A calibrated folder, and the lines that the command prints."""

    path: Path
    summary: str


@dataclass(frozen=True)
class _Summaries:
    """What a lab's folder holds, for comparing its new recordings with. There is a reference for each fold."""

    references: Sequence[Familiarity]
    norms: Norms | None
    scores: GroupScores

    @classmethod
    def stored(cls, bundle: ModelBundle, lab: int) -> Self:
        references = load_references(lab_folder(bundle.folder.path, lab), bundle.facts.folds)
        return cls(references, bundle.norms(lab), bundle.group_scores(lab))

    def save(self, folder: Path, folds: Sequence[int]) -> None:
        for index, reference in zip(folds, self.references, strict=True):
            reference.save(reference_path(folder, index))
        save_norms(folder, self.norms)
        self.scores.save(folder)


def calibrate(
    source: Path,
    paths: Sequence[Path],
    out: Path,
    specificity: float = 0.9,
    healthy: str | None = None,
    fold: int | None = None,
    models: Sequence[str] = (),
    allow: Collection[str] = (),
    overrides: Overrides = (),
    cache: str | Path | None = None,
) -> Calibration:
    """`overrides` say how to read the controls, and are not stored. If anything is refused, nothing is written."""
    if not 0.5 <= specificity < 1:
        raise UserError(f"--specificity is {specificity:g}. Give a share from 0.5 to below 1, such as 0.9.")
    if (merged(overrides).get("data") or {}).get("select"):
        raise UserError("data.select does not apply here. Give a table that lists only the people to calibrate on.")
    bundle = open_bundle(source, Choice(fold, models, allow))
    if bundle.facts.signal.is_evoked:
        raise UserError(
            "A study of evoked responses cannot be calibrated. Calibration adapts the spectrum, but labs also differ "
            "in their stimuli and in the delay of their triggers. Test the model there with `evaluate`."
        )
    healthy_number = healthy_class(bundle.facts.target, healthy)
    home = _home_spectrum(bundle, healthy_number)
    check_destination(out, CALIBRATING)
    with only_from(allow), scratch_folder() as scratch:
        shareable = _shareable(bundle)
        reader = open_bundle(source, Choice(fold, models, allow, overrides))
        controls = read_controls(reader, paths, healthy_number, full_path(cache or scratch))
        guarantee = _guarantee(controls, specificity)
        # Which models and people, so that only a repeat may replace this calibration.
        contents = sorted(part["content"] for parts in controls.signatures.values() for part in parts)
        key = digest(["calibration", bundle.identity, list(bundle.facts.models), bundle.facts.folds, contents])
        _check_replaceable(out, key)
        views = appearance(controls.data)
        references = _moved_references(bundle, views)
        learn = partial(_learn, bundle, controls, views, home, healthy_number, guarantee, scratch)
        lab, scores = run_limited(learn, bundle.config.threads or 1)
        summaries = _Summaries(references, _moved_norms(bundle, controls.data), scores)
    _check_evaluations_hold(out, scores)
    lab = replace(lab, warnings=_warnings(bundle, controls))
    _write(bundle, shareable, controls, lab, summaries, key, out)
    if any(map(lab.shares_setup, bundle.labs)):
        log.warning("In %s, this calibration replaces the earlier one for the same set-up.", out)
    for line in controls.left_out:
        log.warning("%s", line)
    if odd := [row for row, why in zip(controls.data.subjects, unfamiliarity(references, views), strict=True) if why]:
        log.warning("These recordings are unlike the other controls', so check them: %s.", ", ".join(odd))
    return Calibration(out, "\n".join(lab_sentences(lab, bundle.facts.target, was_evaluated=False)))


def _home_spectrum(bundle: ModelBundle, healthy: int) -> Floats:
    """The mean spectrum of the study's healthy people, in dB."""
    profile, name = load_profile(bundle.folder.path), bundle.facts.target.classes[healthy]
    if profile is None:
        raise UserError(
            "The study holds no summary of its recordings to adapt. Run its `fit` command again, which trains nothing."
        )
    if name not in profile.spectra or not load_references(bundle.folder.path, bundle.facts.folds):
        raise UserError(f"The study has too few subjects of the class {name} to compare your controls with.")
    return np.array(profile.spectra[name][0])


def _shareable(bundle: ModelBundle) -> Shareable:
    try:
        return Shareable.of(bundle)
    except UserError as error:
        raise UserError(f"A calibration holds an export of the models, since it may be passed on. {error}") from error


def _guarantee(controls: Controls, specificity: float) -> Guarantee:
    count, needed = len(controls.data), max(FEWEST_CONTROLS, fewest_people(specificity))
    if count < needed:
        text = (
            f"A specificity of {100 * specificity:g}% needs {needed} or more healthy people, and {count} can be used."
        )
        raise UserError(" ".join([text, *controls.left_out]))
    return Guarantee(specificity, count)


def _check_replaceable(out: Path, key: str) -> None:
    if (out / EXPORT).exists() and read_json(out / EXPORT, "Give a new folder.").get("study") != key:
        raise UserError(f"{out} holds other models or another calibration, which would be lost. Give a new folder.")


def _check_evaluations_hold(out: Path, scores: GroupScores) -> None:
    """They hold for any threshold, but not for retrained models, which give the controls other outputs."""
    if not (out / EXPORT).exists() or not records_in(StudyFolder(out)):
        return
    latest = len(read_json(out / EXPORT)["labs"]) - 1
    if load_group_scores(lab_folder(out, latest)) != scores:
        raise UserError(
            f"{out} holds evaluations of models that gave these controls other outputs, and they would be lost. "
            "Give a new folder."
        )


def _moved_references(bundle: ModelBundle, views: Views) -> list[Familiarity]:
    references = load_references(bundle.folder.path, bundle.facts.folds)
    if are_misplaced(references, views).mean() > 0.5:
        raise UserError(
            "In most of these recordings, the channels do not vary together as their places on the scalp imply. "
            "Check that they are EEG and that the labels are right."
        )
    return [reference.moved(views) for reference in references]


def _moved_norms(bundle: ModelBundle, data: Dataset) -> Norms | None:
    """Norms leave out those without an age, and the references do not. The two means would give a few of them away."""
    ages = ages_of(data)
    if 0 < ages.isna().sum() < FEWEST_PEOPLE:
        data = replace(data, covariates=data.covariates.assign(age=ages.fillna(ages.mean())))
    return Norms.of(data, earlier=bundle.norms())


def _learn(
    bundle: ModelBundle,
    controls: Controls,
    views: Views,
    home: Floats,
    healthy: int,
    guarantee: Guarantee,
    scratch: Path,
) -> tuple[Lab, GroupScores]:
    """All that rests on the controls' outputs."""
    data, spectra = controls.data, decibels(views, bundle.facts.signal)
    # A new person has no part in the filter that aligns them, so no control may have a part in theirs.
    gains = {row: correction(home, np.delete(spectra, place, 0)).tolist() for place, row in enumerate(data.subjects)}
    held_out = aligned(data, gains, scratch)
    name = data.target.classes[healthy]
    scores, distributions = {}, {}
    for model in bundle.facts.models:
        predictions, _ = bundle.predict(model, held_out, bundle.config.data.label_per)
        scores[model] = illness(predictions, healthy)
        if not np.isfinite(scores[model]).all():
            raise UserError(f"The model {model} gives no finite prediction for some controls. Check data.units.")
        if distribution := distribution_of(output_columns(predictions, data.target), name):
            distributions[model] = {name: distribution}
    lab = Lab(
        setups=controls.setups,
        gains=tuple(correction(home, spectra).round(2).tolist()),
        healthy=healthy,
        guarantee=guarantee,
        thresholds={model: guarantee.threshold(of_model) for model, of_model in scores.items()},
    )
    return lab, GroupScores(healthy=name, models=distributions)


def _warnings(bundle: ModelBundle, controls: Controls) -> tuple[str, ...]:
    warnings = []
    ages, trained = ages_of(controls.data).dropna(), bundle.origin.ages
    if trained is None:
        warnings.append("The study does not state its subjects' ages, so the controls' could not be compared.")
    elif ages.empty:
        warnings.append(
            f"The controls' ages were not given. The model knows those from {trained[0]:g} to {trained[1]:g}."
        )
    elif outside := int((~ages.between(*trained)).sum()):
        warnings.append(
            f"{outside} of the controls' ages lie outside the training range of {trained[0]:g} to {trained[1]:g}. "
            "An illness may look different at those ages, and the threshold holds only for people like the controls."
        )
    if not bundle.known.is_complete:
        warnings.append("The training recordings could not be looked for among the controls. Include none.")
    if same_ids := set(controls.signatures) & bundle.known.in_study():
        warnings.append(
            f"For {counted(len(same_ids), 'control')}, the id also occurs in the study, with other recordings. "
            "If they are the same people, the threshold is too low: calibrate without them."
        )
    return tuple(warnings)


def _write(
    bundle: ModelBundle,
    shareable: Shareable,
    controls: Controls,
    lab: Lab,
    summaries: _Summaries,
    key: str,
    out: Path,
) -> None:
    """The other labs of a calibrated source stay, so that one model can serve several.

    One of the same set-up goes: the difference between its means and the new ones would describe the added controls.
    """
    others = {number: earlier for number, earlier in enumerate(bundle.labs) if not lab.shares_setup(earlier)}
    labs, facts = (*others.values(), lab), shareable.facts
    by_lab = [_Summaries.stored(bundle, number) for number in others]
    sentences = [" ".join(lab_sentences(lab, facts.target, was_evaluated=False)) for lab in labs]
    if facts.external:
        sentences[-1] += f" {EARLIER_THRESHOLD}"
    card = model_card(facts, load_profile(bundle.folder.path), checked=True, calibrations=sentences)
    people = people_record(bundle, controls.signatures)
    with writing(out, CALIBRATING) as folder:
        shareable.write_models(folder)
        for number, of_lab in enumerate([*by_lab, summaries]):
            of_lab.save(lab_folder(folder, number), facts.folds)
        for record in records_in(StudyFolder(out)):
            record.save(note_folder(folder, record))
        write_json(folder / PEOPLE, people)
        write_text(folder / CARD, card)
        write_json(folder / EXPORT, shareable.content(key) | {"labs": describe(labs)})
