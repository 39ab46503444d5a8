import json
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from eegdx.analyses.narration import Narrator, ServedLanguageModel
from eegdx.analyses.narration.grammar import template
from eegdx.analyses.narration.narrator import Writer
from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from tests.explanations import chat_server, completion, follow_schema, make_evidence

EVIDENCE = make_evidence(0, n_items=3)
RIGHT = template(EVIDENCE)


def narrate(answer, **settings):
    with chat_server(answer) as (url, requests):
        return Writer(ServedLanguageModel(url=url, model="m", **settings)).narrate(EVIDENCE), requests


def test_a_server_that_follows_the_schema_passes_in_its_own_words(monkeypatch):
    monkeypatch.setenv("EEGDX_LLM_API_KEY", "secret")
    narration, [(path, headers, body)] = narrate(follow_schema)
    assert (narration.source, narration.problems) == ("llm", ())
    assert narration.text != RIGHT
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", "Bearer secret")
    assert [message["role"] for message in body["messages"]] == ["user"]
    assert (body["model"], body["temperature"]) == ("m", 0.6)


@pytest.mark.parametrize("reply", [RIGHT, f"<think>Hm.</think>\n{RIGHT}", f"a</think>b</think>\n\n{RIGHT}\n"])
@pytest.mark.parametrize("constrained", [True, False])
def test_plain_text_is_checked_after_the_reasoning(reply, constrained):
    narration, [(_, _, body)] = narrate(lambda _: completion(reply), constrained=constrained)
    assert (narration.source, narration.text) == ("llm", RIGHT)
    assert ("response_format" in body) == constrained


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (completion(RIGHT.replace("above", "below")), "a false claim (marker)"),
        (completion(f"<think>{RIGHT}"), "format"),
        (completion('{"s01": 3}'), "format"),
        (completion(""), "empty"),
        (completion(None), "empty"),
        (completion(["parts"]), "not a chat completion"),
        ((200, ""), "not a chat completion"),
        ((200, "<html>"), "not a chat completion"),
        ((200, json.dumps({"choices": []})), "not a chat completion"),
        ((200, " " * 2_000_000), "too large"),
        ((400, "broken"), "HTTP status 400"),
        ((307, ""), "HTTP status 307"),
    ],
    ids=range(12),
)
def test_a_bad_answer_gives_the_template_and_the_reason(answer, problem):
    narration, requests = narrate(lambda _: answer)
    assert (narration.source, narration.text) == ("template", RIGHT)
    assert problem in narration.problems[0]
    assert len(requests) == 1


def test_a_time_out_gives_the_template():
    narration, _ = narrate(lambda body: time.sleep(1) or follow_schema(body), timeout=0.1)
    assert (narration.source, narration.problems) == ("template", ("no reply: timed out after 0.1 s",))


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=taken.append))
    return taken


def test_a_busy_server_is_asked_again_after_the_time_that_it_names(pauses):
    answers = [(429, "", "7"), (503, ""), (429, "", formatdate(time.time() + 60, usegmt=True)), (429, "", "soon")]
    narration, requests = narrate(lambda body: answers.pop(0) if answers else follow_schema(body))
    assert (narration.source, len(requests)) == ("llm", 5)
    assert pauses == pytest.approx([7, 1, 60, 4], rel=0.2)


@pytest.mark.parametrize(("wait", "attempts"), [("1", 6), ("86400", 1)])
def test_waiting_has_an_end(wait, attempts, pauses):
    narration, requests = narrate(lambda _: (429, "", wait))
    assert (narration.problems, len(requests)) == (("no reply: HTTP status 429",), attempts)


def test_the_servers_reason_is_shown_without_the_key_and_is_not_stored(monkeypatch, caplog):
    monkeypatch.setenv("EEGDX_LLM_API_KEY", "sk-secret")
    refusal = json.dumps({"error": {"message": "max_tokens is not supported for sk-secret"}})

    def reasoning_model(body):
        return (400, refusal) if {"max_tokens", "temperature"} & set(body) else follow_schema(body)

    assert narrate(reasoning_model)[0].problems == ("no reply: HTTP status 400",)
    assert "max_tokens is not supported for (the key)" in caplog.text
    assert narrate(reasoning_model, max_tokens=None, temperature=None)[0].source == "llm"


def test_a_cut_off_text_is_never_kept_and_does_not_switch_the_server_off(tmp_path):
    cut = json.dumps({"choices": [{"message": {"content": RIGHT}, "finish_reason": "length"}]})
    with chat_server(lambda _: (200, cut)) as (url, requests):
        writer = Writer(ServedLanguageModel(url=url, model="m"), tmp_path)
        found = {writer.narrate(EVIDENCE) for _ in range(5)}
    assert [(each.source, each.draft) for each in found] == [("template", None)]
    assert (len(requests), list(tmp_path.iterdir())) == (5, [])


def test_a_failing_server_is_given_up_and_only_answers_are_kept(tmp_path):
    broken = [True]
    with chat_server(lambda body: (401, "") if broken else follow_schema(body)) as (url, requests):

        def sources():
            writer = Writer(ServedLanguageModel(url=url, model="m"), tmp_path)
            return {writer.narrate(make_evidence(seed)).source for seed in range(5)}

        assert (sources(), len(requests)) == ({"template"}, 3)
        broken.clear()
        assert (sources(), len(requests)) == ({"llm"}, 8)
        assert (sources(), len(requests)) == ({"llm"}, 8)


@pytest.mark.parametrize("url", ["localhost:8000", "file:///x", "http://", "http://a:b", "http://me:secret@a/v1"])
def test_an_unusable_address_is_refused_without_repeating_a_secret(url):
    with pytest.raises(UserError, match="url") as refusal:
        ServedLanguageModel(url=url, model="m")
    assert "me:secret" not in str(refusal.value)


def test_settings_round_trip():
    narrator = ServedLanguageModel(url="http://localhost:8000/v1", model="m")
    assert parse(Narrator, describe(narrator)) == narrator
