"""What a model says that it used, the settings of Integrated Gradients, and the files that hold their results."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypedDict

from eegdx.core.errors import require
from eegdx.core.io.files import digest, read_json, write_json
from eegdx.evaluation.concordance import CORRELATIONS, rank_correlation

INTEGRATED_GRADIENTS, TREE_SHAP, PATTERNS = "Integrated Gradients", "TreeSHAP", "Activation patterns"


@dataclass(frozen=True)
class Importance:
    """How much each channel or feature mattered to a model for some subjects: a size of 0 or more, by name."""

    values: Mapping[str, float]
    """The size for each channel or feature, by its name."""
    method: str
    """Its name in the report."""
    trend: Mapping[str, float] = field(default_factory=dict)
    """Of features: the same sizes with a sign, which is positive where high values raise the output."""
    error: float = 0.0
    """By what share the attributions miss the change in the output."""
    failure: str = ""
    """Why there are no values. It completes "The model is skipped, because ..."."""


class ChannelRecord(TypedDict):
    """One model on one fold's test subjects."""

    importance: dict[str, float]
    subjects: int
    completeness_error: float
    failure: str
    method: str


def channel_record(found: Importance, subjects: int) -> ChannelRecord:
    values = {name: float(value) for name, value in found.values.items()}
    return ChannelRecord(
        importance=values, subjects=subjects, completeness_error=found.error, failure=found.failure, method=found.method
    )


@dataclass(frozen=True, kw_only=True)
class Gradients:
    """How Integrated Gradients are computed for a network."""

    epochs_per_subject: int | None = 8
    """How many of each test subject's epochs are explained, evenly spaced over their recordings. Null takes all."""
    steps: int = 16
    """Points on the path from the baseline. They are doubled, up to four times, until `tolerance` is met."""
    tolerance: float = 0.02
    """By what share the attributions' sums may miss the change in the network's output."""

    def __post_init__(self) -> None:
        cap = self.epochs_per_subject
        require("gradients.epochs_per_subject", cap, cap is None or cap >= 1, "1 or more, or null")
        require("gradients.steps", self.steps, self.steps >= 2, "2 or more")
        require("gradients.tolerance", self.tolerance, 0 < self.tolerance < 1, "a share above 0 and below 1")

    @property
    def key(self) -> str:
        """Part of each file's name, so that other settings never find it."""
        return digest(asdict(self))[:10]

    def save(self, fold: Path, record: ChannelRecord) -> None:
        write_json(fold / f"integrated_gradients-{self.key}.json", {**record, "settings": asdict(self)})

    def load(self, fold: Path) -> ChannelRecord | None:
        path = fold / f"integrated_gradients-{self.key}.json"
        return read_json(path) if path.exists() else None

    def agreement(
        self, own: ChannelRecord | None, partners: Mapping[str, ChannelRecord | None], fold: Path | None
    ) -> dict[str, dict[str, float]]:
        """The CMA with each partner that has attributions, which is also saved in `fold`."""
        found = {
            name: channel_agreement(own["importance"], other["importance"])
            for name, other in partners.items()
            if own and other and other["importance"] and own["importance"]
        }
        if found and fold:
            write_json(fold / f"agreement-{self.key}.json", found)
        return found


def channel_agreement(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    """Cross-model agreement (CMA), by each kind of rank correlation."""
    aligned = [second.get(channel, 0.0) for channel in first]
    return {method: rank_correlation(list(first.values()), aligned, method) for method in CORRELATIONS}
