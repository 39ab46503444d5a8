"""Recognise a biomarker in free text, where "frontal theta" may stand for its full name."""

import re
from collections.abc import Collection
from typing import NamedTuple

_BANDS = ("delta", "theta", "alpha", "beta", "gamma")
_MEASURES = (*_BANDS, "asymmetry", "hjorth", "entropy", "coherence", "connectivity", "microstate", "p300")
_QUALIFIERS = (
    *("absolute", "relative", "power", "ratio", "spectral", "activity", "mobility", "complexity"),
    *("frontal", "central", "temporal", "parietal", "occipital", "left", "right", "scalp", "hemispheres", "mirrored"),
)
_SYNONYMS = {"global": "scalp", "brain": "scalp", "interhemispheric": "hemispheres", "homologous": "mirrored"}
_NOUNS = ("whole", "region", "hemisphere", "band", "electrodes")
_LINKS = ("over", "the", "in", "across", "between", "averaged")

_TERM = "|".join([*_MEASURES, *_QUALIFIERS, *_SYNONYMS, *_NOUNS])
_PHRASE = re.compile(rf"\b(?:{_TERM})\b(?:(?:[ ()+/-]|\b(?:{'|'.join(_LINKS)})\b)+(?:{_TERM})\b)*", re.IGNORECASE)


class Mention(NamedTuple):
    name: str
    """The record's name for it, or the text's own words if the record lacks it. Empty if it fits several names."""
    start: int
    end: int


def find_mentions(sentence: str, names: Collection[str]) -> list[Mention]:
    """In the sentence's order. A name with none of the usual EEG terms is found only if it is written in full."""
    found = []
    for name in sorted(names, key=len, reverse=True):
        for match in re.finditer(rf"(?<!\w){re.escape(name)}(?!\w)", sentence, re.IGNORECASE):
            found.append(Mention(name, *match.span()))
            sentence = sentence[: match.start()] + "_" * len(match[0]) + sentence[match.end() :]
    for match in _PHRASE.finditer(sentence):
        if set(terms := _terms(match[0])) & set(_MEASURES):
            fitting = [name for name in names if _is_short_for(terms, _terms(name))]
            found.append(Mention("" if len(fitting) > 1 else [*fitting, " ".join(terms)][0], *match.span()))
    return sorted(found, key=lambda mention: mention.start)


def _terms(phrase: str) -> list[str]:
    words = [_SYNONYMS.get(word, word) for word in re.findall(r"\w+", phrase.casefold())]
    return [word for word in words if word in _MEASURES or word in _QUALIFIERS]


def _is_short_for(terms: list[str], full: list[str]) -> bool:
    """Qualifiers may be left out. The bands must be the same and in the same order, or a ratio would be another."""
    bands, full_bands = ([word for word in words if word in _BANDS] for words in (terms, full))
    if "hjorth" not in terms:  # People say "alpha activity" for alpha power.
        terms = ["power" if word == "activity" else word for word in terms]
    return bands == full_bands and set(terms) <= set(full)
