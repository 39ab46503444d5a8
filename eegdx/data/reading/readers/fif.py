"""MNE's own format, which holds either a continuous recording or epochs."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import mne
import numpy as np

from eegdx.data.reading.readers.raw import MneFile, mne_header
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import Annotation, Piece, Samples, Source, check_size


def open_fif(path: Path, reading: Reading) -> Source:
    """The content decides, since files of epochs do not always end in `-epo.fif`."""
    try:
        return MneFile(path, reading)
    except ValueError:
        return FifEpochs(path)


class FifEpochs(Source):
    """The epochs lie end to end, and each is a piece of its own."""

    def __init__(self, path: Path) -> None:
        self._epochs = epochs = mne.read_epochs(path, proj=False, preload=False, verbose="error")
        self._seconds = len(epochs.times) / epochs.info["sfreq"]
        self.event_delay = -epochs.tmin
        duration = len(epochs.events) * self._seconds
        check_size(epochs.info["nchan"], epochs.info["sfreq"], duration)
        # MNE splits a large file into parts, which it names after the first.
        parts = (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in range(1, len(epochs._raw)))
        self.files = (path, *filter(Path.is_file, parts))
        self.header = mne_header(epochs.info, "FIF-epochs", duration)

    def read(self, channels: Sequence[int], start: int, stop: int) -> Samples:
        return np.asarray(self._samples[list(channels), start:stop], dtype=float)

    def annotations(self) -> list[Annotation]:
        """Each epoch is named by its event, so that a condition can be chosen by that name."""
        names = {code: name for name, code in self._epochs.event_id.items()}
        return [
            Annotation(place * self._seconds, self._seconds, names.get(code, str(code)))
            for place, code in enumerate(self._epochs.events[:, 2].tolist())
        ]

    def pieces(self) -> list[Piece]:
        return self._cut_at(place * self._seconds for place in range(len(self._epochs.events)))

    @cached_property
    def _samples(self) -> Samples:
        return np.hstack(list(self._epochs.get_data(verbose="error")))
