"""The conclusion as every reader gets it: in the terminal, the report, the model card, W&B and `conclusion.json`."""

from dataclasses import dataclass, field
from pathlib import Path

from eegdx.core.config.settings import describe, parse
from eegdx.core.findings import Tone
from eegdx.core.io.files import read_json, write_json
from eegdx.evaluation.grading.conclusion import FAVOURABLE, Conclusion, Grade
from eegdx.report.wording import grades

CONCLUSION = "conclusion.json"
_NO_GRADE = "There is no grade yet. The study's `fit` command gives one, and trains no finished model again."


@dataclass(frozen=True, kw_only=True)
class StatedConclusion:
    """What a study or an evaluation shows.

    Without a grade, `grade` and `model` are None, and the text says how to get one.
    """

    grade: Grade | None
    """`not_shown`, `confounded`, `doubtful`, `partial`, `supported`, `replicated` or `not_replicated`."""
    model: str | None
    """The model that the grade is about."""
    reason: str
    """Why it has that grade."""
    text: str
    """The whole conclusion: the grade, the reason, any remarks and the next step."""
    data: Conclusion | None = field(default=None, repr=False)
    """The findings that it was worded from."""

    def __str__(self) -> str:
        return self.text

    @property
    def tone(self) -> Tone:
        return "good" if self.grade in FAVOURABLE else "warning"

    @property
    def parts(self) -> tuple[str, str, str]:
        """The text's title, its body and its next step, for a page to set apart."""
        if self.data is None:
            return "", self.text, ""
        return grades.parts(self.data)

    def save(self, folder: Path) -> None:
        write_json(folder / CONCLUSION, describe(self))


def stated(conclusion: Conclusion | None, stored_verdict: str = "") -> StatedConclusion:
    """`stored_verdict` is what was said of results that have no grade."""
    if conclusion is None:
        text = f"{_NO_GRADE} The verdict until then: {stored_verdict}" if stored_verdict else _NO_GRADE
        return StatedConclusion(grade=None, model=None, reason=_NO_GRADE, text=text)
    return StatedConclusion(
        grade=conclusion.grade,
        model=conclusion.model,
        reason=grades.reason(conclusion),
        text=grades.text(conclusion),
        data=conclusion,
    )


def load_conclusion(folder: Path) -> StatedConclusion:
    return parse(StatedConclusion, read_json(folder / CONCLUSION))
