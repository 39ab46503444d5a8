"""The sections of a network's settings, with the arguments of Lightning's Trainer. They need no Lightning."""

import difflib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from eegdx.core.config.components import Component
from eegdx.core.errors import UserError, require
from eegdx.training.recipe import named, with_arguments

LAST = "last.ckpt"
"""The file of a fold that its fit resumes from."""
WEIGHTS = "network.pt"
"""The file of a fold that holds its trained network."""


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Random changes to the standardised training epochs. A value of 0 switches that change off."""

    noise: float = 0.1
    """Standard deviation of added Gaussian noise, as a share of the channel's own."""
    time_shift: float = 0.1
    """Largest circular shift either way, in seconds. For epochs that are locked to events, the default means none."""
    channel_dropout: float = 0.1
    """Probability that a channel is silenced."""
    amplitude_scaling: float = 0.2
    """An epoch is multiplied by a factor within this distance of 1."""
    transforms: tuple[Component, ...] = ()
    """More changes, by `class_path`, that follow those above in turn: Braindecode's, or your own.

    Yours is called with a batch of shape (batch, channels, time), and returns one of that shape.
    """

    def __post_init__(self) -> None:
        object.__setattr__(self, "transforms", tuple(named("transforms", part) for part in self.transforms))
        for name in ("noise", "time_shift"):
            require(f"augmentation.{name}", getattr(self, name), getattr(self, name) >= 0, "0 or more")
        for name in ("channel_dropout", "amplitude_scaling"):
            value = getattr(self, name)
            require(f"augmentation.{name}", value, 0 <= value < 1, "a share from 0 to below 1")

    def keeping_latency(self) -> Self:
        """For epochs that are locked to events, where the default shift would hide when the response comes."""
        return replace(self, time_shift=0.0) if self.time_shift == Augmentation.time_shift else self

    def in_words(self) -> list[str]:
        sizes = {name: size for name, size in vars(self).items() if name != "transforms"}
        changes = [name.replace("_", " ") for name, size in sizes.items() if size]
        return [*changes, *map(with_arguments, self.transforms)]


@dataclass(frozen=True, kw_only=True)
class Adversary:
    """A second output that tries to predict confounds from the embedding. The network learns to make it fail."""

    confounds: tuple[str, ...]
    """Columns of the cohort, numeric or categorical."""
    strength: float = 0.5
    """The weight of the penalty in the network's loss. A much larger one keeps the network from learning at all."""
    width: int = 32
    """The number of units in its hidden layer."""

    def __post_init__(self) -> None:
        require("adversary.confounds", list(self.confounds), bool(self.confounds), "one or more columns")
        require("adversary.strength", self.strength, self.strength >= 0, "0 or more")
        require("adversary.width", self.width, self.width >= 1, "1 or more")


@dataclass(frozen=True, kw_only=True)
class Speed:
    """Options for faster training on a GPU. Only rounding changes, and with `compile` the dropout masks."""

    data_on_device: bool = False
    """Hold all of a fold's epochs in the device's memory, however many they are."""
    fused_optimizer: bool | None = None
    """Whether AdamW updates all weights in one operation. By default it does so only on a CPU."""
    compile: dict[str, Any] | None = None
    """Arguments of `torch.compile`. `{mode: reduce-overhead}` captures CUDA graphs."""


Rule = tuple[Callable[[Any], bool], str]


def _whole(least: int) -> Rule:
    return lambda value: type(value) is int and value >= least, f"a whole number, {least} or more"


def _one_of(*choices: Any) -> Rule:
    return lambda value: value in choices, f"one of {', '.join(map(str, choices))}"


def _is_devices(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(type(index) is int and index >= 0 for index in value)
    return value in ("auto", -1) or (type(value) is int and value >= 1)


_FLAG: Rule = (lambda value: isinstance(value, bool), "true or false")
_ANY: Rule = (lambda value: True, "")
_BATCHES: Rule = (
    lambda value: (type(value) is int and value >= 1) or (type(value) is float and 0 < value <= 1),
    "a number of batches, or a share above 0 and up to 1.0",
)

CHANGE_RESULTS: dict[str, Rule] = {
    "max_epochs": _whole(1),
    "min_epochs": _whole(0),
    "max_steps": (lambda value: type(value) is int and (value == -1 or value >= 1), "a whole number, 1 or more"),
    "max_time": (lambda value: isinstance(value, str | Mapping), 'a time such as "00:01:30:00" or {minutes: 90}'),
    "precision": _one_of("32-true", "bf16-mixed", "16-mixed", "64-true", "auto", 32, "bf16", 16, 64),
    "gradient_clip_val": (lambda value: type(value) in (int, float) and value >= 0, "0 or more"),
    "gradient_clip_algorithm": _one_of("norm", "value"),
    "accumulate_grad_batches": _whole(1),
    "check_val_every_n_epoch": _whole(1),
    "limit_train_batches": _BATCHES,
    "limit_val_batches": (lambda value: value == 0 or _BATCHES[0](value), _BATCHES[1]),
    "fast_dev_run": (lambda value: isinstance(value, int) and value >= 0, "true, false or a number of batches"),
    "sync_batchnorm": _FLAG,
}
CHANGE_EXECUTION: dict[str, Rule] = {
    "accelerator": _one_of("auto", "cpu", "gpu", "cuda", "mps"),
    "devices": (_is_devices, "a number of devices, a list of their indices, or auto"),
    "strategy": _one_of("auto", "ddp", "ddp_spawn"),
    "num_nodes": (
        lambda value: value == 1,
        "1. To use several machines, set `cluster`, which spreads the folds over them",
    ),
    "callbacks": _ANY,
    "logger": _ANY,
    "profiler": _ANY,
    "log_every_n_steps": _whole(1),
    "num_sanity_val_steps": _whole(-1),
    "enable_checkpointing": _FLAG,
    "enable_progress_bar": _FLAG,
    "enable_model_summary": _FLAG,
    "deterministic": _one_of(True, False, "warn"),
    "benchmark": _FLAG,
    "detect_anomaly": _FLAG,
}
RESERVED = {
    **dict.fromkeys(("limit_test_batches", "limit_predict_batches"), "every epoch of a test subject is predicted"),
    **dict.fromkeys(("overfit_batches", "use_distributed_sampler"), "eegdx draws the batches itself"),
    **dict.fromkeys(("default_root_dir", "model_registry"), "files go into the study's folder, which `out` sets"),
    **dict.fromkeys(
        ("barebones", "inference_mode", "plugins", "enable_autolog_hparams", "reload_dataloaders_every_n_epochs"),
        "checkpoints, resuming and attribution depend on it",
    ),
    "val_check_interval": "validation follows whole passes (see check_val_every_n_epoch)",
    "min_steps": "early stopping counts whole passes (see min_epochs)",
}
DEFAULTS = {"max_epochs": 30, "gradient_clip_val": 1.0, "devices": 1}


def check_trainer(trainer: Mapping[str, Any]) -> None:
    rules = CHANGE_RESULTS | CHANGE_EXECUTION
    for key, value in trainer.items():
        if key in RESERVED:
            raise UserError(f"trainer.{key} cannot be set, because {RESERVED[key]}. Take it out.")
        if key not in rules:
            close = difflib.get_close_matches(str(key), rules, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"It takes: {', '.join(rules)}."
            raise UserError(f"trainer.{key} is not an argument of Lightning's Trainer. {advice}")
        valid, wanted = rules[key]
        require(f"trainer.{key}", value, value is None or valid(value), wanted)
    components(trainer, "callbacks")
    components(trainer, "logger")


def result_settings(trainer: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a `trainer` section that enters a model's fingerprint."""
    settings = {key: value for key, value in trainer.items() if key in CHANGE_RESULTS and value is not None}
    if averagers := callbacks_named(trainer, "WeightAveraging"):
        settings["callbacks"] = [callback.describe() for callback in averagers]
    return settings


def callbacks_named(trainer: Mapping[str, Any], ending: str) -> list[Component]:
    """The callbacks whose class, or a base of it, has a name with this ending. Lightning's own are not imported."""

    def names(callback: Component) -> list[str]:
        if not callback.class_path.startswith("lightning."):
            with suppress(UserError):  # A stored study is also read without its user's code.
                return [base.__name__ for base in callback.cls.__mro__]
        return [callback.class_path]

    return [c for c in components(trainer, "callbacks") if any(name.endswith(ending) for name in names(c))]


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults, overridden by each `trainer` section in turn. A null leaves the earlier value in place."""
    arguments = {key: value for layer in (DEFAULTS, *layers) for key, value in layer.items() if value is not None}
    check_trainer(arguments)
    # A few validation subjects favour a barely trained network by chance, so the first passes are never chosen.
    arguments["min_epochs"] = min(arguments.get("min_epochs", arguments["max_epochs"] // 4), arguments["max_epochs"])
    return arguments


def components(trainer: Mapping[str, Any], key: str) -> list[Component]:
    """The callbacks, loggers or profiler of a `trainer` section, which may hold one or a list."""
    specs = trainer.get(key) or []
    if key == "logger" and specs is True:
        return [Component("lightning.pytorch.loggers.CSVLogger")]
    try:
        return [Component.parse(spec) for spec in (specs if isinstance(specs, list | tuple) else [specs])]
    except (ValueError, TypeError) as error:
        raise UserError(f"trainer.{key} cannot be read: {error}.") from error
