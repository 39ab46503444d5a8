"""Tasks on a Dask cluster: one that is running, or Slurm jobs that are submitted, watched and replaced."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from eegdx.core.errors import UserError, require
from eegdx.core.io.disk import writing_to
from eegdx.core.progress import bar, escape_unprintable, log, silence_libraries
from eegdx.core.tasks import Result
from eegdx.study.engine.gpus import take_gpu

_POLL_SECONDS, _QUEUE_SECONDS, _REMINDER_SECONDS = 0.2, 10.0, 300.0
_SECONDS_TO_CONNECT = 300.0
"""How long a job may take to connect, once Slurm no longer reports it as pending."""
_FAILED_STARTS, _FRUITLESS_JOBS = 3, 10
"""How many jobs may end in a row without a worker, and without a finished task, as multiples of `jobs`."""
_one_task_at_a_time = threading.RLock()


@dataclass(frozen=True, kw_only=True)
class ClusterSettings:
    """Sends the tasks to a Dask cluster, or starts one through Slurm.

    Every machine needs eegdx with the extra `[cluster]`, and the same paths to the recordings, the cache and the study.
    With neither `address` nor `slurm`, the work stays on this machine.
    """

    address: str | None = None
    """The address of a running Dask scheduler, such as `tcp://scheduler:8786`."""
    slurm: dict[str, Any] | None = None
    """Starts Slurm jobs with these arguments of dask-jobqueue's `SLURMCluster`, such as `cores` and `memory`."""
    jobs: int = 4
    """How many Slurm jobs run at once. One that ends is replaced, and its tasks resume."""
    wait_minutes: float | None = None
    """The minutes that the study waits while it has no worker. Null is 10, or a day while Slurm jobs are pending."""

    def __post_init__(self) -> None:
        if self.address and self.slurm:
            raise UserError("Both cluster.address and cluster.slurm are set. Keep one.")
        require("cluster.jobs", self.jobs, 1 <= self.jobs <= 10_000, "1 to 10,000")
        wait = self.wait_minutes
        require("cluster.wait_minutes", wait, wait is None or wait > 0, "a number above 0")

    @property
    def is_set(self) -> bool:
        return bool(self.address or self.slurm)


class Cluster:
    def __init__(self, settings: ClusterSettings, stack: ExitStack) -> None:
        try:
            import dask
            from dask_jobqueue import SLURMCluster
            from distributed import Client
        except ImportError as error:
            raise UserError("The cluster settings need Dask. Install eegdx with its extra, [cluster].") from error
        self._settings, self._jobs = settings, None
        stack.enter_context(dask.config.set({"distributed.scheduler.allowed-failures": _FRUITLESS_JOBS}))
        try:
            scheduler: Any = settings.address or stack.enter_context(SLURMCluster(**settings.slurm or {}))
            self._client = stack.enter_context(Client(scheduler, set_as_default=False))
        except (OSError, TypeError, ValueError) as error:
            raise UserError(f"The cluster cannot be reached: {error}. Check the cluster settings.") from error
        if settings.slurm:
            self._jobs = _Jobs(scheduler.job_script(), settings.jobs)
            stack.callback(self._jobs.cancel)

    def __call__(self, tasks: Sequence[Callable[[], Result]], description: str) -> list[Result]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        futures = [self._client.submit(_run_quietly, task, bool(self._jobs), pure=False) for task in tasks]
        results: dict[int, Result] = {}
        idle_since = reminded = time.monotonic()
        try:
            with bar(description, len(tasks)) as shown:
                while len(results) < len(tasks):
                    for number in [n for n, future in enumerate(futures) if n not in results and future.done()]:
                        # A result that was lost with its worker is computed again, which may need a new worker.
                        with suppress(TimeoutError):
                            results[number] = futures[number].result(60)
                            shown.update()
                            if self._jobs:
                                self._jobs.note_progress()
                    if self._supervise(idle := time.monotonic() - idle_since):
                        idle_since = time.monotonic()
                    elif idle > 5 and (reminded <= idle_since or time.monotonic() > reminded + _REMINDER_SECONDS):
                        reminded = time.monotonic()
                        log.info("Waiting for a cluster worker: %s.", self._awaited())
                    time.sleep(_POLL_SECONDS)
        except KilledWorker as error:
            raise _failed(f"Cluster workers kept dying during: {description}. Give them more memory or time") from error
        except FutureCancelledError as error:
            raise _failed(f"The cluster's scheduler was lost during: {description}. Start it again") from error
        return [results[number] for number in range(len(tasks))]

    def _supervise(self, idle_seconds: float) -> bool:
        """Whether a worker is ready for tasks."""
        found = self._client.scheduler_info(n_workers=-1)["workers"].values()
        if self._jobs:
            self._jobs.replace_ended([str(worker["name"]) for worker in found])
        minutes = self._settings.wait_minutes or (24 * 60 if self._jobs else 10)
        # A worker that is short of memory pauses, and may never go on.
        working = any(worker.get("status", "running") == "running" for worker in found)
        if not working and idle_seconds > 60 * minutes:
            raise _failed(
                f"No cluster worker was ready for {minutes:g} minutes: {self._awaited()}. Raise cluster.wait_minutes"
            )
        return working

    def _awaited(self) -> str:
        return self._jobs.summary() if self._jobs else "the scheduler has none, or they are paused for lack of memory"


@dataclass
class _Job:
    name: str
    state: str = "submitted"
    connected: bool = False
    unseen_since: float = 0.0
    """When it was last pending, or had a worker."""


class _Jobs:
    """Submits and replaces Slurm jobs.

    dask-jobqueue only writes their script: it would merely log a refused job, and never replace one that ends early.
    """

    def __init__(self, script: str, wanted: int) -> None:
        self._script, self._wanted, self._live = script, wanted, dict[str, _Job]()
        self._failed_starts = self._fruitless = 0
        self._next_look = 0.0

    def note_progress(self) -> None:
        self._fruitless = 0

    def replace_ended(self, workers: Sequence[str]) -> None:
        now = time.monotonic()
        for job in self._live.values():
            if any(worker.startswith(job.name) for worker in workers):
                job.connected, job.unseen_since, self._failed_starts = True, now, 0
        if now < self._next_look:
            return
        self._next_look = now + _QUEUE_SECONDS
        queue = self._queue()
        for number, job in list(self._live.items()):
            job.state = "unknown to squeue" if queue is None else queue.get(number, "ended")
            if job.state.startswith(("PENDING", "CONFIGURING")):
                job.unseen_since = now
            if job.state == "ended" or now - job.unseen_since > (
                2 * _QUEUE_SECONDS if job.connected else _SECONDS_TO_CONNECT
            ):
                self._retire(number)
        while len(self._live) < self._wanted and self._submit():
            pass

    def summary(self) -> str:
        return ", ".join(f"Slurm job {number} is {job.state}" for number, job in list(self._live.items())[:4])

    def cancel(self) -> None:
        if self._live:
            _call("scancel", *self._live)

    def _retire(self, number: str) -> None:
        job = self._live.pop(number)
        _call("scancel", number)
        self._fruitless += 1
        self._failed_starts += not job.connected
        if self._failed_starts >= _FAILED_STARTS * self._wanted:
            raise _failed(
                f"{self._failed_starts} Slurm jobs in a row gave no worker that connected. The log of job {number} "
                "says why: often the node lacks eegdx or cannot reach this machine (cluster.slurm.interface). Fix that"
            )
        if self._fruitless >= _FRUITLESS_JOBS * self._wanted:
            raise _failed(f"{self._fruitless} Slurm jobs ended before any task did. Raise cluster.slurm.walltime")
        log.info("Slurm job %s has ended, and is replaced.", number)

    def _submit(self) -> bool:
        job = _Job(f"eegdx_{uuid.uuid4().hex[:8]}", unseen_since=time.monotonic())
        with (
            writing_to(tempfile.gettempdir()),
            tempfile.NamedTemporaryFile("w", suffix=".sh", encoding="utf-8") as file,
        ):
            file.write(self._script.replace("dummy-name", job.name))
            file.flush()
            done = _call("sbatch", file.name)
        if not done.returncode and (number := re.search(r"\d+", done.stdout.strip().rpartition("\n")[2])):
            self._live[number[0]] = job
            return True
        if not self._live:  # With some jobs running, a limit on their number is no reason to stop.
            raise _failed(f"sbatch refused the job: {(done.stderr or done.stdout).strip()}. Check cluster.slurm")
        return False

    def _queue(self) -> dict[str, str] | None:
        """Each job's state and the reason for it, or None if Slurm does not answer."""
        done = self._live and _call("squeue", "--noheader", "--format=%i %T (%r)", f"--jobs={','.join(self._live)}")
        if not done or "Invalid job id" in done.stderr:
            return {}
        return None if done.returncode else dict(re.findall(r"(?m)^\s*(\d+) +(.*)", done.stdout))


def _call(*command: str) -> subprocess.CompletedProcess[str]:
    environment = dict(os.environ)
    if {"", str(Path.cwd())} & set(sys.path):  # The jobs then need the working directory too, for the user's classes.
        environment.pop("PYTHONSAFEPATH", None)
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120, env=environment)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def _failed(cause_and_remedy: str) -> UserError:
    return UserError(f"{cause_and_remedy}, and run the same command again; finished work is kept.")


def _run_quietly(task: Callable[[], Result], in_a_job: bool) -> Result:
    # A Dask worker may have several threads, but torch's random state belongs to the process.
    with _one_task_at_a_time:
        silence_libraries()
        escape_unprintable()
        if in_a_job:
            _take_gpu()
        return task()


@cache
def _take_gpu() -> None:
    """Give this worker one of its job's GPUs, by the worker's number.

    A job's only worker has no number, and keeps all.
    """
    from distributed import get_worker

    if number := re.search(r"-(\d+)$", str(get_worker().name)):
        take_gpu(int(number[1]))
