"""The biomarkers that evidence may cite: those that the model reads, and any that are only linked to its embedding."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eegdx.data.store import CleanRecording
from eegdx.training.fusion import FusionModule, Rows


class Citable(NamedTuple):
    index: pd.DataFrame
    """The model's own biomarkers come first, in the order of its inputs."""
    linkable: NDArray[np.int64]
    """The rows of those that are tested for links."""

    @classmethod
    def of(cls, module: FusionModule, linked: Sequence[str]) -> Self:
        inputs = list(module.learned.names)
        names = list(dict.fromkeys([*inputs, *linked]))
        return cls(module.index(names), np.flatnonzero(np.isin(names, list(linked) or inputs)))

    def values(self, module: FusionModule, recordings: Sequence[CleanRecording]) -> Rows:
        return module.candidates(recordings)[:, self.index.column.to_numpy()]
