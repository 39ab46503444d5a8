"""Where tasks run: in this process, in local workers, or on a Dask cluster."""

import importlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, as_completed
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, Self

import loky
import psutil
from loky.backend import get_context
from loky.process_executor import TerminatedWorkerError
from threadpoolctl import ThreadpoolController

from eegdx.core.config.trust import keeping_distrust
from eegdx.core.errors import UserError, is_out_of_memory
from eegdx.core.io.disk import writing_to
from eegdx.core.memory import KEEP_FREED_MEMORY, collect_old_objects_rarely
from eegdx.core.progress import escape_unprintable, log, progress, silence_libraries
from eegdx.core.tasks import Result
from eegdx.study.engine.cluster import Cluster, ClusterSettings
from eegdx.study.engine.gpus import take_gpu

MAX_DEFAULT_WORKERS = 8
"""Each worker that trains networks holds about 1 GB."""
_RESTARTS = 2
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Executor:
    """A `Runner`. Workers start when the first tasks come, so a finished study starts none."""

    def __init__(self, workers: int | None, threads: int | None, cluster: ClusterSettings) -> None:
        self.threads = threads or 1
        self.default_workers = max(1, min(MAX_DEFAULT_WORKERS, loky.cpu_count() // self.threads))
        self.workers = workers or self.default_workers
        self._cluster = cluster
        self._pools: dict[tuple[int, bool], Any] = {}
        self._connected: Cluster | None = None
        self._open = ExitStack()

    def __enter__(self) -> Self:
        # A new Python process would look in the working directory first, where a received study may lie.
        self._open.enter_context(_environment({"PYTHONSAFEPATH": "1"}))
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_pools()
        self._open.close()

    def __call__(
        self,
        tasks: Sequence[Callable[[], Result]],
        description: str,
        threads: int | None = None,
        here: bool = False,
        most_workers: int | None = None,
        all_gpus: bool = False,
    ) -> list[Result]:
        """Tasks with `most_workers` get workers of their own, so that the others never hold a GPU's memory.

        A worker sees one GPU, unless the tasks need `all_gpus` to keep their numbers.
        """
        limited = [partial(run_limited, keeping_distrust(task), threads or self.threads) for task in tasks]
        workers = min(self.workers, most_workers or self.workers)
        if tasks and self._cluster.is_set:
            self._connected = self._connected or Cluster(self._cluster, self._open)
            return self._connected(limited, description)
        if here or workers == 1 or not tasks or (len(tasks) == 1 and (workers, all_gpus) not in self._pools):
            return [task() for task in progress(limited, description, len(tasks))]
        return self._in_workers(limited, description, workers, all_gpus)

    def preload(self, module: str) -> None:
        """Have the local workers import a slow module, while this process goes on with its own work."""
        if self.workers > 1 and not self._cluster.is_set and (self.workers, False) not in self._pools:
            pool = self._pools[self.workers, False] = _start_pool(self.workers, self.threads)
            for _ in range(self.workers):
                pool.submit(_import, module)

    def _in_workers(
        self, tasks: Sequence[Callable[[], Result]], description: str, workers: int, all_gpus: bool
    ) -> list[Result]:
        results: dict[int, Result] = {}
        kills, size, kind = 0, workers, (workers, all_gpus)
        while kills <= _RESTARTS:
            pool = self._pools[kind] = self._pools.get(kind) or _start_pool(size, self.threads, all_gpus)
            try:
                futures: dict[Future[Result], int] = {
                    pool.submit(task): number for number, task in enumerate(tasks) if number not in results
                }
                for future in progress(as_completed(futures), description, len(futures)):
                    results[futures[future]] = future.result()
                return [results[number] for number in range(len(tasks))]
            except TerminatedWorkerError:
                self._stop_pools()
                kills, size = kills + 1, max(1, size >> bool(kills))
                log.warning("A worker was killed. Its work resumes from what it had saved.")
            except BaseException as error:
                self._stop_pools()
                if size == 1 or not is_out_of_memory(error):
                    raise
                size //= 2
                log.warning("A GPU ran out of memory. The work resumes in %d workers.", size)
        raise UserError(
            f"Workers were killed {1 + _RESTARTS} times during: {description}. That usually means too little memory. "
            "Lower --workers and run the same command again; finished work is kept."
        )

    def _stop_pools(self) -> None:
        while self._pools:
            self._pools.popitem()[1].shutdown(kill_workers=True)


def run_limited(task: Callable[[], Result], threads: int) -> Result:
    """Run a task with a fixed number of threads, since floating-point sums depend on that number."""
    with (
        _environment(dict.fromkeys(_THREAD_VARIABLES, str(threads))),  # For libraries that the task has yet to load.
        _thread_pools(len(sys.modules)).limit(limits=threads),
        _torch_threads(threads),
        writing_to(),  # An error loses its cause on the way back from a worker.
    ):
        return task()


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


@lru_cache(1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries' thread pools takes longer than a small task, so it is repeated only after an import."""
    return ThreadpoolController()


@contextmanager
def _torch_threads(threads: int) -> Iterator[None]:
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        yield


@writing_to("/dev/shm")  # Where Linux keeps the pool's semaphores.
def _start_pool(workers: int, threads: int, all_gpus: bool = False) -> Any:
    numbers = get_context().SimpleQueue()
    numbers.put(0)
    # Loky would take the import of torch for a leak, and start the worker again.
    environment = dict.fromkeys(_THREAD_VARIABLES, str(threads)) | {"LOKY_MAX_MEMORY_LEAK_SIZE": str(2**32)}
    environment |= KEEP_FREED_MEMORY
    arguments = os.getpid(), numbers, all_gpus
    return loky.ProcessPoolExecutor(workers, initializer=_start_worker, initargs=arguments, env=environment)


def _import(module: str) -> None:
    importlib.import_module(module)


def _start_worker(parent: int, numbers: Any, all_gpus: bool) -> None:
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    collect_old_objects_rarely()
    silence_libraries()
    escape_unprintable()
    number = numbers.get()
    numbers.put(number + 1)
    take_gpu(number, hide_others=not all_gpus)


def _exit_with(parent: int) -> None:
    """Exit when the parent does.

    An orphaned worker would go on training, and hold the locks that the next run needs.
    """
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        # Windows gives an orphan no new parent. Elsewhere, a dead parent seems to run until its own has waited for it.
        while os.getppid() == parent and process.is_running():
            time.sleep(0.1)
    os._exit(1)
