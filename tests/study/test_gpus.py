"""How workers and GPUs are matched, shown with stand-ins for the driver and for torch's view of the GPUs."""

import os
import subprocess
import sys
import time
from functools import partial
from unittest.mock import Mock

import psutil
import pytest

from eegdx.core.tasks import worker_number
from eegdx.study.engine import gpus as finding
from eegdx.study.engine.cluster import ClusterSettings
from eegdx.study.engine.executors import Executor, _exit_with
from eegdx.study.engine.spreading import spans_devices, spread
from eegdx.training import NeuralLearner
from tests.gpus import gpus

__all__ = ["gpus"]


@pytest.fixture
def machine(monkeypatch):
    """Call it with torch's version, and with the number of GPUs that NVIDIA's driver reports if there is a driver."""

    def install(version="2.14.1", nvidia=None, platform="linux", status=0):
        def count(pointer):
            pointer.contents.value = nvidia

        driver = Mock(nvmlInit_v2=lambda: status, nvmlDeviceGetCount_v2=count)
        load = Mock(return_value=driver, side_effect=OSError if nvidia is None else None)
        monkeypatch.setattr(finding, "ctypes", Mock(wraps=finding.ctypes, CDLL=load))
        monkeypatch.setattr(finding, "metadata", Mock(version=lambda _: version))
        monkeypatch.setattr(finding, "sys", Mock(platform=platform))
        monkeypatch.setattr(finding, "os", Mock(environ={}))
        forget()
        return load

    def forget():
        finding._is_rocm.cache_clear()
        finding._nvidia_count.cache_clear()

    yield install
    forget()


@pytest.mark.parametrize(("platform", "library"), [("linux", "libnvidia-ml.so.1"), ("win32", "nvml.dll")])
def test_the_driver_is_asked_since_wsl_and_windows_list_no_gpu_in_dev(platform, library, machine):
    load = machine(nvidia=2, platform=platform)
    assert finding.nvidia_gpus() == ["0", "1"]
    load.assert_called_once_with(library)


@pytest.mark.parametrize("driver", [{}, {"nvidia": 0}, {"nvidia": 2, "status": 9}])
def test_no_gpu_is_found_without_a_working_driver(driver, machine):
    machine(**driver)
    assert not finding.may_have_gpu()


@pytest.mark.parametrize(
    ("listed", "expected"),
    [("", []), ("-1", []), ("NoDevFiles", []), ("3, 1,-1,2", ["3", "1"]), ("GPU-8f,GPU-2a", ["GPU-8f", "GPU-2a"])],
)
def test_the_variable_is_read_as_cuda_reads_it(listed, expected, machine):
    machine(nvidia=4)
    finding.os.environ["CUDA_VISIBLE_DEVICES"] = listed
    assert finding.nvidia_gpus() == expected


def test_under_rocm_torch_is_asked_and_workers_go_by_their_number(machine):
    machine("2.14.1+rocm7.0")
    finding.os.environ["CUDA_VISIBLE_DEVICES"] = "0,1"
    finding.take_gpu(3)
    assert finding.may_have_gpu()
    assert finding.os.environ == {"CUDA_VISIBLE_DEVICES": "0,1", "EEGDX_WORKER": "3"}


@pytest.mark.slow
def test_workers_see_every_gpu_when_the_user_has_named_one(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    with Executor(2, None, ClusterSettings()) as run:
        assert set(run([partial(os.getenv, "CUDA_VISIBLE_DEVICES")] * 2, "")) <= {"4", "7"}
        assert run([partial(os.getenv, "CUDA_VISIBLE_DEVICES")] * 2, "", all_gpus=True) == ["4,7"] * 2
        numbers = set()
        for _ in range(2000):
            numbers |= set(run([worker_number] * 8, "", all_gpus=True))
            if len(numbers) > 1:
                break
    assert numbers == {0, 1}


@pytest.mark.parametrize(
    ("trainer", "expected", "spans"),
    [
        ({}, (8, False), False),
        ({"devices": [2]}, (2, True), False),
        ({"devices": 2}, (4, True), True),
        ({"devices": 2, "accelerator": "cpu"}, (None, False), True),
    ],
)
def test_workers_fill_the_gpus_that_are_named(trainer, expected, spans, machine, gpus):
    machine(nvidia=4)
    gpus(4)
    assert spread([NeuralLearner()], trainer) == expected
    assert spans_devices(NeuralLearner(), trainer) == spans


def test_a_worker_ends_with_its_parent_though_like_windows_it_is_given_no_new_one(monkeypatch):
    with subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE) as parent:
        pauses = []

        def pause(_):
            pauses.append(psutil.pid_exists(parent.pid))
            assert len(pauses) <= 3, "It goes on waiting."
            if len(pauses) == 3:
                parent.communicate(b"\n")

        with monkeypatch.context() as patch:
            patch.setattr(os, "getppid", lambda: parent.pid)
            patch.setattr(os, "_exit", leave := Mock())
            patch.setattr(time, "sleep", pause)
            _exit_with(parent.pid)
    assert pauses == [True] * 3
    leave.assert_called_once_with(1)
