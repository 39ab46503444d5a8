"""Absurd input is refused at once with its limit, under a cap on memory and time."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from tests.running import ROOT

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
# Runs a command for each line of its input, each with 20 s of CPU time.
CAPPED = """
import json, resource, sys, time
from tests.running import run

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for line in sys.stdin:
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20, resource.RLIM_INFINITY))
    print(json.dumps(run(*json.loads(line))), flush=True)
"""


@pytest.fixture(scope="module")
def capped():
    """The cases share one process, since starting it takes longer than they do."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CAPPED], env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes) as child:

        def refusal(*arguments):
            print(json.dumps(["fit", *map(str, arguments)]), file=child.stdin, flush=True)
            answer = child.stdout.readline()
            assert answer, "The process died."
            status, _, message = json.loads(answer)
            assert status == 2, message[-500:]
            return message

        yield refusal


@pytest.mark.parametrize(
    ("config", "limit"),
    [
        ("trainer: " + "[" * 5000 + "]" * 5000, "more than 50 deep"),
        ("".join(f"{' ' * n}a:\n" for n in range(5000)), "more than 50 deep"),
        ("? " + "a." * 5000 + "a\n: 1", "more than 50 deep"),
        ("trainer: &own {callbacks: *own}", "contains itself"),
        (BOMB, "1,000,000 values"),
        ("cleaning.sfreq: 1e6", "10,000 Hz"),
        ("cleaning.step_seconds: 1e-5", "at least 0.01"),
        ("split.repeats: 100000000", "at most 1,000"),
        ("analyses.confounds.permutations: 100000000", "at most 1,000,000"),
        ("data.simulate.subjects: 100000000", "to 100000"),
    ],
    ids=range(10),
)
def test_settings(config, limit, capped, cohort, tmp_path):
    (mine := tmp_path / "mine.yaml").write_text(config)
    assert limit in capped(
        "--config", "starter/trees", "--config", mine, "--data.path", cohort, "--out", tmp_path / "s"
    )


def test_200_classes(capped, trees, cohort, tmp_path):
    file = min(cohort.parent.glob("*.edf"))
    rows = [(f"s{n}", file, f"class {n % 200}") for n in range(1000)]
    pd.DataFrame(rows, columns=["subject", "path", "diagnosis"]).to_csv(tmp_path / "many.csv", index=False)
    assert "the limit is 50" in capped(*trees, "--data.path", tmp_path / "many.csv", "--out", tmp_path / "study")
