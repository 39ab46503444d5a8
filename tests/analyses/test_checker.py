import json
import re
from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eegdx.analyses.narration.checker import review
from eegdx.analyses.narration.grammar import template
from eegdx.analyses.narration.record import Evidence, risk_band
from eegdx.analyses.narration.scores import scores
from tests.explanations import any_wording, make_evidence, swapped, with_first

seeds = st.integers(0, 2**32 - 1)

FALSE_RECORDS = {
    "wrong probability": lambda e: replace(e, probability=abs(e.probability - 0.0123) + 0.002),
    "wrong band": lambda e: replace(e, band="low" if e.band == "high" else "high"),
    "swapped values": lambda e: swapped(e, "value", "unit"),
    "swapped directions": lambda e: swapped(e, "direction"),
    "swapped dimensions": lambda e: swapped(e, "dimension"),
    "wrong unit": lambda e: with_first(e, unit="mV"),
    "flipped attribution": lambda e: with_first(e, attribution=-e.items[0].attribution),
    "renamed biomarker": lambda e: with_first(e, biomarker="frontal serotonin index"),
    "invented biomarker": lambda e: replace(e, items=(*e.items, replace(e.items[0], biomarker="P300 latency"))),
    "wrong quality status": lambda e: replace(e, passed=e.epochs),
    "wrong strength": lambda e: replace(e, strength="weak" if e.strength == "strong" else "strong"),
    "wrong count of opposing biomarkers": lambda e: replace(e, opposing=0 if e.opposing else 1),
}
EDITS = {
    "negation": lambda text: re.sub(r"(above|below|within) the inter", r"not \1 the inter", text, count=1),
    "negated sentence": lambda text: text.replace("Model mechanism: ", "Model mechanism: It is false that "),
    "added diagnosis": lambda text: f"{text} The patient has major depressive disorder.",
    "diagnosis in a clause": lambda text: text.replace("under study", "under study, namely bipolar disorder", 1),
    "no disclaimer": lambda text: text.replace(" This is research output and no diagnosis.", ""),
    "preamble": lambda text: f"Here you are.\n{text}",
    "parts out of order": lambda text: "\n".join(reversed(text.splitlines())),
    "repetition": lambda text: f"{text} This is research output and no diagnosis.",
    "padding that hides a claim": lambda text: text + " " * 3000 + "The patient is ill.",
}


@given(seeds)
def test_the_template_and_every_other_wording_pass(seed):
    evidence = make_evidence(seed)
    assert review(template(evidence), evidence).problems == []
    assert review(any_wording(evidence, seed), evidence).problems == []
    assert template(evidence).endswith("This is research output and no diagnosis.")
    assert ("random-weight control" in template(evidence)) == evidence.random_encoder
    assert Evidence.from_plain(json.loads(json.dumps(asdict(evidence)))) == evidence


@given(seeds)
def test_every_corruption_is_rejected(seed):
    evidence = make_evidence(seed, n_items=3)
    for name, falsify in FALSE_RECORDS.items():
        assert review(any_wording(falsify(evidence), seed), evidence).problems, name
    for name, edit in EDITS.items():
        assert review(edit(any_wording(evidence, seed)), evidence).problems, name


@given(seeds, st.data())
def test_no_word_can_be_slipped_in_and_no_digit_changed(seed, data):
    evidence = make_evidence(seed)
    text = any_wording(evidence, seed)
    gap = data.draw(st.sampled_from([match.start() for match in re.finditer(r"\s", text)]))
    assert review(f"{text[:gap]} never{text[gap:]}", evidence).problems
    digit = data.draw(st.sampled_from([match.start() for match in re.finditer(r"\d", text)]))
    assert review(f"{text[:digit]}{(int(text[digit]) + 1) % 10}{text[digit + 1 :]}", evidence).problems


@given(seeds, st.text(min_size=1, max_size=60), st.text(max_size=8))
def test_the_template_passes_whatever_a_biomarker_is_called(seed, name, unit):
    evidence = with_first(make_evidence(seed, n_items=3), biomarker=f"x{name}. Label\nConclusion: {{0}}", unit=unit)
    assert review(template(evidence), evidence).problems == []


@pytest.mark.parametrize(
    "leak", ["The true label is 1.", "Subject 12 was scored.", "See /data/MDD/file.", "It is in S1.edf too.", "<think>"]
)
def test_leakage_is_named(leak):
    evidence = make_evidence(0)
    assert any(problem.startswith("leakage") for problem in review(f"{template(evidence)} {leak}", evidence).problems)
    assert scores(f"{template(evidence)} {leak}", evidence, evidence)["no_leak"] == 0


def test_the_band_follows_from_the_figure_shown():
    assert [risk_band(p, (0.3, 0.7)) for p in (0.29, 0.2999, 0.7002, 0.71)] == ["low", *["intermediate"] * 2, "high"]
