"""A language model behind an OpenAI-compatible address, such as the user's own vLLM, Ollama or llama.cpp."""

import json
import os
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import tenacity

from eegdx.analyses.narration.grammar import assemble
from eegdx.analyses.narration.narrator import CutOffError, Narrator, NoReplyError, without_reasoning
from eegdx.analyses.narration.prompts import Request
from eegdx.core.config.settings import EXECUTION
from eegdx.core.errors import UserError, require
from eegdx.core.progress import log

API_KEY = "EEGDX_LLM_API_KEY"
MAX_REPLY_BYTES = 1_000_000
ATTEMPTS, FIRST_PAUSE, MAX_WAIT = 6, 0.5, 300
"""For a busy server, in seconds. Each pause doubles, unless the server names one. One over MAX_WAIT is a failure."""
_BUSY = (408, 429, 500, 502, 503, 504, 529)


@dataclass(frozen=True, kw_only=True)
class ServedLanguageModel(Narrator):
    """A `narrator` for `Explanations` on an OpenAI-compatible server, such as vLLM, Ollama or llama.cpp.

    A key is read from the environment variable `EEGDX_LLM_API_KEY`, and is never stored.
    """

    url: str = field(metadata=EXECUTION)
    """The address that comes before `/chat/completions`, such as `http://localhost:8000/v1`."""
    model: str
    """The model's name on that server."""
    timeout: float = field(default=120.0, metadata=EXECUTION)
    """The seconds to wait for one answer."""

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            address = urlsplit(self.url)
            usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            usable = False
        if "@" in self.url or "?" in self.url:
            raise UserError(
                "The narrator's url holds a user name or a query, and the study would store any secret in it. "
                f"Take that out, and put the key in the environment variable {API_KEY}."
            )
        if not usable or not self.url.isprintable():
            raise UserError(f"The narrator's url is {self.url!r}. Give an address like http://localhost:8000/v1.")
        require("The narrator's timeout", self.timeout, self.timeout > 0, "a number of seconds above 0")

    @property
    def origin(self) -> str:
        return self.url

    def write(self, request: Request, trainer: Mapping[str, Any] | None = None) -> str:
        body: dict[str, Any] = {
            "model": self.model,
            "messages": [{"role": "user", "content": request.prompt + (_AS_JSON if request.claims else "")}],
            "seed": self.seed,
        }
        body |= {name: value for name in ("temperature", "max_tokens") if (value := getattr(self, name)) is not None}
        if request.claims:
            body["response_format"] = _response_format(request)
        try:
            choice = json.loads(_retrying()(self._post, body))["choices"][0]
            if choice.get("finish_reason") in ("length", "content_filter"):
                raise CutOffError("the answer was cut off; raise max_tokens, or set it to null")
            content = choice["message"]["content"]
            answer = without_reasoning(content or "")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise NoReplyError("the answer is not a chat completion") from error
        if not (content or "").strip():
            raise NoReplyError("the answer is empty")
        return _as_text(answer, request)

    def _post(self, body: dict[str, Any]) -> bytes:
        import httpx

        headers = {"Authorization": f"Bearer {key}"} if (key := os.environ.get(API_KEY, "").strip()) else {}
        deadline, reply = time.monotonic() + self.timeout, b""
        try:
            # No proxy and no redirect: the evidence goes to the address that the user named, and nowhere else.
            with (
                httpx.Client(timeout=self.timeout, trust_env=False, verify=ssl.create_default_context()) as client,
                client.stream("POST", f"{self.url.rstrip('/')}/chat/completions", json=body, headers=headers) as answer,
            ):
                for chunk in answer.iter_bytes():
                    reply += chunk
                    if len(reply) > MAX_REPLY_BYTES:
                        raise NoReplyError("the answer is too large")
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("the answer trickles")
        except httpx.TimeoutException as error:
            raise NoReplyError(f"timed out after {self.timeout:g} s") from error
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise NoReplyError(f"the connection failed with {type(error).__name__}") from error
        if answer.is_success:
            return reply
        message, reason = f"HTTP status {answer.status_code}", _reason(reply, key)
        if answer.status_code in _BUSY and (seconds := _retry_after(answer.headers.get("Retry-After"))) <= MAX_WAIT:
            raise _BusyError(message, reason, seconds)
        raise NoReplyError(message, reason)


class _BusyError(NoReplyError):
    def __init__(self, message: str, reason: str, seconds: float) -> None:
        super().__init__(message, reason)
        self.seconds = seconds


def _retrying() -> tenacity.Retrying:
    def seconds(state: Any) -> float:
        error = state.outcome.exception()
        pause = float(error.seconds or tenacity.wait_exponential(FIRST_PAUSE)(state))
        log.info("The language model's server answers with %s. Asking again in %.0f s.", error, pause)
        return pause

    busy = tenacity.retry_if_exception_type(_BusyError)
    return tenacity.Retrying(retry=busy, wait=seconds, stop=tenacity.stop_after_attempt(ATTEMPTS), reraise=True)


def _retry_after(header: str | None) -> float:
    """The seconds to wait. The header may give them as a number or as a date."""
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    try:
        return Retry().parse_retry_after(header) if header else 0.0
    except InvalidHeader:
        return 0.0


def _reason(reply: bytes, key: str) -> str:
    text = reply.decode(errors="replace")
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        text = str(json.loads(text)["error"]["message"])
    text = text.replace(key, "(the key)") if key else text
    return "".join(sign if sign.isprintable() else " " for sign in text[:300]).strip()


_AS_JSON = "\n\nIf a JSON schema is imposed, give the sentences without headings instead, as s01, s02 and so on."


def _keys(request: Request) -> list[str]:
    return [f"s{number + 1:02}" for number in range(len(request.claims))]


def _response_format(request: Request) -> dict[str, Any]:
    """An enum for each sentence is the constraint that all of these servers understand."""
    sentences = {
        key: {"type": "string", "enum": claim.wordings()}
        for key, claim in zip(_keys(request), request.claims, strict=True)
    }
    schema = {"type": "object", "properties": sentences, "required": list(sentences), "additionalProperties": False}
    return {"type": "json_schema", "json_schema": {"name": "explanation", "strict": True, "schema": schema}}


def _as_text(answer: str, request: Request) -> str:
    """A server may ignore the schema, and then its answer goes to the checker as it is."""
    try:
        sentences = json.loads(answer)
    except (ValueError, RecursionError):
        return answer
    if not request.claims or not isinstance(sentences, dict) or sorted(sentences) != _keys(request):
        return answer
    return assemble((c.part, str(sentences[key])) for key, c in zip(_keys(request), request.claims, strict=True))
