"""Have a language model draft a text, check the draft, and use the template if it fails."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from eegdx.analyses.narration.checker import review
from eegdx.analyses.narration.grammar import template
from eegdx.analyses.narration.prompts import Prompt, Request, ablation_request, guided_request
from eegdx.analyses.narration.record import Evidence
from eegdx.core.config.components import is_allowed
from eegdx.core.config.settings import Pluggable, describe
from eegdx.core.config.trust import limits_on
from eegdx.core.errors import UserError, require
from eegdx.core.io.files import digest, read_json, write_json
from eegdx.core.progress import log

FAILURES_BEFORE_GIVING_UP = 3


class NoReplyError(Exception):
    """The language model gave nothing to check. The message may be stored, so it holds no address and no reply."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        """The server's own words, for the terminal alone."""


class CutOffError(NoReplyError):
    """The reply hit the length limit. The server still works, so this does not count towards giving up on it."""


@dataclass(frozen=True, kw_only=True)
class Narrator(Pluggable, ABC):
    """A frozen language model. If `constrained`, it chooses the wording and cannot choose the facts."""

    constrained: bool = True
    """Whether the model only chooses among wordings, and so cannot change a fact.

    A local model may then pick only the tokens of those wordings, and does no reasoning first. A server gets a JSON
    schema. Set false for free writing, or for a server that refuses schemas.
    """
    temperature: float | None = 0.6
    """The temperature of the sampling. For a server, null leaves it out, as some reasoning models require."""
    max_tokens: int | None = 2048
    """The longest free or served answer, including its reasoning.

    An answer whose reasoning never ends is rejected. For a server, null leaves it out.
    """
    seed: int = 0
    """The seed of the sampling."""

    def __post_init__(self) -> None:
        for name, least in (("temperature", 0), ("max_tokens", 1)):
            value = getattr(self, name)
            require(f"The narrator's {name}", value, value is None or value >= least, f"{least} or more")

    @property
    @abstractmethod
    def origin(self) -> str:
        """The address that gets the evidence, or the files that get loaded."""

    @abstractmethod
    def write(self, request: Request, trainer: Mapping[str, Any] | None = None) -> str:
        """The answer without its reasoning, or `NoReplyError`. The study's `trainer` section names the device."""

    def check(self) -> None:
        """Raise `UserError` if it cannot work."""

    def check_trusted(self) -> None:
        """Refuse an `origin` that a stored config names, unless the user has allowed it."""
        if any(self.origin not in allowed for allowed in limits_on(self.origin)):
            raise UserError(
                f"The study names the language model {self.origin}, which would get its subjects' evidence. If you "
                f"trust that, add --allow {self.origin}. For template texts, set the analysis's narrator to null."
            )

    def consented(self) -> Self | None:
        """This narrator if the user has allowed its `origin`, and else None. A stored study may come from anyone."""
        return self if is_allowed(self.origin) else None


@dataclass(frozen=True)
class Narration:
    """`draft` is None if no language model answered. `problems` says why its draft was not used."""

    text: str
    source: Literal["llm", "template"]
    draft: str | None = None
    problems: tuple[str, ...] = ()


class Writer:
    """Writes the texts of one run. Drafts are kept in `folder`, if given, so that a rerun asks only for what is new."""

    def __init__(
        self, narrator: Narrator | None, folder: Path | None = None, trainer: Mapping[str, Any] | None = None
    ) -> None:
        self.trainer = trainer
        self.narrator = narrator
        self.folder = folder
        self.failures = 0

    def narrate(self, evidence: Evidence, prompt: Prompt | None = None) -> Narration:
        """`prompt` names an arm of the prompt ablation. Without it, the narrator writes as it is set up to."""
        if self.narrator is None:
            return Narration(template(evidence), "template")
        request = ablation_request(evidence, prompt) if prompt else guided_request(evidence, self.narrator.constrained)
        try:
            draft = self._draft(self.narrator, request)
        except NoReplyError as error:
            return Narration(template(evidence), "template", None, (f"no reply: {error}",))
        if problems := review(draft, evidence).problems:
            return Narration(template(evidence), "template", draft, tuple(problems))
        return Narration(draft, "llm", draft)

    def _draft(self, narrator: Narrator, request: Request) -> str:
        settings = describe(replace(narrator, constrained=bool(request.claims)), results_only=True)
        path = self.folder and self.folder / f"{digest([settings, request.prompt])}.json"
        if path and path.exists():
            return str(read_json(path))
        if self.failures >= FAILURES_BEFORE_GIVING_UP:
            raise NoReplyError(f"not asked after {FAILURES_BEFORE_GIVING_UP} failures in a row")
        try:
            draft = narrator.write(request, self.trainer).strip()
        except NoReplyError as error:
            self.failures = 0 if isinstance(error, CutOffError) else self.failures + 1
            said = f" The server said: {error.reason}" if error.reason else ""
            log.warning("The language model gave no reply (%s), so the template is used.%s", error, said)
            raise
        self.failures = 0
        if path and draft:
            write_json(path, draft)
        return draft


def without_reasoning(reply: str) -> str:
    """The answer after a reasoning model's <think> block. It is empty if that block was never closed."""
    answer = reply.rpartition("</think>")[2]
    return "" if "<think>" in answer else answer
