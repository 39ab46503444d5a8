"""Finding and reading EEGPT's pretrained weights. No code in the file is ever run."""

import hashlib
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from eegdx.core.errors import UserError

HUB_REPOSITORY = "braindecode/eegpt-pretrained"
HUB_FILE = "model.safetensors"
_PREFIX = "target_encoder."
_HOW_TO_GET = (
    f"Download {HUB_FILE} from https://huggingface.co/{HUB_REPOSITORY}, or eegpt_mcae_58chs_4s_large4E.ckpt through "
    "https://github.com/BINE022/EEGPT, and set the encoder's `weights` to that file."
)


def find_weights(path: Path | None) -> Path:
    """The given file, or else the hub's."""
    if path is None:
        return _download()
    if not path.expanduser().is_file():
        raise UserError(f"EEGPT's weights are set to {path}, which is not a file. {_HOW_TO_GET}")
    return path.expanduser()


def read_weights(path: Path) -> dict[str, Tensor]:
    """The encoder's tensors, from the hub's format or from the authors' Lightning checkpoint."""
    try:
        content = load_file(path) if path.suffix.lower() == ".safetensors" else _read_checkpoint(path)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, ValueError, EOFError, OSError) as error:
        raise UserError(f"{path} is not a weights file, or is incomplete. {_HOW_TO_GET}") from error
    tensors: Any = content.get("state_dict", content) if isinstance(content, Mapping) else {}
    encoder = {
        name.removeprefix(_PREFIX): tensor.float()
        for name, tensor in tensors.items()
        if str(name).startswith(_PREFIX) and isinstance(tensor, Tensor)
    }
    if not encoder:
        raise UserError(f"{path} has no tensor under {_PREFIX} and so holds no EEGPT encoder. {_HOW_TO_GET}")
    return encoder


def weights_digest(tensors: Mapping[str, Tensor]) -> str:
    """Of the values, so that it is the same in either file format."""
    content = hashlib.sha256()
    for name in sorted(tensors):
        content.update(name.encode())
        content.update(tensors[name].cpu().contiguous().numpy().data)
    return content.hexdigest()[:20]


@cache
def _download() -> Path:
    try:
        return Path(hf_hub_download(HUB_REPOSITORY, HUB_FILE))
    except Exception as error:  # The hub's client raises its own errors and those of its HTTP library.
        raise UserError(
            f"EEGPT's weights cannot be had from the Hugging Face hub ({type(error).__name__}). {_HOW_TO_GET}"
        ) from error


class _Ignored:
    """Stands in for whatever else a training checkpoint pickles, such as its optimiser and schedule."""

    def __new__(cls, *args: Any) -> Any:
        return OrderedDict()


def _read_checkpoint(path: Path) -> Any:
    others = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_Ignored, name) for name in others]):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
