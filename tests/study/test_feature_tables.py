import pandas as pd

import eegdx
from eegdx.study.steps.feature_tables import names_for_r
from tests.running import succeed


def test_names_become_what_r_makes_of_them_and_then_stay():
    made = {
        "log_ratio.theta/beta.O1": "log_ratio.theta.beta.O1",
        "asymmetry.F8-F7": "asymmetry.F8.F7",
        "Age (years)": "Age..years.",
        "Größe é": "Gro.e.e",
        "2nd": "X2nd",
        "_id": "X_id",
        "=1+1": "X.1.1",
        "in": "in.",
        "a-b": "a.b",
        "a/b": "a.b.2",
        "a.b.1": "a.b.1",
    }
    assert names_for_r(made) == list(made.values())
    assert names_for_r(made.values()) == list(made.values())


def test_the_index_gives_both_names_and_peoples_names_stay_out(trees, own_cohort, tmp_path):
    given = pd.read_csv(own_cohort)
    given.assign(name=[f"Person {n}" for n in given.index], label=1.5).to_csv(own_cohort, index=False)
    options = ["--data.path", own_cohort, "--data.target", "score", "--features.preset", "marker3"]
    succeed("features", *trees, *options, "--out", tmp_path / "out")
    table, index = (eegdx.load(tmp_path / "out").table(name) for name in ("features", "feature_index"))
    assert list(table)[1:4] == list(index.name) == names_for_r(index.name_in_study) != list(index.name_in_study)
    assert (list(table.label), set(table["label.1"])) == (list(given.score), {1.5})
    assert "name" not in table
