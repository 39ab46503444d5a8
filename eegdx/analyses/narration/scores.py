"""E-MDD's five quality and five faithfulness scores, from 0 to 100. Only a claim that was parsed earns credit."""

import math
from collections.abc import Collection, Sequence

from eegdx.analyses.narration.checker import Review, review
from eegdx.analyses.narration.grammar import PARTS, split_parts, split_sentences
from eegdx.analyses.narration.record import Evidence

QUALITY = ("structure", "template_compliance", "terminology", "readability", "no_leak")
FAITHFULNESS = ("decision", "feature", "biomarker", "direction", "mechanism")
MAX_WORDS_IN_SENTENCE = 40


def scores(text: str, evidence: Evidence, reference: Evidence) -> dict[str, float]:
    """Quality is judged on the `evidence` that the writer was given, and faithfulness on the complete `reference`.

    They differ only in an ablation. A score with nothing to judge, such as `feature` without a link, is NaN.
    """
    own, full = review(text, evidence), review(text, reference)
    sentences = [sentence for _, body in split_parts(text) for sentence in split_sentences(body)]
    known = {claim.facts.get("biomarker") for claim in own.expected} | {None}
    shares = {
        "structure": _share([any(part == name and body for part, body in split_parts(text)) for name in PARTS]),
        "template_compliance": _share([True] * len(own.stated) + [False] * len(own.unparsed), empty=0)
        * (own.headings == list(PARTS)),
        "terminology": _share(
            [claim.facts.get("biomarker") in known for claim in own.stated] + [False] * len(own.unparsed), empty=0
        ),
        "readability": _share([_readable(sentence, sentences) for sentence in sentences], empty=0) * (not own.too_long),
        "no_leak": not own.leaks,
        "decision": _agreement(full, {"risk", "conclusion"}, ("probability", "band", "side")),
        "feature": _agreement(full, {"link"}, ("dimension",)),
        "biomarker": _agreement(full, {"marker"}, ("biomarker", "value")),
        "direction": _agreement(full, {"marker"}, ("biomarker", "direction")),
        "mechanism": _agreement(full, {"link", "input"}, ("biomarker", "dimension", "effect", "amount")),
        "mentions": _mentions(text, full),
    }
    return {name: 100.0 * share for name, share in shares.items()}


def _agreement(found: Review, kinds: Collection[str], facts: Sequence[str]) -> float:
    """Jaccard's index of what is stated and what is true, so that a false claim costs as well as a missing one."""
    stated, true = (
        {tuple(claim.facts.get(fact) for fact in facts) for claim in side if claim.kind in kinds}
        for side in (found.stated, found.expected)
    )
    return _share([claim in stated and claim in true for claim in stated | true])


def _mentions(text: str, found: Review) -> float:
    """The paper's way to judge faithfulness, for comparison. It is blind to swapped values and to negation."""
    wanted = ("probability", "band", "biomarker", "value", "dimension")
    facts = {claim.facts[name] for claim in found.expected for name in wanted if name in claim.facts}
    return _share([fact.casefold() in text.casefold() for fact in facts])


def _readable(sentence: str, sentences: Sequence[str]) -> bool:
    complete = sentence[0].isupper() and sentence.endswith(".")
    return complete and 4 <= len(sentence.split()) <= MAX_WORDS_IN_SENTENCE and sentences.count(sentence) == 1


def _share(flags: Sequence[bool], empty: float = math.nan) -> float:
    return sum(flags) / len(flags) if flags else empty
