"""ICA with ICLabel."""

from collections.abc import Sequence

import mne
import numpy as np

from eegdx.core.errors import RecordingError
from eegdx.data.cleaning.excerpt import Component
from eegdx.data.cleaning.filters import filtered
from eegdx.data.cleaning.iclabel import CLASSES, class_probabilities
from eegdx.data.cleaning.settings import Ica
from eegdx.data.montages import mne_info
from eegdx.data.reading.source import Samples
from eegdx.data.store import SignalInfo

_ICLABEL_BAND = (1.0, 100.0)
_FIT_SFREQ = 125
# Picard stops once its gradient is well below the sampling error of minutes of signal, about 0.005.
_FIT_PARAMETERS = {"picard": {"ortho": False, "extended": True, "tol": 1e-3}, "infomax": {"extended": True}}


def artefact_removal(
    parts: Sequence[Samples], sfreq: float, notch: Sequence[float], signal: SignalInfo, settings: Ica
) -> tuple[Samples, list[Component]]:
    """The matrix that removes the artefacts from average-referenced channels, and the components that it removes."""
    band = (_ICLABEL_BAND[0], min(_ICLABEL_BAND[1], 0.45 * sfreq))
    volts = 1e-6 * np.hstack([filtered(part, sfreq, band, notch, "fir") for part in parts])
    variances = np.linalg.eigvalsh(np.cov(volts))
    rank = int((variances > 1e-9 * variances.max()).sum())
    if rank < 2:
        raise RecordingError("The channels hold fewer than two independent signals, which is too few for ICA.")
    raw = mne.io.RawArray(volts, mne_info(signal, sfreq))
    ica = mne.preprocessing.ICA(
        min(settings.n_components, rank),
        method=settings.method,
        fit_params=_FIT_PARAMETERS[settings.method],
        random_state=0,
    )
    # ICA ignores the order of samples, so leaving some out needs no filter.
    ica.fit(raw, decim=max(1, int(sfreq // _FIT_SFREQ)))

    columns = [CLASSES.index(name) for name in settings.remove]
    probabilities = class_probabilities(raw, ica)[:, columns]
    removed = np.flatnonzero((probabilities > settings.threshold).any(axis=1))
    if len(removed) == rank:
        raise RecordingError(f"ICLabel classifies all {rank} components as artefacts, so no signal is left.")
    patterns = ica.get_components()[:, removed]
    filters = (ica.unmixing_matrix_ @ ica.pca_components_[: ica.n_components_])[removed]
    classes = [settings.remove[probabilities[component].argmax()] for component in removed]
    return np.eye(signal.n_chans) - patterns @ filters, list(map(Component, classes, patterns.T))
