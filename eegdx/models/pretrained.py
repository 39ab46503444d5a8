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
REVISIONS = {
    "braindecode/cbramod-pretrained": "584cdc415913739a05d84bf0c1cb3db397764507",
    "braindecode/eegpt-pretrained": "e41cb3ae2ce4fd9eb736862292c91f8128d15618",
    "braindecode/labram-pretrained": "0563b6c626e7b40d9a36653b763715db94d945d7",
}
"""The commit that is downloaded, so that a later upload changes no result and locks out no stored study."""
_LABRAM_NAMES = {
    "pos_embed": "position_embedding",
    "time_embed": "temporal_embedding",
    "patch_embed.": "patch_embed.temporal_conv.",
    ".mlp.fc1.": ".mlp.0.",
    ".mlp.fc2.": ".mlp.2.",
}
"""Parts of the tensors' names: its authors', and Braindecode's."""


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
    tensors: Any = content if isinstance(content, Mapping) else {}
    for key in ("state_dict", "model"):  # Where Lightning and LaBraM's authors keep them.
        if isinstance(tensors.get(key), Mapping):
            tensors = tensors[key]
    prefix = f"{part}." if part else ""
    encoder = {
        key.removeprefix(prefix): tensor.float()
        for key, tensor in tensors.items()
        if str(key).startswith(prefix) and not str(key).startswith("final_layer.") and isinstance(tensor, Tensor)
    }
    if not encoder:
        raise UserError(f"{path} holds no {name} encoder. Set the encoder's `weights` to its pretrained file.")
    return encoder


def labram_as_in_braindecode(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The encoder in a checkpoint of LaBraM's pretraining, which calls it the student. Other files stay as they are."""
    student = {}
    for key, tensor in tensors.items():
        if key.startswith("student.") and not key.startswith(("student.mask_token", "student.lm_head.")):
            name = key.removeprefix("student.")
            for theirs, ours in _LABRAM_NAMES.items():
                name = name.replace(theirs, ours)
            student[name] = tensor
    return student or tensors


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
        return Path(hf_hub_download(repository, HUB_FILE, revision=REVISIONS.get(repository)))
    except Exception as error:  # The hub's client raises its own errors and those of its HTTP library.
        raise UserError(
            f"{name}'s weights cannot be had from Hugging Face ({type(error).__name__}). {_how_to_get(repository)}"
        ) from error


def _how_to_get(repository: str | None) -> str:
    if not repository:
        return "Set the encoder's `weights` to that file."
    page = f"https://huggingface.co/{repository}/tree/{REVISIONS.get(repository, 'main')}"
    return f"Download {HUB_FILE} from {page}, and set the encoder's `weights` to that file."


class _Ignored:
    """Stands in for whatever else a training checkpoint pickles, such as its optimiser and schedule."""

    def __new__(cls, *args: Any) -> Any:
        return OrderedDict()


class _IgnoredNumbers:
    """Stands in for NumPy's numbers and types, such as a learning rate, whose state no dictionary would take."""

    def __init__(self, *args: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


def _read_checkpoint(path: Path) -> Any:
    others = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins = [(_IgnoredNumbers if name.startswith("numpy.") else _Ignored, name) for name in others]
    with torch.serialization.safe_globals([*stand_ins]):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
