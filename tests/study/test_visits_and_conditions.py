"""Visits and stated conditions through the commands, and in studies that were stored before either was read."""

import io
import re
import shutil

import pandas as pd
import pytest

import eegdx
from tests.running import refusal, succeed

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def visits(own_cohort):
    """Writes a table of twelve people, of whom six have a second visit."""

    def write(first, second):
        table = pd.read_csv(own_cohort).sort_values("diagnosis", kind="stable")
        later = table.groupby("diagnosis").tail(3)
        earlier = table.drop(later.index).assign(session=first)
        returning = earlier.groupby("diagnosis").head(3)
        later = later.assign(subject=list(returning.subject), session=second)
        pd.concat([later, earlier]).to_csv(own_cohort, index=False)
        return own_cohort

    return write


@pytest.fixture
def renamed(own_cohort):
    """Takes the column of conditions away, and names the files of these diagnoses as eyes open."""

    def write(*opened):
        table = pd.read_csv(own_cohort).drop(columns="condition", errors="ignore")
        for row in table[table.diagnosis.isin(opened)].itertuples():
            table.loc[row.Index, "path"] = row.path.replace("eyes_closed", "eyesOpen")
            (own_cohort.parent / row.path).rename(own_cohort.parent / table.path[row.Index])
        table.to_csv(own_cohort, index=False)
        return own_cohort

    return write


def as_earlier_release(study):
    config = study / "config.yaml"
    config.write_text(re.sub(r"\n  (visits|check_conditions): .*", "", config.read_text()))


def used(folder):
    recordings = pd.read_csv(folder / "recordings.csv", dtype=str)
    return recordings[recordings.status == "used"]


def patients(cohort):
    return pd.read_csv(cohort).diagnosis.loc[lambda labels: labels != "control"].iloc[0]


def test_fit_uses_the_first_visit_and_lists_the_others(trees, visits, tmp_path):
    succeed("fit", *trees, "--data.path", visits("2", "10"), "--out", tmp_path / "s")
    recordings = pd.read_csv(tmp_path / "s/recordings.csv", dtype=str)
    assert recordings.groupby(["session", "status"]).size().to_dict() == {("10", "excluded"): 6, ("2", "used"): 12}
    assert recordings.reason.dropna().str.contains("data.visits").all()


def test_no_command_pools_visits_of_unknown_order(trees, visits, study, tmp_path):
    table = visits("pre", "post")
    assert "data.visits" in refusal("fit", *trees, "--data.path", table, "--out", tmp_path / "s")
    assert "data.visits" in refusal("predict", study, table)
    assert "data.visits" in refusal("evaluate", study, table, "--cache", tmp_path / "cache", "--workers", 1)


def test_an_export_scores_the_visit_that_its_study_used(trees, visits, tmp_path):
    table = visits("pre", "post")
    succeed("fit", *trees, "--data.path", table, "--data.visits", "pre", "--out", tmp_path / "s")
    succeed("export", tmp_path / "s", tmp_path / "export")
    scores = pd.read_csv(io.StringIO(succeed("predict", tmp_path / "export", table).out))
    assert set(scores.path) == set(used(tmp_path / "s").path)


@pytest.mark.parametrize("sessions", [("pre", "post"), ("1", "2")])
def test_a_stored_study_goes_on_pooling(trees, visits, sessions, tmp_path):
    command, study = ["fit", *trees, "--data.path", visits(*sessions)], tmp_path / "s"
    succeed(*command, "--data.visits", "all", "--out", study)
    as_earlier_release(study)
    predictions = (study / "predictions.csv").read_bytes()
    subject = used(study).subject.value_counts().index[0]
    assert len(eegdx.load(study).epochs(subject)) == used(study).query("subject == @subject").n_epochs.astype(int).sum()
    succeed("export", study, tmp_path / "export")
    for source in (study, tmp_path / "export"):
        scores = eegdx.load(source).predict(command[-1])
        assert scores.path.str.count(".edf").sum() == 18
    succeed("audit", "--config", study / "config.yaml", "--out", tmp_path / "elsewhere")
    assert len(used(tmp_path / "elsewhere")) == 18
    copy = shutil.copytree(study, tmp_path / "copy")
    succeed("fit", "--config", copy / "config.yaml")
    for _ in range(2):
        succeed(*command, "--out", study)
    assert (study / "predictions.csv").read_bytes() == (copy / "predictions.csv").read_bytes() == predictions
    assert "other recordings" in refusal(*command, "--data.visits", sessions[0], "--out", study)


def test_a_stored_study_without_visits_runs_again_and_pools_no_new_ones(trees, study, visits):
    as_earlier_release(study)
    assert "visit" not in succeed("fit", *trees, "--out", study).err.replace(str(study.parent), "")
    assert "data.visits" in refusal("predict", study, visits("pre", "post"))


def test_no_command_takes_open_eyes_for_closed(trees, renamed, cohort, study, tmp_path):
    table = renamed(patients(cohort))
    assert "only one class" in refusal("fit", *trees, "--data.path", table, "--out", tmp_path / "s")
    scores = pd.read_csv(io.StringIO(succeed("predict", study, table).out))
    is_open = scores.path.str.contains("eyesOpen")
    assert is_open.sum() == 9
    assert list(scores.status == "other_condition") == list(is_open)
    assert scores.score[is_open].isna().all()
    renamed("control")
    assert "the cohort has 'eyes_open'" in refusal("evaluate", study, table, "--cache", tmp_path / "cache")


def test_a_stored_study_of_rest_stays_one(trees, renamed, tmp_path):
    command = ["fit", *trees, "--data.path", renamed(), "--out", tmp_path / "s"]
    succeed(*command, "--data.check_conditions", "false")
    as_earlier_release(tmp_path / "s")
    succeed(*command)
    assert set(used(tmp_path / "s").condition) == {"rest"}
    assert list(eegdx.load(tmp_path / "s").epochs("p01").event_id) == ["rest"]


def test_a_stored_study_of_mixed_conditions_opens_and_does_not_go_on(trees, renamed, cohort, tmp_path):
    command = ["fit", *trees, "--data.path", renamed(patients(cohort)), "--out", tmp_path / "s"]
    succeed(*command, "--data.check_conditions", "false")
    as_earlier_release(tmp_path / "s")
    assert len(eegdx.load(tmp_path / "s").epochs("p01")) > 0
    assert "eyes_open" in refusal(*command)
    succeed(*command, "--data.check_conditions", "false")
