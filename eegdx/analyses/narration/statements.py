"""Find the facts that a free English text states, so that texts in any wording can be scored alike.

The reader goes by key words and their order. It is good enough for an average score, but it can miss or misread an
unusual sentence, so it never decides whether a text is shown. The strict `checker` does that.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise

from eegdx.analyses.narration.biomarker_names import Mention, find_mentions
from eegdx.analyses.narration.grammar import PARTS, Claim

_ROUNDING_LIMIT = Decimal("0.1")
"""A rounded number may be off by at most this share of the true one."""


@dataclass(frozen=True)
class Statement:
    """One fact, such as the `direction` of a biomarker. `about` is empty for a fact about the whole prediction."""

    kind: str
    about: str
    value: str
    denied: bool = False

    def matches(self, fact: "Statement") -> bool:
        """Whether it is about the same thing and gives the same value. A measurement may be rounded further."""
        if (self.kind, self.about) != (fact.kind, fact.about):
            return False
        if self.kind not in ("probability", "value", "amount"):
            return self.value == fact.value
        stated, true = Decimal(self.value), Decimal(fact.value)
        half_a_digit = Decimal("0.5").scaleb(int(stated.as_tuple().exponent))
        return abs(stated - true) <= min(half_a_digit, _ROUNDING_LIMIT * abs(true))


def facts_of(claims: Sequence[Claim]) -> set[Statement]:
    """The claims of a record, taken apart into the facts that `read` can find."""
    facts = set()
    for claim in claims:
        name = claim.facts.get("biomarker", "")
        for kind, value in claim.facts.items():
            if kind == "biomarker":
                facts.add(Statement("biomarker", "", value))
            elif kind == "dimension":
                facts |= {Statement("dimension", "", value), Statement("link", name, value)}
            else:
                facts.add(Statement(kind, name, value.split()[0]))  # A value's unit is not scored.
    return facts


def sentences_of(text: str) -> list[str]:
    """Without the headings, list markers and Markdown emphasis that language models add."""
    lines = _HEADING.sub("", re.sub(r"[*#`]", "", text)).splitlines()
    lines = [re.sub(r"^\s*(?:[-•]|\d+\.)\s+", "", line) for line in lines]
    return [sentence for line in lines for sentence in re.split(r"(?<=[.!?]) ", " ".join(line.split())) if sentence]


def read(text: str, names: Collection[str], in_hertz: Collection[str] = ()) -> set[Statement]:
    """What the text states. `names` are the biomarkers of the record, which the text may shorten or reorder.

    A frequency is a value only for the biomarkers `in_hertz`. Beside any other, it says which band is meant.
    """
    found, previous = set(), ""
    for sentence in sentences_of(text):
        sentence = sentence.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        mentions = find_mentions(sentence, names)
        found |= {Statement("biomarker", "", each.name) for each in mentions if each.name}
        for mention in mentions:
            sentence = _blanked(sentence, mention.start, mention.end)
        meant = [previous] if not mentions and _IT.match(sentence) else [each.name for each in mentions]
        rest = _Words(sentence, reads_hertz=any(name in in_hertz for name in meant))
        found |= set(_about_prediction(rest))
        for name, start, end in _stretches(sentence, mentions) or [(previous if _IT.match(sentence) else "", 0, None)]:
            found |= set(_about_biomarker(rest, name, start, end))
            previous = name
    return found


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


def _choice(meanings: dict[str, str]) -> str:
    """A pattern in which the name of the group that matches is the meaning."""
    return r"\b(?:" + "|".join(f"(?P<{meaning}>{words})" for meaning, words in meanings.items()) + r")\b"


_NUMBER = r"(?<![\w.])(?P<number>-?(?:\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})(?:e[+-]?\d{1,2})?)(?P<percent> ?%| percent)?"
_CLAUSE = r"[^,;\d]*?"
_OUTPUT = r"(?: [a-z'-]+){0,3}? (?:log[- ]odds|logit|score|risk|probability|output|prediction)"
_BANDS = _choice({"low": "low", "intermediate": "intermediate|moderate|medium|middle", "high": "high"})
_STRENGTHS = _choice({word: word for word in ("insufficient", "weak", "moderate", "strong")})
_EFFECTS = {
    "raises": r"rais(?:e[sd]?|ing)|increas(?:e[sd]?|ing)|lift\w*|boost\w*|add(?:s|ed|ing)|push\w* up",
    "lowers": r"lower(?:s|ed|ing)|decreas(?:e[sd]?|ing)|reduc(?:e[sd]?|ing)|subtract\w*|(?:pull|push)\w* down",
}
_DIRECTIONS = {
    "above": "above|higher|elevated|increased|raised|exceed(?:s|ed|ing)?|greater|high",
    "below": "below|lower|reduced|decreased|diminished|beneath|low",
    "within": "within|inside|(?<!the )(?<!than )(?<!above )(?<!below )(?:normal|typical)(?! control)",
}
_SIDES = {"towards": "towards?", "against": "against|away from"}

_HEADING = _pattern(rf"(?m)^[ \t]*(?:\d\. )?(?:{'|'.join(PARTS)})[ \t]*(?::|$)")
_IT = _pattern(r"(?:its?|(?:this|that|the) (?:value|biomarker|measure|feature|dimension))\b")
_DENIAL = _pattern(
    r"(?:\b(?:not(?! only)|no|never|neither|nor|cannot|false|untrue)|n't)\b(?:(?!\b(?:but|and)\b)[^,;:])*$"
)
_BOUNDARY = _pattern(r";|,(?! (?:which|that|linked|associated|tied)\b)|\b(?:and|but|while|whereas)\b")
_NO_FACT = _pattern(  # Thresholds and ranges hold numbers and words of direction, but say nothing of this subject.
    r"(?:\b(?:above|below|over|under|exceed\w*) (?:the )?)?"
    r"(?:[\d.]{1,20}%? (?:\S+ )?(?:threshold|cut-?off)|(?:threshold|cut-?off) of [\d.]+%?)"
    r"|-?\d[\d.]{0,20}(?: to | ?\N{EN DASH} ?|-)-?\d[\d.]*"
)
_FREQUENCY = _pattern(r"\d[\d.]{0,20} ?Hz")
_ABOUT_PREDICTION = [
    ("band", _pattern(rf"{_BANDS}[- ]risk")),
    ("band", _pattern(rf"\brisk(?: band| level| category| group)?(?: \w+){{0,3}}?(?::| is| as)(?: not)? {_BANDS}")),
    ("band", _pattern(rf"{_BANDS} (?:band|category)")),
    ("strength", _pattern(rf"{_STRENGTHS} (?:evidence|support)")),
    ("strength", _pattern(rf"\b(?:evidence|support)(?: \w+){{0,3}}? is(?: not)? {_STRENGTHS}")),
    ("side", _pattern(rf"\b(?:lean|point|tend|tilt|argu|speak)\w*(?: \w+ly)? {_choice(_SIDES)}")),
    ("side", _pattern(rf"{_choice({'towards': 'likely|probably', 'against': 'unlikely'})} (?:to have|has|present)")),
    ("count", _pattern(rf"(?:contradicted|opposed) by {_NUMBER}")),
    ("count", _pattern(rf"{_NUMBER}{_CLAUSE} (?:contradict|oppose|disagree)")),
]
_EPOCHS = [
    _pattern(r"\b(?P<passed>\d+) (?:out )?of (?:the )?(?P<epochs>\d+) (?:epochs|segments)"),
    _pattern(r"\b(?P<epochs>\d+) (?:epochs|segments), (?P<passed>\d+)"),
    _pattern(r"to the (?P<epochs>\d+) (?:epochs|segments)"),
]
_PROBABILITY = [
    _pattern(rf"{_NUMBER} (?:probability|chance|likelihood|confiden)"),
    _pattern(rf"\b(?:p ?= ?|score (?:of|is) ){_NUMBER}"),
    _pattern(rf"\b(?:probability|chance|likelihood)\b(?:(?!\bby\b)[^,;\d])*?{_NUMBER}"),
]
_DIMENSION = _pattern(r"\b(?:dimension|dim|latent(?: feature| unit)?)[ #_-]{1,2}(?P<number>\d+)")
_DIMENSIONS = _pattern(r"\bdimensions \d+(?:,? (?:and )?\d+)+")
_ATTRIBUTION = _pattern(rf"\b(?:high |low )?(?:attribution|shap value|contribution)(?: of| is|:)? \+?{_NUMBER}")
_EFFECT = _pattern(rf"{_choice(_EFFECTS)}(?:(?: {_NUMBER})?{_OUTPUT})")
_AMOUNT = _pattern(rf"\bby (?:about |roughly )?{_NUMBER}")
_DIRECTION, _VALUE = _pattern(_choice(_DIRECTIONS)), _pattern(_NUMBER)


class _Words:
    """A sentence from which each phrase is removed once it has been read, so that no word or number counts twice."""

    def __init__(self, sentence: str, reads_hertz: bool) -> None:
        self.sentence = self.unread = sentence
        self.take(_NO_FACT)
        if not reads_hertz:
            self.take(_FREQUENCY)

    def take(self, pattern: re.Pattern[str], start: int = 0, end: int | None = None) -> list[re.Match[str]]:
        matches = list(pattern.finditer(self.unread, start, len(self.unread) if end is None else end))
        for match in matches:
            self.unread = _blanked(self.unread, *match.span())
        return matches

    def statement(self, kind: str, about: str, match: re.Match[str]) -> Statement:
        """Its value is the meaning of the matched word, or else the matched number."""
        groups = {name: text for name, text in match.groupdict().items() if text}
        group = next((name for name in groups if name not in ("number", "percent")), "number")
        denied = bool(_DENIAL.search(self.sentence[: match.start(group)]))
        return Statement(kind, about, _number(match) if group == "number" else group, denied)


def _about_prediction(words: _Words) -> Iterator[Statement]:
    for pattern in _EPOCHS:
        for match in words.take(pattern):
            yield from (Statement(kind, "", count) for kind, count in match.groupdict().items())
    for match in words.take(_DIMENSIONS):
        yield from (Statement("dimension", "", number) for number in re.findall(r"\d+", match[0]))
    for kind, pattern in [*(("probability", each) for each in _PROBABILITY), *_ABOUT_PREDICTION]:
        yield from (words.statement(kind, "", match) for match in words.take(pattern))


def _about_biomarker(words: _Words, name: str, start: int, end: int | None) -> Iterator[Statement]:
    """Where no biomarker is named, an effect is that of the dimension."""
    about = name
    for match in words.take(_DIMENSION, start, end):
        yield Statement("dimension", "", match["number"])
        if name:
            denied = bool(re.search(r"(?:\bnot |n't |\bun)(?:link|associat|relat|track)", words.sentence[start:end]))
            yield Statement("link", name, match["number"], denied or words.statement("link", name, match).denied)
        about = name or match["number"]
    if not about:
        return
    for match in words.take(_ATTRIBUTION, start, end):
        yield replace(words.statement("amount", about, match), value=_number(match).lstrip("-"))
    for match in words.take(_EFFECT, start, end):
        yield (effect := words.statement("effect", about, match))
        for amount in [match] if match["number"] else words.take(_AMOUNT, match.end(), end)[:1]:
            yield replace(effect, kind="amount", value=_number(amount).lstrip("-"))
    if name:
        yield from (words.statement("direction", name, match) for match in words.take(_DIRECTION, start, end))
        yield from (words.statement("value", name, match) for match in words.take(_VALUE, start, end)[:1])


def _stretches(sentence: str, mentions: Sequence[Mention]) -> list[tuple[str, int, int | None]]:
    """The part of the sentence that is about each biomarker. Two parts meet at the last break between their names."""
    cuts = [
        max((match.start() for match in _BOUNDARY.finditer(sentence, left.end, right.start)), default=right.start)
        for left, right in pairwise(mentions)
    ]
    return list(zip([mention.name for mention in mentions], [0, *cuts], [*cuts, None], strict=False))


def _number(match: re.Match[str]) -> str:
    return str(Decimal(match["number"]).scaleb(-2)) if match.groupdict().get("percent") else match["number"]


def _blanked(text: str, start: int, end: int) -> str:
    return text[:start] + "_" * (end - start) + text[end:]
