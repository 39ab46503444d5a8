"""Random access to the cached epochs of many recordings, in constant memory."""

from collections.abc import Iterable, Iterator
from io import FileIO
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo

Numbers = NDArray[np.int64]


class SubjectBatch(NamedTuple):
    """Epochs in microvolts, all of the subject in row `row` of the dataset."""

    signals: Tensor
    row: int


def subject_batches(data: Dataset, size: int = 64) -> Iterator[SubjectBatch]:
    """Every epoch, in order. No batch mixes subjects, so not even rounding depends on who else is scored."""
    for row, subject in enumerate(data.subjects):
        for recording in data.recordings[subject]:
            epochs = recording.epochs()
            for start in range(0, len(epochs), size):
                yield SubjectBatch(torch.from_numpy(np.array(epochs[start : start + size], order="C")), row)


class EpochReader:
    """Numbers the epochs of some datasets and reads any of them.

    A memory map holds a file descriptor, and a large cohort has more recordings than a process may keep open. So
    each epoch is read straight from its place in its file.
    """

    def __init__(self, datasets: Iterable[Dataset], signal: SignalInfo) -> None:
        recordings = dict.fromkeys(r for data in datasets for s in data.subjects for r in data.recordings[s])
        self._starts = np.cumsum([0, *(recording.n_epochs for recording in recordings)])
        self._first = dict(zip(recordings, self._starts.tolist(), strict=False))
        self._files = [_locate(recording) for recording in recordings]
        self._shape = (signal.n_chans, signal.n_times)
        self._held: Tensor | None = None

    def numbers(self, data: Dataset) -> list[Numbers]:
        """The numbers of each subject's epochs."""
        return [
            np.concatenate([self._first[r] + np.arange(r.n_epochs) for r in data.recordings[subject]])
            for subject in data.subjects
        ]

    def hold_on(self, device: torch.device) -> None:
        """From now on, gather batches from a copy of all epochs on the device."""
        held = torch.empty(int(self._starts[-1]), *self._shape, device=device)
        for start, stop in zip(self._starts, self._starts[1:], strict=False):
            held[start:stop] = self.read(np.arange(start, stop))
        self._held = held

    def read(self, numbers: Numbers) -> Tensor:
        if self._held is not None:
            return self._held.index_select(0, torch.tensor(numbers, device=self._held.device))
        batch = torch.empty(len(numbers), *self._shape, dtype=torch.float32)
        files = np.searchsorted(self._starts, numbers, side="right") - 1
        places = (numbers - self._starts[files]).tolist()
        for epoch, file, place in zip(batch.numpy(), files.tolist(), places, strict=True):
            path, offset = self._files[file]
            with FileIO(path) as stream:
                stream.seek(offset + place * epoch.nbytes)
                if stream.readinto(epoch) != epoch.nbytes:
                    raise OSError(f"{path} ends early. Delete its folder and run again.")
        return batch


def _locate(recording: CleanRecording) -> tuple[str, int]:
    epochs = cast(np.memmap, recording.epochs())
    if epochs.dtype != np.float32 or not epochs.flags.c_contiguous:
        raise ValueError(f"{epochs.filename} must hold float32 in C order.")
    return str(epochs.filename), epochs.offset
