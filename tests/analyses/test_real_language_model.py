"""The only tests that reach the network: they download a small model from the Hugging Face hub."""

from dataclasses import replace

import pytest

from eegdx.analyses.narration import LocalLanguageModel
from eegdx.analyses.narration.decoding import load
from eegdx.analyses.narration.grammar import template
from eegdx.analyses.narration.narrator import Writer
from eegdx.training.devices import inference_device
from tests.explanations import make_evidence

pytestmark = pytest.mark.slow
SMOL = LocalLanguageModel(model="HuggingFaceTB/SmolLM2-135M-Instruct")


def test_a_small_model_writes_texts_that_pass():
    SMOL.check()
    records = [make_evidence(seed, n_items=seed) for seed in range(4)]
    narrations = [Writer(SMOL).narrate(evidence) for evidence in records]
    assert [narration.source for narration in narrations] == ["llm"] * 4
    assert any(n.text != template(evidence) for n, evidence in zip(narrations, records, strict=True))
    assert Writer(SMOL.consented()).narrate(records[0]) == narrations[0]


def test_a_free_draft_that_is_cut_short_is_replaced():
    evidence = make_evidence(0)
    narration = Writer(replace(SMOL, constrained=False, max_tokens=12)).narrate(evidence)
    assert narration.draft
    assert (narration.source, narration.text) == ("template", template(evidence))


def test_a_chat_template_that_opens_the_reasoning_as_deepseeks_does(monkeypatch):
    tokenizer = load(SMOL.model, None, inference_device({})).tokenizer
    monkeypatch.setattr(tokenizer, "chat_template", tokenizer.chat_template + "<think>\n")
    evidence = make_evidence(0, n_items=0)
    assert Writer(SMOL).narrate(evidence).source == "llm"
    assert Writer(replace(SMOL, constrained=False, max_tokens=4)).narrate(evidence).draft == ""
