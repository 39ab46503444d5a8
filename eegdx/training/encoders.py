"""What each pretrained encoder needs: its weights, sampling rate, unit and channels. No torch is imported here."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from eegdx.core.config.settings import EXECUTION, Pluggable, public_path
from eegdx.core.config.sources import is_plugged_in, source_digest
from eegdx.core.errors import UserError, require
from eegdx.core.io.durable import file_state
from eegdx.core.io.files import read_json, write_json
from eegdx.core.progress import log
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.learning.learner import FitContext

if TYPE_CHECKING:
    import torch

RANDOM_CONTROL = "random-weight control"
Frozen = tuple[Any, Callable[[Path], None]]
"""What `FusionModule` takes as its encoder, and how to save that in a fold's folder."""


class Encoder(Pluggable, ABC):
    """What `FusionLearner` needs of its encoder. The methods that `Learner` also has mean the same."""

    default_trainer: ClassVar[Mapping[str, Any]] = {}

    @abstractmethod
    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def in_words(self, trainer: Mapping[str, Any]) -> str: ...

    def caveats(self) -> Sequence[str]:
        return ()

    def inputs(self) -> Mapping[str, str]:
        return {}

    def columns(self) -> Sequence[str] | None:
        return ()

    def trainers(self, trainer: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
        return ()

    def own_gpu(self) -> Sequence[Mapping[str, Any]]:
        """Any GPU that it embeds on whatever the head's device is, as a `trainer` section."""
        return ()

    def check_frozen(self, signal: SignalInfo) -> None:
        """Refuse a signal that it could embed only after further training."""

    @abstractmethod
    def fit_frozen(self, train: Dataset, validation: Dataset, context: FitContext) -> Frozen: ...

    @abstractmethod
    def load_frozen(self, folder: Path) -> Frozen: ...

    def prepare_embeddings(
        self, recording: CleanRecording, signal: SignalInfo, chosen: np.ndarray, trainer: Mapping[str, Any]
    ) -> None: ...


@dataclass(frozen=True, kw_only=True)
class PretrainedEncoder(Encoder):
    """The base of pretrained encoders. For your own, set the class variables and write `network`.

    The encoder gets the clean epochs at its own rate and in its own unit, and they are not standardised.
    """

    default_trainer = {"precision": "32-true"}  # noqa: RUF012
    """Mixed precision is off, since embeddings can differ between epochs by little more than bf16's rounding error."""
    name: ClassVar[str]
    """Its name in messages and in the report."""
    sfreq: ClassVar[float]
    """The sampling rate that it expects, in Hz."""
    microvolts_per_unit: ClassVar[float]
    """The unit of its input, in µV: 1000 for millivolts."""
    repository: ClassVar[str | None] = None
    """The repository on the Hugging Face hub that holds its model.safetensors."""
    patch: ClassVar[int] = 1
    """The length of an epoch must be a multiple of this many samples."""
    average_reference: ClassVar[bool] = False
    """Whether it expects the average reference."""
    band: ClassVar[tuple[float, float] | None] = None
    """The band-pass of its pretraining, in Hz, if all of that had the same. A study with another is warned."""
    part: ClassVar[str] = ""
    """The name of the submodule that is pretrained, in the network and in the file. By default, the whole network."""

    weights: Path | None = field(default=None, metadata=EXECUTION)
    """A .safetensors file or a torch checkpoint. By default the repository's is downloaded."""
    device: str | None = field(default=None, metadata=EXECUTION)
    """Where a frozen encoder runs, such as `cpu` or `cuda:1`. By default, on the trainer's device."""

    @abstractmethod
    def network(self, ch_names: Sequence[str], n_times: int) -> "torch.nn.Module":
        """The network without a head. Every one of its tensors must be in the file."""

    def features(self, network: Any, epochs: "torch.Tensor", ch_names: Sequence[str]) -> "torch.Tensor":
        """The output, of shape (batch, ..., width). Its mean over any middle axes is the embedding.

        Override it if the forward pass is not simply `network(epochs)`.
        """
        return network(epochs)

    def channel_names(self, ch_names: Sequence[str]) -> Sequence[str]:
        """The encoder's own names for the study's channels. Raise `UserError` for any that it cannot take."""
        return ch_names

    def read(self) -> dict[str, "torch.Tensor"]:
        """The encoder's tensors in its file, under the names that they have in `network`."""
        from eegdx.models.pretrained import read_weights

        return read_weights(self._file(), self.name, self.part)

    def tensors(self, expected: Mapping[str, "torch.Tensor"]) -> dict[str, "torch.Tensor"]:
        """The pretrained values for the tensors in `expected`."""
        return self.read()

    def identity(self) -> str:
        path = self._file()
        return _digest(self, path, (path.stat().st_ino, *file_state(path)))

    def frozen_device(self, heads: "torch.device") -> "torch.device":
        """Where it runs beside a head on that device. A stored model also predicts where its `device` is missing."""
        from eegdx.training.devices import named_or

        return named_or(self.device, heads)

    def own_gpu(self) -> Sequence[Mapping[str, Any]]:
        if not (named := re.fullmatch(r"cuda(?::(\d+))?", self.device or "")):
            return ()
        return [{"accelerator": "cuda", "devices": [int(named[1] or 0)]}]

    def build(self, signal: SignalInfo) -> "torch.nn.Module":
        """The module that turns microvolts into embeddings. `load_into` gives it the pretrained weights."""
        from eegdx.models.pretrained import ScaledEncoder

        if signal.sfreq != self.sfreq:
            raise UserError(
                f"The epochs have {signal.sfreq:g} Hz, and {self.name} was trained at {self.sfreq:g}. "
                f"Set cleaning.sfreq to {self.sfreq:g}."
            )
        if signal.n_times % self.patch:
            length = (
                "the events' window, which includes both its ends," if signal.is_evoked else "cleaning.epoch_seconds"
            )
            raise UserError(
                f"The epochs last {signal.n_times / self.sfreq:g} s, and {self.name} reads patches of "
                f"{self.patch / self.sfreq:g} s. Set {length} to a multiple of that."
            )
        names = self.channel_names(signal.ch_names)
        network = self.network(names, signal.n_times)
        return ScaledEncoder(network, self.features, names, self.microvolts_per_unit, self.average_reference)

    def load_into(self, built: Any) -> None:
        from eegdx.models.pretrained import load_strictly

        part = built.network.get_submodule(self.part)
        load_strictly(part, self.tensors(part.state_dict()), self.name)

    def frozen(self, signal: SignalInfo) -> "torch.nn.Module":
        """The encoder with its pretrained weights, in eval mode. Each process builds it only once."""
        return _frozen(self, self.identity(), signal)

    def embeddings(
        self, recording: CleanRecording, signal: SignalInfo, chosen: np.ndarray, device: "torch.device", precision: str
    ) -> np.ndarray:
        """A row for each of the chosen epochs, from the cache if they have been computed before."""
        from eegdx.training.batches.epochs import embed_epochs

        def compute() -> np.ndarray:
            return embed_epochs(self.frozen(signal), recording, chosen, self.frozen_device(device), precision)

        path = public_path(type(self))
        key = [path, is_plugged_in(path) and source_digest(path, whole_modules=True), self.identity(), precision]
        return recording.derived("embeddings", [*key, signal.ch_names, chosen], compute)

    def prepare_embeddings(
        self, recording: CleanRecording, signal: SignalInfo, chosen: np.ndarray, trainer: Mapping[str, Any]
    ) -> None:
        from eegdx.training.devices import placement

        devices, precision = placement(trainer)
        self.embeddings(recording, signal, chosen, devices[0], precision)

    def fit_frozen(self, train: Dataset, validation: Dataset, context: FitContext) -> Frozen:
        """It learns nothing, so a fold stores only the digest of its weights."""
        return self, self._save

    def load_frozen(self, folder: Path) -> Frozen:
        self.require_identity(read_json(folder / "encoder.json")["weights"])
        return self, self._save

    def require_identity(self, trained: str) -> None:
        if trained != self.identity():
            raise UserError(
                f"This model was trained on {self.name} with the weights {trained}, and its encoder now has "
                f"{self.identity()}. Set the encoder's `weights` to the original file."
            )

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        from eegdx.training.devices import require_device

        require_device("encoder.device", self.device or "cpu")
        self.frozen(data.signal)
        if self.band and tuple(data.signal.band) != self.band:
            log.warning(
                "The epochs hold %g to %g Hz, and %s was pretrained on %g to %g Hz. To match that, set cleaning.band.",
                *data.signal.band,
                self.name,
                *self.band,
            )

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        return f"{self.name} with its pretrained weights"

    def inputs(self) -> Mapping[str, str]:
        return {f"{self.name}'s weights": self.identity()}

    def _save(self, folder: Path) -> None:
        write_json(folder / "encoder.json", {"weights": self.identity()})

    def _file(self) -> Path:
        from eegdx.models.pretrained import find_weights

        return find_weights(self.weights and Path(self.weights), self.name, self.repository)

    def _known(self, given: Sequence[str], names: Sequence[str], known: Sequence[str]) -> Sequence[str]:
        if unknown := [own for own, name in zip(given, names, strict=True) if name not in map(str.upper, known)]:
            raise UserError(
                f"{self.name} knows no electrode {', '.join(unknown[:8])}. "
                f"Set data.channels to those that it knows: {', '.join(known)}."
            )
        return names


@lru_cache
def _digest(encoder: PretrainedEncoder, path: Path, state: tuple[int, ...]) -> str:
    """The file and its state only key the cache."""
    from eegdx.models.pretrained import weights_digest

    return weights_digest(encoder.read())


@lru_cache(maxsize=2)
def _frozen(encoder: PretrainedEncoder, identity: str, signal: SignalInfo) -> "torch.nn.Module":
    from eegdx.training.devices import contained

    with contained():
        encoder.load_into(built := encoder.build(signal))
    return built.requires_grad_(False).eval()


@dataclass(frozen=True, kw_only=True)
class PretrainedEEGPT(PretrainedEncoder):
    """The encoder EEGPT, from `braindecode/eegpt-pretrained` on the Hugging Face hub. Its embedding has 512 values.

    It takes any of the 58 channels of its pretraining, with T3 to T6 under their modern names, at 256 Hz, in millivolts
    and with the average reference. An epoch must last a multiple of 0.25 s. `weights` may also be the authors'
    eegpt_mcae_58chs_4s_large4E.ckpt.
    """

    name, repository, part = "EEGPT", "braindecode/eegpt-pretrained", "target_encoder"
    sfreq, patch, microvolts_per_unit, average_reference = 256.0, 64, 1000.0, True
    untrained: ClassVar[tuple[str, ...]] = ("AF7", "AF8", "PO5", "PO6")
    """Of its 62 electrodes, those that its authors left out of pretraining. Their embeddings are still random."""

    def check_frozen(self, signal: SignalInfo) -> None:
        if names := [name for name in signal.ch_names if name.upper() in self.untrained]:
            raise UserError(
                f"EEGPT was pretrained without {', '.join(names)}, so its weights do not tell it where they lie. "
                "Leave them out of data.channels, or fine-tune it with FineTuningLearner."
            )

    def channel_names(self, ch_names: Sequence[str]) -> Sequence[str]:
        """Braindecode would give any other name, such as T3, the embedding of some other electrode."""
        from braindecode.models.eegpt import EEGPT_CHANNELS

        modern = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
        return self._known(ch_names, [modern.get(name.upper(), name.upper()) for name in ch_names], EEGPT_CHANNELS)

    def network(self, ch_names: Sequence[str], n_times: int) -> "torch.nn.Module":
        from braindecode.models import EEGPT

        shape = {"chs_info": [{"ch_name": name} for name in ch_names], "n_times": n_times, "sfreq": self.sfreq}
        # By default the channels would pass through a random projection.
        return EEGPT(n_outputs=1, chan_proj_type="none", patch_stride=self.patch, return_encoder_output=True, **shape)


@dataclass(frozen=True, kw_only=True)
class RandomEEGPT(PretrainedEEGPT):
    """EEGPT with random weights: the control that shows what pretraining adds. It downloads nothing."""

    untrained = ()
    weights: ClassVar[None] = None  # type: ignore[misc]
    seed: int = 0
    """The seed of the random weights."""

    def __post_init__(self) -> None:
        require("encoder.seed", self.seed, 0 <= self.seed < 2**32, "a whole number from 0 to below 2**32")

    def tensors(self, expected: Mapping[str, "torch.Tensor"]) -> dict[str, "torch.Tensor"]:
        """RandomState's stream is frozen for good, so a stored study finds the same weights under any version."""
        rng = np.random.RandomState(self.seed)

        def draw(name: str, like: "torch.Tensor") -> "torch.Tensor":
            if like.ndim == 1:
                return like.new_full(like.shape, float(name.endswith("weight")))
            return like.new_tensor(rng.uniform(-0.035, 0.035, like.shape))  # EEGPT starts from an SD of 0.02.

        return {name: draw(name, expected[name]) for name in sorted(expected)}

    def identity(self) -> str:
        return f"random-{self.seed}"

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        return f"EEGPT as a {RANDOM_CONTROL}"

    def caveats(self) -> Sequence[str]:
        return (RANDOM_CONTROL,)

    def inputs(self) -> Mapping[str, str]:
        return {}


@dataclass(frozen=True, kw_only=True)
class PretrainedLaBraM(PretrainedEncoder):
    """The encoder LaBraM, from `braindecode/labram-pretrained` on the Hugging Face hub. Its embedding has 200 values.

    It takes any of the 128 channels that it knows, at 200 Hz and in units of 100 µV. An epoch must last whole seconds.
    `weights` may also be the authors' labram-base.pth.
    """

    name, repository = "LaBraM", "braindecode/labram-pretrained"
    sfreq, patch, microvolts_per_unit, band = 200.0, 200, 100.0, (0.1, 75.0)

    def read(self) -> dict[str, "torch.Tensor"]:
        from eegdx.models.pretrained import labram_as_in_braindecode

        return labram_as_in_braindecode(super().read())

    def channel_names(self, ch_names: Sequence[str]) -> Sequence[str]:
        from braindecode.models.labram import LABRAM_CHANNEL_ORDER

        return self._known(ch_names, [name.upper() for name in ch_names], LABRAM_CHANNEL_ORDER)

    def network(self, ch_names: Sequence[str], n_times: int) -> "torch.nn.Module":
        from braindecode.models import Labram

        return Labram(n_outputs=0, n_chans=len(ch_names), n_times=n_times)

    def features(self, network: Any, epochs: "torch.Tensor", ch_names: Sequence[str]) -> "torch.Tensor":
        return network(epochs, ch_names=ch_names, return_features=True)["features"]

    def tensors(self, expected: Mapping[str, "torch.Tensor"]) -> dict[str, "torch.Tensor"]:
        """The file has a row for each second of the longest input, and shorter epochs use the first."""
        tensors, name = super().tensors(expected), "temporal_embedding"
        return tensors | ({name: tensors[name][:, : expected[name].shape[1]]} if name in tensors else {})


@dataclass(frozen=True, kw_only=True)
class PretrainedCBraMod(PretrainedEncoder):
    """The encoder CBraMod, from `braindecode/cbramod-pretrained` on the Hugging Face hub. Its embedding has 200 values.

    It takes any channels, and knows them only by their order, at 200 Hz and in units of 100 µV. An epoch must last
    whole seconds.
    """

    name, repository = "CBraMod", "braindecode/cbramod-pretrained"
    sfreq, patch, microvolts_per_unit = 200.0, 200, 100.0

    proj_out: bool = False
    """Whether to embed through the last layer, which reconstructs the signal in pretraining. Its authors drop it."""

    def network(self, ch_names: Sequence[str], n_times: int) -> "torch.nn.Module":
        from braindecode.models import CBraMod
        from torch import nn

        network = CBraMod(n_chans=len(ch_names), n_times=n_times, return_encoder_output=True)
        if not self.proj_out:
            network.proj_out = nn.Identity()
        return network

    def tensors(self, expected: Mapping[str, "torch.Tensor"]) -> dict[str, "torch.Tensor"]:
        tensors = super().tensors(expected)
        return {name: tensors[name] for name in tensors if self.proj_out or not name.startswith("proj_out.")}

    def identity(self) -> str:
        """It keys the cached embeddings, and ties a trained head to them, so it differs between the two kinds."""
        return super().identity() if self.proj_out else f"{super().identity()} without proj_out"

    def require_identity(self, trained: str) -> None:
        other = replace(self, proj_out=not self.proj_out)
        if trained == other.identity():
            raise UserError(
                f"This model was trained on CBraMod's embeddings {'with' if other.proj_out else 'without'} the layer "
                f"proj_out. Set the encoder's `proj_out` to {str(other.proj_out).lower()}, or train it again."
            )
        super().require_identity(trained)

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        return f"{super().in_words(trainer)}, {'with' if self.proj_out else 'without'} its output projection"
