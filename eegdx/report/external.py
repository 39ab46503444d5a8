"""What an evaluation on another cohort found, in the words and the table that stand beside the study's own metrics."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from eegdx.core.findings import Tone, Verdict
from eegdx.core.words import counted, listed
from eegdx.data.target import Target
from eegdx.evaluation.grading.conclusion import FAVOURABLE, Conclusion
from eegdx.evaluation.metrics.table import metric_name, metric_title, metrics_for
from eegdx.report.headline import estimate
from eegdx.report.wording.grades import TITLES, briefly

NOT_VALIDATED = (
    "These models have never been evaluated on another cohort, so nothing is known of how they do elsewhere."
)
INSIDE = "inside the study"
_NO_GRADE = "That evaluation has no grade yet, and `evaluate` gives one."
_MAY_OVERLAP = (
    "The model cannot recognise all the people who trained it, so this is not shown to be an independent test. If any "
    "of them are in this cohort, these metrics and their verdict are optimistic."
)
Records = tuple[dict[str, Any], ...]
"""Subject-level rows of `metrics.csv`."""


@dataclass(frozen=True, kw_only=True)
class ExternalResult:
    """It names neither the cohort nor any subject. `unfamiliar` is None if the study has no reference."""

    subjects: int
    noun: str = "subject"
    """What `subjects` and `unfamiliar` count."""
    people: int
    left_out: int
    """The subjects whose signals are also in the study."""
    maybe_known: int
    """The subjects whose id or group the study has too."""
    may_overlap: bool = False
    """Whether the training recordings could not be looked for, as with an export. It is then never called external."""
    simulated: bool
    unfamiliar: int | None
    other_setup: int = 0
    scores: Records
    shown: tuple[str, ...]
    """The metrics that its sentence gives."""
    conclusions: dict[str, Conclusion] = field(default_factory=dict)
    """Every model's, so that none is missing if another becomes the primary one."""
    stored_verdict: str = ""
    """What was said of all its models together, if it has no grades."""
    has_stored_warning: bool = False

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(row["model"] for row in self.scores))

    @property
    def size(self) -> str:
        rows = f"{self.subjects} {self.noun}s"
        return rows if self.noun == "subject" else f"{rows} of {self.people} subjects"

    @property
    def label(self) -> str:
        return f"overlap not excluded, {self.size}" if self.may_overlap else f"external, {self.size}"

    def is_negative(self, model: str) -> bool:
        conclusion = self.conclusions.get(model)
        return self.has_stored_warning if conclusion is None else conclusion.grade not in FAVOURABLE

    def of_models(self, models: Collection[str], keep_negative: bool = False) -> Self:
        """With `keep_negative`, the unfavourable grades of the other models stay."""
        scores = tuple(row for row in self.scores if row["model"] in models)
        conclusions = {
            model: conclusion
            for model, conclusion in self.conclusions.items()
            if model in models or (keep_negative and self.is_negative(model))
        }
        return replace(self, scores=scores, conclusions=conclusions)

    def verdict(
        self, internal: Records, primary: str | None, brief: bool = False, graded: bool = True, explained: bool = True
    ) -> Verdict:
        """`brief` is for where the table of metrics follows, and `graded` is off where the grade stands above.

        Without `explained`, unfamiliar recordings are counted, and what follows from that is not said.
        """
        if self.may_overlap:
            kind = "a simulated" if self.simulated else "a"
        else:
            kind = "a simulated external" if self.simulated else "an external"
        scores = self._range if brief and len(self.models) > 1 else self._each_model
        figures = scores(_by_key(internal)) or "only other models of the study were evaluated"
        sentences = [f"On {kind} cohort of {self.size}, {figures}."]
        if self.may_overlap:
            sentences.append(_MAY_OVERLAP)
        if graded:
            sentences += self._grades(primary)
        if self.left_out:
            sentences.append(
                f"This leaves out {counted(self.left_out, 'subject')} whose signals are also in the study, so this "
                "cohort may come from the study's own source."
            )
        if self.maybe_known:
            known = counted(self.maybe_known, "subject")
            sentences.append(f"Overlap with the study is possible for {known}, whose id or group also occurs in it.")
        sentences += self._on_familiarity(explained)
        return Verdict(" ".join(sentences), self._tone(primary) if graded else "neutral")

    def _on_familiarity(self, explained: bool) -> list[str]:
        sentences = []
        if self.unfamiliar:
            share = self.unfamiliar / self.subjects
            sentences.append(f"{self.unfamiliar} of the {self.subjects} ({share:.0%}) are unfamiliar.")
            if explained:
                sentences.append(
                    "Their recordings are unlike the training recordings. They count here, though `predict` would "
                    "withhold their predictions."
                )
        elif self.unfamiliar is not None:
            sentences.append("None of the recordings is unfamiliar.")
        if self.other_setup:
            sentences.append(f"For {self.other_setup} of them, the recording set-up was new to the model.")
            if explained:
                sentences.append(
                    "`predict` gives no prediction for such recordings unless the model has been calibrated for that "
                    "set-up."
                )
        return sentences

    def _grades(self, primary: str | None) -> list[str]:
        if not self.conclusions:
            stored = f"Its verdict on all the models that were evaluated together: {self.stored_verdict}"
            return [_NO_GRADE, stored] if self.stored_verdict else [_NO_GRADE]
        sentences = [briefly(self.conclusions[primary])] if primary in self.conclusions else []
        if primary not in self.models:
            sentences += [
                f"For the secondary model {model}, the grade there is “{TITLES[conclusion.grade].lower()}”."
                for model, conclusion in self.conclusions.items()
                if model != primary
            ]
        return sentences

    def _tone(self, primary: str | None) -> Tone:
        if primary in self.models and primary in self.conclusions:
            return "warning" if self.is_negative(primary) else "good"
        return "warning" if self.has_stored_warning or any(map(self.is_negative, self.conclusions)) else "neutral"

    def _each_model(self, study: dict[tuple[str, str], pd.Series]) -> str:
        external, parts = _by_key(self.scores), []
        for model in self.models:
            figures = [
                f"{metric_name(metric)} {estimate(external[model, metric])}"
                + (f" ({study[model, metric]['value']:.2f} inside the study)" if (model, metric) in study else "")
                for metric in self.shown
            ]
            parts.append(f"{model} has {listed(figures)}")
        return "; ".join(parts)

    def _range(self, study: dict[tuple[str, str], pd.Series]) -> str:
        def span(scores: dict[tuple[str, str], pd.Series]) -> str:
            values = [scores[key]["value"] for model in self.models if (key := (model, self.shown[0])) in scores]
            return " to ".join(dict.fromkeys(f"{pick(values):.2f}" for pick in (min, max))) if values else ""

        inside = f" ({span(study)} inside the study)" if span(study) else ""
        return f"the {len(self.models)} models have {metric_name(self.shown[0])} {span(_by_key(self.scores))}{inside}"


def score_records(metrics: pd.DataFrame | None) -> Records:
    if metrics is None:
        return ()
    rows = metrics.loc[metrics.level == "subject", ["model", "metric", "value", "low", "high", "chance"]]
    return tuple({str(name): value for name, value in row.items()} for row in rows.to_dict("records"))


def side_by_side(internal: Records, results: Sequence[ExternalResult], target: Target) -> pd.DataFrame:
    """As text: for each model, a row for each external cohort and then one for the study."""
    metrics = metrics_for("summary", target)
    if target.is_binary:
        metrics += ("sensitivity", "specificity")
    cohorts = [(result.label, _by_key(result.scores)) for result in results]
    cohorts.append((INSIDE, _by_key(internal)))
    models = dict.fromkeys(model for _, scores in reversed(cohorts) for model, _ in scores)
    rows = [
        [model, cohort, *(str(estimate(scores[model, metric])) for metric in metrics)]
        for model in models
        for cohort, scores in cohorts
        if (model, metrics[0]) in scores
    ]
    return pd.DataFrame(rows, columns=["Model", "Cohort", *map(metric_title, metrics)])


def _by_key(scores: Records) -> dict[tuple[str, str], pd.Series]:
    return {(row["model"], row["metric"]): pd.Series(row) for row in scores}
