"""Accept a text only if every sentence can be parsed, every claim is true, and nothing is left out."""

import re
from dataclasses import dataclass

from eegdx.analyses.narration.grammar import PARTS, Claim, claims, read_sentence, split_parts, split_sentences
from eegdx.analyses.narration.record import Evidence

MAX_CHARACTERS = 2500

_LEAKS = re.compile(
    r"ground[ -]truth|\blabel(s|led|ed)?\b|\b(subject|patient|participant)[ _-]?(id\b|#?\s?\d)|\bsub-\w"
    r"|\.(edf|bdf|vhdr|set|fif|csv)\b|(^|\s)[/~][\w.-]*/|\b[a-z]:\\|https?://|</?think>|```|\bprompt\b|[{}]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Review:
    """`stated` holds the claim of each sentence that could be parsed, and `unparsed` the other sentences."""

    headings: list[str]
    expected: list[Claim]
    stated: list[Claim]
    unparsed: list[str]
    too_long: bool
    leaks: bool

    @property
    def problems(self) -> list[str]:
        """Why the text fails, in words that quote nothing from it. Empty if it passes."""
        found = {
            "format: not the four parts in order": self.headings != list(PARTS),
            f"length: over {MAX_CHARACTERS} characters": self.too_long,
            "leakage: a label, an id, a path or the model's reasoning": self.leaks,
            "a sentence that cannot be parsed": bool(self.unparsed),
            "a repeated claim": any(self.stated.count(claim) > 1 for claim in self.stated),
        }
        problems = [problem for problem, present in found.items() if present]
        problems += [f"a false claim ({claim.kind})" for claim in self.stated if claim not in self.expected]
        problems += [f"a missing claim ({claim.kind})" for claim in self.expected if claim not in self.stated]
        return list(dict.fromkeys(problems))


def review(text: str, evidence: Evidence) -> Review:
    expected = claims(evidence)
    parts = split_parts(text[:MAX_CHARACTERS])
    true = {(claim.part, wording): claim for claim in expected for wording in claim.wordings()}
    stated, unparsed, foreign = [], [], [text[MAX_CHARACTERS:]]
    for part, body in parts:
        for sentence in split_sentences(body):
            if (part, sentence) in true:
                stated.append(true[part, sentence])
                continue
            foreign.append(sentence)
            if claim := read_sentence(part, sentence):
                stated.append(claim)
            else:
                unparsed.append(sentence)
    leaks = any(_LEAKS.search(sentence) for sentence in foreign)
    return Review([part for part, _ in parts], expected, stated, unparsed, len(text) > MAX_CHARACTERS, leaks)
