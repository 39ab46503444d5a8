import re
import shutil

import mne
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import eegdx
from tests.datasets import EIGHT
from tests.layouts import write_bids, write_table
from tests.running import refusal, screen_rows, succeed

pytestmark = pytest.mark.slow

LIKE_THE_STUDY = {"effect": 6.0, "channels": EIGHT, "conditions": ("eyes_closed",)}


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """Other people with the same planted effect, at another rate, whose ids and folder hold names."""
    path = write_table(tmp_path_factory.mktemp("Zyxwv"), subjects=20, seed=3, sfreq=200, **LIKE_THE_STUDY)
    table = pd.read_csv(path)
    table.assign(subject="Qponm " + table.subject).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    return {"cache": tmp_path_factory.mktemp("cache"), "workers": 1}


@pytest.fixture
def edited(elsewhere, tmp_path):
    def write(change, name="edited.csv"):
        table = pd.read_csv(elsewhere)
        change(table.assign(path=[elsewhere.with_name(path) for path in table.path])).to_csv(
            tmp_path / name, index=False
        )
        return tmp_path / name

    return write


def values(evaluation):
    return evaluation.metrics.set_index("metric").value


def test_it_scores_as_predict_does_and_the_study_leads_with_the_result(study, elsewhere, quick, trees):
    models = {path: path.read_bytes() for path in (study / "folds").rglob("*.*") if path.is_file()}
    printed = succeed(
        "evaluate", study, elsewhere, "--workers", 1, "--cache", quick["cache"], "--data.confounds", "age"
    ).out
    [out] = (study / "external").iterdir()
    found, table = pd.read_csv(out / "predictions.csv"), pd.read_csv(out / "metrics.csv").set_index("metric")
    alone = eegdx.load(study).predict(elsewhere, force=True)
    assert list(found.score) == pytest.approx(list(alone.score)) and list(found.status) == list(alone.status)
    assert list(found.label) == list(pd.read_csv(elsewhere).diagnosis)
    ill = found.label == "patient"
    assert table.value["auc"] == pytest.approx(metrics.roc_auc_score(ill, found.score)) and table.low["auc"] > 0.5
    assert table.value["brier"] == pytest.approx(metrics.brier_score_loss(ill, found.score))
    assert table.value["sensitivity"] == pytest.approx(metrics.recall_score(ill, found.predicted == "patient"))
    assert pd.read_csv(out / "confounds.csv").set_index("confound").test["age"] == "fixed scores"
    assert "sex" in set(pd.read_csv(out / "audit.csv").variable)
    assert "200 Hz were resampled to the study's 128 Hz" in printed
    assert models == {path: path.read_bytes() for path in models}

    own, page = (study / "report.html").read_text(), (out / "report.html").read_text()
    lead = f"external cohort of 20 subjects, xgboost has AUC {table.value['auc']:.2f}"
    assert own.index("<strong>Replicated.") < own.index(lead) < own.index('id="answers"') and lead in page
    assert all(
        text in page for text in ("inside the study", "How the cohorts differ", "Sampling rate", "into ten bins")
    )
    assert not re.search("Qponm|Zyxwv", own + page)
    assert lead in succeed("predict", study, next(elsewhere.parent.glob("*.edf"))).err
    first, second, *_ = succeed("fit", *trees, "--out", study).out.splitlines()
    assert first.startswith("Replicated.") and lead in second

    succeed("fit", *trees, "--out", study, "--models.xgboost.boosting.n_estimators", 3, "--redo", "xgboost")
    assert "external cohort" not in (study / "report.html").read_text()


def test_a_cohort_without_the_effect_does_not_replicate(study, quick, tmp_path):
    cohort = write_bids(tmp_path / "bids", subjects=16, seed=4, **LIKE_THE_STUDY | {"effect": 0})
    evaluation = eegdx.load(study).evaluate(cohort, out=tmp_path / "out", **quick)
    assert evaluation.summary.startswith("Not replicated.") and evaluation.path == tmp_path / "out"
    assert screen_rows(evaluation.summary) < 24
    assert "external cohort of 16" in (study / "report.html").read_text()


@pytest.mark.parametrize(("name", "metric"), [("control", "specificity"), ("patient", "sensitivity")])
def test_one_class_gives_its_own_rate_and_nothing_else(name, metric, study, elsewhere, quick):
    evaluation = eegdx.load(study).evaluate(elsewhere, {"data.select.diagnosis": name}, **quick)
    found = values(evaluation).dropna()
    assert set(found.index) == {metric, "accuracy", f"recall_{name}"}
    assert found[metric] == pytest.approx((evaluation.predictions.predicted == name).mean())
    assert f"xgboost has {metric}" in evaluation.summary and evaluation.table("confounds").empty


def test_labels_change_no_score_and_other_names_are_mapped_or_refused(study, elsewhere, edited, quick):
    study = eegdx.load(study)
    renamed = edited(lambda table: table.replace({"diagnosis": {"control": "HC", "patient": "SZ"}}))
    with pytest.raises(eegdx.UserError, match=r"holds 'SZ'.*--data\.merge\.patient"):
        study.evaluate(renamed, **quick)
    plain, mapped = study.evaluate(elsewhere, **quick), study.evaluate(renamed, {"data.merge.patient": ["SZ"]}, **quick)
    assert mapped.predictions.equals(plain.predictions) and "HC as control" in mapped.summary
    assert (study.path / "report.html").read_text().count("external cohort of 20") == 1
    flipped = study.evaluate(renamed, {"data.positive": "HC"}, **quick)
    assert flipped.predictions.score.equals(plain.predictions.score)
    assert values(flipped)["auc"] == pytest.approx(1 - values(plain)["auc"])


def test_the_studys_own_signals_are_left_out_and_listed(study, cohort, edited, quick, tmp_path):
    raw = mne.io.read_raw(cohort.with_name("p02_eyes_closed.edf"), verbose="error")
    raw.crop(1).save(copy := tmp_path / "copy_raw.fif", verbose="error")
    mixed = edited(lambda table: table.assign(path=[copy, *table.path[1:]]))
    evaluation = eegdx.load(study).evaluate(mixed, **quick)
    left = evaluation.table("recordings").query("status == 'excluded'")
    assert left[["subject", "study_subject"]].to_numpy().tolist() == [["Qponm p01", "p02"]]
    assert len(evaluation.predictions) == 19 and "leave out 1 subject whose" in evaluation.summary
    assert "may come from the study" in (study / "report.html").read_text()
    assert "All 18 subjects have signals that are in the study" in refusal("evaluate", study, cohort, "--workers", 1)


@pytest.mark.usefixtures("no_report")
def test_a_lacking_channel_is_interpolated_and_many_are_refused(study, elsewhere, quick, tmp_path):
    few = {"data.select.subject": ["Qponm p01", "Qponm p02", "Qponm p03"]}
    evaluation = eegdx.load(study).evaluate(elsewhere, few, {"data.channel_map.O2": "ignore"}, **quick)
    assert "Of the 3 recordings: O2 in 3" in evaluation.summary
    with pytest.raises(eegdx.UserError, match=r'lacks 3 of .* --data.channels "\[Fp1, Fp2, F7, F8, P3\]"'):
        eegdx.load(study).evaluate(
            elsewhere, {"data.channel_map": dict.fromkeys(("P4", "O1", "O2"), "ignore")}, **quick
        )


@pytest.mark.usefixtures("no_report")
def test_unfamiliar_recordings_are_scored_and_counted(study, elsewhere, quick):
    swapped = {"data.channel_map": {"Fp1": "O2", "O2": "Fp1", "F8": "P3", "P3": "F8"}}
    evaluation = eegdx.load(study).evaluate(elsewhere, swapped, **quick)
    assert set(evaluation.predictions.status) == {"other_setup"} and evaluation.predictions.score.notna().all()
    assert evaluation.predictions.reason.str.contains("unlike the training recordings|labels are right").all()
    assert "20 of the 20 (100%) are unfamiliar" in evaluation.summary


@pytest.mark.usefixtures("no_report")
def test_another_condition_is_scored_only_on_request(study, edited, quick):
    opened = edited(lambda table: table.assign(condition="eyes_open"))
    assert "eyes_closed" in refusal("evaluate", study, opened)
    asked = {"data.conditions": ["eyes_open"]}
    with pytest.raises(eegdx.UserError, match="eyes_closed by its name"):
        eegdx.load(study).evaluate(opened, asked, **quick)
    evaluation = eegdx.load(study).evaluate(opened, asked | {"data.check_conditions": False}, **quick)
    assert "eyes_open were treated as the study's eyes_closed" in evaluation.summary


@pytest.mark.usefixtures("no_report")
def test_events_that_mark_only_the_other_eye_state_overrule_an_unstated_condition(study, edited, quick, tmp_path):
    def with_marks(table):
        table = table.head(4).drop(columns="condition")
        marked = [tmp_path / f"{number}_raw.fif" for number in (0, 1)]
        for source, path in zip(table.path, marked, strict=False):
            raw = mne.io.read_raw(source, verbose="error")
            raw.set_annotations(mne.Annotations(0, raw.duration, "Eyes open")).save(path, verbose="error")
        return table.assign(path=[*marked, *table.path[2:]])

    table, study = edited(with_marks), eegdx.load(study)
    recordings = study.evaluate(table, **quick).table("recordings").sort_values("subject")
    assert list(recordings.status) == ["excluded", "excluded", "used", "used"]
    assert "mark only eyes_open" in recordings.reason.iloc[0]
    with pytest.raises(eegdx.UserError, match="mark only eyes_open"):
        study.evaluate(table, {"data.select.subject": ["Qponm p01", "Qponm p02"]}, **quick)
    asked = study.evaluate(table, {"data.conditions": ["eyes_open"]}, **quick)
    assert len(asked.predictions) == 2 and "eyes_open were treated as the study's eyes_closed" in asked.summary


def test_regression(trees, elsewhere, quick, tmp_path):
    succeed("fit", *trees, "--data.target", "age", "--out", tmp_path)
    evaluation = eegdx.load(tmp_path).evaluate(elsewhere, **quick)
    found = evaluation.predictions
    assert values(evaluation)["r2"] == pytest.approx(metrics.r2_score(pd.read_csv(elsewhere).age, found.predicted))


def test_a_cohort_that_lacks_one_of_three_classes(trees, own_cohort, elsewhere, quick, tmp_path):
    table = pd.read_csv(own_cohort)
    table.assign(diagnosis=np.where(table.index % 3, table.diagnosis, "other")).to_csv(own_cohort, index=False)
    succeed("fit", *trees, "--data.path", own_cohort, "--split.folds", 2, "--out", tmp_path / "study")
    evaluation = eegdx.load(tmp_path / "study").evaluate(elsewhere, {"data.confounds": ["age"]}, **quick)
    found, rows = values(evaluation), evaluation.predictions
    odds = rows.p_patient / rows.p_control
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(rows.label == "patient", odds))
    assert found["balanced_accuracy"] == pytest.approx((rows.predicted == rows.label).groupby(rows.label).mean().mean())
    assert np.isnan(found["recall_other"])


@pytest.mark.usefixtures("no_report")
def test_it_overwrites_nothing_but_its_own_run(study, elsewhere, edited, quick, tmp_path):
    (mine := tmp_path / "mine").mkdir()
    (mine / "metrics.csv").write_text("mine")
    assert "did not write" in refusal("evaluate", study, elsewhere, "--out", mine)
    assert "holds a study" in refusal("evaluate", study, elsewhere, "--out", study)
    first, again = (eegdx.load(study).evaluate(elsewhere, **quick) for _ in range(2))
    half = edited(lambda table: table.head(10), f"{first.path.name}.csv")
    assert first.path == again.path != eegdx.load(study).evaluate(half, **quick).path
    assert "another cohort" in refusal("evaluate", study, half, "--out", first.path)
    shutil.rmtree(first.path)
    page = eegdx.load(study).report().read_text()
    assert "external cohort of 10" in page and "external cohort of 20" not in page


@pytest.mark.usefixtures("no_report")
def test_two_tables_of_one_folder_are_two_evaluations(study, elsewhere, edited, quick):
    tables = [edited(lambda table, n=n: table.head(n), f"{n}.csv") for n in (3, 4)]
    runs = [eegdx.load(study).evaluate(elsewhere.parent, {"data.table": str(each)}, **quick) for each in tables]
    assert [len(run.predictions) for run in runs] == [3, 4]


def test_sessions_are_not_counted_as_people(study, edited, quick):
    visits = edited(lambda table: table.head(6).assign(subject=list("aabbcc"), session=["pre", "post"] * 3))
    evaluation = eegdx.load(study).evaluate(visits, {"data.label_per": "session"}, **quick)
    page = (study / "report.html").read_text()
    assert "cohort of 6 sessions of 3 subjects" in page and "external, 6 sessions of 3 subjects" in page
    assert "6 sessions of 3 subjects" in evaluation.summary and "6 subjects" not in evaluation.summary


@pytest.mark.usefixtures("no_report")
def test_large_groups_count_once_or_are_tested_whatever_their_column_is_called(study, edited, quick):
    grouped = edited(
        lambda table: table.assign(
            family=table.diagnosis + (table.groupby("diagnosis").cumcount() % 2).astype(str),
            batch=np.where(table.index < 10, "Lovelace", "Byron"),
        )
    )
    families = eegdx.load(study).evaluate(grouped, {"split.group": "family"}, **quick)
    assert families.table("chance").p_value[0] > 0.1  # Four families of one class each have only six labellings.
    batches = eegdx.load(study).evaluate(grouped, {"split.group": "batch"}, **quick)
    assert "batch" in set(batches.table("confounds").confound)
    assert "Lovelace" not in (batches.path / "report.html").read_text()


@pytest.mark.usefixtures("no_report")
def test_relatives_of_the_studys_subjects_are_counted_wherever_the_result_is_shown(
    trees, own_cohort, edited, quick, tmp_path
):
    pd.read_csv(own_cohort).assign(family=np.arange(18) // 2).to_csv(own_cohort, index=False)
    succeed("fit", *trees, "--data.path", own_cohort, "--split.group", "family", "--out", study := tmp_path / "study")
    known = own_cohort.with_name("p02_eyes_closed.edf")
    kin = edited(lambda table: table.head(6).assign(family=[20, 20, 3, 21, 22, 23], path=[known, *table.path[1:6]]))
    assert "For 2 subjects, the family or site" in eegdx.load(study).evaluate(kin, **quick).summary
    assert "2 subjects, whose id or group" in succeed("predict", study, known).err


@pytest.mark.parametrize(
    "options", [["--data.positive", "control"], ["--data.positive", "SZ", "--data.select.diagnosis", "patient"]]
)
def test_the_studys_own_class_names_are_never_swapped(options, finished, elsewhere):
    assert "as the study's other class" in refusal("evaluate", finished, elsewhere, *options)


def test_no_later_command_brings_back_the_ids_that_report_removed(trees, own_cohort, elsewhere, quick, tmp_path):
    table = pd.read_csv(own_cohort)
    shutil.copy(own_cohort.with_name(table.path[0]), own_cohort.with_name(table.path[2]))  # The report names copies.
    table.assign(subject="Lovelace" + table.subject).to_csv(own_cohort, index=False)
    study = tmp_path / "study"
    succeed("fit", *trees, "--data.path", own_cohort, "--report.show_ids", "true", "--out", study)
    page, config = study / "report.html", study / "config.yaml"
    assert "Lovelace" in page.read_text()
    succeed("report", study)
    config.write_text(config.read_text().replace("show_ids: false", "show_ids: true"))  # As 0.2.0.dev0 stored it.
    eegdx.load(study).evaluate(elsewhere, **quick)
    assert "external cohort" in page.read_text() and "Lovelace" not in page.read_text()
    succeed("fit", "--config", config)
    assert "Lovelace" not in page.read_text()
    succeed("fit", "--config", config, "--report.show_ids", "true")
    assert "Lovelace" in page.read_text() and "show_ids: true" not in config.read_text()


@pytest.mark.usefixtures("no_report")
def test_choosing_a_model_keeps_a_negative_verdict(study, trees, cohort, quick, tmp_path):
    succeed("fit", *trees, "--out", study, "--models.second", "eegdx.tabular.TabularLearner")
    null = write_table(tmp_path / "null", subjects=16, seed=4, **LIKE_THE_STUDY | {"effect": 0})
    file, negative = (
        cohort.with_name("p01_eyes_closed.edf"),
        "Not replicated. The model xgboost is not shown to predict",
    )
    assert negative not in succeed("predict", study, file).err

    assert negative in eegdx.load(study).evaluate(null, models="xgboost", **quick).summary
    succeed("export", study, tmp_path / "untested", "--model", "second")
    for source in (study, tmp_path / "untested"):
        said = succeed("predict", source, file, "--model", "second").err
        assert negative in said and "second has never been evaluated" in said

    assert negative in eegdx.load(study).evaluate(null, **quick).summary
    succeed("export", study, tmp_path / "all")
    succeed("export", study, tmp_path / "one", "--model", "second")
    assert (tmp_path / "one/MODEL_CARD.md").read_text().count(negative) == 1
    for source in (study, tmp_path / "all", tmp_path / "one"):
        said = succeed("predict", source, file, "--model", "second").err
        assert said.count(negative) == 1 and "second has AUC" in said


@pytest.mark.parametrize("names", [("a", "b"), ("b", "a")])
@pytest.mark.usefixtures("no_report")
def test_a_corrected_evaluation_counts_whatever_its_folder_is_called(names, study, elsewhere, quick):
    swapped = {"data.channel_map": {"Fp1": "O2", "O2": "Fp1", "F8": "P3", "P3": "F8"}}
    wrong, corrected = (study / "external" / name for name in names)
    assert "20 of the 20" in eegdx.load(study).evaluate(elsewhere, swapped, out=wrong, **quick).summary
    auc = values(eegdx.load(study).evaluate(elsewhere, out=corrected, **quick))["auc"]
    said = succeed("predict", study, next(elsewhere.parent.glob("*.edf"))).err
    [latest] = [line for line in said.splitlines() if "external cohort" in line and "20 of the 20" not in line]
    assert f"xgboost has AUC {auc:.2f}" in latest


@pytest.mark.usefixtures("no_report")
def test_a_second_batch_under_the_first_ones_names_is_another_evaluation(study, quick, tmp_path):
    def batch(seed):
        shutil.rmtree(tmp_path / "batch", ignore_errors=True)
        return write_table(tmp_path / "batch", subjects=4, seed=seed, **LIKE_THE_STUDY)

    first = eegdx.load(study).evaluate(batch(5), **quick)
    eegdx.load(study).evaluate(batch(5), out=tmp_path / "out", **quick)
    scores = first.predictions
    second = eegdx.load(study).evaluate(table := batch(6), **quick)
    assert second.path != first.path and first.predictions.equals(scores)
    assert not second.predictions.equals(scores)
    with pytest.raises(eegdx.UserError, match="another cohort"):
        eegdx.load(study).evaluate(table, out=tmp_path / "out", **quick)

    # With a label corrected, and the files read otherwise, they are still the same people.
    rows = pd.read_csv(table)
    rows.assign(diagnosis=["patient", "patient", "patient", "control"]).to_csv(table, index=False)
    corrected = eegdx.load(study).evaluate(table, {"data.channel_map.O2": "ignore"}, **quick)
    assert corrected.path == second.path and list(second.predictions.label).count("patient") == 3


@pytest.mark.usefixtures("no_report")
def test_the_study_remembers_a_batch_whose_results_were_moved_away(study, edited, quick, tmp_path):
    for size in (3, 4):
        eegdx.load(study).evaluate(edited(lambda table, n=size: table.head(n)), out=tmp_path / "out", **quick)
        (tmp_path / "out").rename(tmp_path / f"batch-{size}")
    page = eegdx.load(study).report().read_text()
    assert "external cohort of 3" in page and "external cohort of 4" in page
