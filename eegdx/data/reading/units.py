"""Converts a file's numbers to microvolts, and checks that their size is plausible for scalp EEG."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eegdx.core.errors import RecordingError

_MICROVOLTS = {"V": 1e6, "mV": 1e3, "uV": 1.0, "nV": 1e-3}
_SCALP_MICROVOLTS = (0.2, 1000.0)
_REMEDY = "Set data.units to the unit of the file's numbers: V, mV, uV or nV."


def microvolt_factors(stated: Sequence[str], amplitudes: NDArray[np.float64], units: str | None) -> NDArray[np.float64]:
    """A factor per channel. `amplitudes` are typical sizes of the file's numbers, and 0 for flat channels."""
    if not units and not set(stated) <= set(_MICROVOLTS):
        raise RecordingError(f"The file gives no unit of voltage for its EEG channels. {_REMEDY}")
    candidates = [[unit if unit in _MICROVOLTS else str(units) for unit in stated]]
    if units:
        candidates.append([units] * len(stated))
    for candidate in candidates:
        factors = np.array([_MICROVOLTS[unit] for unit in candidate])
        typical = np.median((amplitudes * factors)[amplitudes > 0])
        if _SCALP_MICROVOLTS[0] <= typical <= _SCALP_MICROVOLTS[1]:
            return factors
    raise RecordingError(
        f"Read in {candidate[0]}, the signal's typical amplitude is {typical:.2g} µV, which is implausible for scalp "
        f"EEG. {_REMEDY}"
    )
