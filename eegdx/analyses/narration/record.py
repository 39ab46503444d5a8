"""The evidence about one subject. A language model sees nothing else, and it holds no label, id or path."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

Band = Literal["low", "intermediate", "high"]
Direction = Literal["below", "within", "above"]
Strength = Literal["insufficient", "weak", "moderate", "strong"]
Alignment = Literal["linked", "none_survived", "off"]

DECIMALS = 3


@dataclass(frozen=True, kw_only=True)
class Item:
    """A biomarker that supports the prediction.

    `direction` places `value` against the interquartile range of the training controls. `attribution` is this
    subject's DeepSHAP value in log-odds: of the linked latent `dimension`, or without one of the biomarker itself.
    """

    biomarker: str
    value: float
    unit: str
    direction: Direction
    control_range: tuple[float, float]
    dimension: int | None
    attribution: float


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """`opposing` counts the biomarkers that point against the prediction. `passed` is None without quality control."""

    probability: float
    band: Band
    thresholds: tuple[float, float]
    items: tuple[Item, ...]
    opposing: int
    strength: Strength
    epochs: int
    passed: int | None
    alignment: Alignment
    random_encoder: bool

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        items = tuple(Item(**{**item, "control_range": tuple(item["control_range"])}) for item in plain["items"])
        return cls(**{**plain, "items": items, "thresholds": tuple(plain["thresholds"])})


def risk_band(probability: float, thresholds: tuple[float, float]) -> Band:
    shown = round(probability, DECIMALS)  # The band has to follow from the figure that the reader sees.
    return "low" if shown < thresholds[0] else "high" if shown > thresholds[1] else "intermediate"
