"""The cluster test of one contrast, over channels and frequencies."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.analyses.differences.contrasts import Contrast
from eegdx.core.scalp_map import ScalpMap
from eegdx.data.dataset import Dataset
from eegdx.data.store import SignalInfo
from eegdx.evaluation.weighted import Floats
from eegdx.features import FeatureSet, LogSpectrum

_FEWEST_TO_TRIANGULATE = 4


class Spectra(NamedTuple):
    """The spectra of one condition."""

    condition: str
    rows: pd.Index
    steps: Floats
    """The lower and upper edge of each step, in Hz."""
    decibels: Floats
    """Of shape (rows, steps, channels)."""

    def of(self, rows: pd.Index) -> Floats:
        return self.decibels[self.rows.get_indexer(rows)]

    def relative(self) -> "Spectra":
        """Each step's share of its channel's total power."""
        totals = 10 * np.log10(np.sum(10 ** (self.decibels / 10), axis=1, keepdims=True))
        return self._replace(decibels=self.decibels - totals)


def spectra_of(data: Dataset, features: FeatureSet) -> list[Spectra]:
    """For each condition. `features` has one family, a `LogSpectrum` by channel."""
    table = features.fit(data, seed=0).table(data).dropna(axis=1, how="all")
    index = features.index(data.signal)
    index = index[index.name.isin(table.columns)]
    edges = index.feature.str.extract(LogSpectrum.EDGES).astype(float)
    index = index.assign(low=edges[0], high=edges[1])
    spectra = []
    for condition, columns in index.groupby("condition", sort=False):
        names = columns.pivot(index=["low", "high"], columns="channel", values="name")
        names = names.reindex(columns=list(data.signal.ch_names))
        values = table.reindex(columns=names.to_numpy().ravel()).astype(float)
        # A channel without power in one person takes the others' median, and so argues for no difference.
        decibels = 10 * values.fillna(values.median()).fillna(0).to_numpy().reshape(len(table), *names.shape)
        spectra.append(Spectra(str(condition), table.index, np.array(names.index.tolist()), decibels))
    return spectra


def cluster_test(
    contrast: Contrast,
    spectra: Spectra,
    signal: SignalInfo,
    threshold: float,
    permutations: int,
    seed: int,
    level: float,
) -> dict[str, Any]:
    """The t of each point, flattened over steps and channels, and each cluster's points and p-value.

    Clusters that are significant at `level` are left out of the null of the others, which a large one would swamp.
    """
    import mne
    from scipy.stats import t

    values = spectra.of(contrast.rows).reshape(len(contrast.rows), -1)
    shares = contrast.contributions(values).astype(np.float32)
    statistic = partial(_t, squares=np.square(shares, dtype=float).sum(axis=0))
    limit = t.isf(threshold / 2, contrast.n_units - 1)
    if not (np.abs(statistic(shares)) > limit).any():
        return {"t": statistic(shares), "clusters": [], "p_values": []}
    observed, clusters, p_values, _ = mne.stats.permutation_cluster_1samp_test(
        shares,
        threshold=limit,
        n_permutations=permutations + 1,
        stat_fun=statistic,
        adjacency=mne.stats.combine_adjacency(len(spectra.steps), _neighbours(signal)),
        step_down_p=level,
        rng=seed,
        out_type="indices",
        buffer_size=None,
        verbose="error",
    )
    return {"t": observed, "clusters": [points for (points,) in clusters], "p_values": p_values}


def _t(shares: NDArray[np.float32], squares: Floats) -> Floats:
    """The one-sample t. Flipping signs leaves the sums of `squares` as they are, which saves most of the time."""
    n, mean = len(shares), shares.mean(axis=0).astype(float)
    variance = (squares / n - mean**2) / (n - 1)
    return np.asarray(mean / np.sqrt(np.maximum(variance, 1e-24)))


def _neighbours(signal: SignalInfo) -> Any:
    import mne
    from scipy.spatial import Delaunay

    if signal.n_chans < _FEWEST_TO_TRIANGULATE:
        return np.ones((signal.n_chans, signal.n_chans))
    # Joggling lets electrodes lie on one line, and two bipolar pairs share a midpoint.
    triangles = Delaunay(ScalpMap(signal.positions).points, qhull_options="QJ").simplices
    return mne.spatial_tris_adjacency(triangles, verbose="error")
