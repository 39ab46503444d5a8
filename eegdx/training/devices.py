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
from eegdx.core.tasks import worker_number

CPU, FULL = torch.device("cpu"), "32-true"
GPU_BYTES_PER_WORKER = 10 * 2**30
_SET_BY_LIGHTNING = ("CUBLAS_WORKSPACE_CONFIG", "CUDA_DEVICE_ORDER")
_AMD_WITH_BF16 = ("gfx90a", "gfx94", "gfx95", "gfx11", "gfx12")
"""The architectures from CDNA 2 and RDNA 3 on."""
_MIXED = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
_SHORT = {16: "16-mixed", "bf16": "bf16-mixed", 32: FULL, 64: "64-true"}


class Placement(NamedTuple):
    devices: list[torch.device]
    """The first is this process's own. Workers take the GPUs in turn."""
    precision: str


def placement(arguments: Mapping[str, Any]) -> Placement:
    """What a `trainer` section asks for. Apple's GPUs are used only if `accelerator` names them."""
    name, wanted = arguments.get("accelerator", "auto"), arguments.get("devices", 1)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and (_is_rank() or _works_by_default(_first_gpu(wanted))) else "cpu"
    elif name == "gpu":
        name = "mps" if torch.backends.mps.is_available() else "cuda"
    if not AcceleratorRegistry.get(name).is_available():
        raise UserError(f"trainer.accelerator is {arguments['accelerator']}, which this machine lacks. Set it to cpu.")
    devices = _devices(name, wanted)
    for fault in filter(None, map(fault_of, _to_try(devices))):
        raise UserError(f"{fault} Install a build that can, or set trainer.accelerator to cpu.")
    precision = arguments.get("precision", "auto")
    if precision == "auto":
        # On a CPU the casts cost these small networks more than they save.
        precision = "bf16-mixed" if name == "cuda" and all(map(_computes_in_bf16, devices)) else FULL
    return Placement(devices, _SHORT.get(precision, precision))


def _devices(name: str, wanted: Any) -> list[torch.device]:
    accelerator = AcceleratorRegistry.get(name)
    any_gpu = name == "cuda" and wanted == 1
    try:
        count = accelerator.auto_device_count() if any_gpu or wanted in ("auto", -1) else wanted
        devices = list(accelerator.get_parallel_devices(accelerator.parse_devices(count)))
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"trainer.devices is {wanted}, which cannot work here: {error}") from error
    turn = worker_number() % len(devices)
    return [devices[turn]] if any_gpu else devices[turn:] + devices[:turn]


def _first_gpu(wanted: Any) -> torch.device:
    try:
        return _devices("cuda", wanted)[0]
    except UserError:  # On a CPU it may be a valid number of processes.
        return torch.device("cuda", 0)


def _to_try(devices: list[torch.device]) -> list[torch.device]:
    """One GPU of each model, since a trial opens a context, which holds its memory until the process ends."""
    if devices[0].type != "cuda":
        return devices
    if _is_rank():
        return []
    first_of_model: dict[str, torch.device] = {}
    for device in devices:
        first_of_model.setdefault(torch.cuda.get_device_name(device), device)
    return list(first_of_model.values())


def _is_rank() -> bool:
    """Whether this is a process of DDP. The one that started it has tried its devices."""
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def _computes_in_bf16(gpu: torch.device) -> bool:
    if torch.version.hip:  # Its capability is the major number of AMD's architecture, which is at least 8 for all.
        return str(torch.cuda.get_device_properties(gpu).gcnArchName).startswith(_AMD_WITH_BF16)
    return torch.cuda.get_device_capability(gpu)[0] >= 8  # From Ampere on.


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


def inference_devices(arguments: Mapping[str, Any]) -> list[torch.device]:
    """A stored model also runs on a machine that lacks the device it was trained on."""
    try:
        return placement(arguments).devices
    except UserError:
        return [CPU]


def inference_device(arguments: Mapping[str, Any]) -> torch.device:
    return inference_devices(arguments)[0]


def named_or(name: str | None, otherwise: torch.device) -> torch.device:
    """The device of that name, unless this machine lacks it."""
    return torch.device(name) if name and not fault_of(torch.device(name)) else otherwise


def in_words(arguments: Mapping[str, Any]) -> str:
    devices, precision = placement(arguments)
    return f"{' and '.join(dict.fromkeys(map(device_name, devices)))}, at precision {precision}"


def device_name(device: torch.device) -> str:
    return f"{torch.cuda.get_device_name(device)} ({device})" if device.type == "cuda" else f"the {device.type.upper()}"


def most_workers(arguments: Mapping[str, Any]) -> int | None:
    """How many worker processes fit into the GPUs' memory when they are spread evenly. None on a CPU."""
    gpus = inference_devices(arguments)
    if gpus[0].type != "cuda":
        return None
    if arguments.get("devices", 1) == 1:
        gpus = _devices("cuda", "auto")
    sizes = [torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus]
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
    """A Trainer sets `deterministic` and `benchmark` for the whole process, and renumbers the GPUs of its children."""

    def determinism() -> tuple[bool, bool]:
        return torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()

    before, benchmark = determinism(), torch.backends.cudnn.benchmark
    variables = {name: os.environ.get(name) for name in _SET_BY_LIGHTNING}
    try:
        yield
    finally:
        if determinism() != before:  # Setting it imports torch's compiler, which is slow.
            torch.use_deterministic_algorithms(before[0], warn_only=before[1])
        torch.backends.cudnn.benchmark = benchmark
        for name, value in variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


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
def _works_by_default(gpu: torch.device) -> bool:
    if fault := fault_of(gpu):
        log.warning("%s So the CPU is used. Install a build of torch that supports this GPU.", fault)
    return not fault
