import json
import os
import subprocess
import sys
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from unittest.mock import Mock

import pytest

from eegdx.core.io.files import locked, read_json
from eegdx.study.engine import executors
from eegdx.study.engine.cluster import ClusterSettings
from eegdx.study.engine.executors import Executor
from tests.networks import callback, notes
from tests.running import ROOT, start, succeed, wait_for
from tests.study.plugins import fill_a_gpu

pytestmark = pytest.mark.usefixtures("no_report")


def predictions(folder):
    return (folder / "predictions.csv").read_text()


def dying(tmp_path):
    return ["--models.xgboost.class_path", "tests.study.plugins.DiesOnce", "--models.xgboost.note", tmp_path / "died"]


def test_fold_by_fold_equals_one_run(trees, finished, tmp_path):
    for fold in (2, 0):
        succeed("fit", *trees, "--out", tmp_path, "--fold", fold)
    assert not (tmp_path / "predictions.csv").exists()
    succeed("fit", *trees, "--out", tmp_path)
    assert predictions(tmp_path) == predictions(finished)


@pytest.mark.slow
def test_killed_local_worker_loses_nothing(trees, tmp_path):
    outcome = succeed("fit", *trees, *dying(tmp_path), "--workers", 2, "--out", tmp_path / "study")
    assert "worker was killed" in outcome.err
    succeed("fit", *trees, "--out", tmp_path / "undisturbed")
    assert predictions(tmp_path / "study") == predictions(tmp_path / "undisturbed")


@pytest.mark.slow
def test_two_processes_share_a_study_and_a_cache(trees, finished, tmp_path):
    processes = [start("fit", *trees, "--cache", tmp_path / "cache", "--out", tmp_path / "study") for _ in range(2)]
    assert [process.wait(300) for process in processes] == [0, 0]
    assert predictions(tmp_path / "study") == predictions(finished)


def test_workers_take_the_gpus_in_turn_and_one_thread_each(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    monkeypatch.setenv("OMP_NUM_THREADS", "16")
    with Executor(2, None, ClusterSettings()) as run:
        assert run([partial(os.getenv, "OMP_NUM_THREADS")] * 2, "") == ["1", "1"]
        seen = set()
        for _ in range(2000):
            seen |= set(run([partial(os.getenv, "CUDA_VISIBLE_DEVICES")] * 8, ""))
            if len(seen) > 1:
                break
    assert seen == {"4", "7"}


def test_workers_import_a_module_before_the_tasks_that_need_it():
    is_loaded = partial(eval, "'wave' in __import__('sys').modules")
    with Executor(2, None, ClusterSettings()) as run:
        assert run([is_loaded] * 2, "") == [False, False]
    with Executor(2, None, ClusterSettings()) as run:
        run.preload("wave")
        assert any(any(run([is_loaded] * 2, "")) for _ in range(2000))


@pytest.mark.parametrize(
    ("n_tasks", "workers", "spare", "expected"),
    [
        (5, 2, 1, [3, 2, 2, 2, 1]),
        (4, 2, 1, [2, 2, 2, 1]),
        (6, 4, 2, [6, 5, 4, 3, 2, 1]),
        (7, 4, 2, [4, 4, 4, 4, 3, 2, 1]),
    ],
)
def test_tasks_that_would_be_left_over_join_the_first_round(n_tasks, workers, spare, expected, monkeypatch):
    running, counts = [], []

    def submit(task):
        running.append((Future(), task))
        return running[-1][0]

    def end_the_oldest():
        counts.append(len(running))
        future, task = running.pop(0)
        future.set_result(task())
        return future

    monkeypatch.setattr(executors, "wait", lambda *_, **__: Mock(done=[end_the_oldest()]))
    monkeypatch.setattr(executors, "as_completed", lambda futures: (end_the_oldest() for _ in list(futures)))
    tasks = {number: partial(str, number) for number in range(n_tasks)}
    results = dict(executors._finishing(Mock(submit=submit), tasks, workers, spare))
    assert results == {number: str(number) for number in tasks}
    assert counts == expected


def test_a_users_own_process_is_never_forked():
    with Executor(2, None, ClusterSettings()) as run:
        run.fork_after(load := Mock())
    load.assert_not_called()


FORKING = """
import os, signal, sys
from functools import partial
from pathlib import Path
from eegdx.core.tasks import claim_process
from eegdx.study.engine.cluster import ClusterSettings
from eegdx.study.engine.executors import Executor

def has_wave():
    return "wave" in sys.modules

def die_once(note):
    if not note.exists():
        note.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return has_wave()

claim_process()
with Executor(2, None, ClusterSettings()) as run:
    run.fork_after(partial(__import__, "wave"))
    print(run([has_wave] * 3, ""), run([partial(die_once, Path(sys.argv[1]))], ""))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")
def test_forked_workers_share_an_import_and_are_replaced_by_new_processes(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": ""}
    printed = subprocess.check_output([sys.executable, "-c", FORKING, tmp_path / "died"], env=environment, text=True)
    assert printed == "[True, True, True] [False]\n"


@pytest.mark.slow
def test_the_commands_own_workers_equal_one_process(network, tmp_path):
    assert start("fit", *network, "--workers", 2, "--out", tmp_path / "workers").wait(300) == 0
    succeed("fit", *network, "--out", tmp_path / "alone")
    assert predictions(tmp_path / "workers") == predictions(tmp_path / "alone")


def test_tasks_that_run_a_gpu_out_of_memory_resume_in_fewer_workers(tmp_path, caplog):
    tasks = [partial(fill_a_gpu, tmp_path)] * 4
    with Executor(2, None, ClusterSettings()) as run:
        assert len(set(run(tasks, "", most_workers=1))) == 1 and not caplog.text
        assert len(run(tasks, "")) == 4
    assert "resumes in 1 workers" in caplog.text


@pytest.mark.slow
def test_a_models_own_devices_work_beside_workers_and_the_log_names_them(network, tmp_path):
    own = ["--models.eegnet.trainer", "{devices: 2, accelerator: cpu}", "--trainer.max_epochs", 1]
    note = json.dumps(callback("Note", path=str(tmp_path / "notes")))
    outcome = succeed(
        "fit", *network, *own, "--trainer.callbacks", note, "--workers", 2, "--fold", 0, "--out", tmp_path / "s"
    )
    assert "Networks run on the CPU, at precision 32-true." in outcome.err
    assert {note["rank"] for note in notes(tmp_path / "notes") if "rank" in note} == {0, 1}


@pytest.mark.slow
def test_workers_end_with_a_killed_parent_and_equal_one_process(network, tmp_path):
    options = [*network, "--workers", 2, "--out", tmp_path / "workers"]
    process = start(
        "fit",
        *options,
        "--trainer.max_epochs",
        10_000,
        "--models.eegnet.patience",
        10_000,
        "--out",
        tmp_path / "endless",
    )
    try:
        wait_for((tmp_path / "endless/folds/eegnet/0/last.ckpt").exists, process)
    finally:
        process.kill()
        process.wait()
    with locked(tmp_path / "endless/folds/eegnet/0").acquire(timeout=20):
        pass
    succeed("fit", *options)
    succeed("fit", *network, "--out", tmp_path / "alone")
    assert predictions(tmp_path / "workers") == predictions(tmp_path / "alone")


@pytest.fixture
def scheduler(tmp_path):
    """The address of a Dask scheduler with two worker processes, all on loopback."""
    file, environment = tmp_path / "scheduler.json", os.environ | {"PYTHONPATH": str(ROOT)}
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def launch(*arguments):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", "dask", *arguments, *shared], env=environment, cwd=tmp_path)
            )
            stack.callback(process.kill)
            return process

        wait_for(lambda: file.exists() and file.read_text().endswith("}"), launch("scheduler", "--port", "0"))
        for _ in range(2):
            launch("worker", "--no-nanny", "--nthreads", "2")
        yield read_json(file)["address"]


@pytest.mark.slow
def test_dask_equals_a_local_run_though_a_worker_is_killed(trees, network, scheduler, tmp_path):
    cluster = ["--cluster.address", scheduler, "--cache", tmp_path / "cache"]
    succeed("fit", *trees, *network, *dying(tmp_path), *cluster, "--out", tmp_path / "dask")
    assert (tmp_path / "died").exists()
    succeed("fit", *trees, *network, "--out", tmp_path / "local")
    assert predictions(tmp_path / "dask") == predictions(tmp_path / "local")
