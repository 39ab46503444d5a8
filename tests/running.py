"""The real entry point, in this process or in one of its own."""

import io
import os
import subprocess
import sys
import textwrap
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from eegdx.cli import main

ROOT = Path(__file__).parents[1]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Outcome(status, out.getvalue(), err.getvalue())


def succeed(*arguments):
    outcome = run(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


def refusal(*arguments):
    """The one message of a command that must exit with status 2."""
    outcome = run(*arguments)
    assert outcome.status == 2, outcome
    assert outcome.err.count("eegdx: error: ") == 1
    return outcome.err.partition("eegdx: error: ")[2]


def screen_rows(printed):
    """How many rows of a terminal of 100 columns the text takes."""
    return sum(max(1, len(textwrap.wrap(line, 100))) for line in printed.splitlines())


def start(*arguments, **options):
    command = [sys.executable, "-m", "eegdx", *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, **options)


def wait_for(condition, process, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, "The process ended first."
        assert time.monotonic() < deadline
        time.sleep(0.002)
