"""What is said of an evaluation on another cohort, beyond what is said of any results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from eegdx.core.findings import Block, Table, Text, Verdict
from eegdx.core.words import counted, listed
from eegdx.data.review.record import review_sentences
from eegdx.data.variables import variable_name
from eegdx.evaluation.grading.conclusion import Conclusion
from eegdx.evaluation.metrics.table import metrics_for
from eegdx.report.external import INSIDE, ExternalResult, Records, score_records, side_by_side
from eegdx.report.facts import ModelFacts
from eegdx.report.headline import SIMULATED_LINE, aim, aligned
from eegdx.report.screen import GAP, Passage, one_screen
from eegdx.report.sections.cohort import audit_passages, cohort_passage
from eegdx.report.sections.confounds import confound_section, confound_verdicts
from eegdx.report.sections.differences import differences_section
from eegdx.report.stated import StatedConclusion, stated
from eegdx.report.summary import Report, further_tests
from eegdx.report.wording.grades import at_home
from eegdx.results.cohort import CohortProfile, Description
from eegdx.results.confounds import ConfoundTests
from eegdx.results.tables import Curves, Results


@dataclass(frozen=True, kw_only=True)
class Evaluated:
    """All that `evaluate` found. `profiles` are the study's and this cohort's; `statuses` has a row per label."""

    facts: ModelFacts
    results: Results
    conclusions: Mapping[str, Conclusion]
    """Every model's. That of `results` leads."""
    curves: Curves
    confound_tests: ConfoundTests | None
    recordings: pd.DataFrame
    left_out: Sequence[str]
    maybe_known: int
    may_overlap: bool
    notes: Sequence[Verdict]
    profiles: tuple[CohortProfile | None, CohortProfile]
    description: Description
    statuses: pd.DataFrame
    unfamiliar: int | None
    provenance: Mapping[str, str]
    versions: Mapping[str, str]

    @property
    def conclusion(self) -> StatedConclusion:
        return stated(self.results.conclusion)

    def result(self) -> ExternalResult:
        results, status = self.results, self.statuses.status
        return ExternalResult(
            subjects=len(results.labels),
            noun=results.grouping.noun,
            people=results.grouping.people(results.labels.index).nunique(),
            left_out=len(self.left_out),
            maybe_known=self.maybe_known,
            may_overlap=self.may_overlap,
            simulated=results.simulated,
            unfamiliar=self.unfamiliar,
            other_setup=int((status == "other_setup").sum()),
            scores=score_records(results.metrics),
            shown=self._shown_metrics(),
            conclusions=dict(self.conclusions),
        )

    def lines(self, closing: Sequence[str] = ()) -> list[str]:
        """For the terminal. The `closing` lines share the screen."""
        results = self.results
        opening = [self.conclusion.text, *(verdict.text for verdict in self._below_conclusion())]
        brief_opening = [self.conclusion.text, *(verdict.text for verdict in self._below_conclusion(explained=False))]
        caveats = [SIMULATED_LINE] if self._simulated else []
        caveats += [f"{model}: {caveat}" for model in results.models for caveat in results.models[model]]
        notes = [block.text for block in [*self.notes, *self._familiarity()] if isinstance(block, Verdict)]
        tests = confound_verdicts(self.confound_tests) if self.confound_tests else []
        passages = [
            Passage(opening, brief_opening),
            self._table(),
            GAP,
            Passage(caveats),
            cohort_passage(results.labels, results.target, results.grouping, self.recordings),
            Passage(notes),
            *audit_passages(self._recordings, results.audit, results.labels),
            Passage([verdict.text for verdict in self._untested()]),
            further_tests(tests, limits=tests),
            Passage(["", *closing] if closing else [], closing),
        ]
        return one_screen(passages)

    def _table(self) -> Passage:
        """Its brief form has the graded model alone. A sentence above it gives the range of all models."""
        table = side_by_side(self._study_scores, [self.result()], self.results.target)
        heading, rows = list(table.columns), table.to_numpy().tolist()
        model = self.conclusion.model
        graded = [["study" if row[1] == INSIDE else "this cohort", *row[2:]] for row in rows if row[0] == model]
        brief = ["", aligned([[model, *heading[2:]], *graded])] if model and graded else None
        return Passage(["", aligned([heading, *rows])], brief)

    def write_report(self, folder: Path, secret: str, show_ids: bool) -> None:
        facts = self.facts
        kind = "Evaluation, overlap not excluded" if self.may_overlap else "External validation"
        methods = (
            f"The models of the study “{facts.name}” predicted this cohort with the mean of "
            f"{counted(len(facts.folds), 'fold')}, after the study's own cleaning. Nothing was fitted on it. Labels "
            "were permuted against the fixed predictions, which is exact for such a cohort."
        )
        methods = " ".join([methods, *review_sentences(self.recordings)]) + f"\nThe study itself: {facts.methods}"
        report = Report(
            title=f"{kind}: {aim(facts.target)}",
            name=facts.name,
            simulated=self._simulated,
            results=self.results,
            curves=self.curves,
            recordings=self._recordings,
            signal=facts.signal,
            description=self.description,
            study_scores=self._study_scores,
            conclusion=self.conclusion,
            below_conclusion=self._below_conclusion(),
            external=[self.result()],
            untested=self._untested(),
            methods=methods,
            provenance=self.provenance,
            versions=self.versions,
            show_ids=show_ids,
        )
        differences = differences_section(*self.profiles, [*self.notes, *self._familiarity()], facts.target)
        sections = {"differences": differences, **report.sections()}
        if self.left_out:
            caption = "The subjects who were left out. recordings.csv gives their ids here and in the study."
            table = Table("left_out", caption, pd.DataFrame({"subject": self.left_out}), rows=100)
            sections["cohort"] = replace(sections["cohort"], blocks=[*sections["cohort"].blocks, table])
        if self.confound_tests:
            sections["confounds"] = confound_section(self.confound_tests)
        report.write(folder, sections, secret)

    def _below_conclusion(self, explained: bool = True) -> list[Verdict]:
        """This cohort, and the study's own."""
        facts = self.facts
        cohort = self.result().verdict(
            self._study_scores, facts.primary_model, brief=True, graded=False, explained=explained
        )
        home = at_home(facts.conclusion) if facts.conclusion else facts.stated().text
        return [cohort, Verdict(f"The study in its own cohort: {home}")]

    @property
    def _simulated(self) -> bool:
        return self.facts.simulated or self.results.simulated

    @property
    def _study_scores(self) -> Records:
        return tuple(row for row in self.facts.scores if row["model"] in self.results.models)

    @property
    def _recordings(self) -> pd.DataFrame:
        """With blank names as missing, as a study's report gets them from its file."""
        names = self.recordings[["subject", "label", "duplicate_of"]].astype(object)
        return self.recordings.assign(**{str(key): column.mask(column == "") for key, column in names.items()})

    def _shown_metrics(self) -> tuple[str, ...]:
        target = self.results.target
        if len(self.results.chance):
            return metrics_for("compare", target)
        if target.is_regression:
            return ("mae",)
        only_class = int(self.results.labels.iloc[0])
        if target.is_binary:
            return ("sensitivity" if only_class else "specificity",)
        return (f"recall_{target.classes[only_class]}",)

    def _untested(self) -> list[Verdict]:
        if self.results.chance.empty:
            return [Verdict("Not tested: every subject has the same label.")]
        lacking = [variable_name(name) for name in self.facts.confounds if name not in self.results.confounds]
        text = "Not tested, since this cohort has no values for them: the study's confounds"
        return [Verdict(f"{text} {listed(lacking)}.")] if lacking else []

    def _familiarity(self) -> list[Block]:
        unchecked = self.statuses.reason[self.statuses.status == "unchecked"]
        if len(unchecked):
            return [Verdict(f"Whether the recordings are familiar was not checked. {unchecked.iloc[0]}")]
        reasons = self.statuses.reason[self.statuses.status != "ok"].value_counts()
        if reasons.empty:
            return [Text("No subject's recordings are unfamiliar.")]
        noun = self.results.grouping.noun
        table = reasons.rename_axis("Reason").reset_index(name=f"{noun.capitalize()}s")
        return [
            Table(
                "unfamiliar",
                f"Why {reasons.sum()} of {len(self.statuses)} {noun}s would get no prediction from `predict`.",
                table,
            )
        ]
