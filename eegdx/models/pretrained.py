"""Finding, reading and feeding pretrained weights. No code in a file is ever run."""

import hashlib
import pickle
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.constants import HF_HUB_CACHE
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from eegdx.core.errors import UserError
from eegdx.core.io.disk import writing_to

HUB_FILE = "model.safetensors"


class ScaledEncoder(nn.Module):
    """Scales microvolts (batch, n_chans, n_times) as in pretraining, and returns embeddings (batch, width)."""

    def __init__(
        self, network: nn.Module, features: Callable[..., Tensor], names: Sequence[str], unit: float, rereference: bool
    ) -> None:
        super().__init__()
        self.network, self.features, self.names = network, features, names
        self.unit, self.rereference = unit, rereference

    def forward(self, microvolts: Tensor) -> Tensor:
        if self.rereference:
            microvolts = microvolts - microvolts.mean(dim=1, keepdim=True)
        features = self.features(self.network, microvolts / self.unit, self.names)
        return features.mean(dim=tuple(range(1, features.ndim - 1))) if features.ndim > 2 else features


def find_weights(path: Path | None, name: str, repository: str | None) -> Path:
    """The given file, or else the hub's."""
    if path is None and repository:
        return _download(name, repository)
    if path is None or not path.expanduser().is_file():
        raise UserError(f"{name}'s weights are set to {path}, which is not a file. {_how_to_get(repository)}")
    return path.expanduser()


def read_weights(path: Path, name: str, part: str = "") -> dict[str, Tensor]:
    """The tensors of that submodule, without those of a head, from safetensors or from a torch checkpoint."""
    try:
        content = load_file(path) if path.suffix.lower() == ".safetensors" else _read_checkpoint(path)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, ValueError, EOFError, OSError) as error:
        raise UserError(f"{path} is not a weights file, or is incomplete. Download it again.") from error
    tensors: Any = content.get("state_dict", content) if isinstance(content, Mapping) else {}
    prefix = f"{part}." if part else ""
    encoder = {
        key.removeprefix(prefix): tensor.float()
        for key, tensor in tensors.items()
        if str(key).startswith(prefix) and not str(key).startswith("final_layer.") and isinstance(tensor, Tensor)
    }
    if not encoder:
        raise UserError(f"{path} holds no {name} encoder. Set the encoder's `weights` to its pretrained file.")
    return encoder


def load_strictly(network: nn.Module, state: Mapping[str, Tensor], name: str) -> None:
    expected = network.state_dict()
    faults = {
        "missing": sorted(expected.keys() - state.keys()),
        "unexpected": sorted(state.keys() - expected.keys()),
        "of the wrong shape": [key for key in state if key in expected and state[key].shape != expected[key].shape],
        "not finite": [key for key in state if not state[key].isfinite().all()],
    }
    if found := [f"{len(keys)} {fault}, such as {keys[0]}" for fault, keys in faults.items() if keys]:
        raise UserError(
            f"The weights do not fit {name}'s encoder on these epochs (tensors: {'; '.join(found)}). "
            "Set the encoder's `weights` to its pretrained file, and take epochs no longer than in its pretraining."
        )
    network.load_state_dict(state)


def weights_digest(tensors: Mapping[str, Tensor]) -> str:
    """A digest of the tensors' values, so that it is the same for either file format."""
    content = hashlib.sha256()
    for name in sorted(tensors):
        content.update(name.encode())
        content.update(tensors[name].cpu().contiguous().numpy().data)
    return content.hexdigest()[:20]


@cache
@writing_to(HF_HUB_CACHE)
def _download(name: str, repository: str) -> Path:
    try:
        return Path(hf_hub_download(repository, HUB_FILE))
    except Exception as error:  # The hub's client raises its own errors and those of its HTTP library.
        raise UserError(
            f"{name}'s weights cannot be had from Hugging Face ({type(error).__name__}). {_how_to_get(repository)}"
        ) from error


def _how_to_get(repository: str | None) -> str:
    where = f"Download {HUB_FILE} from https://huggingface.co/{repository}, and set" if repository else "Set"
    return f"{where} the encoder's `weights` to that file."


class _Ignored:
    """Stands in for whatever else a training checkpoint pickles, such as its optimiser and schedule."""

    def __new__(cls, *args: Any) -> Any:
        return OrderedDict()


def _read_checkpoint(path: Path) -> Any:
    others = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_Ignored, name) for name in others]):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
