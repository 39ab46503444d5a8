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
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, cast

import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from eegdx.core.errors import UserError
from eegdx.learning.learner import FitJob
from eegdx.training.history import History
from eegdx.training.learner import NeuralLearner


@dataclass(frozen=True)
class _Order:
    learner: NeuralLearner
    job: FitJob
    ckpt_path: Path | None
    devices: Sequence[torch.device]
    meeting_place: Path
    threads: int


def train_in_ranks(
    learner: NeuralLearner, job: FitJob, ckpt_path: Path | None, devices: Sequence[torch.device]
) -> History:
    """Ranks answer through their standard output: rank 0 with each pass's scores, and all with a result or an error."""
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
    sendable = replace(job, context=replace(job.context, log=None, peers={}))
    with ExitStack() as stack:
        meeting_place = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "ranks"
        threads = max(1, torch.get_num_threads() // len(devices))
        order = pickle.dumps(_Order(learner, sendable, ckpt_path, devices, meeting_place, threads))
        processes = [_start(rank, stack) for rank in range(len(devices))]
        for process in processes:
            threading.Thread(target=_converse, args=(process, order, messages), daemon=True).start()
        results: list[History] = []
        while len(results) < len(devices):
            message = messages.get()
            if isinstance(message, BaseException):
                raise message
            if isinstance(message, History):
                results.append(message)
            elif job.context.log:
                job.context.log(message)
    return next(history for history in results if history.rows)


def _start(rank: int, stack: ExitStack) -> subprocess.Popen[bytes]:
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    own = {"LOCAL_RANK": str(rank), "NODE_RANK": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.Popen(
        [sys.executable, "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=loopback | dict(os.environ) | own,
        start_new_session=True,  # Ctrl-C reaches the parent alone, which then ends the ranks.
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
    """The whole life of a rank."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def answer(message: object) -> None:
        answers.write(pickle.dumps(message))
        answers.flush()

    try:
        order: _Order = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        job = replace(order.job, context=replace(order.job.context, log=lambda row: answer(dict(row))))
        answer(_train(replace(order, job=job), int(os.environ["LOCAL_RANK"])))
    except (UserError, OSError) as error:
        answer(error)
    except Exception:
        answer(RuntimeError(f"A DDP rank failed.\n{traceback.format_exc()}"))
    # Leaving now would break the other ranks' connections, and their errors would hide the first one.
    _end_with_parent()


def _train(order: _Order, rank: int) -> History:
    from eegdx.training.fitting import train

    torch.set_num_threads(order.threads)
    backend = "nccl" if order.devices[0].type == "cuda" else "gloo"
    # Meeting through a file needs no free port, so any number of fits can start at once.
    torch.distributed.init_process_group(
        backend, order.meeting_place.as_uri(), world_size=len(order.devices), rank=rank
    )
    strategy = DDPStrategy(
        cluster_environment=LightningEnvironment(), process_group_backend=backend, find_unused_parameters=True
    )
    history = train(order.learner, order.job, order.ckpt_path, strategy)
    return history if rank == 0 else History()


def _end_with_parent() -> None:
    """Standard input closes when the parent ends, however it ends."""
    with suppress(OSError):
        os.read(0, 1)
    os._exit(1)
