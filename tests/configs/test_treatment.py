"""`starter/treatment` on a simulated trial's long table, through the real entry point."""

import io

import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.data.layouts.rules.change import DROPPED_OUT
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import refusal, succeed

pytestmark = pytest.mark.slow


def write_trial(folder, subjects, seed):
    """A wide table. People with more theta improve in both arms, and most with the drug. Every tenth drops out."""
    settings = {"effect": 10.0, "channels": EIGHT, "conditions": ("eyes_closed",), "seconds": 20}
    people = pd.read_csv(write_table(folder, subjects=subjects, seed=seed, **settings))
    rng, theta, on_drug = np.random.default_rng(100 + seed), people.diagnosis == "patient", np.arange(subjects) % 2
    wide = people[["subject", "path", "age"]].assign(subject=f"{seed}-" + people.subject)
    wide["arm"], wide["dose"] = np.where(on_drug, "drug", "placebo"), rng.uniform(50, 100, subjects) + 50 * theta
    wide["hamd_0"] = rng.integers(20, 30, subjects)
    later = rng.normal(20, 2, subjects) - theta * (4 + 12 * on_drug)
    wide["hamd_8"] = later.round().mask(np.arange(subjects) % 10 == 9)
    return wide


def test_a_trial_is_fitted_scored_and_evaluated(tmp_path):
    wide = write_trial(tmp_path / "home", 100, 0)
    first = wide.drop(columns="hamd_8").rename(columns={"hamd_0": "hamd"}).assign(visit="baseline")
    later = wide[["subject", "hamd_8"]].dropna().rename(columns={"hamd_8": "hamd"}).assign(visit="week8")
    pd.concat([first, later]).to_csv(table := tmp_path / "home/long.csv", index=False)
    out, cache = tmp_path / "study", ("--cache", tmp_path / "cache")
    data = ["--data.path", table, "--data.target", "hamd", "--data.follow_up", "week8"]
    dose = ["--analyses.dose", "eegdx.analyses.treatment.DoseResponse"]
    succeed("fit", "--config", "starter/treatment", *data, *dose, "--out", out, "--workers", 1, *cache)
    study = eegdx.load(out)
    assert study.conclusion.grade == "supported" and "baseline rating" in study.conclusion.text
    assert study.table("recordings").reason.value_counts().to_dict() == {DROPPED_OUT: 10}
    assert study.table("analyses/arms/interaction").low.item() > 0
    assert study.table("analyses/dose/dose").people.item() == 90

    other = write_trial(tmp_path / "other", 40, 1)
    other.to_csv(table := tmp_path / "other/wide.csv", index=False)
    succeed("export", out, tmp_path / "export")
    printed = succeed("predict", tmp_path / "export", table).out
    scored = pd.read_csv(io.StringIO(printed)).query("model == 'ensemble'").set_index("subject").predicted
    other = other.set_index("subject")
    assert len(scored) == 40 and scored.corr(other.hamd_8 - other.hamd_0) > 0.3

    assert "'hamd'" in refusal("evaluate", out, table, *cache)
    succeed("evaluate", out, table, "--data.target", "hamd_8", "--data.baseline", "hamd_0", *cache)
    assert eegdx.load(out).conclusion.grade == "replicated"
