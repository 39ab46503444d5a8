"""The files and columns that the reference lists are those that the commands write."""

import io
import re

import pandas as pd
import pytest

from docs.hooks.files import FOLDERS
from eegdx.study.deploy.withholding import FAILED, WITHHELD
from eegdx.study.store import columns
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import succeed

# What only other kinds of study write.
OTHER_FILES = {
    "study": {
        *("analyses/<name>/*/", "analyses/<name>/*.jsonl", "explanations.jsonl", "group_metrics.csv", "studies/"),
        *("reference/computed/", "reference/validation/", "reference/trial.json", "reference/verdict.json"),
        *("starts/", "wandb/", "report/wandb-run.json"),
    },
    "fold": {
        *("integrated_gradients-*.json", "steps.skops", "linear.npz", "pipeline.*", "fusion.npz", "encoder/"),
        *("encoder.json", "tuned.json", "screened.json", "inner_scores.json", "trials/", "members/"),
    },
    "export": {"onnx/"},
    "calibration": {"external/"},
}
OTHER_COLUMNS = {"observation", "group", "study_subject", "review"}


def named(meanings):
    return [name for names in meanings for name in names.split(", ")]


def check_columns(table, meanings, absent=frozenset()):
    patterns = {name: re.compile(re.sub(r"<\w+>", ".+", re.escape(name))) for name in named(meanings)}
    assert [column for column in table if not any(pattern.fullmatch(column) for pattern in patterns.values())] == []
    unseen = {name for name, pattern in patterns.items() if not any(map(pattern.fullmatch, table))}
    assert unseen <= OTHER_COLUMNS | absent


def matches(folder, file):
    pattern = file.pattern.replace("<name>", "*")
    return {path for path in folder.glob(f"{pattern}**/*" if pattern.endswith("/") else pattern) if path.is_file()}


def check_folders(kind, *folders, absent=frozenset()):
    unseen = {file.pattern for file in FOLDERS[kind]}
    for folder in folders:
        undeclared = {path for path in folder.rglob("*") if path.is_file()}
        # Folders inside a study keep a ledger or a lock of their own.
        undeclared -= {
            path for inner in (folder, *folder.rglob("*/")) for file in FOLDERS["any"] for path in matches(inner, file)
        }
        for file in FOLDERS[kind]:
            for path in matches(folder, file):
                undeclared.discard(path)
                unseen.discard(file.pattern)
                if file.columns:
                    check_columns(pd.read_csv(path), file.columns, absent)
        assert undeclared == set(), kind
    assert unseen <= OTHER_FILES.get(kind, set()), kind


@pytest.mark.slow
def test_the_commands_write_what_is_declared(study, trees, cohort, tmp_path):
    strangers = write_table(tmp_path, subjects=24, seed=7, effect=6.0, channels=EIGHT, conditions=("eyes_closed",))
    controls = tmp_path / "controls.csv"
    pd.read_csv(strangers).query("diagnosis == 'control'").to_csv(controls, index=False)
    options = [*trees, "--out", study, "--data.confounds", "age", "--trainer.max_epochs", 1]
    options += ["--analyses.confounds", "eegdx.analyses.confounds.ConfoundTest"]
    options += ["--models.eegnet", "eegdx.training.NeuralLearner"]
    for command in ("audit", "features", "fit"):
        succeed(command, *options)
    succeed("evaluate", study, strangers, "--workers", 1, "--model", "xgboost")
    succeed("export", study, tmp_path / "export")
    succeed("calibrate", study, controls, "--out", tmp_path / "lab", "--model", "xgboost")
    printed = succeed("predict", tmp_path / "lab", cohort, "--force", "--report", tmp_path / "pages").out

    check_folders("study", study)
    check_folders("fold", *study.glob("folds/*/0"))
    check_folders("evaluation", *study.glob("external/*/"))
    check_folders("export", tmp_path / "export")
    check_folders("calibration", tmp_path / "lab")
    check_folders("pages", tmp_path / "pages")
    check_columns(pd.read_csv(io.StringIO(printed)), columns.PREDICT, {"fold", "evidence", "text", "source"})


@pytest.mark.slow
def test_a_pretraining_writes_what_is_declared(small, tmp_path):
    for command in ("audit", "pretrain"):
        succeed(command, "--config", "starter/pretrain", *small, "--trainer.max_epochs", 1, "--out", tmp_path)
    check_folders("pretraining", tmp_path, absent={"label"})


def test_every_status_is_explained():
    assert set(columns.STATUSES) == {"ok", *WITHHELD, FAILED}
