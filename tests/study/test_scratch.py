"""A command that is told to end leaves no EEG in the temporary folder."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.running import ROOT, wait_for

FROM_PYTHON = "import sys, eegdx; eegdx.load(sys.argv[1]).predict(sys.argv[2])"


@pytest.mark.parametrize(
    ("command", "options", "ending"),
    [
        (["-m", "eegdx", "predict"], [], "SIGTERM"),
        (["-m", "eegdx", "evaluate"], ["--workers", "2"], "SIGTERM"),
        (["-c", FROM_PYTHON], [], "SIGHUP"),
    ],
)
@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal.")
def test_the_clean_epochs_are_removed(command, options, ending, study, cohort, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    number = getattr(signal, ending)
    process = subprocess.Popen(
        [sys.executable, *command, study, cohort, *options],
        env=os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(temporary)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # The tests may run under nohup.
    )
    wait_for(lambda: any("epochs.npy" in names for _, _, names in os.walk(temporary)), process)
    process.send_signal(number)
    assert process.wait(60) in (-number, 128 + number)
    time.sleep(0.3)  # A worker that had outlived the command would write again.
    assert not list(temporary.glob("eegdx-*"))
