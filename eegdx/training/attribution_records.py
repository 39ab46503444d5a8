"""The settings of Integrated Gradients, and the files that they leave in a fold's folder. This needs no torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypedDict

from eegdx.core.errors import require
from eegdx.core.files import digest, read_json, write_json
from eegdx.evaluation.concordance import CORRELATIONS, rank_correlation


class ChannelRecord(TypedDict):
    """One network on one fold's test subjects. After a `failure`, `importance` is empty."""

    importance: dict[str, float]
    subjects: int
    completeness_error: float
    failure: str


@dataclass(frozen=True, kw_only=True)
class Gradients:
    epochs_per_subject: int | None = 8
    """Evenly spaced over the subject's recordings. Null takes all."""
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

    def save_agreement(
        self, fold: Path, own: ChannelRecord, partners: Mapping[str, ChannelRecord | None]
    ) -> dict[str, dict[str, float]]:
        """Save and return the fold's CMA with each partner that has attributions."""
        found = {
            name: channel_agreement(own["importance"], other["importance"])
            for name, other in partners.items()
            if other and other["importance"] and own["importance"]
        }
        if found:
            write_json(fold / f"agreement-{self.key}.json", found)
        return found


def channel_agreement(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    """Cross-model agreement (CMA), by each kind of rank correlation."""
    aligned = [second[channel] for channel in first]
    return {method: rank_correlation(list(first.values()), aligned, method) for method in CORRELATIONS}
