"""The page and the terminal's lines for any `Results`, be they a study's or an evaluation's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from eegdx.core.findings import Section, Verdict
from eegdx.core.io.files import write_text
from eegdx.data.store import SignalInfo
from eegdx.report.conclusion import conclusion, untested_verdicts
from eegdx.report.external import INSIDE, ExternalResult, Records, score_records, side_by_side
from eegdx.report.headline import OWN_VERDICT, Headline, headline_rows, headline_text, legend
from eegdx.report.page import Page, in_order, render, write_pseudonyms
from eegdx.report.sections.added_value import added_value_section, reference_rows
from eegdx.report.sections.chance import chance_verdict
from eegdx.report.sections.clinical import ClinicalUse
from eegdx.report.sections.cohort import cohort_sections, cohort_sentence
from eegdx.report.sections.groups import held_out_blocks
from eegdx.report.sections.methods import methods_section
from eegdx.report.sections.performance import performance_section
from eegdx.report.storage import StoredSection, save_sections
from eegdx.results.cohort import Description
from eegdx.results.tables import Curves, Results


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
    study_verdict: Verdict | None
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
        headline, verdict = _headline(results), self.study_verdict
        if verdict and self.external:
            verdict = replace(verdict, text=OWN_VERDICT + verdict.text)
        page = Page(
            title=self.title,
            name=self.name,
            simulated=self.simulated,
            summary=cohort_sentence(results.labels, results.target, results.grouping),
            external=[result.verdict(self.study_scores, brief=True) for result in self.external],
            side_by_side=self._side_by_side() if self.external else None,
            caveats={row.model: row.caveats for row in headline},
            headline=headline,
            legend=legend(results.target),
            sections=stored,
            conclusion=verdict,
            untested=self.untested,
            pseudonyms=None if self.show_ids else pseudonyms,
        )
        write_text(folder / "report.html", render(page))

    def _side_by_side(self) -> pd.DataFrame:
        rows = side_by_side(self.study_scores, self.external, self.results.target).to_dict("records")
        for reference in _reference(self.results):
            scores = {estimate.metric: str(estimate) for estimate in reference.estimates}
            rows.append({"Model": reference.model, "Cohort": INSIDE, **scores})
        return pd.DataFrame(rows).fillna("–")


def score_lines(results: Results, external: Sequence[ExternalResult]) -> list[str]:
    """The conclusions and the table of scores."""
    if results.metrics is None:
        return []
    lines = [result.verdict(score_records(results.metrics)).text for result in external]
    verdict = conclusion(results).text
    lines.append(OWN_VERDICT + verdict if external else verdict)
    return [*lines, "", headline_text(_headline(results)), ""]


def finding_lines(results: Results, analyses: Iterable[StoredSection]) -> list[str]:
    verdicts = [chance_verdict(results.chance)] if len(results.chance) else []
    verdicts += untested_verdicts(results)
    verdicts += [block for block in held_out_blocks(results, show_ids=True) if isinstance(block, Verdict)]
    lines = [verdict.text for verdict in verdicts]
    return lines + [verdict["text"] for section in analyses for verdict in section.verdicts]


def _headline(results: Results) -> list[Headline]:
    if results.metrics is None:
        return []
    return [*headline_rows(results.metrics, results.target, results.models), *_reference(results)]


def _reference(results: Results) -> list[Headline]:
    """The row of age and sex alone, if there is one."""
    added = results.table("added_value")
    return [] if added is None else reference_rows(added, results.target)
