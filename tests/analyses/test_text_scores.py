"""True texts must outscore false ones, in the template's words and in others."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eegdx.analyses.narration.grammar import template
from eegdx.analyses.narration.record import Item
from eegdx.analyses.narration.scores import FAITHFULNESS, OTHERS, QUALITY, scores
from eegdx.analyses.narration.statements import read
from tests.explanations import any_wording, make_evidence, swapped, with_first

seeds = st.integers(0, 2**32 - 1)
THETA, RATIO = "absolute theta power over the frontal region", "theta/beta power ratio over the whole scalp"
RECORD = replace(
    make_evidence(1, n_items=3),
    probability=0.912,
    band="high",
    strength="moderate",
    items=(
        Item(
            biomarker=THETA,
            value=12.3,
            unit="µV²",
            direction="above",
            control_range=(4, 8),
            dimension=73,
            attribution=0.4,
        ),
        Item(
            biomarker=RATIO,
            value=0.5,
            unit="ratio",
            direction="below",
            control_range=(1, 2),
            dimension=9,
            attribution=0.1,
        ),
    ),
)


def paraphrase(evidence, style):
    """Every scored fact, in none of the grammar's wordings."""
    positive = evidence.probability > 0.5
    side, told = "toward" if positive else "away from", []
    for item in evidence.items:
        name, value, amount = item.biomarker, f"{item.value:.3g} {item.unit}", f"{abs(item.attribution):.2g}"
        up, dimension = item.attribution > 0, item.dimension
        place = {"above": "elevated", "below": "reduced", "within": "typical"}[item.direction]
        compared = {"above": "higher than", "below": "lower than", "within": "inside"}[item.direction]
        told += [
            [
                f"We found {place} {name} ({value}).",
                f"It tracks dimension {dimension}, which {'increases' if up else 'decreases'} the score by {amount}.",
            ],
            [
                f"\n- **{name.capitalize()}**: {value}, {compared} the controls' usual range\n",
                f"- Dim #{dimension} reflects {name} and {'pushes up' if up else 'pulls down'} the logit by {amount}\n",
            ],
        ][style]
    opening = [
        f"This is a {evidence.band}-risk recording, with a {100 * evidence.probability:.1f}% chance of the condition.",
        f"The predicted probability was {evidence.probability:.3f}, so the risk level is {evidence.band}.",
    ][style]
    return " ".join([opening, *told, f"On balance the classifier tends {side} the condition."])


FALSIFIED = {
    "decision": lambda e: replace(e, band="low" if e.band == "high" else "high"),
    "feature": lambda e: with_first(e, dimension=600),
    "biomarker": lambda e: swapped(e, "value", "unit"),
    "direction": lambda e: swapped(e, "direction"),
    "mechanism": lambda e: swapped(e, "dimension"),
}


@given(seeds)
def test_every_wording_of_the_grammar_gets_full_marks(seed):
    evidence = make_evidence(seed)
    found = scores(any_wording(evidence, seed), evidence, evidence)
    assert {name: score for name, score in found.items() if score < 100} == {}


@settings(max_examples=20)
@given(seeds, st.sampled_from([0, 1]))
def test_a_true_paraphrase_gets_full_marks_and_a_falsified_copy_loses_where_it_is_false(seed, style):
    evidence = make_evidence(seed, n_items=3)
    true = scores(paraphrase(evidence, style), evidence, evidence)
    assert {true[name] for name in (*FAITHFULNESS, "consistency", "coverage", "terminology")} == {100}
    for measure, falsify in FALSIFIED.items():
        for text in (paraphrase(falsify(evidence), style), template(falsify(evidence))):
            false = scores(text, evidence, evidence)
            assert false[measure] < 100 and false["consistency"] < 100, measure


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("The probability is about 0.9.", "The probability is about 0.8."),
        ("The likelihood of the condition is 91%.", "The likelihood of the condition is 19%."),
        ("A probability of 0.912 is above the 0.7 threshold.", "A probability of 0.7 is above the 0.3 threshold."),
        ("This is not low risk but high risk.", "This is not high risk but low risk."),
        ("The person is likely to have it.", "The person is not likely to have it."),
        ("Frontal theta is higher than normal.", "Frontal theta isn't higher than normal."),
        ("Frontal theta activity is increased.", "Occipital theta activity is increased."),
        ("Frontal theta power exceeds the controls' 4 to 8.", "It is false that frontal theta power exceeds 4 to 8."),
        ("The theta/beta ratio is low.", "The beta/theta ratio is low."),
        ("Frontal theta is high, while the theta/beta ratio is low.", "Frontal theta is low and theta/beta is high."),
        ("At 12 µV², frontal theta stands out.", "At 21 µV², frontal theta stands out."),
        ("Dimension 73 adds 0.4 to the log-odds.", "Dimension 73 subtracts 0.3 from the log-odds."),
        ("Dimension 9 tracks the theta/beta ratio.", "Dimension 9 is not related to the theta/beta ratio."),
        ("Dimensions 73 and 9 are linked to frontal theta.", "Dimensions 73 and 8 are linked to frontal theta."),
        ("Frontal theta (4-8 Hz) is 12.3.", "Frontal theta (4-8 Hz) is 8."),
        ("Frontal theta at 6 Hz is 12.3.", "Frontal theta at 6 Hz is 6."),
        ("Frontal theta is above the usual 4-8, at 12.3.", "Frontal theta is above the usual 4-8, at 4."),
        ("Frontal theta is higher than in typical controls.", "Frontal theta is typical of the controls."),
        ("This is no diagnosis and the risk is high.", "This is no diagnosis and the risk is low."),
        ("Frontal theta has a low attribution of 0.4.", "Frontal theta has a high attribution of 4."),
        ("Reduced theta/beta supports the prediction.", "Increased theta/beta supports the prediction."),
        ("Risk is high (p = 0.912).", "Risk is high (p = 0.712)."),
        ("There is moderate evidence.", "There is strong evidence."),
    ],
)
def test_a_true_sentence_beats_its_false_twin(true, false):
    assert scores(true, RECORD, RECORD)["consistency"] == 100 > scores(false, RECORD, RECORD)["consistency"]


def test_a_frequency_is_the_value_of_a_biomarker_in_hertz():
    record = with_first(RECORD, biomarker="mean alpha frequency over the occipital region", value=9.5, unit="Hz")
    texts = [template(record), "Occipital alpha is high. It is 9.5 Hz.", "Occipital alpha (8-13 Hz) is 11 Hz."]
    assert [scores(text, record, record)["biomarker"] for text in texts] == [100, 50, 0]


def test_a_false_statement_costs_more_than_silence_and_guessing_does_not_pay():
    true = "Frontal theta is high."
    texts = [true, f"{true} The theta/beta ratio is high.", f"{true} It is low. It is typical. Alpha is high."]
    assert [scores(text, RECORD, RECORD)["direction"] for text in texts] == pytest.approx([50, 100 / 3, 20])


def test_coverage_counts_the_items_of_which_something_true_is_said():
    texts = ["Frontal theta and the theta/beta ratio matter.", "Frontal theta is high.", template(RECORD)]
    assert [scores(text, RECORD, RECORD)["coverage"] for text in texts] == [0, 50, 100]


def test_an_ablated_text_is_consistent_with_its_own_record_and_less_faithful_to_the_complete_one():
    items = tuple(replace(item, dimension=None, attribution=0.05) for item in RECORD.items)
    unlinked = replace(RECORD, items=items, alignment="off")
    found = scores(template(unlinked), unlinked, RECORD)
    assert [found[name] for name in ("consistency", "decision", "feature", "mechanism")] == [100, 100, 0, 25]


@pytest.mark.parametrize(
    ("text", "logic"),
    [
        ("With a probability of 0.1, this is low risk. The model leans against it.", 100),
        ("With a probability of 0.1, this is high risk.", 0),
        ("The probability is 0.912, and the model leans against the condition.", 0),
        ("Frontal theta is high. Frontal theta is low.", 0),
        ("Frontal theta is high. Frontal theta is not high.", 0),
        ("The probability is 0.912. This is a 91% chance, and dimension 3 lowers the score.", 50),
    ],
)
def test_logic_asks_only_whether_the_text_agrees_with_itself(text, logic):
    assert scores(text, RECORD, RECORD)["logic"] == logic


def test_quality_asks_for_the_layout_that_every_prompt_shows_and_for_no_wording():
    lines = [
        "Risk stratification: This one is of high risk.",
        "Stable EEG evidence: Frontal theta stands out here.",
        "Model mechanism: Dimension 73 carries most of it.",
        "Conclusion: That is all that we know.",
    ]

    def lost(text):
        return {name: score for name, score in scores(text, RECORD, RECORD).items() if name in QUALITY and score < 100}

    text = "\n".join(lines)
    assert lost(text) == {}
    assert lost(text.replace("Conclusion:", "**Conclusion:**")) == {"template_compliance": 0}
    assert lost("\n".join(lines[:3])) == {"structure": 75, "template_compliance": 0}
    assert lost(text.replace("Frontal theta", "Frontal gamma")) == {"terminology": 75}
    assert lost(text.replace("high risk", "high risk of depression")) == {"terminology": 75}


def test_mentions_are_blind_to_a_swap():
    evidence = make_evidence(1, n_items=3)
    found = scores(template(swapped(evidence, "direction")), evidence, evidence)
    assert (found["direction"], found["mentions"]) == (pytest.approx(100 / 5), 100)


def test_silence_earns_nothing_and_a_score_with_nothing_to_judge_is_absent():
    found = scores("", RECORD, RECORD)
    assert [name for name in (*QUALITY, *FAITHFULNESS, *OTHERS) if found[name] > 0] == ["no_leak"]
    evidence = make_evidence(1, n_items=0)
    assert math.isnan(scores(template(evidence), evidence, evidence)["feature"])


@settings(max_examples=30)
@given(seeds, st.text(max_size=20))
def test_any_jumble_can_be_scored(seed, noise):
    words = [*f"{template(RECORD)} {paraphrase(RECORD, 1)}".split(" "), *[noise, "1e999", "9" * 400, "-.5%", "٣"] * 5]
    found = scores(" ".join(np.random.default_rng(seed).choice(np.array(words, object), 60)), RECORD, RECORD)
    assert not [score for score in found.values() if score < 0 or score > 100]


def test_a_name_that_fits_two_biomarkers_is_taken_for_neither():
    assert read("Theta power is high.", [THETA, THETA.replace("absolute", "relative")]) == set()
