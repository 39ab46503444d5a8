"""Nobody is scored from a covariate that the model cannot use."""

import io

import numpy as np
import pandas as pd
import pytest

import eegdx
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import refusal, run, succeed

pytestmark = pytest.mark.usefixtures("no_report")

TABULAR = "eegdx.tabular.TabularLearner"
MODELS = {
    "adjusted": {"class_path": TABULAR, "residualise": {"confounds": ["age", "hand"], "normalise": False}},
    "informed": {"class_path": TABULAR, "with_covariates": ["hand", "age", "smokes"]},
    "both": {"class_path": "eegdx.learning.Ensemble", "members": ["xgboost", "adjusted"]},
}


def listed(cohort):
    table = pd.read_csv(cohort)
    paths = [cohort.with_name(path) for path in table.path]
    ages = np.linspace(20, 60, len(table)).round()
    return table.assign(path=paths, age=ages, hand=np.resize(["left", "left", "right"], len(table)), smokes=0)


@pytest.fixture(scope="module")
def fitted(trees, cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("covariates")
    listed(cohort).assign(smokes=[1] + [0] * 17).to_csv(folder / "cohort.csv", index=False)
    models = [part for name, model in MODELS.items() for part in (f"--models.{name}", model)]
    succeed("fit", *trees, "--data.path", folder / "cohort.csv", *models, "--out", folder / "study")
    succeed("export", folder / "study", folder / "export")
    return folder


@pytest.mark.parametrize("source", ["study", "export"])
def test_a_missing_far_or_unknown_value_withholds_the_models_that_read_it(source, fitted, cohort, tmp_path):
    ages, hands = [20, 60, 66, None, 999, -1, 40, 40], [*["left"] * 6, None, "unknown"]
    table = listed(cohort).head(8).assign(age=ages, hand=hands, smokes=[1] + [0] * 7)
    table.to_csv(tmp_path / "new.csv", index=False)
    study = eegdx.load(fitted / source)
    scored, forced = (study.predict(tmp_path / "new.csv", force=force) for force in (False, True))
    plain = scored.query("model == 'xgboost'")
    assert set(plain.status) == {"ok"} and plain.score.notna().all()
    for model in MODELS:
        rows = scored[scored.model == model]
        assert list(rows.score.notna()) == [True] * 3 + [False] * 5
        assert list(rows.status) == ["ok"] * 3 + ["bad_covariate"] * 5
        causes = ["age is missing", "age is far", "age is far", "hand is missing", "hand is one that no"]
        assert all(cause in reason for cause, reason in zip(causes, rows.reason[3:], strict=True))
    assert forced.score.notna().all() and list(forced.status) == list(scored.status)


def test_words_among_the_ages_withhold_only_their_own_rows(fitted, cohort, tmp_path):
    study, table = eegdx.load(fitted / "study"), listed(cohort).head(3)
    table.assign(age=["30", "over 89", "adult"]).to_csv(tmp_path / "word.csv", index=False)
    table.assign(age=30).to_csv(tmp_path / "plain.csv", index=False)
    word, plain = (study.predict(tmp_path / f"{name}.csv", models="adjusted") for name in ("word", "plain"))
    assert word.score[0] == pytest.approx(plain.score[0]) and pd.isna(word.score[1])
    assert word.reason[1] == "Its age is not a number."


def test_a_model_that_lacks_a_column_fails_its_own_rows(fitted, cohort):
    outcome = run("predict", fitted / "study", cohort.with_name("p01_eyes_closed.edf"))
    table = pd.read_csv(io.StringIO(outcome.out)).set_index("model")
    assert outcome.status == 2 and table.status.to_dict() == {"xgboost": "ok"} | dict.fromkeys(MODELS, "failed")
    assert "needs age" in table.reason["adjusted"] and table.score.notna().sum() == 1


def test_evaluate_leaves_them_out_and_keeps_a_new_category(fitted, tmp_path):
    table = listed(write_table(tmp_path, subjects=12, seed=3, channels=EIGHT, conditions=("eyes_closed",)))
    table.loc[:1, "age"], table.loc[2, "hand"] = [np.nan, 999], "both"
    table.to_csv(tmp_path / "odd.csv", index=False)
    table[2:].to_csv(tmp_path / "sound.csv", index=False)
    export, options = eegdx.load(fitted / "export"), {"workers": 1, "models": ["xgboost", "adjusted"]}
    odd, sound = (export.evaluate(tmp_path / f"{name}.csv", **options) for name in ("odd", "sound"))
    assert odd.predictions.equals(sound.predictions) and len(odd.predictions) == 2 * 10
    reasons = odd.table("recordings").query("status == 'excluded'").set_index("subject").reason
    assert list(reasons.index) == ["p01", "p02"] and "age is missing" in reasons["p01"] and "far" in reasons["p02"]
    assert "leave out 2 subjects" in odd.summary and "hand of 1 new subject" in odd.summary
    table.assign(age=999).to_csv(tmp_path / "none.csv", index=False)
    assert "age is far outside" in refusal("evaluate", export.path, tmp_path / "none.csv", "--workers", 1)
