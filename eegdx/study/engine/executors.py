"""Where tasks run: in this process, in local workers, or on a Dask cluster."""

import importlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait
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
from eegdx.core.memory import collect_old_objects_rarely, lasting_objects, reuse_freed_memory
from eegdx.core.progress import escape_unprintable, log, progress, silence_libraries
from eegdx.core.tasks import Result
from eegdx.study.engine.cluster import Cluster, ClusterSettings
from eegdx.study.engine.forking import LEAK_BYTES, can_fork, forked_pool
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
        self._has_default_workers, self._cluster = not workers, cluster
        self._spare = 0
        """Further processes in the pool of `fork_after`, for the tasks that would be left over for a last round."""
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
        if self._will_start_workers():
            pool = self._pools[self.workers, False] = _start_pool(self.workers, self.threads)
            for _ in range(self.workers):
                pool.submit(_import, module)

    def fork_after(self, load: Callable[[], None]) -> None:
        """Where that is safe, call `load` here, and start the workers as copies that share what it has imported."""
        # OpenMP's threads can hang in a copied process.
        if not (self._will_start_workers() and self.threads == 1 and can_fork()):
            return
        with lasting_objects():
            load()
        if can_fork():  # An import may have started a thread.
            if self._has_default_workers:
                self._spare = min(self.workers // 2, MAX_DEFAULT_WORKERS - self.workers)
            self._pools[self.workers, False] = _start_pool(self.workers + self._spare, self.threads, fork=True)

    def _will_start_workers(self) -> bool:
        return self.workers > 1 and not self._cluster.is_set and (self.workers, False) not in self._pools

    def _in_workers(
        self, tasks: Sequence[Callable[[], Result]], description: str, workers: int, all_gpus: bool
    ) -> list[Result]:
        results: dict[int, Result] = {}
        kills, size, kind = 0, workers, (workers, all_gpus)
        while kills <= _RESTARTS:
            pool = self._pools[kind] = self._pools.get(kind) or _start_pool(size, self.threads, all_gpus)
            try:
                pending = {number: task for number, task in enumerate(tasks) if number not in results}
                spare = self._spare if kind == (self.workers, False) else 0
                for number, result in progress(_finishing(pool, pending, size, spare), description, len(pending)):
                    results[number] = result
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
        self._spare = 0
        while self._pools:
            self._pools.popitem()[1].shutdown(kill_workers=True)


def _finishing(
    pool: Any, tasks: Mapping[int, Callable[[], Result]], workers: int, spare: int
) -> Iterator[tuple[int, Result]]:
    """Each task's number and result, as it ends, from a pool of `workers` + `spare` processes.

    The tasks that would leave cores idle in a last round join the first, if there are enough spare processes. So
    five folds on two cores take the time of two and a half, not of three.
    """
    left_over = len(tasks) % workers
    at_once = workers + left_over if left_over <= spare else workers
    waiting = deque(tasks)
    running: dict[Future[Result], int] = {}
    while waiting or running:
        # Without spare processes the pool keeps the limit itself, and has the next task at hand.
        while waiting and (len(running) < at_once or not spare):
            number = waiting.popleft()
            running[pool.submit(tasks[number])] = number
        at_once = workers
        for future in wait(running, return_when=FIRST_COMPLETED).done if waiting else as_completed(running):
            yield running.pop(future), future.result()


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
def _start_pool(workers: int, threads: int, all_gpus: bool = False, fork: bool = False) -> Any:
    numbers = get_context().SimpleQueue()
    numbers.put(0)
    start = partial(_start_worker, os.getpid(), numbers, all_gpus)
    if fork:
        return forked_pool(workers, start)
    environment = dict.fromkeys(_THREAD_VARIABLES, str(threads)) | {"LOKY_MAX_MEMORY_LEAK_SIZE": str(LEAK_BYTES)}
    return loky.ProcessPoolExecutor(workers, initializer=start, env=environment)


def _import(module: str) -> None:
    importlib.import_module(module)


def _start_worker(parent: int, numbers: Any, all_gpus: bool) -> None:
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    collect_old_objects_rarely()
    reuse_freed_memory()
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
