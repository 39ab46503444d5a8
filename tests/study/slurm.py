"""Stands in for sbatch, squeue and scancel. A job's id is its process id, and its workers run on this machine."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

program, folder, mode, *arguments = sys.argv[1:]
jobs = {path.stem for path in Path(folder).glob("*.job")}


def is_running(job):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(job)).status() != psutil.STATUS_ZOMBIE


if program == "sbatch":
    if mode == "refusing":
        sys.exit("sbatch: error: Batch job submission failed: Invalid partition name specified")
    script = {"broken": "exit 1", "pending": "sleep 60"}.get(mode, Path(arguments[0]).read_text())
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "4,7", "IN_A_JOB": "1"}
    job = subprocess.Popen(["bash", "-c", script], env=environment, cwd=folder, start_new_session=True, **quiet).pid
    Path(folder, f"{job}.job").touch()
    print(f"Submitted batch job {job}")
elif program == "squeue":
    for job in filter(is_running, jobs):
        print(job, "PENDING (Resources)" if mode == "pending" else "RUNNING (None)")
else:
    for job in filter(is_running, jobs & set(arguments)):
        os.killpg(int(job), signal.SIGKILL)
