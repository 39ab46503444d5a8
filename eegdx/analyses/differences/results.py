"""The clusters of one test, described."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.analyses.differences.clusters import Spectra
from eegdx.analyses.differences.contrasts import Contrast
from eegdx.data.dataset import Dataset
from eegdx.evaluation.weighted import Floats

LEVEL = 0.05
COLUMNS = (
    *("cluster", "comparison", "condition", "p_value", "significant", "direction", "low_hz", "high_hz", "channels"),
    *("peak_hz", "peak_channel", "difference_db", "effect_size", "effect_measure", "points", "mass", "people"),
)


@dataclass(frozen=True, eq=False)
class Cluster:
    points: NDArray[np.bool_]
    """Of shape (steps, channels)."""
    p_value: float
    """Corrected for all of the analysis's tests."""

    @property
    def is_significant(self) -> bool:
        return self.p_value <= LEVEL


@dataclass(frozen=True, eq=False)
class Tested:
    contrast: Contrast
    spectra: Spectra
    t: Floats
    clusters: list[Cluster]
    """With the strongest first."""

    @classmethod
    def of(cls, contrast: Contrast, spectra: Spectra, result: dict[str, Any], n_tests: int) -> "Tested":
        t = np.reshape(result["t"], spectra.decibels.shape[1:])
        clusters = []
        for points, p_value in zip(result["clusters"], result["p_values"], strict=True):
            inside = np.isin(np.arange(t.size), points).reshape(t.shape)
            clusters.append(Cluster(inside, min(1.0, n_tests * p_value)))
        clusters.sort(key=lambda cluster: -abs(t[cluster.points].sum()))
        return cls(contrast, spectra, t, clusters)

    def edges(self, cluster: Cluster) -> tuple[float, float]:
        steps = self.spectra.steps[cluster.points.any(axis=1)]
        return float(steps.min()), float(steps.max())

    def table(self, data: Dataset) -> pd.DataFrame:
        values, channels = self.spectra.of(self.contrast.rows), np.array(data.signal.ch_names)
        people = data.grouping.people(self.contrast.rows).nunique()
        rows = []
        for number, cluster in enumerate(self.clusters, start=1):
            mass, means = self.t[cluster.points].sum(), values[:, cluster.points].mean(axis=1)
            step, channel = np.unravel_index(np.abs(self.t * cluster.points).argmax(), self.t.shape)
            measure, size = self.contrast.effect_size(means, data.target.is_regression)
            low, high = self.edges(cluster)
            rows.append(
                {
                    "cluster": number,
                    "comparison": self.contrast.name,
                    "condition": self.spectra.condition,
                    "p_value": cluster.p_value,
                    "significant": cluster.is_significant,
                    "direction": "higher" if mass > 0 else "lower",
                    "low_hz": low,
                    "high_hz": high,
                    "channels": " ".join(channels[cluster.points.any(axis=0)]),
                    "peak_hz": self.spectra.steps[step].mean(),
                    "peak_channel": channels[channel],
                    "difference_db": float(self.contrast.slope(means)),
                    "effect_size": size,
                    "effect_measure": measure,
                    "points": int(cluster.points.sum()),
                    "mass": mass,
                    "people": people,
                }
            )
        return pd.DataFrame(rows, columns=COLUMNS)
