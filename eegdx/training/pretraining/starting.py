"""Starts a network from stored weights, and freezes its layers. Torch is imported only to read them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from eegdx.core.errors import UserError
from eegdx.core.io.durable import file_digest, file_state
from eegdx.core.io.ledger import verify
from eegdx.data.store import SignalInfo
from eegdx.training.settings import WEIGHTS, callbacks_named

if TYPE_CHECKING:
    from torch import Tensor, nn

    from eegdx.models.network import Network
    from eegdx.training.batches.datamodules import EpochDataModule
    from eegdx.training.modules import EpochModule

STARTING_WEIGHTS = "starting weights "
"""With their digest, the name under which they enter a model's fingerprint."""
ALL_LAYERS = "all"
_PARTS = ("body.", "encoder.")


def weights_file(source: str) -> Path:
    """The file that `init_from` means. Of a study, an export or a model's folder, it is that of the first fold."""
    path = Path(source).expanduser().absolute()
    if path.is_file():
        return path
    if not path.is_dir():
        raise UserError(f"init_from is {source}, which does not exist. Give a pretraining, a study or a checkpoint.")
    if (path / WEIGHTS).is_file():
        return path / WEIGHTS
    models = sorted(path.glob("folds/*/")) or [path]
    by_model = {model: list(model.glob(f"[0-9]*/{WEIGHTS}")) for model in models}
    trained = [model for model, files in by_model.items() if files]
    if not trained:
        raise UserError(f"init_from is {source}, which holds no trained network. Run its command to the end.")
    if len(trained) > 1:
        names = ", ".join(model.name for model in trained)
        raise UserError(f"init_from is {source}, which holds the networks {names}. Name one, as in {trained[0]}.")
    return min(by_model[trained[0]], key=lambda file: file.parent.name.zfill(9))


def weights_digest(source: str) -> str:
    path = weights_file(source)
    return _digest(path, (path.stat().st_ino, *file_state(path)))


def starting_inputs(source: str | None) -> dict[str, str]:
    """The digest is in the name, since a model that wraps several learners may have several starts."""
    return {STARTING_WEIGHTS + weights_digest(source): "used"} if source else {}


@lru_cache
def _digest(path: Path, stamp: tuple[int, ...]) -> str:
    verify(path, "Run the command that wrote it again.")
    return file_digest(path)


@dataclass(frozen=True)
class StoredNetwork:
    """`tensors` are named as in `Network`. `signal` and `target` hold what the file states of them."""

    tensors: Mapping[str, "Tensor"]
    signal: Mapping[str, Any]
    target: Mapping[str, Any]
    recordings: frozenset[str] = frozenset()
    """The cache's names for those that a checkpoint says it was trained on."""

    @classmethod
    def read(cls, source: str) -> Self:
        from eegdx.training.modules import LEARNED
        from eegdx.training.running.checkpoints import load_tensors

        content = load_tensors(weights_file(source))
        content = content if isinstance(content, dict) else {}
        state = content.get("state_dict", {})
        if {"weights", "signal", "target"} <= set(content):
            return cls(content["weights"], content["signal"], content["target"])
        if "signal" in state.get(LEARNED, {}):
            learned = state[LEARNED]
            tensors = {name.removeprefix("network."): state[name] for name in state if name.startswith("network.")}
            return cls(tensors, learned["signal"], learned["target"], frozenset(learned["trained_on"]))
        if state and {"ch_names", "sfreq"} <= set(content):
            signal = {"ch_names": content["ch_names"], "sfreq": content["sfreq"]}
            return cls({f"body.{name}": tensor for name, tensor in state.items()}, signal, {})
        raise UserError(
            f"init_from is {source}, which does not state the channels and rate of a network on epochs. Give weights "
            "of a NeuralLearner or an EpochModule, or save a dict with the keys state_dict, ch_names and sfreq."
        )

    def check_signal(self, signal: SignalInfo) -> None:
        channels, sfreq = tuple(self.signal["ch_names"]), self.signal["sfreq"]
        if channels != signal.ch_names:
            how = "the same channels in another order" if set(channels) == set(signal.ch_names) else "other channels"
            raise UserError(
                f"The weights of init_from were trained on {how}: this cohort has {', '.join(signal.ch_names)}. Set "
                f'--data.channels "[{", ".join(channels)}]", or train those weights on the channels of this cohort.'
            )
        if sfreq != signal.sfreq:
            raise UserError(
                f"The weights of init_from were trained at {sfreq:g} Hz, and the epochs have {signal.sfreq:g}. "
                f"Set cleaning.sfreq to {sfreq:g}."
            )
        reference = self.signal.get("reference", signal.reference)
        if reference != signal.reference:
            raise UserError(
                f"The weights of init_from were trained on the {reference} reference, and the epochs have the "
                f"{signal.reference} one. Set cleaning.reference to {reference}."
            )

    def load_into(self, module: "EpochModule", freeze: Sequence[str]) -> None:
        """The module keeps its own scaling, and its own last layer unless the weights have the same target."""
        assert module.signal and module.target
        self.check_signal(module.signal)
        network, stored, target = module.network, self.target, module.target
        is_same_target = stored == {"name": target.name, "task": target.task, "classes": target.classes}
        last = f"{network.last_layer()}."
        new = () if is_same_target else (last,)
        needed = {name: tensor for name, tensor in network.state_dict().items() if _is_taken(name, new)}
        offered = {name: tensor for name, tensor in self.tensors.items() if _is_taken(name, new)}
        for name in (*needed, *offered):
            if name not in needed or name not in offered or needed[name].shape != offered[name].shape:
                raise UserError(
                    f"The weights of init_from do not fit {type(network.body).__name__}: they differ in "
                    f"{name.removeprefix('body.')}. Set the same network, init_args and cleaning.epoch_seconds."
                )
        network.load_state_dict(offered, strict=False)
        _freeze(network, freeze, last)


def check_start(module: "EpochModule", source: str | None, freeze: Sequence[str], trainer: Mapping[str, Any]) -> None:
    """Try the start on a module that has been built."""
    if freeze and not source:
        raise UserError("freeze is set without init_from, so those layers would stay random. Set init_from too.")
    if freeze and callbacks_named(trainer, "StochasticWeightAveraging"):
        raise UserError("StochasticWeightAveraging would reset frozen batch norms. Take out freeze, or the callback.")
    if source:
        StoredNetwork.read(source).load_into(module, freeze)


def started(
    new_module: Callable[[], "EpochModule"], data: "EpochDataModule", source: str, freeze: Sequence[str]
) -> "EpochModule":
    """A module for this data that has the stored weights. What they leave open starts as it does without them."""
    import torch

    module = new_module()
    torch.manual_seed(data.hparams["seed"])
    module.adapt(data)
    StoredNetwork.read(source).load_into(module, freeze)
    return module


def _is_taken(name: str, new: tuple[str, ...]) -> bool:
    return name.startswith(_PARTS) and not name.startswith(new)


def _freeze(network: "Network", patterns: Sequence[str], last: str) -> None:
    """The last layer is always trained."""
    layers = {
        name.removeprefix("body."): layer
        for name, layer in network.named_modules()
        if name.startswith((*_PARTS, "encoder")) and not f"{name}.".startswith(last)
    }
    for pattern in patterns:
        chosen = [layer for name, layer in layers.items() if pattern == ALL_LAYERS or fnmatchcase(name, pattern)]
        if not any(layer.state_dict() for layer in chosen):
            names = [name for name, layer in layers.items() if "." not in name and layer.state_dict()]
            raise UserError(f"freeze names {pattern!r}, but the layers are: {', '.join(names)}. Name those, or all.")
        for layer in chosen:
            _freeze_layer(layer)
    if ALL_LAYERS in patterns:
        network.body.requires_grad_(False)
    network.get_submodule(last.removesuffix(".")).requires_grad_(True)


def _freeze_layer(layer: "nn.Module") -> None:
    layer.requires_grad_(False)
    for part in layer.modules():
        if getattr(part, "track_running_stats", False):
            # A batch norm also learns in its forward pass, whenever something has put it in training mode.
            part.eval()
            part.train = partial(_stay_frozen, part)  # type: ignore[method-assign]


def _stay_frozen(norm: "nn.Module", mode: bool = True) -> "nn.Module":
    return norm
