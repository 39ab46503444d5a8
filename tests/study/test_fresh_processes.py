"""Commands as a user runs them: in a process that has imported nothing, and whose output may not be UTF-8."""

import io
import shutil
import subprocess
from contextlib import redirect_stdout

import pandas as pd
import pytest

from eegdx.cli import main
from eegdx.core.config.layers import load_yaml
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import start

NAME = "Zoë-Ζωή"


def printed_in(encoding, *arguments):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as stream:
        assert main([str(argument) for argument in arguments]) == 0
    stream.flush()
    return stream.buffer.getvalue()


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_narrow_encoding_stops_nothing_and_alters_no_data(encoding, trees, finished, cohort, tmp_path, no_report):
    study = shutil.copytree(finished, tmp_path / NAME)
    assert b"\\u0396\\u03c9\\u03ae" in printed_in(encoding, "fit", *trees, "--out", study)
    config = printed_in(encoding, "fit", *trees, "--name", NAME, "--print_config")
    assert load_yaml(config, "It")["name"] == NAME
    file = shutil.copy(cohort.with_name("p01_eyes_closed.edf"), tmp_path / f"{NAME}.edf")
    (table := tmp_path / "new.csv").write_text(f"subject,path\n{NAME},{file}\n", encoding="utf-8")
    scores = pd.read_csv(io.BytesIO(printed_in(encoding, "predict", study, table)))
    assert (scores.subject[0], scores.path[0]) == (NAME, str(file))


@pytest.mark.slow
def test_every_command_cold_and_warm(cohort, tmp_path, monkeypatch):
    """`download` is left out, since it needs a server, and keeps nothing between runs but its files."""

    def run(*arguments):
        process = start(*arguments, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        out, errors = process.communicate()
        assert (process.returncode, b"Traceback" in errors) == (0, False), (arguments, errors.decode())
        return out

    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "other").mkdir()
    other = write_table(tmp_path / "other", subjects=12, seed=7, channels=EIGHT, conditions=("eyes_closed",))
    options = ["--config", "starter/trees", "--data.path", cohort, "--features.preset", "band_power"]
    options += ["--split.folds", 3, "--workers", 1, "--analyses.confounds", "null", "--wandb.project", "trial"]
    commands = [
        ["fit", *options, "--out", NAME],
        ["audit", *options, "--out", "audit", "--cache", "audit-cache"],
        ["features", *options, "--out", "features", "--cache", "features-cache"],
        ["predict", NAME, other],
        ["evaluate", NAME, other, "--workers", 1, "--cache", "other-cache"],
        ["export", NAME, "model"],
        ["report", NAME],
        ["compare", NAME, "second"],
        ["simulate", "simulated", "--subjects", 4],
    ]
    for command in commands:
        cold, warm = run(*command), run(*command)
        assert cold == warm, command
        if command[0] == "fit":
            run("fit", *options, "--out", "second")  # A new study on a warm cache.
    for study, summaries in ((NAME, 2), ("second", 1)):
        assert len(list((tmp_path / study).glob("wandb/offline-run-*/files/**/roc*.png"))) == summaries
