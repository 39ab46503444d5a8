"""The language of explanations. Every sentence states one claim, in one of a closed set of wordings.

The template, the constraints on decoding and the checker all read this one table.
"""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from eegdx.analyses.narration.record import DECIMALS, Evidence, Item

RISK, EVIDENCE, MECHANISM, CONCLUSION = PARTS = (
    "Risk stratification",
    "Stable EEG evidence",
    "Model mechanism",
    "Conclusion",
)

_CONDITION = "the condition under study"
_CONTROLS = "the interquartile range of the training controls"

# Brackets hold words to choose from. The first choice in the first form is the template's.
FORMS: Mapping[str, tuple[str, ...]] = {
    "risk": (
        f"The model [gives|assigns] this recording a probability of {{probability}} for {_CONDITION}, "
        "which [lies|falls] in the {band} risk band.",
        f"With a probability of {{probability}} for {_CONDITION}, "
        "this recording [lies|falls] in the {band} risk band.",
        f"The risk band is {{band}}, as the [predicted|estimated] probability of {_CONDITION} is {{probability}}.",
    ),
    "random": ("The encoder is untrained, so this is a random-weight control.",),
    "quality": (
        "Quality control [kept|accepted] {passed} of {epochs} epochs.",
        "Of {epochs} epochs, {passed} passed quality control.",
    ),
    "unchecked": ("Quality control was not applied to the {epochs} epochs.",),
    "marker": (
        f"[The|This recording's] {{biomarker}} [is|measures] {{value}}, {{direction}} {_CONTROLS}.",
        f"At {{value}}, the {{biomarker}} [lies|is] {{direction}} {_CONTROLS}.",
    ),
    "no_marker": ("No biomarker [gives|offers] stable support for this prediction.",),
    "link": (
        "Latent dimension {dimension}, which is [linked to|associated with] the {biomarker}, "
        "{effect} the log-odds by {amount}.",
        "The {biomarker} is [linked to|associated with] latent dimension {dimension}, "
        "which {effect} the log-odds by {amount}.",
    ),
    "input": (
        "As a direct input, the {biomarker} {effect} the log-odds by {amount}.",
        "The {biomarker} [enters|feeds] the model directly and {effect} the log-odds by {amount}.",
    ),
    "none_survived": ("No link between a latent dimension and a biomarker survived correction for multiple tests.",),
    "untraced": ("The prediction cannot be [traced|attributed] to a biomarker.",),
    "conclusion": (
        f"The model [leans|points] {{side}} {_CONDITION}, and the evidence for that is {{strength}}.",
        f"[Overall|In summary], the model leans {{side}} {_CONDITION}, on {{strength}} evidence.",
    ),
    "opposing": ("That leaning is contradicted by {count} of the model's biomarkers.",),
    "disclaimer": ("This is research output and no diagnosis.",),
}
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[+-]\d+)?"
_FIELDS = {"biomarker": ".+", "value": f"{_NUMBER}(?: .+?)?", "probability": _NUMBER, "amount": _NUMBER}
_SIDES = {True: "towards", False: "against"}


@dataclass(frozen=True)
class Claim:
    """What one sentence states, with every fact as it is written."""

    part: str
    kind: str
    facts: Mapping[str, str]

    def wordings(self) -> list[str]:
        return [wording.format_map(self.facts) for wording in _WORDINGS[self.kind]]


def claims(evidence: Evidence) -> list[Claim]:
    """The claims that a text about this evidence must make. It may make no others."""
    found: list[Claim] = []

    def state(part: str, kind: str, **facts: object) -> None:
        found.append(Claim(part, kind, {name: str(fact) for name, fact in facts.items()}))

    state(RISK, "risk", probability=f"{evidence.probability:.{DECIMALS}f}", band=evidence.band)
    if evidence.random_encoder:
        state(RISK, "random")

    if evidence.passed is None:
        state(EVIDENCE, "unchecked", epochs=evidence.epochs)
    else:
        state(EVIDENCE, "quality", passed=evidence.passed, epochs=evidence.epochs)
    for item in evidence.items:
        value = _phrase(f"{_figure(item.value)} {'' if item.unit == 'fraction' else item.unit}")
        state(EVIDENCE, "marker", biomarker=_phrase(item.biomarker), value=value, direction=item.direction)

    if evidence.alignment == "none_survived":
        state(MECHANISM, "none_survived")
    for item in evidence.items:
        state(MECHANISM, "input" if item.dimension is None else "link", **_mechanism(item))
    if not evidence.items:
        state(EVIDENCE, "no_marker")
        state(MECHANISM, "untraced")

    state(CONCLUSION, "conclusion", side=_SIDES[evidence.probability > 0.5], strength=evidence.strength)
    if evidence.opposing:
        state(CONCLUSION, "opposing", count=evidence.opposing)
    state(CONCLUSION, "disclaimer")
    return sorted(found, key=lambda claim: PARTS.index(claim.part))


def read_sentence(part: str, sentence: str) -> Claim | None:
    """What a sentence claims, whether true or false, or None for a sentence outside the language."""
    for kind, pattern in _PATTERNS:
        if match := pattern.fullmatch(sentence):
            return Claim(part, kind, match.groupdict())
    return None


def split_sentences(text: str) -> list[str]:
    return [sentence for sentence in re.split(r"(?<=\.) ", " ".join(text.split())) if sentence]


def split_parts(text: str) -> list[tuple[str, str]]:
    """(heading, body) pairs in the text's order. Anything before the first heading comes under an empty one."""
    pieces = re.split(rf"^[ \t]*({'|'.join(PARTS)}):", text, flags=re.MULTILINE)
    parts = list(zip(["", *pieces[1::2]], (" ".join(body.split()) for body in pieces[::2]), strict=True))
    return parts if parts[0][1] else parts[1:]


def assemble(sentences: Iterable[tuple[str, str]]) -> str:
    """The text of (part, sentence) pairs: a line for each part."""
    parts = itertools.groupby(sentences, key=lambda pair: pair[0])
    return "\n".join(f"{part}: {' '.join(sentence for _, sentence in pairs)}" for part, pairs in parts)


def template(evidence: Evidence) -> str:
    return assemble((claim.part, claim.wordings()[0]) for claim in claims(evidence))


def _mechanism(item: Item) -> dict[str, object]:
    facts: dict[str, object] = {
        "biomarker": _phrase(item.biomarker),
        "effect": "raises" if item.attribution > 0 else "lowers",
        "amount": _figure(abs(item.attribution), digits=2),
    }
    return facts if item.dimension is None else facts | {"dimension": item.dimension}


def _figure(value: float, digits: int = 3) -> str:
    if 1e-5 <= abs(value) < 1e7:
        return np.format_float_positional(value, precision=digits, unique=False, fractional=False, trim="-")
    return f"{value:.{digits}g}"


def _phrase(text: str) -> str:
    """A name from a user's own feature family must not end a sentence or a line."""
    return " ".join(re.sub(r"\.+(?=\s|$)", "", text).split())


def _expand(form: str) -> list[str]:
    choices = [piece.split("|") for piece in re.split(r"[\[\]]", form)]
    return ["".join(words) for words in itertools.product(*choices)]


def _pattern(wording: str) -> re.Pattern[str]:
    pieces = re.split(r"[{}]", wording)
    fields = [f"(?P<{name}>{_FIELDS.get(name, '[a-z0-9]+')})" for name in pieces[1::2]]
    return re.compile("".join(re.escape(text) + field for text, field in zip(pieces[::2], [*fields, ""], strict=True)))


_WORDINGS = {kind: [wording for form in forms for wording in _expand(form)] for kind, forms in FORMS.items()}
_PATTERNS = [(kind, _pattern(wording)) for kind, wordings in _WORDINGS.items() for wording in wordings]
