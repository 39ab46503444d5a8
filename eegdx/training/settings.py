"""The sections of `NeuralLearner`'s settings."""

from dataclasses import dataclass
from typing import Any

from eegdx.core.errors import require

WEIGHTS = "network.pt"
"""The file of a fold that holds its trained network."""


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Random changes to standardised training epochs. Zero switches one off."""

    noise: float = 0.1
    """Standard deviation of added Gaussian noise, as a share of the channel's own."""
    time_shift: float = 0.1
    """Largest circular shift either way, in seconds."""
    channel_dropout: float = 0.1
    """Probability that a channel is silenced."""
    amplitude_scaling: float = 0.2
    """An epoch is multiplied by a factor within this distance of 1."""

    def __post_init__(self) -> None:
        for name in ("noise", "time_shift"):
            require(f"augmentation.{name}", getattr(self, name), getattr(self, name) >= 0, "0 or more")
        for name in ("channel_dropout", "amplitude_scaling"):
            value = getattr(self, name)
            require(f"augmentation.{name}", value, 0 <= value < 1, "a share from 0 to below 1")


@dataclass(frozen=True, kw_only=True)
class Adversary:
    """A second head that reads confounds from the embedding, while the network learns to leave it nothing to read."""

    confounds: tuple[str, ...]
    """Columns of the cohort, numeric or categorical."""
    strength: float = 0.5
    """Weight of the head's success in the network's loss. Much more keeps the network from learning at all."""
    width: int = 32

    def __post_init__(self) -> None:
        require("adversary.confounds", list(self.confounds), bool(self.confounds), "one or more columns")
        require("adversary.strength", self.strength, self.strength >= 0, "0 or more")
        require("adversary.width", self.width, self.width >= 1, "1 or more")


@dataclass(frozen=True, kw_only=True)
class Speed:
    """Ways to fill a GPU. They train the same model, up to rounding and the random numbers of compiled dropout."""

    data_on_device: bool = False
    """Hold all epochs in the device's memory, in place of streaming them from the cache."""
    fused_optimizer: bool | None = None
    """By default, on the CPU only."""
    compile: dict[str, Any] | None = None
    """Arguments of `torch.compile`. `{mode: reduce-overhead}` captures CUDA graphs."""
