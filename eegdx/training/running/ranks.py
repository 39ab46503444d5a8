"""DDP that starts inside a fit: a process per device, which trains one fold and ends.

Lightning's own launchers either rerun the whole program, so that every rank would walk the study, or go through
`multiprocessing`, which the workers of a cluster may not use and which must pickle the network.
"""

import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, cast

import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from eegdx.core.errors import UserError


def run_in_ranks(work: Callable[..., Any], devices: Sequence[torch.device], log: Callable[[Any], None] | None) -> Any:
    """Rank 0's result of `work(log, strategy)`.

    Ranks answer through their standard output: with a mapping to log, and last with an error or their result in a list.
    """
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with ExitStack() as stack:
        meeting_place = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "ranks"
        order = pickle.dumps((work, devices, meeting_place, max(1, torch.get_num_threads() // len(devices))))
        processes = [_start(rank, stack) for rank in range(len(devices))]
        for process in processes:
            threading.Thread(target=_converse, args=(process, order, messages), daemon=True).start()
        results: list[list[Any]] = []
        while len(results) < len(devices):
            message = messages.get()
            if isinstance(message, BaseException):
                raise message
            if isinstance(message, list):
                results.append(message)
            elif log:
                log(message)
    return max(results, key=len)[0]


def _start(rank: int, stack: ExitStack) -> subprocess.Popen[bytes]:
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    own = {"LOCAL_RANK": str(rank), "NODE_RANK": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.Popen(
        [sys.executable, "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=loopback | dict(os.environ) | own,
        # Ctrl-C reaches the parent alone, which then ends the ranks. The second argument is Windows's.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def _converse(process: subprocess.Popen[bytes], order: bytes, messages: queue.SimpleQueue[Any]) -> None:
    orders, answers = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
    try:
        orders.write(order)
        orders.flush()
        while isinstance(message := pickle.load(answers), dict):
            messages.put(message)
        messages.put(message)
    except (EOFError, OSError, ValueError, pickle.UnpicklingError):
        messages.put(RuntimeError(f"A DDP rank ended with status {process.wait()}. The same command resumes the fit."))


def serve() -> None:
    """The main function of a rank's process: read the work from standard input, run it, and send back the result."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def answer(message: object) -> None:
        answers.write(pickle.dumps(message))
        answers.flush()

    try:
        work, devices, meeting_place, threads = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        torch.set_num_threads(threads)
        rank = int(os.environ["LOCAL_RANK"])
        result = work(answer, join(rank, devices, meeting_place))
        answer([] if rank else [result])
    except (UserError, OSError) as error:
        answer(error)
    except Exception:
        answer(RuntimeError(f"A DDP rank failed.\n{traceback.format_exc()}"))
    # Leaving now would break the other ranks' connections, and their errors would hide the first one.
    _end_with_parent()


def join(rank: int, devices: Sequence[torch.device], meeting_place: Path) -> DDPStrategy:
    """Meet the other ranks. Meeting through a file needs no free port, so any number of fits can start at once."""
    on_gpus = devices[rank].type == "cuda"
    if on_gpus:  # Until then, whatever asks for "cuda" opens a context on the first GPU.
        torch.cuda.set_device(devices[rank])
    # Windows has no NCCL. Gloo takes the GPUs' tensors too.
    backend = "nccl" if on_gpus and torch.distributed.is_nccl_available() else "gloo"
    torch.distributed.init_process_group(backend, meeting_place.as_uri(), world_size=len(devices), rank=rank)
    return DDPStrategy(
        cluster_environment=LightningEnvironment(), process_group_backend=backend, find_unused_parameters=True
    )


def _end_with_parent() -> None:
    """Standard input closes when the parent ends, however it ends."""
    with suppress(OSError):
        os.read(0, 1)
    os._exit(1)
