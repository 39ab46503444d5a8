"""Absurd input is refused at once with its limit, under a cap on memory and time."""

import resource
import subprocess

import pandas as pd
import pytest

from tests.running import start

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    process = start("fit", *arguments, preexec_fn=cap, stderr=subprocess.PIPE, text=True)
    message = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in message) == (2, False), message[-500:]
    return message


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
def test_settings(config, limit, cohort, tmp_path):
    (tmp_path / "mine.yaml").write_text(config)
    assert limit in capped(
        "--config",
        "starter/trees",
        "--config",
        tmp_path / "mine.yaml",
        "--data.path",
        cohort,
        "--out",
        tmp_path / "study",
    )


def test_200_classes(trees, cohort, tmp_path):
    rows = [(f"s{n}", min(cohort.parent.glob("*.edf")), f"class {n % 200}") for n in range(1000)]
    pd.DataFrame(rows, columns=["subject", "path", "diagnosis"]).to_csv(tmp_path / "many.csv", index=False)
    assert "the limit is 50" in capped(*trees, "--data.path", tmp_path / "many.csv", "--out", tmp_path / "study")
