"""`calibrate` adapts a model to a lab with another rate, gain and filter, from that lab's healthy people."""

import io
import json
import re
import shutil
from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.data.target import Target
from eegdx.evaluation.clinical.conformal import Guarantee
from eegdx.evaluation.predictions import Predictions
from eegdx.study.deploy.controls import healthy_class
from eegdx.study.deploy.labs import Lab, lab_sentences
from eegdx.study.deploy.sources import open_bundle
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import refusal, succeed

pytestmark = pytest.mark.slow

GAIN = 2.5
UNPROVEN = "proves nothing about sensitivity"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Its table, of 20 controls and 20 patients. `controls.csv` lists 12 of the controls, without labels."""
    folder = tmp_path_factory.mktemp("lab")
    settings = {"subjects": 40, "effect": 6.0, "channels": EIGHT, "conditions": ("eyes_closed",), "sfreq": 200}
    table = pd.read_csv(write_table(folder, seed=7, **settings))
    for name in table.path:
        raw = mne.io.read_raw(folder / name, preload=True, verbose="error")
        raw.apply_function(lambda volts: GAIN * volts).save(folder / f"{name[:3]}_raw.fif", verbose="error")
    table = table.assign(subject="lab-" + table.subject, path=table.path.str[:3] + "_raw.fif")
    table.to_csv(folder / "cohort.csv", index=False)
    controls = table[table.diagnosis == "control"].head(12)
    controls[["subject", "path", "age"]].to_csv(folder / "controls.csv", index=False)
    return folder / "cohort.csv"


@pytest.fixture(scope="module")
def controls(lab):
    return lab.with_name("controls.csv")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def calibration(finished, controls, cache, tmp_path_factory):
    """The folder, which no test may change, and what the command said."""
    out = tmp_path_factory.mktemp("calibrated") / "model"
    return out, succeed("calibrate", finished, controls, "--out", out, "--cache", cache)


@pytest.fixture
def calibrated(calibration, tmp_path):
    return shutil.copytree(calibration[0], tmp_path / "calibrated")


def rewritten(controls, tmp_path, change):
    table = pd.read_csv(controls)
    table["path"] = [controls.with_name(name) for name in table.path]
    change(table).to_csv(tmp_path / "changed.csv", index=False)
    return tmp_path / "changed.csv"


def test_the_labs_people_are_scored_and_its_patients_found(calibration, lab, controls):
    outcome = succeed("predict", calibration[0], lab)
    table = pd.read_csv(io.StringIO(outcome.out)).merge(pd.read_csv(lab)[["subject", "diagnosis"]])
    new = table[~table.subject.isin(pd.read_csv(controls).subject)]
    assert (new.status == "ok").mean() >= 0.9 and not table.seen_in_training.any()
    called_ill = (new.predicted == "patient").groupby(new.diagnosis).mean()
    assert called_ill["patient"] >= 0.8 and called_ill["control"] <= 0.25
    scored = table.dropna(subset="score")
    assert list(scored.predicted == "patient") == list(scored.score > scored.threshold)
    assert UNPROVEN in outcome.err


def test_it_finds_the_gain_and_says_how_sure_it_is(calibration):
    [learned] = open_bundle(calibration[0]).labs
    assert np.median(learned.gains) == pytest.approx(-20 * np.log10(GAIN), abs=2)
    said = calibration[1].out
    # The 5% point of Beta(11.7, 1.3) is 0.741, and 11 / 13 is 0.846.
    assert "90% are expected" in said and "at least 74%" in said and "no assumption, at least 84%" in said
    assert "more, that would be" in said and UNPROVEN in said


def test_the_home_lab_is_scored_as_before_and_a_third_is_withheld(finished, calibration, cohort, tmp_path):
    own, model = cohort.with_name("p01_eyes_closed.edf"), eegdx.load(calibration[0])
    after = model.predict(own)
    pd.testing.assert_frame_equal(after.drop(columns="threshold"), eegdx.load(finished).predict(own))
    assert after.threshold.isna().all() and after.seen_in_training.all()
    third = write_table(tmp_path, subjects=2, channels=EIGHT, conditions=("eyes_closed",), sfreq=160)
    assert set(model.predict(third).status) == {"other_setup"}


def test_noise_with_the_labs_header_is_still_withheld(calibration, tmp_path):
    volts = 4e-5 * np.random.default_rng(0).normal(size=(8, 4000))
    mne.io.RawArray(volts, mne.create_info(list(EIGHT), 200, "eeg"), verbose="error").save(tmp_path / "noise_raw.fif")
    assert list(eegdx.load(calibration[0]).predict(tmp_path / "noise_raw.fif").status) == ["unfamiliar"]


def test_evaluate_leaves_out_the_controls_and_ends_the_caveat(finished, calibrated, lab, controls, cache):
    evaluation = eegdx.load(calibrated).evaluate(lab, cache=cache, workers=1)
    assert set(evaluation.predictions.subject) == set(pd.read_csv(lab).subject) - set(pd.read_csv(controls).subject)
    assert "12 subjects who calibrated" in evaluation.summary and calibrated not in evaluation.path.parents
    [learned] = open_bundle(calibrated).labs
    predictions = evaluation.predictions
    assert list(predictions.predicted == "patient") == list(predictions.score > learned.thresholds["xgboost"])
    succeed("calibrate", finished, controls, "--out", calibrated, "--cache", cache)  # A repeat loses nothing.
    said = succeed("predict", calibrated, lab.with_name("p01_raw.fif")).err
    assert UNPROVEN not in said and "cohort of 28 subjects" in said
    public = [
        path for path in calibrated.rglob("*") if path.is_file() and "private" not in path.relative_to(calibrated).parts
    ]
    signatures = json.loads((calibrated / "private/people.json").read_text())["signatures"]
    secrets = ["lab-p", '"p01"', "_raw.fif", str(lab.parent), *(parts[0]["content"] for parts in signatures.values())]
    assert not [(path, text) for path in public for text in secrets if text.encode() in path.read_bytes()]


def test_a_failure_in_the_lab_reaches_the_grade_in_the_rows(calibrated, lab, cache, tmp_path):
    file, model = lab.with_name("p01_raw.fif"), eegdx.load(calibrated)
    assert model.predict(file).grade[0] == "supported"
    swap = {"control": "patient", "patient": "control"}
    swapped = rewritten(lab, tmp_path, lambda table: table.assign(diagnosis=table.diagnosis.map(swap)))
    model.evaluate(swapped, cache=cache, workers=1)
    assert model.predict(file).grade[0] == model.conclusion.grade == "not_replicated"


def test_an_evaluation_of_healthy_people_leaves_the_caveat(calibrated, lab, cache):
    eegdx.load(calibrated).evaluate(lab, {"data.select.diagnosis": "control"}, cache=cache, workers=1)
    assert UNPROVEN in succeed("predict", calibrated, lab.with_name("p01_raw.fif")).err


def test_it_scores_the_same_from_an_export_and_without_private(finished, calibrated, lab, controls, cache, tmp_path):
    file = lab.with_name("p39_raw.fif")
    expected = eegdx.load(calibrated).predict(file)[["predicted", "score", "threshold", "status"]]
    shutil.rmtree(calibrated / "private")
    from_export = eegdx.load(finished).export(tmp_path / "export").calibrate(controls, out=tmp_path / "a", cache=cache)
    again = eegdx.load(calibrated).calibrate(controls, out=tmp_path / "b", cache=cache)
    assert len(open_bundle(again.path).labs) == 1
    for model in (eegdx.load(calibrated), from_export, again):
        pd.testing.assert_frame_equal(model.predict(file)[expected.columns], expected)


@pytest.mark.parametrize("column", ["diagnosis", "Group"])
def test_patients_in_the_table_do_not_set_the_threshold(finished, lab, cache, tmp_path, column):
    table = rewritten(lab, tmp_path, lambda table: table.rename(columns={"diagnosis": column}))
    outcome = succeed("calibrate", finished, table, "--out", tmp_path / "out", "--cache", cache)
    assert "Calibrated on 20 healthy" in outcome.out and "Left out 20 inputs" in outcome.err


def test_controls_of_another_setup_or_condition_are_left_out(finished, lab, controls, cache, tmp_path):
    files = [lab.with_name(name) for name in pd.read_csv(controls).path]
    opened = shutil.copy(files.pop(), tmp_path / "sub-1_task-restEO_eeg.fif")
    write_table(tmp_path / "third", subjects=2, seed=9, channels=EIGHT, conditions=("eyes_closed",), sfreq=160)
    third = tmp_path / "third/p01_eyes_closed.edf"
    outcome = succeed("calibrate", finished, *files, opened, third, "--out", tmp_path / "out", "--cache", cache)
    assert "Calibrated on 11 healthy" in outcome.out and "eyes_open" in outcome.err
    assert list(eegdx.load(tmp_path / "out").predict(third).status) == ["other_setup"]


def test_ages_outside_the_training_range_are_named(finished, controls, cache, tmp_path):
    children = rewritten(controls, tmp_path, lambda table: table.assign(age=8))
    said = succeed("calibrate", finished, children, "--out", tmp_path / "out", "--cache", cache).out
    assert "12 of the controls' ages lie outside the training range" in said


def test_what_cannot_give_a_sound_threshold_is_refused(finished, calibrated, cohort, controls, cache, tmp_path):
    def refused(table, *options, out=tmp_path / "out"):
        return refusal("calibrate", finished, table, "--out", out, "--cache", cache, *options)

    assert "The study has the signal of p01" in refused(cohort)
    assert "needs 19 or more healthy people, and 12" in refused(controls, "--specificity", 0.95)
    assert "--specificity is 90" in refused(controls, "--specificity", 90)
    twice = rewritten(controls, tmp_path, lambda table: table.assign(path=[*table.path[:6]] * 2))
    assert "and 6 can be used" in refused(twice)
    assert not (tmp_path / "out").exists()
    fewer = rewritten(controls, tmp_path, lambda table: table.head(10))
    assert "another calibration" in refused(fewer, out=calibrated)
    assert "holds a study" in refused(controls, out=finished)


def test_a_score_and_classes_without_a_healthy_one_are_refused():
    with pytest.raises(eegdx.UserError, match="predicts a rating"):
        healthy_class(Target("mmse", "regression"), None)
    illnesses = Target("diagnosis", "classification", ("ad", "ftd", "typical"))
    with pytest.raises(eegdx.UserError, match="between illnesses"):
        healthy_class(illnesses, None)
    assert healthy_class(illnesses, "Typical") == 2


def test_with_several_classes_the_threshold_tells_healthy_from_ill(calibration):
    [learned] = open_bundle(calibration[0]).labs
    learned.thresholds["xgboost"] = 0.8
    outputs = np.array([[0.25, 0.15, 0.6], [0.1, 0.3, 0.6], [0.1, 0.6, 0.3]])
    assert list(learned.decided("xgboost", Predictions.from_outputs("abc", "probability", outputs))) == [0, 2, 1]


def test_a_network_is_calibrated_too(network, lab, controls, cache, tmp_path):
    succeed("fit", *network, "--trainer.max_epochs", 2, "--fold", 0, "--out", tmp_path / "study")
    model = eegdx.load(tmp_path / "study").calibrate(controls, out=tmp_path / "out", fold=0, cache=cache)
    table = model.predict(controls)
    assert set(table.status) == {"ok"} and table.score.nunique() == 12 and (table.predicted == "control").sum() >= 11


def test_labels_that_name_no_controls_are_refused_until_they_are_explained(finished, lab, cache, tmp_path):
    def coded(table):
        return table.assign(Group=table.pop("diagnosis").map({"control": "C", "patient": "A"}))

    def patients(table):
        return table[table.diagnosis == "patient"].rename(columns={"diagnosis": "dx"})

    options = ("--out", tmp_path / "out", "--cache", cache)
    assert "The column dx holds" in refusal("calibrate", finished, rewritten(lab, tmp_path, patients), *options)
    table = rewritten(lab, tmp_path, coded)
    assert "--data.merge.control" in refusal("calibrate", finished, table, *options)
    assert (
        "Calibrated on 20 healthy" in succeed("calibrate", finished, table, *options, "--data.merge.control", "[C]").out
    )


@pytest.mark.parametrize("column", ["diagnosis", "Group"])
def test_codes_are_read_as_their_sidecar_explains_them(finished, lab, cache, tmp_path, column):
    def coded(table):
        patients = table[table.diagnosis == "patient"].index[3:]
        return table.assign(**{column: table.pop("diagnosis").map({"control": 1, "patient": 0})}).drop(patients)

    table = rewritten(lab, tmp_path, coded)
    levels = {"0": "Major depression", "1": "Healthy volunteers"}
    table.with_suffix(".json").write_text(json.dumps({column: {"Levels": levels}}))
    # As in a study whose own table has 0 for the controls.
    options = ("--out", tmp_path / "out", "--cache", cache, "--data.merge.control", "[0]")
    outcome = succeed("calibrate", finished, table, *options)
    assert "Calibrated on 20 healthy" in outcome.out and "Left out 3 inputs" in outcome.err


def test_a_folder_of_patients_beside_the_controls_is_left_out(finished, lab, cache, tmp_path):
    cohort = tmp_path / "patients"
    for row in pd.read_csv(lab).itertuples():
        (cohort / f"{row.diagnosis}s").mkdir(parents=True, exist_ok=True)
        shutil.copy(lab.with_name(row.path), cohort / f"{row.diagnosis}s")
    outcome = succeed("calibrate", finished, cohort, "--out", tmp_path / "out", "--cache", cache)
    assert "Calibrated on 20 healthy" in outcome.out and "in the folder patients" in outcome.err


def test_one_fold_is_not_judged_by_the_threshold_of_all(finished, calibration, controls, cache, tmp_path):
    assert "do not hold for one alone" in refusal("predict", calibration[0], controls, "--fold", 0)
    assert "Use the study" in refusal("predict", calibration[0], controls, "--explain")
    of_one = eegdx.load(finished).calibrate(controls, out=tmp_path / "out", fold=1, cache=cache)
    assert (of_one.predict(controls, fold=1).predicted == "control").sum() >= 11


@pytest.mark.parametrize(("kind", "threshold", "cutoff"), [("probability", 0.8, 0.2), ("decision", 1.5, -1.5)])
def test_the_threshold_is_a_score_also_if_the_healthy_are_positive(calibration, kind, threshold, cutoff):
    [learned] = open_bundle(calibration[0]).labs
    learned = replace(learned, healthy=1, thresholds={"m": threshold})
    assert learned.cutoff("m", Target("diagnosis", "classification", ("ad", "control")), kind) == pytest.approx(cutoff)
    scores = cutoff + np.array([-0.01, 0.01])
    outputs = np.column_stack([1 - scores if kind == "probability" else -scores, scores])
    assert list(learned.decided("m", Predictions.from_outputs("ab", kind, outputs))) == [0, 1]


def test_the_labs_means_do_not_give_away_the_one_control_who_has_no_age(finished, tmp_path):
    """Norms that adjust for age would leave that person out, and the other summaries would not."""
    table = write_table(tmp_path / "lab", subjects=21, seed=5, channels=EIGHT, conditions=("eyes_closed",), sfreq=160)
    healthy = rewritten(table, tmp_path, lambda rows: rows[["subject", "path"]].assign(age=rows.age.iloc[1:]))
    model = eegdx.load(finished).calibrate(healthy, out=tmp_path / "out")
    norms = open_bundle(model.path).norms(0)
    assert norms.adjusts(40) and norms.people == 21


def test_a_failure_outlasts_another_specificity(study, trees, calibrated, lab, controls, cache, tmp_path):
    swap = {"control": "patient", "patient": "control"}
    swapped = rewritten(lab, tmp_path, lambda table: table.assign(diagnosis=table.diagnosis.map(swap)))
    eegdx.load(calibrated).evaluate(swapped, cache=cache, workers=1)
    again = ("calibrate", study, controls, "--out", calibrated, "--cache", cache)
    succeed(*again, "--specificity", 0.8)
    outcome = succeed("predict", calibrated, lab.with_name("p01_raw.fif"))
    assert pd.read_csv(io.StringIO(outcome.out)).grade[0] == eegdx.load(calibrated).conclusion.grade == "not_replicated"
    assert UNPROVEN in outcome.err and "threshold of that time" in outcome.err

    eegdx.load(calibrated).evaluate(swapped, cache=cache, workers=1)
    bundle = open_bundle(calibrated)
    assert len(bundle.facts.external) == 1 and bundle.conclusion().grade == "not_replicated"
    assert "threshold of that time" not in bundle.calibration_notes()[0]

    succeed("fit", *trees, "--out", study, "--models.xgboost.boosting.n_estimators", 3, "--redo", "xgboost")
    assert "gave these controls other outputs" in refusal(*again)


def test_a_further_calibration_says_that_an_inherited_evaluation_had_another_threshold(
    calibrated, lab, controls, cache, tmp_path
):
    shutil.rmtree(calibrated / "private")
    model = eegdx.load(calibrated)
    assert model.evaluate(lab, cache=cache, workers=1).conclusion.grade == "not_shown"
    assert model.conclusion.grade == "supported"
    further = model.calibrate(controls, out=tmp_path / "further", specificity=0.8, cache=cache).path
    assert "threshold of that time" in open_bundle(further).calibration_notes()[0]
    assert "threshold of that time" in (further / "MODEL_CARD.md").read_text()


def test_one_more_control_replaces_the_labs_means_and_leaves_other_labs(calibration, lab, cache, tmp_path):
    def summaries(folder, number):
        return {path.name: path.read_bytes() for path in (folder / "labs" / str(number)).rglob("*") if path.is_file()}

    third = write_table(tmp_path / "lab", subjects=20, seed=5, channels=EIGHT, conditions=("eyes_closed",), sfreq=160)
    both = eegdx.load(calibration[0]).calibrate(third, out=tmp_path / "both", cache=cache).path
    assert [learned.guarantee.people for learned in open_bundle(both).labs] == [12, 10]
    more = rewritten(lab, tmp_path, lambda table: table[table.diagnosis == "control"].head(13))
    out = tmp_path / "out"
    assert "replaces the earlier one" in succeed("calibrate", both, more, "--out", out, "--cache", cache).err
    assert [learned.guarantee.people for learned in open_bundle(out).labs] == [10, 13]
    assert sorted(path.name for path in (out / "labs").iterdir()) == ["0", "1"]
    assert summaries(out, 0)["scores.json"] == summaries(both, 1)["scores.json"]
    assert [open_bundle(out).norms(number).people for number in (0, 1)] == [10, 13]


def test_an_id_of_the_study_is_warned_of_and_an_earlier_controls_is_not(
    calibration, finished, controls, cache, tmp_path
):
    table = rewritten(controls, tmp_path, lambda table: table.assign(subject=["p01", *table.subject[1:]]))
    for source in (finished, calibration[0]):
        said = succeed("calibrate", source, table, "--out", tmp_path / source.name, "--cache", cache).out
        assert "For 1 control, the id also occurs in the study" in said
    assert "id also occurs" not in calibration[1].out


def test_the_promised_shares_are_rounded_down():
    def said(aim, people):
        learned = Lab(setups=(), gains=(), healthy=0, guarantee=Guarantee(aim, people), thresholds={})
        return " ".join(lab_sentences(learned, Target("diagnosis", "classification", ("H", "MDD")), True))

    # For the highest of 15 scores, 15 / 16 is 0.938 and 0.05 ** (1 / 15) is 0.819.
    assert "93% are expected" in said(0.9375, 15) and "confidence at least 81%" in said(0.9375, 15)
    assert "assumes" not in said(0.9375, 15) and "no assumption, at least 87%" in said(0.9, 15)  # 14 / 16 is 0.875.
    assert "With 18 more, that would be at least 80%" in said(0.9, 15)  # For 33, the 5% point is 0.805.
    assert "57% are expected" in said(0.57, 99)


def test_the_studys_worst_site_says_so_beside_an_evaluation(trees, lab, cache, tmp_path):
    def badges(folder):
        return re.findall(r'<span class="caveat">([^<]*worst site)', (folder / "report.html").read_text())

    settings = {"subjects": 40, "effect": 6.0, "channels": EIGHT, "conditions": ("eyes_closed",)}
    table, study = write_table(tmp_path / "home", seed=3, **settings), tmp_path / "study"
    sites = rewritten(table, tmp_path, lambda rows: rows.assign(site=np.repeat(["North", "South"], 20)))
    succeed("fit", *trees, "--data.path", sites, "--out", study)
    assert badges(study) == ["worst site"]
    eegdx.load(study).evaluate(lab, cache=cache, workers=1)
    assert badges(study) == ["inside the study, worst site"]
