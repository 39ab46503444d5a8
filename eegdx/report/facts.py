"""All that is said about a study's models wherever they are used, and the model card that is made of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from eegdx.core.words import listed
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.evaluation.clinical.thresholds import StudyThreshold
from eegdx.evaluation.grading.conclusion import Conclusion, Primary
from eegdx.report.external import NOT_VALIDATED, ExternalResult, Records, side_by_side
from eegdx.report.page import template
from eegdx.report.stated import StatedConclusion, stated
from eegdx.results.cohort import CohortProfile

_MARKUP = re.compile(r"[\\`*>|&#~$@]|<(?! \d)|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|:(?=//)|(?<=www)\.", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class ModelFacts:
    """It holds no id, path or single subject's value. `models` gives each model's caveats."""

    name: str
    simulated: bool
    target: Target
    signal: SignalInfo
    models: dict[str, tuple[str, ...]]
    folds: tuple[int, ...]
    confounds: tuple[str, ...]
    cohort: str
    primary: Primary | None = None
    """The study's, which need not be among `models`."""
    conclusion: Conclusion | None = None
    """The study's, with all its evaluations."""
    stored_verdict: str = ""
    """What was said of a study that has no grade."""
    scores: Records
    external: tuple[ExternalResult, ...]
    methods: str
    versions: dict[str, str]
    thresholds: tuple[StudyThreshold, ...] = ()
    """Only in an export. A study has them in `clinical_metrics.csv`."""

    @property
    def primary_model(self) -> str | None:
        return self.primary.model if self.primary else None

    def stated(self) -> StatedConclusion:
        """The study's conclusion. If its model is not among these, the text says so before anything else."""
        conclusion = stated(self.conclusion, self.stored_verdict)
        if conclusion.model is None or conclusion.model in self.models:
            return conclusion
        whose = f"The conclusion of the study is about {conclusion.model}, and not about {listed(self.models, 'or')}:"
        return replace(conclusion, text=f"{whose} {conclusion.text}")

    def evaluations(self) -> tuple[ExternalResult, ...]:
        """Those of these models. One of the study's other models stays too if it ended in a warning."""
        results = [result.of_models(self.models, keep_negative=True) for result in self.external]
        return tuple(result for result in results if result.models or result.conclusions or result.has_stored_warning)

    def validation(self) -> list[str]:
        """Sentences on how the models have done on other cohorts, and on those that have met none."""
        results = self.evaluations()
        if not results:
            return [NOT_VALIDATED]
        untested = [name for name in self.models if not any(name in result.models for result in results)]
        never = [f"{name} has never been evaluated on another cohort." for name in untested]
        return [result.verdict(self.scores, self.primary_model).text for result in results] + never


def model_card(
    facts: ModelFacts, profile: CohortProfile | None, checked: bool, calibrations: Sequence[str] = ()
) -> str:
    """Markdown, in which users' text stays text. `checked` says whether the models come with references."""
    card = template("model_card.md", finalize=_as_text, keep_trailing_newline=True)
    scores = side_by_side(facts.scores, facts.external, facts.target)
    return card.render(facts=facts, profile=profile, checked=checked, scores=scores, calibrations=calibrations)


def _as_text(value: Any) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(str(value).split()))
