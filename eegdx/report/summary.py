"""The page and the terminal's lines for any `Results`, be they a study's or an evaluation's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.findings import Finding, Section, Verdict
from eegdx.core.io.files import write_text
from eegdx.core.words import counted, listed
from eegdx.data.store import SignalInfo
from eegdx.data.variables import variable_name
from eegdx.report.external import INSIDE, ExternalResult, Records, score_records, side_by_side
from eegdx.report.headline import Headline, headline_rows, headline_text, legend
from eegdx.report.page import Page, in_order, render, write_pseudonyms
from eegdx.report.screen import GAP, Passage
from eegdx.report.sections.added_value import added_value_section, reference_rows
from eegdx.report.sections.chance import secondary_chance
from eegdx.report.sections.clinical import ClinicalUse
from eegdx.report.sections.cohort import cohort_sections, cohort_sentence
from eegdx.report.sections.confounds import untested_verdicts
from eegdx.report.sections.groups import held_out_blocks
from eegdx.report.sections.methods import methods_section
from eegdx.report.sections.performance import performance_section
from eegdx.report.stated import StatedConclusion
from eegdx.report.storage import StoredSection, save_sections
from eegdx.report.wording.grades import adjusted_verdict, worst_site_note
from eegdx.results.cohort import Description
from eegdx.results.tables import Curves, Results

_FURTHER_TESTS = "Further tests, which do not decide the grade:"
_DESCRIPTIVE = ("markers", "attribution", "subjects")


@dataclass(frozen=True, kw_only=True)
class Report:
    title: str
    name: str
    simulated: bool
    results: Results
    curves: Curves
    recordings: pd.DataFrame
    signal: SignalInfo
    description: Description | None
    study_scores: Records
    conclusion: StatedConclusion | None
    below_conclusion: Sequence[Verdict]
    external: Sequence[ExternalResult]
    untested: Sequence[Verdict]
    methods: str
    provenance: Mapping[str, str]
    versions: Mapping[str, str]
    show_ids: bool

    def sections(self) -> dict[str, Section]:
        """By the names of their folders."""
        results = self.results
        sections = cohort_sections(
            self.recordings, results.audit, results.labels, self.signal, self.description, self.show_ids
        )
        if results.metrics is None:
            return sections
        sections["performance"] = performance_section(results, self.curves, self.show_ids)
        if (added := results.table("added_value")) is not None:
            sections["added_value"] = added_value_section(added, results.target, results.models)
        if (figures := results.table("clinical_metrics")) is not None:
            sections["clinical"] = ClinicalUse(figures, results, self.curves).section()
        return sections

    def write(
        self, folder: Path, sections: Mapping[str, Section], secret: str, analyses: Iterable[StoredSection] = ()
    ) -> None:
        """`secret` decides the order of the pseudonyms."""
        results, parts = self.results, folder / "report"
        stored = in_order([*save_sections(sections, parts, self.simulated), *analyses])
        methods = methods_section(
            self.methods, stored, self.description, self.provenance, self.versions, results.is_external
        )
        stored += save_sections({"methods": methods}, parts, self.simulated)
        pseudonyms = write_pseudonyms([*self.recordings.subject.dropna(), *results.labels.index], secret, parts)
        headline = _headline(results, beside_external=bool(self.external) and not results.is_external)
        tests = _section_verdicts(results, [section for section in stored if section.topic == "confounds"])
        page = Page(
            title=self.title,
            name=self.name,
            simulated=self.simulated,
            summary=cohort_sentence(results.labels, results.target, results.grouping),
            external=self.below_conclusion,
            side_by_side=self._side_by_side() if self.external else None,
            caveats={row.model: row.caveats for row in headline},
            headline=headline,
            legend=legend(results.target),
            sections=stored,
            conclusion=self.conclusion,
            adjusted=adjusted_verdict(results.conclusion) if results.conclusion else None,
            confound_verdicts=[*self.untested, *sorted(tests, key=lambda verdict: verdict.tone != "warning")],
            pseudonyms=None if self.show_ids else pseudonyms,
        )
        write_text(folder / "report.html", render(page))

    def _side_by_side(self) -> pd.DataFrame:
        rows = side_by_side(self.study_scores, self.external, self.results.target).to_dict("records")
        for reference in _reference(self.results):
            scores = {estimate.metric: str(estimate) for estimate in reference.estimates}
            rows.append({"Model": reference.model, "Cohort": INSIDE, **scores})
        return pd.DataFrame(rows).fillna("–")


def external_verdicts(results: Results, external: Sequence[ExternalResult], primary: str | None) -> list[Verdict]:
    return [result.verdict(score_records(results.metrics), primary, brief=True) for result in external]


def metric_passages(results: Results, conclusion: StatedConclusion, external: Sequence[Verdict]) -> list[Passage]:
    """The conclusion, the evaluations and the table of metrics, whose brief form keeps every row with a caveat."""
    if results.metrics is None:
        return []
    opening = Passage([conclusion.text, *(verdict.text for verdict in external)])
    rows = _headline(results)
    secondary = [row for row in rows if row.model in results.models and row.model != conclusion.model]
    omitted = [row for row in secondary if not row.caveats]
    table = ["", headline_text(rows)]
    if conclusion.model is None or not omitted:
        return [opening, Passage(table), GAP]
    values = [row.estimates[0].value for row in omitted]
    span = " to ".join(dict.fromkeys(f"{pick(values):z.2f}" for pick in (min, max)))
    others = f"The report has {counted(len(omitted), 'more model')}, with {omitted[0].estimates[0].metric} {span}."
    kept = headline_text([row for row in rows if row not in omitted])
    return [opening, Passage(table, ["", kept, others]), GAP]


def finding_passage(results: Results, analyses: Sequence[StoredSection]) -> Passage:
    """The brief form leaves to the report the other models' tests against chance, and what describes the EEG."""
    limits = untested_verdicts(results)
    limits += [block for block in held_out_blocks(results, show_ids=True) if isinstance(block, Verdict)]
    verdicts = [*secondary_chance(results), *limits, *_section_verdicts(results, analyses)]
    if results.conclusion is None:
        return Passage([verdict.text for verdict in verdicts])
    for section in analyses:
        is_descriptive = section.topic in _DESCRIPTIVE
        limits += [v for v in _section_verdicts(results, [section]) if v.tone == "warning" or not is_descriptive]
    return further_tests(verdicts, limits)


def further_tests(verdicts: Sequence[Verdict], limits: Sequence[Verdict]) -> Passage:
    """`limits` are the verdicts that bear on the result. Briefly, those on confounds become a list of names."""
    if not verdicts:
        return Passage([])
    brief = [verdict.text for verdict in limits if verdict.finding is None or not verdict.finding.names]
    findings = [verdict.finding for verdict in limits if verdict.finding is not None]
    failed = [variable_name(name) for finding in findings if finding.standing == "failed" for name in finding.names]
    if failed:
        names = listed(dict.fromkeys(failed))
        brief.append(f"The report's further tests, which do not decide the grade, warn of {names}.")
    else:
        brief.append("The report has all further tests, which do not decide the grade.")
    return Passage(["", _FURTHER_TESTS, *(verdict.text for verdict in verdicts)], brief)


def _is_superseded(results: Results, names: Iterable[str]) -> bool:
    """Whether a test is about a sign of the set-up that the grade has cleared, which no such test could do."""
    return results.conclusion is not None and bool(set(names) & set(results.conclusion.cleared_signs))


def _section_verdicts(results: Results, sections: Iterable[StoredSection]) -> list[Verdict]:
    verdicts = []
    for section in sections:
        for verdict in section.verdicts:
            finding = _finding(verdict.get("finding"))
            if finding is None or not _is_superseded(results, finding.names):
                verdicts.append(Verdict(verdict["text"], verdict["tone"], finding))
    return verdicts


def _finding(stored: Mapping[str, Any] | None) -> Finding | None:
    if not stored:
        return None
    return Finding(test=stored["test"], standing=stored["standing"], names=tuple(stored.get("names", ())))


def _headline(results: Results, beside_external: bool = False) -> list[Headline]:
    """With `beside_external`, a model's notes stand in another cohort's row, so the study's site is marked as such."""
    if results.metrics is None:
        return []
    notes = dict(results.models)
    if results.conclusion and (note := worst_site_note(results.conclusion)):
        if beside_external:
            note = f"{INSIDE}, {note}"
        notes[results.conclusion.model] = [*notes[results.conclusion.model], note]
    return [*headline_rows(results.metrics, results.target, notes), *_reference(results)]


def _reference(results: Results) -> list[Headline]:
    """The row of age and sex alone, if there is one."""
    added = results.table("added_value")
    return [] if added is None else reference_rows(added, results.target)
