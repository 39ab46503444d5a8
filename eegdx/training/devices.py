"""The one place that decides where, and at what precision, networks and language models run."""

import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from lightning.pytorch.accelerators import AcceleratorRegistry
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch import nn

from eegdx.core.errors import UserError, is_out_of_memory
from eegdx.core.progress import log

CPU, FULL = torch.device("cpu"), "32-true"
GPU_BYTES_PER_WORKER = 10 * 2**30
_CUBLAS_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"
_MIXED = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
_SHORT = {16: "16-mixed", "bf16": "bf16-mixed", 32: FULL, 64: "64-true"}


class Placement(NamedTuple):
    devices: list[torch.device]
    precision: str


def placement(arguments: Mapping[str, Any]) -> Placement:
    """What a `trainer` section asks for. Apple's GPUs are used only if `accelerator` names them."""
    name, wanted = arguments.get("accelerator", "auto"), arguments.get("devices", 1)
    if name == "auto":
        name = "cuda" if _cuda_by_default() else "cpu"
    elif name == "gpu":
        name = "mps" if torch.backends.mps.is_available() else "cuda"
    accelerator = AcceleratorRegistry.get(name)
    if not accelerator.is_available():
        raise UserError(f"trainer.accelerator is {arguments['accelerator']}, which this machine lacks. Set it to cpu.")
    try:
        count = accelerator.auto_device_count() if wanted in ("auto", -1) else wanted
        devices = list(accelerator.get_parallel_devices(accelerator.parse_devices(count)))
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"trainer.devices is {wanted}, which cannot work here: {error}") from error
    for fault in filter(None, map(fault_of, devices)):
        raise UserError(f"{fault} Install a build that can, or set trainer.accelerator to cpu.")
    precision = arguments.get("precision", "auto")
    if precision == "auto":
        # On a CPU the casts cost these small networks more than they save. GPUs compute in bf16 from Ampere on.
        native = name == "cuda" and all(torch.cuda.get_device_capability(device)[0] >= 8 for device in devices)
        precision = "bf16-mixed" if native else FULL
    return Placement(devices, _SHORT.get(precision, precision))


def check_placement(arguments: Mapping[str, Any]) -> None:
    """Refuse what a fit on these devices would have to pass over."""
    devices, precision = placement(arguments)
    strategy, on_cpu = arguments.get("strategy"), devices[0].type == "cpu"
    if strategy == "ddp_spawn":
        raise UserError("trainer.strategy is ddp_spawn, but eegdx starts DDP's processes itself. Set it to ddp.")
    if strategy == "ddp" and len(devices) == 1:
        raise UserError("trainer.strategy is ddp, with one device. Set trainer.devices to 2 or more, or take it out.")
    if on_cpu and precision == "16-mixed":
        raise UserError("trainer.precision is 16-mixed, which Lightning does not run on a CPU. Set it to bf16-mixed.")
    if on_cpu and len(devices) > 1 and arguments.get("sync_batchnorm"):
        raise UserError("trainer.sync_batchnorm is true, which torch can do only on GPUs. Take it out.")


def inference_device(arguments: Mapping[str, Any]) -> torch.device:
    """A stored model also runs on a machine that lacks the device it was trained on."""
    try:
        return placement(arguments).devices[0]
    except UserError:
        return CPU


def in_words(arguments: Mapping[str, Any]) -> str:
    devices, precision = placement(arguments)
    return f"{' and '.join(dict.fromkeys(map(device_name, devices)))}, at precision {precision}"


def device_name(device: torch.device) -> str:
    return f"{torch.cuda.get_device_name(device)} ({device})" if device.type == "cuda" else f"the {device.type.upper()}"


def most_workers(arguments: Mapping[str, Any]) -> int | None:
    """How many worker processes fit into the GPUs' memory when they are spread evenly. None on a CPU."""
    if inference_device(arguments).type != "cuda":
        return None
    sizes = [torch.cuda.get_device_properties(index).total_memory for index in range(torch.cuda.device_count())]
    return len(sizes) * max(1, min(sizes) // GPU_BYTES_PER_WORKER)


@cache
def fault_of(device: torch.device) -> str:
    """Why torch cannot compute on the device, or "". Only a trial shows whether this build supports a GPU."""
    try:
        torch.ones(1, device=device).add(1).cpu()
    except (RuntimeError, AssertionError) as error:
        if is_out_of_memory(error):
            raise
        return f"torch {torch.__version__} cannot compute on {device} ({str(error).partition(chr(10))[0]})."
    return ""


def require_device(key: str, name: str) -> None:
    try:
        fault = fault_of(torch.device(name))
    except RuntimeError as error:
        fault = f"{error}."
    if fault:
        raise UserError(f"{key} is {name}, but {fault} Leave it out.")


@contextmanager
def contained() -> Iterator[None]:
    """Silence the libraries, and leave the caller's random numbers and torch's settings as they were."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"(lightning\w*|torch\w*|braindecode|timm|mne)(\.|$)")
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(_keeping_torch_flags())
        for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric", "lightning_utilities")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


@contextmanager
def _keeping_torch_flags() -> Iterator[None]:
    """A Trainer sets `deterministic` and `benchmark` for the whole process."""

    def determinism() -> tuple[bool, bool]:
        return torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()

    before, benchmark, workspace = determinism(), torch.backends.cudnn.benchmark, os.environ.get(_CUBLAS_WORKSPACE)
    try:
        yield
    finally:
        if determinism() != before:  # Setting it imports torch's compiler, which is slow.
            torch.use_deterministic_algorithms(before[0], warn_only=before[1])
        torch.backends.cudnn.benchmark = benchmark
        if workspace is None:
            os.environ.pop(_CUBLAS_WORKSPACE, None)
        else:
            os.environ[_CUBLAS_WORKSPACE] = workspace


def keep_freed_memory() -> None:
    """Keep glibc from handing a step's tensors back to the system, only to fetch them again for the next step.

    It keeps up to twice the largest block that was ever freed, if that is under 32 MB. This block is never written to.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, _MIXED.get(precision), enabled=precision in _MIXED)


@contextmanager
def full_float32(cudnn: bool = True) -> Iterator[None]:
    """Keep cuDNN from rounding float32 to the less precise TF32, as it does by default."""
    backend: Any = torch.backends.cudnn
    before = backend.enabled, backend.conv.fp32_precision, backend.rnn.fp32_precision
    backend.enabled, backend.conv.fp32_precision, backend.rnn.fp32_precision = cudnn and before[0], "ieee", "ieee"
    try:
        yield
    finally:
        backend.enabled, backend.conv.fp32_precision, backend.rnn.fp32_precision = before


@contextmanager
def visiting(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Move the network to `device` for the block, in full float32. This also works in Lightning's inference mode."""
    home = next(network.parameters()).device
    with torch.inference_mode(False), torch.no_grad(), full_float32():
        try:
            network.to(device)
            yield
        finally:
            network.to(home)
            torch.cuda.empty_cache()  # Other workers share the GPU.


@cache
def _cuda_by_default() -> bool:
    if torch.cuda.is_available() and (fault := fault_of(torch.device("cuda", 0))):
        log.warning("%s So the CPU is used. Install a build of torch that supports this GPU.", fault)
        return False
    return torch.cuda.is_available()
