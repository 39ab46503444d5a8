"""EEGPT's encoder, frozen, and fed as it was in pretraining. Braindecode's defaults would be silently wrong."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import torch
from braindecode.models import EEGPT
from braindecode.models.eegpt import EEGPT_CHANNELS
from torch import Tensor, nn

from eegdx.core.errors import UserError

SFREQ = 256.0
PATCH = 64
_MODERN_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}


class FrozenEEGPT(nn.Module):
    """Microvolts of shape (batch, n_chans, n_times) in, a 512-d embedding out.

    With `weights` it is the pretrained encoder, and with a seed in their place the random control.
    """

    def __init__(
        self, ch_names: Sequence[str], n_times: int, sfreq: float, weights: Mapping[str, Tensor] | int
    ) -> None:
        super().__init__()
        if sfreq != SFREQ:
            raise UserError(f"The epochs have {sfreq:g} Hz, and EEGPT was trained at 256. Set cleaning.sfreq to 256.")
        if n_times % PATCH:
            raise UserError(
                f"The epochs last {n_times / sfreq:g} s, and EEGPT reads patches of 0.25 s. "
                "Set their length to a multiple of that, such as the 4 s of its pretraining."
            )
        channels = [{"ch_name": name} for name in electrode_names(ch_names)]
        with torch.random.fork_rng(devices=()):  # Whether the encoder was already built must not change a fit.
            self.network = EEGPT(
                n_outputs=1,
                chs_info=channels,
                n_times=n_times,
                sfreq=sfreq,
                chan_proj_type="none",
                patch_stride=PATCH,
                return_encoder_output=True,
            )
        encoder = self.network.target_encoder
        expected = encoder.state_dict()
        state = _random_weights(expected, weights) if isinstance(weights, int) else weights
        _check_weights(state, expected)
        encoder.load_state_dict(state)
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, microvolts: Tensor) -> Tensor:
        millivolts = (microvolts - microvolts.mean(dim=1, keepdim=True)) / 1000
        embedding: Tensor = self.network(millivolts).mean(dim=(1, 2))
        return embedding


def electrode_names(ch_names: Sequence[str]) -> list[str]:
    """EEGPT's names. Braindecode would give any other name the embedding of some other electrode."""
    names = [_MODERN_NAMES.get(name.upper(), name.upper()) for name in ch_names]
    if unknown := [given for given, name in zip(ch_names, names, strict=True) if name not in EEGPT_CHANNELS]:
        raise UserError(
            f"EEGPT knows no electrode {', '.join(unknown[:8])}. Set data.channels to those that it knows: "
            f"{', '.join(EEGPT_CHANNELS)}."
        )
    return names


def _random_weights(like: Mapping[str, Tensor], seed: int) -> dict[str, Tensor]:
    """RandomState's stream is frozen for good, so a stored study finds the same weights under any version."""
    rng = np.random.RandomState(seed)

    def draw(name: str, shape: torch.Size) -> Tensor:
        if len(shape) == 1:
            return torch.full(shape, float(name.endswith("weight")))
        return torch.from_numpy(rng.uniform(-0.035, 0.035, shape)).float()  # EEGPT starts from an SD of 0.02.

    return {name: draw(name, like[name].shape) for name in sorted(like)}


def _check_weights(state: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    faults = {
        "missing": sorted(expected.keys() - state.keys()),
        "unexpected": sorted(state.keys() - expected.keys()),
        "of the wrong shape": [
            name for name in state if name in expected and state[name].shape != expected[name].shape
        ],
        "not finite": [name for name in state if not state[name].isfinite().all()],
    }
    if found := [f"{len(names)} {fault}, such as {names[0]}" for fault, names in faults.items() if names]:
        raise UserError(
            f"The weights are not those of EEGPT's large encoder (tensors: {'; '.join(found)}). Set the encoder's "
            "weights to the hub's model.safetensors or the authors' eegpt_mcae_58chs_4s_large4E.ckpt."
        )
