"""A Lightning Trainer that keeps to its own folder, says nothing, and takes no orders from a job scheduler."""

import logging
import signal
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.accelerators import AcceleratorRegistry
from lightning.pytorch.callbacks import Checkpoint, ModelSummary, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from eegdx.core.errors import UserError
from eegdx.training.checkpoints import AtomicCheckpointIO
from eegdx.training.trainer_settings import components


@contextmanager
def contained() -> Iterator[None]:
    """Silence the libraries, and leave the caller's random numbers as they were."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"(lightning\w*|torch\w*|braindecode|timm|mne)(\.|$)")
        stack.enter_context(torch.random.fork_rng(devices=[]))
        for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric", "lightning_utilities")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


def devices_of(arguments: Mapping[str, Any]) -> list[torch.device]:
    """The devices that the arguments ask for. Apple's GPUs are used only by name."""
    name, devices = arguments.get("accelerator", "auto"), arguments.get("devices", 1)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    elif name == "gpu":
        name = "mps" if torch.backends.mps.is_available() else "cuda"
    accelerator = AcceleratorRegistry.get(name)
    if not accelerator.is_available():
        raise UserError(f"trainer.accelerator is {arguments['accelerator']}, which this machine lacks. Set it to cpu.")
    try:
        wanted = accelerator.auto_device_count() if devices in ("auto", -1) else devices
        return list(accelerator.get_parallel_devices(accelerator.parse_devices(wanted)))
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"trainer.devices is {devices}, which cannot work here: {error}") from error


def precision_of(arguments: Mapping[str, Any], device: torch.device) -> str:
    """`auto` is bf16 on GPUs that compute in it. On a CPU the casts cost these small networks more than they save."""
    precision = arguments.get("precision", "32-true")
    if precision == "auto":
        native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if native else "32-true"
    return str({16: "16-mixed", "bf16": "bf16-mixed", 32: "32-true", 64: "64-true"}.get(precision, precision))


def check_components(arguments: Mapping[str, Any]) -> None:
    for key, base in (("callbacks", Callback), ("logger", Logger)):
        for component in components(arguments, key):
            component.check(base)


@contextmanager
def running_trainer(
    arguments: Mapping[str, Any], folder: Path | None, callbacks: Sequence[Callback] = (), strategy: Any = None
) -> Iterator[Trainer]:
    """A new Trainer, with new instances of the user's callbacks and loggers, on one device unless given a strategy."""
    with contained(), ExitStack() as stack:
        root = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        trainer = _new_trainer(arguments, root, callbacks, strategy)
        try:
            yield trainer
        except SystemExit as error:
            # Lightning turns Ctrl-C into an exit.
            if isinstance(error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        finally:
            # It also answers SIGTERM with status 0, or not at all, which a scheduler would take for success.
            if trainer.received_sigterm:
                raise SystemExit(128 + signal.SIGTERM)


def _new_trainer(arguments: Mapping[str, Any], root: Path, own: Sequence[Callback], strategy: Any) -> Trainer:
    check_components(arguments)
    callbacks = [*(component.build() for component in components(arguments, "callbacks")), *own]
    loggers = [
        logger.build(**({"save_dir": str(root)} if logger.accepts("save_dir") else {}))
        for logger in components(arguments, "logger")
    ]
    devices = devices_of(arguments)
    plugins: list[Any] = [AtomicCheckpointIO()]
    if strategy is None:
        devices = devices[:1]
        plugins.append(LightningEnvironment())
        # Lightning read it from SLURM_PROCID on import.
        rank_zero_only.rank = 0  # type: ignore[attr-defined]
    defaults = {
        "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
        "enable_model_summary": any(isinstance(callback, ModelSummary) for callback in callbacks),
        "num_sanity_val_steps": 0,
    }
    fixed = {
        "accelerator": devices[0].type,
        "devices": len(devices) if devices[0].type == "cpu" else [device.index for device in devices],
        "strategy": strategy or "auto",
        "precision": precision_of(arguments, devices[0]),
        "plugins": plugins,
        "callbacks": callbacks,
        "logger": loggers or False,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "default_root_dir": root,
        "use_distributed_sampler": False,
        "inference_mode": False,
    }
    try:
        return Trainer(**{**defaults, **arguments, **fixed})
    except (MisconfigurationException, ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"The trainer section cannot work: {error}") from error
