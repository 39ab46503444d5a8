"""Which latent dimensions track which biomarkers. Every array has a row per training subject."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from scipy.special import gammaln

Array = NDArray[np.float64]
PRIORITY_PARTS = ("importance", "rho", "biomarker_d", "dimension_d")


def associations(latent: Array, biomarkers: Array, labels: NDArray[np.int64]) -> pd.DataFrame:
    """A row per (dimension, biomarker), with Spearman's rho within the classes, and its Benjamini-Hochberg q.

    Two things that both differ between the classes correlate without being related. The paper's plain Pearson
    correlation, which is given beside ours, counts those too.
    """
    rho, p = _correlations(_ranks_within(latent, labels), _ranks_within(biomarkers, labels), len(labels) - 3)
    r, paper_p = _correlations(latent, biomarkers, len(labels) - 2)
    dimension, biomarker = np.indices(rho.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "dimension": dimension,
            "biomarker": biomarker,
            "rho": rho.ravel(),
            "p": p.ravel(),
            "q": stats.false_discovery_control(p.ravel()),
            "dimension_d": cohens_d(latent, labels)[dimension],
            "biomarker_d": cohens_d(biomarkers, labels)[biomarker],
            "paper_pearson_r": r.ravel(),
            "paper_pearson_q": stats.false_discovery_control(paper_p.ravel()),
        }
    )


def balanced_pool(pairs: pd.DataFrame, importance: Array, weights: Sequence[float], size: int) -> pd.DataFrame:
    """The `size` best of the significant `pairs`. Each biomarker's best two come first, and none gets over three."""
    pairs = pairs.assign(importance=importance[pairs.dimension])
    parts = pairs[list(PRIORITY_PARTS)].abs()
    scaled = ((parts - parts.min()) / (parts.max() - parts.min())).fillna(1.0)
    ranked = pairs.assign(priority=scaled.to_numpy() @ np.divide(weights, sum(weights)))
    ranked = ranked.sort_values("priority", ascending=False, kind="stable")
    place = ranked.groupby("biomarker").cumcount()
    pool = pd.concat([ranked[place < 2], ranked[place == 2]]).head(size)
    return pool.sort_values("priority", ascending=False, kind="stable", ignore_index=True)


def cohens_d(values: Array, labels: NDArray[np.int64]) -> Array:
    """Positive where the positive class is higher."""
    controls, cases = values[labels == 0], values[labels == 1]
    squares = len(controls) * controls.var(axis=0) + len(cases) * cases.var(axis=0)
    spread = np.sqrt(squares / max(len(values) - 2, 1))
    d: Array = np.divide(
        cases.mean(axis=0) - controls.mean(axis=0), spread, out=np.zeros_like(spread), where=spread > 0
    )
    return d


def _ranks_within(values: Array, labels: NDArray[np.int64]) -> Array:
    ranks = np.zeros(values.shape)
    for label in np.unique(labels):
        rows = labels == label
        ranks[rows] = stats.rankdata(values[rows], axis=0) / (rows.sum() + 1) - 0.5
    return ranks


def _correlations(left: Array, right: Array, freedom: int) -> tuple[Array, Array]:
    """A column that never varies correlates with nothing."""
    left, right = left - left.mean(axis=0), right - right.mean(axis=0)
    norms = np.outer(np.linalg.norm(left, axis=0), np.linalg.norm(right, axis=0))
    r = np.divide(left.T @ right, norms, out=np.zeros_like(norms), where=norms > 0).clip(-1, 1)
    if freedom < 3:
        return r, np.ones_like(r)
    # The t approximation gives a perfect rank correlation p = 0, however few the subjects. This is its exact chance.
    floor = 2 * np.exp(-2 * gammaln(len(left) / 2 + 1))
    return r, np.maximum(2 * stats.beta.sf((1 + np.abs(r)) / 2, freedom / 2, freedom / 2), floor).clip(max=1)
