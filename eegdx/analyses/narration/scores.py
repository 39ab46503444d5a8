"""E-MDD's scores of a text, from 0 to 100. They go by the facts that it states, in whatever words."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from eegdx.analyses.narration.checker import MAX_CHARACTERS, review
from eegdx.analyses.narration.grammar import PARTS, claims, split_parts
from eegdx.analyses.narration.record import Evidence, risk_band
from eegdx.analyses.narration.statements import Statement, facts_of, read, sentences_of

QUALITY = ("structure", "template_compliance", "terminology", "readability", "no_leak")
FAITHFULNESS = ("decision", "feature", "biomarker", "direction", "mechanism")
OTHERS = ("consistency", "coverage", "logic", "mentions")
"""The paper's two overall scores are the means of five each, and leave these out."""
MAX_WORDS_IN_SENTENCE = 40
_MAX_SCORED = 4 * MAX_CHARACTERS
"""A reply that runs on and on would take long to read."""

_KINDS = {
    "decision": ("probability", "band", "side"),
    "feature": ("dimension",),
    "biomarker": ("value",),
    "direction": ("direction",),
    "mechanism": ("link", "effect", "amount"),
}
_DIAGNOSES = re.compile(
    r"\b(depress\w+|MDD|schizophreni\w+|bipolar|ADHD|autis\w+|anxiety|epilep\w+|seizures?|dementia|alzheimer\w*)\b",
    re.IGNORECASE,
)


def scores(text: str, evidence: Evidence, reference: Evidence) -> dict[str, float]:
    """Score a text that was written from `evidence`. `reference` is the complete record, and differs in an ablation.

    Faithfulness and coverage are judged against the reference. A score with nothing to judge, such as `feature` for a
    record without links, is NaN.
    """
    text = text[:_MAX_SCORED]
    own, complete = facts_of(claims(evidence)), facts_of(claims(reference))
    names, cited = ({fact.value for fact in facts if fact.kind == "biomarker"} for facts in (own, complete))
    in_hertz = {item.biomarker for item in (*evidence.items, *reference.items) if item.unit == "Hz"}
    said = _with_linked_names(read(text, names | cited, in_hertz), own)
    true, false = _judged(said, complete)
    true_to_own, false_to_own = _judged(said, own)
    sentences = sentences_of(text)
    shares = {
        "structure": _share([heading in _filled_parts(text) for heading in PARTS]),
        "template_compliance": [part for part, _ in split_parts(text)] == list(PARTS) and len(text) <= MAX_CHARACTERS,
        "terminology": _share([_uses_given_terms(sentence, names) for sentence in sentences], empty=0),
        "readability": _share([_readable(sentence, sentences) for sentence in sentences], empty=0),
        "no_leak": not review(text, evidence).leaks,
        **{name: _jaccard(true, false, complete, kinds) for name, kinds in _KINDS.items()},
        "consistency": _share([True] * len(true_to_own) + [False] * len(false_to_own), empty=0),
        "coverage": _share([any(fact.about == name for fact in true) for name in cited]),
        "logic": _share(_logic(said, evidence.thresholds)),
        "mentions": _mentions(text, reference),
    }
    return {name: 100.0 * share for name, share in shares.items()}


def _with_linked_names(said: set[Statement], facts: set[Statement]) -> set[Statement]:
    """The record keeps a dimension's effect under the name of the biomarker that is linked to it."""
    names = {fact.value: fact.about for fact in facts if fact.kind == "link"}
    return {replace(each, about=names.get(each.about, each.about)) for each in said}


def _judged(said: set[Statement], facts: set[Statement]) -> tuple[set[Statement], set[Statement]]:
    """The facts that the text states, and its false statements. To deny something false earns and costs nothing."""
    true = {fact for fact in facts for each in said if each.matches(fact) and not each.denied}
    return true, {each for each in said if any(map(each.matches, facts)) == each.denied}


def _jaccard(true: set[Statement], false: set[Statement], facts: set[Statement], kinds: Collection[str]) -> float:
    """Jaccard's index of what is stated and what is true, so that a false statement costs more than a missing one."""
    return _share([each in true for each in facts | false if each.kind in kinds])


def _logic(said: set[Statement], thresholds: tuple[float, float]) -> list[bool]:
    """Whether the text agrees with itself. It needs no record, so a text can be logical and false."""
    stated = [each for each in said if not each.denied]
    checks = [not any(each.matches(other) for other in stated) for each in said if each.denied]
    for slot in {(each.kind, each.about) for each in stated if each.kind not in ("biomarker", "dimension")}:
        if len(same := [each for each in stated if (each.kind, each.about) == slot]) > 1:
            checks.append(any(all(each.matches(one) for each in same) for one in same))

    def values(kind: str) -> list[str]:
        return [each.value for each in stated if each.kind == kind]

    probabilities = [*map(float, values("probability"))]
    checks += [band == risk_band(p, thresholds) for p in probabilities for band in values("band")]
    leanings = [p > 0.5 for p in probabilities if p != 0.5]
    leanings += [band == "high" for band in values("band") if band != "intermediate"]
    checks += [(side == "towards") == leaning for side in values("side") for leaning in leanings[:1]]
    leanings += [side == "towards" for side in values("side")]
    return checks + [(effect == "raises") == leaning for effect in values("effect") for leaning in leanings[:1]]


def _filled_parts(text: str) -> set[str]:
    """The headings that have some text, whatever their case and markup."""
    for part in PARTS:
        text = re.sub(rf"(?im)^[ \t*#\d.]*{part}[ \t*]*(:|$)[ \t*]*", f"{part}: ", text)
    return {part for part, body in split_parts(text) if body}


def _uses_given_terms(sentence: str, names: set[str]) -> bool:
    """The writer is told of no diagnosis and of no other biomarker, so it would have made them up."""
    mentioned = {each.value for each in read(sentence, names) if each.kind == "biomarker"}
    return mentioned <= names and not _DIAGNOSES.search(sentence)


def _mentions(text: str, reference: Evidence) -> float:
    """The paper's way to judge faithfulness, for comparison. It is blind to swapped values and to negation."""
    wanted = ("probability", "band", "biomarker", "value", "dimension")
    facts = {claim.facts[name] for claim in claims(reference) for name in wanted if name in claim.facts}
    return _share([fact.casefold() in text.casefold() for fact in facts])


def _readable(sentence: str, sentences: Sequence[str]) -> bool:
    complete = sentence[0].isupper() and sentence.endswith(".")
    return complete and 4 <= len(sentence.split()) <= MAX_WORDS_IN_SENTENCE and sentences.count(sentence) == 1


def _share(flags: Sequence[bool], empty: float = math.nan) -> float:
    return sum(flags) / len(flags) if flags else empty
