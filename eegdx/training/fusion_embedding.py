"""Running a frozen encoder. A process reads EEGPT's weights and builds it once."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from eegdx.core.errors import UserError
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.models.eegpt_weights import read_weights, weights_digest

_BATCH = 8


@torch.no_grad()
def embed_epochs(
    encoder: Callable[[Tensor], Tensor], recording: CleanRecording, chosen: NDArray[np.int64], device: str = "cpu"
) -> NDArray[np.float32]:
    epochs = recording.epochs()
    batches = (
        torch.tensor(epochs[rows], device=device) for rows in np.split(chosen, range(_BATCH, len(chosen), _BATCH))
    )
    return torch.cat([encoder(batch).cpu() for batch in batches]).numpy()


def identity(source: Path | int) -> str:
    return f"random-{source}" if isinstance(source, int) else _digest(source, _stamp(source))


def eegpt(source: Path | int, signal: SignalInfo, device: str) -> nn.Module:
    return _built(source, identity(source), signal, device)


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


@lru_cache
def _digest(path: Path, stamp: tuple[int, ...]) -> str:
    return weights_digest(read_weights(path))


@lru_cache(maxsize=2)
def _built(source: Path | int, identity: str, signal: SignalInfo, device: str) -> nn.Module:
    from eegdx.training.trainer import contained

    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"encoder.device is {device}, which this machine lacks. Set it to cpu.") from error
    with contained():
        from eegdx.models.eegpt import FrozenEEGPT  # Braindecode takes seconds to import, and warns as it does.

        weights = source if isinstance(source, int) else read_weights(source)
        return FrozenEEGPT(signal.ch_names, signal.n_times, signal.sfreq, weights).to(device)
