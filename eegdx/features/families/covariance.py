"""Covariances between channels in frequency bands, and their tangent space."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from threading import Lock
from typing import ClassVar

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from scipy import fft

from eegdx.core.errors import require
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.features.epochs import Array
from eegdx.features.family import Feature, MixingFamily, Rows, channel_place, in_band
from eegdx.features.layout import Layout
from eegdx.features.matrices import as_matrices, as_vectors, inverse_root, logarithm, riemannian_mean

_VERSION = 1  # Of the cached covariances.
_EPOCHS_AT_ONCE = 16
_LEAST_POWER = 1e-12  # µV². Below it a band is flat, and has no logarithm.


def band_covariances(recording: CleanRecording, layout: Layout) -> Array:
    """(bands, channels, channels) in µV²: the real part of the cross-spectrum, summed over a band, of all epochs."""
    return _stored_covariances(recording, layout).astype(float)


# Every fit of every fold reads these three times.
@cached(LRUCache(16 * 2**20, getsizeof=lambda covariances: covariances.nbytes + 1024), lock=Lock())
def _stored_covariances(recording: CleanRecording, layout: Layout) -> NDArray[np.float32]:
    signal = layout.signal

    def compute() -> Array:
        epochs, taper = recording.epochs(), np.hanning(signal.n_times + 1)[:-1]
        freqs = np.arange(signal.n_times // 2 + 1) * signal.sfreq / signal.n_times
        sums = np.zeros((len(layout.bands), signal.n_chans, signal.n_chans))
        for start in range(0, len(epochs), _EPOCHS_AT_ONCE):
            part = np.array(epochs[start : start + _EPOCHS_AT_ONCE], float)
            spectra = fft.rfft((part - part.mean(axis=-1, keepdims=True)) * taper).swapaxes(0, 1)
            for total, band in zip(sums, layout.bands, strict=True):
                inside = spectra[..., layout.bins(band, freqs)].reshape(signal.n_chans, -1)
                total += inside.real @ inside.real.T + inside.imag @ inside.imag.T
        return (2 * sums / (len(epochs) * signal.n_times * (taper**2).sum())).astype(np.float32)

    settings = " ".join(f"{n:g}" for n in (_VERSION, signal.sfreq, *chain(*layout.bands.values())))
    return recording.derived("covariances", settings, compute)


def usable_rank(signal: SignalInfo, components: int | None) -> int:
    """How many components can be used. The average reference lowers the rank of the signal by one."""
    return max(1, min(components or signal.n_chans, signal.n_chans - (signal.reference == "average")))


def principal_axes(covariances: Iterable[Array], rank: int) -> Array:
    """(..., channels, rank) from one (..., channels, channels) for each subject, whose amplitude does not count."""
    total = sum(each / np.maximum(_trace(each), _LEAST_POWER) for each in covariances)
    return np.linalg.eigh(total)[1][..., ::-1][..., :rank]


def shrunk(covariances: Array, shrinkage: float) -> Array:
    """Shrink covariances so that they are positive definite, even if interpolation or ICA has lowered their rank."""
    size = covariances.shape[-1]
    mean_power = np.maximum(_trace(covariances) / size, _LEAST_POWER)
    return (1 - shrinkage) * covariances + shrinkage * mean_power * np.eye(size)


def _trace(matrices: Array) -> Array:
    return np.trace(matrices, axis1=-2, axis2=-1)[..., None, None]


@dataclass(frozen=True, kw_only=True)
class TangentSpace(MixingFamily):
    """Each band's covariance as a vector: its matrix logarithm relative to the training subjects' Riemannian mean."""

    name: ClassVar[str] = "tangent"
    view: ClassVar[str] = "covariance"

    components: int = 32
    """Channels are reduced to at most this many principal components of the training subjects."""
    shrinkage: float = 0.05
    """The share by which each covariance is drawn towards a multiple of the identity matrix."""

    def __post_init__(self) -> None:
        require("components", self.components, self.components >= 1, "1 or more")
        require("shrinkage", self.shrinkage, 0 < self.shrinkage < 1, "a share above 0 and below 1")

    def rows(self) -> Rows:
        return "recording"

    def features(self, layout: Layout) -> list[Feature]:
        pairs = np.transpose(np.triu_indices(usable_rank(layout.signal, self.components))) + 1
        return [
            self._measure(layout, band).at(
                Feature(f"{a}-{b}", f"of component {a}" if a == b else f"of components {a} and {b}")
            )
            for band in layout.bands
            for a, b in pairs
        ]

    def located(self, layout: Layout) -> list[Feature]:
        places = [channel_place(name) for name in layout.signal.ch_names]
        return [self._measure(layout, band).at(place) for band in layout.bands for place in places]

    def prepare(self, recording: CleanRecording, layout: Layout) -> None:
        band_covariances(recording, layout)

    def fit(self, subjects: Sequence[Sequence[CleanRecording]], layout: Layout, seed: int) -> Array:
        def of_subjects() -> Iterable[Array]:
            """Read twice, so that the whole matrices of a dense montage are never all in memory."""
            return (np.mean([band_covariances(each, layout) for each in own], axis=0) for own in subjects)

        axes = principal_axes(of_subjects(), usable_rank(layout.signal, self.components))
        reduced = np.stack([self._reduced(each, axes) for each in of_subjects()], axis=1)
        # The mean is only the point of reference, so a rough one serves as well as an exact one.
        means = np.array([riemannian_mean(band, tolerance=0.05) for band in reduced])
        return np.concatenate([axes, inverse_root(means)], axis=1)

    def apply(self, learned: Array, recording: CleanRecording, layout: Layout) -> Array:
        axes, whitening = np.split(learned, [layout.signal.n_chans], axis=1)
        covariances = band_covariances(recording, layout)
        vectors = as_vectors(logarithm(whitening @ self._reduced(covariances, axes) @ whitening))
        return np.where(_trace(covariances)[:, 0] > _LEAST_POWER, vectors, np.nan).reshape(1, -1)

    def locate(self, learned: Array, pattern: Array, layout: Layout) -> tuple[Array, Array]:
        """Back among the channels, a channel's row holds its covariances, and the diagonal its own power."""
        axes = learned[:, : layout.signal.n_chans]
        matrices = axes @ as_matrices(pattern.reshape(len(axes), -1)) @ axes.mT
        return np.linalg.norm(matrices, axis=-1).ravel(), matrices.diagonal(axis1=1, axis2=2).ravel()

    def _reduced(self, covariances: Array, axes: Array) -> Array:
        return shrunk(axes.mT @ covariances @ axes, self.shrinkage)

    def _measure(self, layout: Layout, band: str) -> Feature:
        return in_band(layout, band, "tangent", "{} covariance", "log ratio", positive=False)
