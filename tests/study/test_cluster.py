"""Under a stand-in for Slurm that starts real workers on loopback."""

import os
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import eegdx
from eegdx.core.errors import UserError
from eegdx.core.progress import console
from eegdx.study.engine import cluster
from eegdx.study.engine.cluster import ClusterSettings
from eegdx.study.engine.executors import Executor
from eegdx.tabular import TabularLearner
from tests.running import ROOT
from tests.study.plugins import NeedsAJob, end_job_once, gpu_after_a_pause

LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SLURM = {"cores": 2, "processes": 2, "memory": "8GB", "scheduler_options": LOOPBACK, "worker_extra_args": ON_LOOPBACK}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    def install(mode):
        for program in ("sbatch", "squeue", "scancel"):
            command = f'{sys.executable} {Path(__file__).with_name("slurm.py")} {program} {tmp_path} {mode} "$@"'
            (tmp_path / program).write_text(f"#!/bin/sh\nexec {command}\n")
            (tmp_path / program).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(cluster, "_QUEUE_SECONDS", 0.5)
    return install


def on_slurm(tasks, **settings):
    with console(), Executor(None, None, ClusterSettings(slurm=SLURM, jobs=1, **settings)) as run:
        return run(tasks, "Trying")


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("refusing", "sbatch refused the job: .* Invalid partition"),
        ("broken", "3 Slurm jobs in a row gave no worker"),
        ("pending", r"No cluster worker was ready for 0.1 minutes: Slurm job \d+ is PENDING \(Resources\)"),
    ],
)
def test_waiting_ends_with_the_cause(mode, cause, slurm, capsys):
    slurm(mode)
    with pytest.raises(UserError, match=cause):
        on_slurm([time.time], wait_minutes=0.1 if mode == "pending" else None)
    assert mode != "pending" or "Waiting for a cluster worker: Slurm job" in capsys.readouterr().err


@pytest.mark.slow
def test_a_job_that_reaches_its_walltime_is_replaced_and_its_workers_take_its_gpus_in_turn(slurm, tmp_path):
    slurm("working")
    found = on_slurm([partial(end_job_once, tmp_path / "ended"), *[gpu_after_a_pause] * 12])
    assert set(found[1:]) == {"4", "7"} and len(list(tmp_path.glob("*.job"))) == 2


@pytest.mark.slow
def test_devices_are_checked_where_the_work_runs(slurm, cohort, tmp_path):
    slurm("working")
    config = {"data.path": str(cohort), "split.folds": 3, "features.preset": "band_power", "analyses.confounds": None}
    config |= {"models.xgboost": NeedsAJob(), "out": str(tmp_path / "study"), "cache": str(tmp_path / "cache")}
    with pytest.raises(UserError, match="lacks"):
        eegdx.fit(config)
    study = eegdx.fit(config, {"cluster": {"slurm": SLURM, "jobs": 1}})
    here = {"models.xgboost": TabularLearner(), "out": str(tmp_path / "here"), "workers": 1}
    assert study.predictions.equals(eegdx.fit(config | here).predictions)
