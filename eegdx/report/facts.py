"""All that is said about a study's models wherever they are used, and the model card that is made of it."""

import re
from dataclasses import dataclass
from typing import Any

from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.evaluation.clinical.thresholds import StudyThreshold
from eegdx.report.external import NOT_VALIDATED, ExternalResult, Records, side_by_side
from eegdx.report.page import template
from eegdx.results.cohort import CohortProfile

_MARKUP = re.compile(r"[\\`*<>|&#~$@]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|:(?=//)|(?<=www)\.", re.IGNORECASE)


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
    verdict: str
    scores: Records
    external: tuple[ExternalResult, ...]
    methods: str
    versions: dict[str, str]
    thresholds: tuple[StudyThreshold, ...] = ()
    """Only in an export. A study has them in `clinical_metrics.csv`."""

    def evaluations(self) -> tuple[ExternalResult, ...]:
        """Those of these models. One of the study's other models stays too if it ended in a warning."""
        results = [result.of_models(self.models) for result in self.external]
        return tuple(result for result in results if result.models or result.tone == "warning")

    def validation(self) -> list[str]:
        """Sentences on how the models have done on other cohorts, and on those that have met none."""
        results = self.evaluations()
        if not results:
            return [NOT_VALIDATED]
        untested = [name for name in self.models if not any(name in result.models for result in results)]
        never = [f"{name} has never been evaluated on another cohort." for name in untested]
        return [result.verdict(self.scores).text for result in results] + never


def model_card(facts: ModelFacts, profile: CohortProfile | None, checked: bool) -> str:
    """Markdown, in which users' text stays text. `checked` says whether the models come with references."""
    card = template("model_card.md", finalize=_as_text, keep_trailing_newline=True)
    scores = side_by_side(facts.scores, facts.external, facts.target)
    return card.render(facts=facts, profile=profile, checked=checked, scores=scores)


def _as_text(value: Any) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(str(value).split()))
