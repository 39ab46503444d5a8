"""`predict --report`: compare each person with the healthy, and write their page and their deviations."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.io.commit import committing
from eegdx.core.io.csv import read_csv, write_csv
from eegdx.core.io.files import digest, locked, write_text
from eegdx.core.io.ledger import is_intact
from eegdx.core.progress import log, progress
from eegdx.report.individual.person import PersonPages
from eegdx.results.person import QUANTILES, Deviations, Group, Healthy, Person, Spectra, Standing
from eegdx.screening.deviations import Comparison, compared
from eegdx.screening.measures import Measures
from eegdx.screening.norms import ERROR_RATE, Norms, ages_of
from eegdx.screening.standing import ScoreDistribution
from eegdx.study.deploy.admission import Admitted
from eegdx.study.deploy.bundle import ModelBundle
from eegdx.study.deploy.destinations import DEVIATIONS
from eegdx.study.deploy.labs import HOME
from eegdx.study.deploy.newcomers import Newcomers
from eegdx.study.deploy.rescoring import movers
from eegdx.study.deploy.variants import Variants
from eegdx.study.steps.norms import GroupScores, compared_scores

Row = Mapping[Any, Any]
_COLUMNS = ["subject", "feature", "z", "flagged", "value", "expected", "low", "high", "status", "page"]
_LONGEST_NAME = 60


@dataclass(frozen=True)
class People:
    """The people of one call. `table` is `predict`'s, in which each model has the rows of `newcomers.inputs`.

    A recording is compared as it was cleaned, with the norms of its own lab. Only the models get the aligned one.
    """

    admitted: Admitted
    newcomers: Newcomers
    stretches: Variants
    table: pd.DataFrame
    scratch: Path

    def write(self, folder: Path) -> list[str]:
        """Returns the name of each input's page. The pages and deviations of other people in the folder stay."""
        if None in self._norms.values():
            log.warning(
                "This model holds no norms, so nobody is compared with healthy people. A study with five or more "
                "controls stores them when its `fit` command runs, and `calibrate` adds those of another lab."
            )
        pages = PersonPages(self._bundle.facts, self._model)
        names = [_page_name(row) for row in self._by_model[self._model]]
        tables = []
        with locked(folder), committing(folder, [*names, DEVIATIONS]) as staging:
            for name, person in zip(names, progress(self._people(), "Pages", len(names)), strict=True):
                write_text(staging / name, pages.html(person))
                if person.deviations:
                    tables.append(_deviation_rows(person, person.deviations, name))
            write_csv(staging / DEVIATIONS, _joined([_earlier_rows(folder, names), *tables]))
        return names

    @property
    def _bundle(self) -> ModelBundle:
        return self.admitted.bundle

    @cached_property
    def _model(self) -> str:
        facts = self._bundle.facts
        if facts.primary and facts.primary.model in facts.models:
            return facts.primary.model
        return list(facts.models)[-1]

    @cached_property
    def _by_model(self) -> dict[str, list[Row]]:
        return {str(model): list(rows.to_dict("records")) for model, rows in self.table.groupby("model", sort=False)}

    @cached_property
    def _norms(self) -> dict[int, Norms | None]:
        return {lab: self._bundle.norms(lab) for lab in self.admitted.labs.unique()}

    @cached_property
    def _scores(self) -> dict[int, GroupScores]:
        return {lab: self._bundle.group_scores(lab) for lab in {HOME, *self.admitted.labs}}

    @cached_property
    def _measures(self) -> Measures:
        return Measures(self._bundle.facts.signal)

    @cached_property
    def _ages(self) -> pd.Series:
        return ages_of(self.newcomers.data)

    @cached_property
    def _comparisons(self) -> dict[str, Comparison]:
        labs, stretches = self.admitted.labs, self.stretches
        comparisons: dict[str, Comparison] = {}
        noise = stretches.variances_of_mean(self._measures.of(stretches.data)) if len(stretches.data) else {}
        for lab, norms in self._norms.items():
            if norms:
                comparisons |= compared(norms, self.newcomers.data.select(labs.index[labs == lab]), noise)
        return comparisons

    def _people(self) -> Iterator[Person]:
        subjects, rows = self.newcomers.inputs.index, self._by_model[self._model]
        scored = pd.DataFrame(rows, subjects).dropna(subset="score")
        comparable = {subject: self._comparisons[subject] for subject in scored.index if subject in self._comparisons}
        moved = movers(self._bundle, self._model, self.admitted.data, comparable, scored.predicted, self.scratch)
        for place, (subject, row) in enumerate(zip(subjects, rows, strict=True)):
            others = [of_model[place] for model, of_model in self._by_model.items() if model != self._model]
            person = Person(name=_shown_name(row), row=row, other_rows=others, movers=moved.get(subject, {}))
            if subject in self.newcomers.cleaned:
                person = self._with_recordings(person, subject)
            if subject in scored.index:
                person = replace(person, deviations=self._deviations(subject), standing=self._standing(subject, row))
            yield person

    def _with_recordings(self, person: Person, subject: str) -> Person:
        cleaned, lab = self.newcomers.cleaned[subject], self.admitted.labs[subject]
        known, signatures = self._bundle.known, [part.signature for part in cleaned]
        recordings = [
            {**part.quality, "condition": part.recording.condition, "n_epochs": part.recording.n_epochs}
            for part in cleaned
        ]
        return replace(
            person,
            age=self._ages[subject],
            recordings=recordings,
            is_known=bool(known.matching(signatures) or known.earlier.among({subject: signatures})),
            calibration="" if lab == HOME else self._calibrations[lab],
            healthy=self._healthy(lab),
            spectra=self._spectra(subject),
        )

    @cached_property
    def _calibrations(self) -> list[str]:
        return self._bundle.calibration_notes()

    def _healthy(self, lab: int) -> Healthy | None:
        norms = self._norms[lab]
        if not norms:
            return None
        name = self._scores[HOME].healthy if lab == HOME else None
        return Healthy(people=norms.people, class_name=name, age_mean=norms.age_mean, age_spread=norms.age_spread)

    def _spectra(self, subject: str) -> Spectra:
        measures, healthy = self._measures, None
        if comparison := self._comparisons.get(subject):
            values = comparison.values
            low, high = comparison.expectation.range()
            healthy = (measures.parts(low).spectrum, measures.parts(high).spectrum)
        else:
            [values] = measures.of(self.newcomers.data.select([subject]))
        return Spectra(frequencies=measures.frequencies, person=measures.parts(values).spectrum, healthy=healthy)

    def _deviations(self, subject: str) -> Deviations | None:
        comparison = self._comparisons.get(subject)
        if comparison is None:
            return None
        return Deviations(
            table=comparison.table(),
            limit=comparison.limit,
            error_rate=ERROR_RATE,
            maps=comparison.z.maps,
            is_age_adjusted=comparison.is_age_adjusted,
        )

    def _standing(self, subject: str, row: Row) -> Standing | None:
        lab, home = self.admitted.labs[subject], self._scores[HOME]
        groups = [_group(scores, name, name == home.healthy) for name, scores in home.models[self._model].items()]
        if lab != HOME:
            groups += [_group(scores, None, True) for scores in self._scores[lab].models[self._model].values()]
        [score] = compared_scores(pd.DataFrame([row]), self._scores[lab].healthy)
        return Standing(score=score, groups=groups) if groups else None


def _group(scores: ScoreDistribution, class_name: str | None, is_healthy: bool) -> Group:
    return Group(
        class_name=class_name,
        is_healthy=is_healthy,
        people=scores.people,
        quantiles=scores.quantiles(QUANTILES),
        is_probability=scores.is_probability,
    )


def _subject(row: Row) -> str:
    return str(row.get("subject") or row["path"])


def _shown_name(row: Row) -> str:
    """A file that was given alone is known by its name, without its folders."""
    if _subject(row) == row["path"]:
        return Path(row["path"]).name
    return str(row.get("observation") or _subject(row))


def _page_name(row: Row) -> str:
    """Only letters and digits of the id reach the name. The digest keeps apart ids that differ in anything else."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", _shown_name(row))[:_LONGEST_NAME].strip("-")
    key = digest([_subject(row), row.get("observation"), str(Path(row["path"]).absolute())])
    return f"{readable or 'person'}-{key[:10]}.html"


def _deviation_rows(person: Person, deviations: Deviations, page: str) -> pd.DataFrame:
    table = deviations.table.assign(subject=_subject(person.row), status=person.row["status"], page=page)[_COLUMNS]
    return table.assign(observation=person.row["observation"]) if "observation" in person.row else table


def _earlier_rows(folder: Path, replaced_pages: Sequence[str]) -> pd.DataFrame:
    if not is_intact(folder / DEVIATIONS):
        return pd.DataFrame()
    table = read_csv(folder / DEVIATIONS)
    return table[~table.page.isin(replaced_pages)]


def _joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    filled = [table for table in tables if len(table)]
    return pd.concat(filled) if filled else pd.DataFrame(columns=_COLUMNS)
