"""Random access to the cached epochs of many recordings."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from io import FileIO
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from eegdx.core.numbers import evenly_spaced
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.training.devices import autocast, visiting

Numbers = NDArray[np.int64]
Vectors = Callable[[CleanRecording], NDArray[np.float32]]
_EMBEDDED_AT_ONCE = 8


class EpochReader:
    """Numbers the epochs of some datasets, and reads them by number. With `vectors`, it serves those in their place.

    A memory map holds a file descriptor, and a large cohort has more recordings than a process may keep open. So
    each epoch is read straight from its place in its file.
    """

    def __init__(self, datasets: Iterable[Dataset], vectors: Vectors | None = None) -> None:
        signals = {r: data.signal for data in datasets for s in data.subjects for r in data.recordings[s]}
        held = [torch.from_numpy(vectors(recording)) for recording in signals] if vectors else []
        self._starts = np.cumsum([0, *(map(len, held) if held else (recording.n_epochs for recording in signals))])
        self._numbers = dict(zip(signals, map(np.arange, self._starts, self._starts[1:]), strict=True))
        self._files = [_locate(recording) for recording in signals]
        self._shape = next(((signal.n_chans, signal.n_times) for signal in signals.values()), ())
        self._held = torch.cat(held) if held else None

    def numbers(self, data: Dataset) -> list[Numbers]:
        """The numbers of each subject's epochs, as `served` repeats them."""
        numbers = []
        for subject in data.subjects:
            counts = {recording: len(self._numbers[recording]) for recording in data.recordings[subject]}
            places = served(counts, data.signal)
            numbers.append(np.concatenate([self._numbers[r][places[r]] for r in data.recordings[subject]]))
        return numbers

    def n_bytes(self) -> int:
        """The memory that all epochs, or all vectors, take."""
        return 4 * int(self._starts[-1]) * math.prod(self._shape) if self._held is None else self._held.nbytes

    def hold_on(self, device: torch.device) -> None:
        """From now on, gather batches from a copy of all epochs on the device."""
        if self._held is not None:
            self._held = self._held.to(device)
            return
        held = torch.empty(int(self._starts[-1]), *self._shape, dtype=torch.float32, device=device)
        for start, stop in zip(self._starts, self._starts[1:], strict=False):
            held[start:stop] = self.read(np.arange(start, stop))
        self._held = held

    def read(self, numbers: Numbers) -> Tensor:
        if self._held is not None:
            # A blocking copy would wait for all that the GPU has yet to compute.
            index = torch.tensor(numbers).to(self._held.device, non_blocking=self._held.is_cuda)
            return self._held.index_select(0, index)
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


def served(counts: Mapping[CleanRecording, int], signal: SignalInfo) -> dict[CleanRecording, Numbers]:
    """Which epochs of one subject's recordings a network gets: all, and the trials of rare events several times.

    Each kind of event then counts the same. Otherwise the standards would drown the rare events, and a subject's
    output would depend on the mix of trials that cleaning left.
    """
    if not signal.is_evoked:
        return {recording: np.arange(count) for recording, count in counts.items()}
    totals: Counter[str] = Counter()
    for recording, count in counts.items():
        totals[recording.condition] += count
    most = max(totals.values())
    return {r: np.resize(np.arange(count), count * most // totals[r.condition]) for r, count in counts.items()}


def read_evenly(data: Dataset, subject: str, cap: int | None) -> Tensor:
    """Up to `cap` of a subject's epochs, evenly spaced over their recordings."""
    reader = EpochReader([own := data.select([subject])])
    [numbers] = reader.numbers(own)
    return reader.read(numbers[evenly_spaced(len(numbers), cap)])


def embed_epochs(
    encoder: nn.Module, recording: CleanRecording, chosen: Numbers, device: torch.device | str, precision: str
) -> NDArray[np.float32]:
    epochs, device = recording.epochs(), torch.device(device)
    with visiting(encoder, device), autocast(device, precision):
        like = next(encoder.parameters())
        parts = np.split(chosen, range(_EMBEDDED_AT_ONCE, len(chosen), _EMBEDDED_AT_ONCE))
        return torch.cat([encoder(like.new_tensor(epochs[rows])).float() for rows in parts]).cpu().numpy()


def _locate(recording: CleanRecording) -> tuple[str, int]:
    epochs = cast(np.memmap, recording.epochs())
    if epochs.dtype != np.float32 or not epochs.flags.c_contiguous:
        raise ValueError(f"{epochs.filename} must hold float32 in C order.")
    return str(epochs.filename), epochs.offset
