"""The report of an evaluation on another cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from eegdx.core.findings import Block, Section, Table, Text, Verdict
from eegdx.core.io.files import write_text
from eegdx.core.words import counted, listed
from eegdx.data.variables import variable_name
from eegdx.evaluation.inference.permutation import ALPHA
from eegdx.evaluation.metrics import metrics_for
from eegdx.evaluation.predictions import Predictions
from eegdx.report.conclusion import StudyEvidence
from eegdx.report.external import ExternalResult, score_records, side_by_side
from eegdx.report.facts import ModelFacts
from eegdx.report.headline import OWN_VERDICT, SIMULATED_LINE, aim, aligned, legend
from eegdx.report.page import Page, in_order, render, write_pseudonyms
from eegdx.report.sections.clinical import ClinicalUse
from eegdx.report.sections.cohort import Audited, audit_verdicts, cohort_sections, cohort_sentence, exclusion_lines
from eegdx.report.sections.differences import differences_section
from eegdx.report.sections.methods import methods_section
from eegdx.report.sections.performance import chance_block, performance_section
from eegdx.report.storage import save_sections
from eegdx.results.cohort import CohortProfile, Description
from eegdx.results.sharing import shared_scores

_SCOPE = (
    "Nothing was fitted, scaled or chosen on this cohort. Another recording of someone in the study cannot be "
    "recognised. The intervals are for new subjects who were recruited and recorded as this cohort was."
)


@dataclass(frozen=True, kw_only=True)
class Evaluated:
    """All that `evaluate` found. `profiles` are the study's and this cohort's; `statuses` has a row per label."""

    facts: ModelFacts
    simulated: bool
    labels: pd.Series
    recordings: pd.DataFrame
    left_out: Sequence[str]
    maybe_known: int
    may_overlap: bool
    notes: Sequence[Verdict]
    profiles: tuple[CohortProfile | None, CohortProfile]
    description: Description
    statuses: pd.DataFrame
    predictions: Mapping[str, Predictions]
    metrics: pd.DataFrame
    audited: Audited
    chance: pd.DataFrame
    confounds: Sequence[str]
    confound_section: Section | None
    clinical: ClinicalUse | None
    provenance: Mapping[str, str]
    versions: Mapping[str, str]

    @property
    def confound_tests(self) -> pd.DataFrame:
        tables = (
            block.data for block in self._confound_blocks if isinstance(block, Table) and block.name == "confounds"
        )
        return next(tables, pd.DataFrame(columns=["model", "confound", "p_value", "verdict"]))

    def result(self) -> ExternalResult:
        target, status, conclusion = self.facts.target, self.statuses.status, self._conclusion()
        shown = metrics_for("compare", target)
        if self.chance.empty:
            one = int(self.labels.iloc[0])
            shown = ("mae",) if target.is_regression else (f"recall_{target.classes[one]}",)
            shown = (("specificity", "sensitivity")[one],) if target.is_binary else shown
        return ExternalResult(
            subjects=len(self.labels),
            noun=self.audited.grouping.noun,
            people=self.audited.grouping.people(self.labels.index).nunique(),
            left_out=len(self.left_out),
            maybe_known=self.maybe_known,
            may_overlap=self.may_overlap,
            simulated=self.simulated,
            unfamiliar=None if (status == "unchecked").any() else int((status == "unfamiliar").sum()),
            scores=score_records(self._shared_scores),
            shown=shown,
            conclusion=conclusion.text,
            tone=conclusion.tone,
        )

    def scores(self) -> pd.DataFrame:
        internal = tuple(row for row in self.facts.scores if row["model"] in self.facts.models)
        return side_by_side(internal, [self.result()], self.facts.target)

    def sections(self, show_ids: bool) -> dict[str, Section]:
        target, left_out = self.facts.target, pd.DataFrame({"subject": self.left_out})
        own = cohort_sections(
            self._recordings, self.audited, self.labels, self.facts.signal, self.description, show_ids
        )
        cohort = own.pop("cohort")
        if len(left_out):
            caption = "The subjects who were left out. recordings.csv gives their ids here and in the study."
            cohort = replace(cohort, blocks=[*cohort.blocks, Table("left_out", caption, left_out, rows=100)])
        sections = {
            "cohort": cohort,
            "differences": differences_section(*self.profiles, [*self.notes, *self._familiarity()], target),
            **own,
            "performance": performance_section(
                self._shared_scores, self.predictions, self.labels, target, [], self.audited.grouping, _SCOPE
            ),
        }
        if not self.chance.empty:
            blocks = [*sections["performance"].blocks, chance_block(self.chance)]
            sections["performance"] = replace(sections["performance"], blocks=blocks)
        sections |= {"clinical": self.clinical.section(self.audited.grouping)} if self.clinical else {}
        return sections | ({"confounds": self.confound_section} if self.confound_section else {})

    def lines(self) -> list[str]:
        """For the terminal."""
        scores, labels = self.scores(), self.labels
        lines = [SIMULATED_LINE] * (self.facts.simulated or self.simulated)
        lines += [self.result().verdict(self.facts.scores, brief=True).text, ""]
        lines += [aligned([list(scores.columns), *scores.to_numpy().tolist()]), ""]
        lines.append(OWN_VERDICT + self.facts.verdict)
        lines += [f"{model}: {caveat}" for model, caveats in self.facts.models.items() for caveat in caveats]
        lines.append(cohort_sentence(labels, self.facts.target, self.audited.grouping))
        lines += exclusion_lines(self.recordings)
        blocks = [*self.notes, *self._familiarity(), *audit_verdicts(self._recordings, self.audited, labels)]
        blocks += [*self.untested(), *self._confound_blocks]
        return lines + [block.text for block in blocks if isinstance(block, Verdict)]

    def untested(self) -> list[Verdict]:
        if self.chance.empty:
            return [Verdict("Not tested: every subject has the same label.")]
        lacking = [variable_name(name) for name in self.facts.confounds if name not in self.confounds]
        text = "Not tested, since this cohort has no values for them: the study's confounds"
        return [Verdict(f"{text} {listed(lacking)}.")] if lacking else []

    @property
    def _shared_scores(self) -> pd.DataFrame:
        return shared_scores(self.metrics, self.labels, self.facts.target, self.audited.grouping)

    @property
    def _recordings(self) -> pd.DataFrame:
        """With blank names as missing, as a study's report gets them from its file."""
        names = self.recordings[["subject", "label", "duplicate_of"]].astype(object)
        return self.recordings.assign(**{str(key): column.mask(column == "") for key, column in names.items()})

    @property
    def _confound_blocks(self) -> Sequence[Block]:
        return self.confound_section.blocks if self.confound_section else ()

    def _conclusion(self) -> Verdict:
        facts = self.facts
        if self.chance.empty:
            text = "Everyone here has the same label, so this cannot show whether a model tells people apart."
            return Verdict(text, "warning" if (self._scores_of("accuracy").value < 0.5).any() else "neutral")
        flagged = list(self.audited.flagged.variable)
        doubted = any(isinstance(block, Verdict) and block.tone == "warning" for block in self._confound_blocks)
        tests = self.confound_tests
        evidence = StudyEvidence(
            facts.target, facts.models, self.confounds, flagged, self.chance, tests, self.simulated, doubted
        )
        verdict = evidence.conclusion()
        # A shift between labs can keep subjects in the right order, and still put them all on one side of the line.
        own = self._scores_of("r2" if facts.target.is_regression else "balanced_accuracy")
        if not (self.chance.q_value <= ALPHA).any() or not len(weak := own.model[~(own.low > own.chance)]):
            return verdict
        what = "values" if facts.target.is_regression else "classes"
        return Verdict(
            f"{verdict.text} The {what} predicted by {listed(weak)} are not shown to beat a guess.", "warning"
        )

    def _scores_of(self, metric: str) -> pd.DataFrame:
        return self.metrics[self.metrics.metric == metric]

    def _familiarity(self) -> list[Block]:
        if (self.statuses.status == "unchecked").any():
            return [Verdict(f"Whether the recordings are familiar was not checked. {self.statuses.reason[0]}")]
        reasons = self.statuses.reason[self.statuses.status == "unfamiliar"].value_counts()
        table = reasons.rename_axis("Reason").reset_index(name=f"{self.audited.grouping.noun.capitalize()}s")
        if table.empty:
            return [Text("No subject's recordings are unfamiliar.")]
        return [
            Table(
                "unfamiliar",
                f"Why {reasons.sum()} of {len(self.labels)} {self.audited.grouping.noun}s are unfamiliar.",
                table,
            )
        ]


def write_evaluation_report(found: Evaluated, folder: Path, secret: str, show_ids: bool) -> None:
    facts = found.facts
    simulated = facts.simulated or found.simulated
    sections = in_order(save_sections(found.sections(show_ids), folder / "report", simulated))
    pseudonyms = write_pseudonyms(found.recordings.subject.dropna(), secret, folder / "report")
    paragraph = (
        f"The models of the study “{facts.name}” scored this cohort as the mean of "
        f"{counted(len(facts.folds), 'fold')}, after the study's own cleaning. Nothing was fitted on it. Labels were "
        f"permuted against the fixed scores, which is exact for such a cohort.\nThe study itself: {facts.methods}"
    )
    methods = methods_section(paragraph, sections, found.description, found.provenance, found.versions, external=True)
    kind = "Evaluation, overlap not excluded" if found.may_overlap else "External validation"
    page = Page(
        title=f"{kind}: {aim(facts.target)}",
        name=facts.name,
        simulated=simulated,
        summary=cohort_sentence(found.labels, facts.target, found.audited.grouping),
        external=[found.result().verdict(facts.scores, brief=True)],
        side_by_side=found.scores(),
        caveats=facts.models,
        headline=[],
        legend=legend(facts.target),
        sections=[*sections, *save_sections({"methods": methods}, folder / "report", simulated)],
        conclusion=Verdict(OWN_VERDICT + facts.verdict),
        untested=found.untested(),
        pseudonyms=None if show_ids else pseudonyms,
    )
    write_text(folder / "report.html", render(page))
