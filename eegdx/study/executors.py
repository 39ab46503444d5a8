"""Where tasks run: in this process, in local workers, or on a Dask cluster."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import loky
from loky.backend import get_context
from loky.process_executor import TerminatedWorkerError
from threadpoolctl import threadpool_limits

from eegdx.core.errors import UserError
from eegdx.core.progress import log, progress, silence_libraries
from eegdx.core.tasks import Result

MAX_DEFAULT_WORKERS = 8
"""Each worker that trains networks holds about 1 GB."""
_RESTARTS = 2
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_one_task_at_a_time = threading.RLock()


@dataclass(frozen=True, kw_only=True)
class ClusterSettings:
    address: str | None = None
    """Of a running Dask scheduler."""
    slurm: dict[str, Any] | None = None
    """Arguments of dask-jobqueue's SLURMCluster."""
    jobs: int = 4

    def __post_init__(self) -> None:
        if self.address and self.slurm:
            raise UserError("Both cluster.address and cluster.slurm are set. Keep one.")


class Executor:
    """A `Runner`. Workers start when the first tasks come, so a finished study starts none."""

    def __init__(self, workers: int | None, threads: int | None, cluster: ClusterSettings) -> None:
        self.threads = threads or 1
        self.default_workers = max(1, min(MAX_DEFAULT_WORKERS, loky.cpu_count() // self.threads))
        self.workers = workers or self.default_workers
        self._cluster = cluster
        self._pool: Any = None
        self._client: Any = None
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_pool()
        self._open.close()

    def __call__(
        self, tasks: Sequence[Callable[[], Result]], description: str, threads: int | None = None, here: bool = False
    ) -> list[Result]:
        limited = [partial(run_limited, task, threads or self.threads) for task in tasks]
        if tasks and (self._cluster.address or self._cluster.slurm):
            return self._on_cluster(limited, description)
        if here or self.workers == 1 or not tasks or (len(tasks) == 1 and self._pool is None):
            return [task() for task in progress(limited, description, len(tasks))]
        return self._in_workers(limited, description)

    def _in_workers(self, tasks: Sequence[Callable[[], Result]], description: str) -> list[Result]:
        results: dict[int, Result] = {}
        for attempt in range(1 + _RESTARTS):
            self._pool = self._pool or _start_pool(max(1, self.workers >> max(0, attempt - 1)), self.threads)
            try:
                futures: dict[Future[Result], int] = {
                    self._pool.submit(task): number for number, task in enumerate(tasks) if number not in results
                }
                for future in progress(as_completed(futures), description, len(futures)):
                    results[futures[future]] = future.result()
                return [results[number] for number in range(len(tasks))]
            except TerminatedWorkerError:
                self._stop_pool()
                log.warning("A worker was killed. Its work resumes from what it had saved.")
            except BaseException:
                self._stop_pool()
                raise
        raise UserError(
            f"Workers were killed {1 + _RESTARTS} times during: {description}. That usually means too little memory. "
            "Lower --workers and run the same command again; finished work is kept."
        )

    def _stop_pool(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def _on_cluster(self, tasks: Sequence[Callable[[], Result]], description: str) -> list[Result]:
        self._client = self._client or self._open.enter_context(_connect(self._cluster))
        from distributed import KilledWorker
        from distributed import as_completed as as_finished

        futures = [self._client.submit(_run_quietly, task, pure=False) for task in tasks]
        try:
            finished = as_finished(futures, loop=self._client.loop)
            results = {future.key: future.result() for future in progress(finished, description, len(futures))}
        except KilledWorker as error:
            raise UserError(
                f"Cluster workers kept dying during: {description}. Give them more memory or time, and run the same "
                "command again; finished work is kept."
            ) from error
        return [results[future.key] for future in futures]


def run_limited(task: Callable[[], Result], threads: int) -> Result:
    """Sums depend on the number of threads, so a task gets the same number wherever it runs."""
    before = {name: os.environ.get(name) for name in _THREAD_VARIABLES}
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))  # For libraries that the task has yet to load.
    try:
        with threadpool_limits(threads), _torch_threads(threads):
            return task()
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


@contextmanager
def _torch_threads(threads: int) -> Iterator[None]:
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        yield


def _run_quietly(task: Callable[[], Result]) -> Result:
    # A Dask worker may have several threads, but torch's random state belongs to the process.
    with _one_task_at_a_time:
        silence_libraries()
        return task()


def _start_pool(workers: int, threads: int) -> Any:
    gpus = get_context().SimpleQueue()
    for gpu in visible_gpus() or [""]:
        gpus.put(gpu)
    # Loky would take the import of torch for a leak, and start the worker again.
    environment = dict.fromkeys(_THREAD_VARIABLES, str(threads)) | {"LOKY_MAX_MEMORY_LEAK_SIZE": str(2**32)}
    return loky.ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(), gpus), env=environment)


def _start_worker(parent: int, gpus: Any) -> None:
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    silence_libraries()
    gpus.put(gpu := gpus.get())  # Workers take the GPUs in turn.
    if gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu


def visible_gpus() -> list[str]:
    """Found without importing torch, which a study of trees never needs."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu]
    return [str(number) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]


def _exit_with(parent: int) -> None:
    """An orphan would go on training, and hold the locks that the next run waits for."""
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


@contextmanager
def _connect(settings: ClusterSettings) -> Iterator[Any]:
    try:
        from dask_jobqueue import SLURMCluster
        from distributed import Client
    except ImportError as error:
        raise UserError("The cluster settings need Dask. Install eegdx with its extra, [cluster].") from error
    with ExitStack() as stack:
        try:
            scheduler: Any = settings.address or stack.enter_context(SLURMCluster(**settings.slurm or {}))
            if settings.slurm:
                scheduler.scale(jobs=settings.jobs)
            client = stack.enter_context(Client(scheduler, set_as_default=False))
        except (OSError, TypeError, ValueError) as error:
            raise UserError(f"The cluster cannot be reached: {error}. Check the cluster settings.") from error
        yield client
