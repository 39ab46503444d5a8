"""Whether a recording is like those that a model was trained on. Labels play no part in it.

A reference holds only means, a few principal axes and limits, so that it can leave the lab with its model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from eegdx.core.io.files import replacing
from eegdx.core.io.ledger import reading
from eegdx.core.numbers import evenly_spaced
from eegdx.core.words import listed
from eegdx.evaluation.weighted import Floats
from eegdx.screening.appearance import Views

FEWEST_SUBJECTS = 5
OWN_SHARE = 0.07
"""The share of the training cohort's own kind that the distances are set to withhold."""

_DISTANCES = ("spectrum", "map", "correlations")
_WORDS = {
    "level": "overall amplitude",
    "spectrum": "spectrum",
    "map": "spread of power over the scalp",
    "correlations": "correlations between channels",
}
_MISPLACED = "Its channels do not vary together as their places on the scalp imply: check that the labels are right."
_AXES, _INNER_FOLDS = 3, 10
_ENOUGH, _MOST_SUBJECTS = 15, 300
_LEVEL_LIMIT, _LEAST_LEVEL_SPREAD = 4.0, 0.15
_FEWEST_PAIRS, _CLEAR_PATTERN = 28, 0.5
_STEADY_SECONDS = 10
_NOISE = {"spectrum": 0.09, "map": 0.025, "correlations": 0.025}
"""The sampling variance of a view's values, times the seconds of signal. It is the mean of three real cohorts."""
_TINY = 1e-12
_ROOM_FOR_PATIENTS = 1.0
"""In spreads. A lab's patients lie further from its controls than the study's subjects do from their common mean."""


@dataclass(frozen=True, eq=False)
class _Ellipsoid:
    """Probabilistic PCA: a variance for each of a few axes, and one for all other directions."""

    mean: Floats
    axes: Floats
    variances: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        mean, count = rows.mean(axis=0), min(_AXES, rows.shape[1] - 1, len(rows) // 5)
        _, sizes, axes = np.linalg.svd(rows - mean, full_matrices=False)
        variances = sizes**2 / (len(rows) - 1)
        rest = variances[count:].sum() / (rows.shape[1] - count)
        return cls(mean, axes[:count], np.append(variances[:count], rest) + _TINY)

    def log_distances(self, rows: Floats, noise: Floats | float = 0.0) -> Floats:
        """`noise` is a variance that each row has in every direction, beyond that of the fitted rows."""
        variances = self.variances + np.reshape(noise, (-1, 1))
        along = (rows - self.mean) @ self.axes.T
        across = ((rows - self.mean - along @ self.axes) ** 2).sum(axis=1)
        return np.asarray(np.log((np.column_stack([along**2, across]) / variances).sum(axis=1) + _TINY) / 2)


@dataclass(frozen=True, eq=False)
class Familiarity:
    """One fold's reference. `scales` gives each view's usual value and spread, and `limit` is in those spreads."""

    ellipsoids: Mapping[str, _Ellipsoid]
    scales: Mapping[str, Floats]
    limit: float
    least_agreement: float
    """With the usual pattern of correlations. -1 where the channels are too few, or the subjects share no pattern."""

    @classmethod
    def fit(cls, views: Views, units: np.ndarray | None = None) -> Self:
        """Rows of the same unit are held out together, since a stranger has no relative in the reference either."""
        kept = evenly_spaced(len(views["level"]), _MOST_SUBJECTS)
        views = {name: rows[kept] for name, rows in views.items()}
        owners = np.arange(len(kept)) if units is None else np.unique(units[kept], return_inverse=True)[1]
        varying = [name for name in _DISTANCES if views[name].size and np.ptp(views[name], axis=0).any()]
        held_out = {name: _held_out_distances(views[name], owners) for name in varying}
        scales = {name: _scale(distances) for name, distances in held_out.items()}
        worst = np.zeros(len(views["level"]))
        for name, distances in held_out.items():
            worst = np.maximum(worst, (distances - scales[name][0]) / scales[name][1])
        # A handful of subjects also misjudge the spreads in which the limit is measured.
        limit = np.quantile(worst, 1 - OWN_SHARE, method="weibull") * max(1, _ENOUGH / (owners.max() + 1))
        scales["level"] = _scale(views["level"].mean(axis=1), _LEAST_LEVEL_SPREAD)
        ellipsoids = {name: _Ellipsoid.fit(views[name]) for name in varying}
        usual = 0.0
        if "correlations" in ellipsoids and views["correlations"].shape[1] >= _FEWEST_PAIRS:
            usual = float(np.median(_agreement(views["correlations"], ellipsoids["correlations"].mean)))
        return cls(ellipsoids, scales, float(limit), usual / 2 if usual > _CLEAR_PATTERN else -1.0)

    def moved(self, controls: Views) -> Self:
        """For another lab, from a few of its healthy people.

        They give the centre, and may widen the limits. The axes stay the study's, which its patients helped to shape:
        a reference made of healthy people alone would find the ill unfamiliar.
        """
        ellipsoids, scales, least_agreement = {}, {}, self.least_agreement
        for name, ellipsoid in self.ellipsoids.items():
            rows = controls[name]
            ellipsoids[name] = replace(ellipsoid, mean=rows.mean(axis=0))
            distances = replace(ellipsoid, mean=np.zeros_like(ellipsoid.mean)).log_distances(rows - _of_others(rows))
            scales[name] = np.maximum(_scale(distances), self.scales[name])
        scales["level"] = _scale(controls["level"].mean(axis=1), self.scales["level"][1])
        if least_agreement > 0:
            rows = controls["correlations"]
            pairs = zip(rows, _of_others(rows), strict=True)
            usual = np.median([_agreement(row[None], pattern) for row, pattern in pairs])
            # A third and not a half, since a pattern from so few people is rough.
            least_agreement = min(least_agreement, max(float(usual), _CLEAR_PATTERN) / 3)
        return type(self)(ellipsoids, scales, self.limit + _ROOM_FOR_PATIENTS, least_agreement)

    def excess(self, views: Views) -> pd.DataFrame:
        """A row per subject and a column per check, which is failed above 0."""
        usual, spread = self.scales["level"]
        found = {"level": np.abs(views["level"].mean(axis=1) - usual) / spread - _LEVEL_LIMIT}
        for name, ellipsoid in self.ellipsoids.items():
            usual, spread = self.scales[name]
            distances = ellipsoid.log_distances(views[name], _NOISE[name] * _shortness(views))
            found[name] = (distances - usual) / spread - self.limit
        if self.least_agreement > 0:
            pattern = self.ellipsoids["correlations"].mean
            found["places"] = self.least_agreement - _agreement(views["correlations"], pattern)
        return pd.DataFrame(found).fillna(np.inf)

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {f"scale_{name}": scale for name, scale in self.scales.items()}
        for name, ellipsoid in self.ellipsoids.items():
            arrays |= {f"{part}_{name}": values for part, values in vars(ellipsoid).items()}
        with replacing(path) as partial:
            np.savez(partial, limits=[self.limit, self.least_agreement], **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path), np.load(path) as stored:
            names = [name for name in _DISTANCES if f"mean_{name}" in stored]
            ellipsoids = {n: _Ellipsoid(*(stored[f"{p}_{n}"] for p in ("mean", "axes", "variances"))) for n in names}
            return cls(ellipsoids, {name: stored[f"scale_{name}"] for name in (*names, "level")}, *stored["limits"])


def unfamiliarity(references: Sequence[Familiarity], views: Views, known: str = "training recordings") -> list[str]:
    """For each subject, why the references find it unfamiliar on average, or nothing."""
    reasons = []
    for checks in _failed(references, views).to_dict("records"):
        unlike = [words for name, words in _WORDS.items() if checks.get(name)]
        sentences = [f"It is unlike the {known} in its {listed(unlike)}."] if unlike else []
        reasons.append(" ".join(sentences + [_MISPLACED] * checks.get("places", False)))
    return reasons


def are_misplaced(references: Sequence[Familiarity], views: Views) -> pd.Series:
    """For each subject, whether the channels' labels seem to be mixed up."""
    return _failed(references, views).reindex(columns=["places"], fill_value=False).places


def are_many(unfamiliar: int, total: int) -> bool:
    """Whether recordings of the training cohort's own kind would give so many less than once in a hundred calls."""
    from scipy.special import bdtrc  # Slow to import, and `fit` does without it.

    # In a long list, a share only a little above the usual one is the reference's own imprecision.
    return unfamiliar > 2 * OWN_SHARE * total and bool(bdtrc(unfamiliar - 1, total, OWN_SHARE) < 0.01)


def _shortness(views: Views) -> Floats | float:
    """How much noisier each subject's views are for being short, in 1/s. Noise alone must not make them unfamiliar."""
    if "seconds" not in views:
        return 0.0
    return np.asarray(np.maximum(1 / views["seconds"] - 1 / _STEADY_SECONDS, 0).mean(axis=1))


def _failed(references: Sequence[Familiarity], views: Views) -> pd.DataFrame:
    return pd.concat(reference.excess(views) for reference in references).groupby(level=0).mean() > 0


def _of_others(rows: Floats) -> Floats:
    """For each row, the mean of all the others."""
    return np.asarray((rows.sum(axis=0) - rows) / (len(rows) - 1))


def _held_out_distances(rows: Floats, owners: np.ndarray) -> Floats:
    parts, distances = owners % _INNER_FOLDS, np.empty(len(rows))
    for part in np.unique(parts):
        distances[parts == part] = _Ellipsoid.fit(rows[parts != part]).log_distances(rows[parts == part])
    return distances


def _scale(values: Floats, least_spread: float = _TINY) -> Floats:
    """The median, and the median absolute deviation on the scale of a standard deviation."""
    usual = np.median(values)
    return np.array([usual, max(1.4826 * np.median(np.abs(values - usual)), least_spread)])


def _agreement(rows: Floats, pattern: Floats) -> Floats:
    """Pearson's r of each row with the pattern. Shuffled labels and unrelated channels give about 0."""
    rows, pattern = rows - rows.mean(axis=1, keepdims=True), pattern - pattern.mean()
    return np.asarray(rows @ pattern / (np.linalg.norm(rows, axis=1) * np.linalg.norm(pattern) + _TINY))
