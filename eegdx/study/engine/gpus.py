"""Finding GPUs without importing torch, which a study of trees never needs, and handing them to workers."""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from itertools import takewhile

from eegdx.core.tasks import WORKER_NUMBER

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def may_have_gpu() -> bool:
    """Whether it is worth asking torch, which has the last word."""
    return _is_rocm() or bool(nvidia_gpus())


def nvidia_gpus() -> list[str]:
    """The ids of the visible NVIDIA GPUs."""
    if _is_rocm():  # It reads CUDA's variable too, but two of its own come first.
        return []
    if _VISIBLE not in os.environ:
        return [str(number) for number in range(_nvidia_count())]
    ids = (gpu.strip() for gpu in os.environ[_VISIBLE].split(","))
    # CUDA stops at the first entry that is no id, such as -1.
    return list(takewhile(lambda gpu: gpu.isdigit() or gpu.startswith(("GPU-", "MIG-")), ids))


def take_gpu(worker: int, hide_others: bool = True) -> None:
    """Have this process take its turn among the GPUs. It must not have used one yet.

    eegdx's networks go by the worker's number. Hiding the other GPUs also spreads code that simply asks for "cuda",
    but leaves cuda:0 as the only name.
    """
    os.environ[WORKER_NUMBER] = str(worker)
    if hide_others and (gpus := nvidia_gpus()):
        os.environ[_VISIBLE] = gpus[worker % len(gpus)]


@cache
def _is_rocm() -> bool:
    with suppress(metadata.PackageNotFoundError):
        return "rocm" in metadata.version("torch")
    return False


@cache
def _nvidia_count() -> int:
    """Ask the driver. WSL and Windows have no /dev/nvidia0, and a container may list some that it cannot use."""
    try:
        driver = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    except OSError:
        return 0
    count = ctypes.c_uint(0)
    if driver.nvmlInit_v2() == 0:
        driver.nvmlDeviceGetCount_v2(ctypes.pointer(count))
        driver.nvmlShutdown()
    return count.value
