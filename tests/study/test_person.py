"""`predict` beside the healthy: percentiles, uncertainty, deviations and each person's page."""

import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.core.io.csv import read_csv
from eegdx.data.simulation.folder import write_edf
from eegdx.data.simulation.people import draw_people
from eegdx.data.simulation.settings import TEN_TWENTY
from eegdx.data.simulation.signals import record
from eegdx.features import FeatureSet
from eegdx.tabular import LinearLearner
from tests.datasets import EIGHT
from tests.layouts import small, write_table
from tests.running import refusal, run, succeed

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]
LAB = {"channels": TEN_TWENTY, "conditions": ("eyes_closed",), "effect": 8.0}
"""Patients have more theta at F3, Fz and F4."""
LINEAR = {"models": {"linear": LinearLearner(features=FeatureSet(preset="band_power"))}, "split.folds": 3, "workers": 1}


def fit(root, table, name="study", **settings):
    places = {"data.path": str(table), "out": str(root / name), "cache": str(root / "cache")}
    return eegdx.fit(LINEAR, places, settings)


def text_of(path):
    body = path.read_text(encoding="utf-8").partition("<body")[2]
    return " ".join(re.sub(r"<[^>]*>", " ", body).replace("&#39;", "'").split())


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("person")


@pytest.fixture(scope="module")
def trained(root):
    return fit(root, write_table(root / "cohort", subjects=48, **LAB))


@pytest.fixture(scope="module")
def new(root):
    return write_table(root / "new", subjects=12, seed=1, **LAB)


@pytest.fixture(scope="module")
def reported(trained, new, root):
    table = trained.predict(new, force=True, report=root / "pages")
    return table.merge(pd.read_csv(new)[["subject", "diagnosis", "age"]])


def test_patients_are_flagged_in_the_planted_band_and_region_and_controls_hardly(reported, root):
    deviations = read_csv(root / "pages" / "deviations.csv").merge(reported[["subject", "diagnosis"]])
    assert list(deviations)[:4] == ["subject", "feature", "z", "flagged"]
    patients, controls = (deviations[deviations.diagnosis == name] for name in ("patient", "control"))
    strongest = patients.loc[patients.z.groupby(patients.subject).idxmax()]
    assert (strongest.feature == "frontal_theta_power").sum() >= 5 and strongest.flagged.sum() >= 5
    assert controls.groupby("subject").flagged.any().sum() <= 1


def test_a_page_gives_its_own_rows_figures_and_names_the_band_that_moved_the_score(trained, reported, root):
    row = reported[reported.diagnosis == "patient"].nlargest(1, "score").iloc[0]
    text = text_of(root / row.page)
    assert f"The output for patient is {row.score:.2f}" in text and f"age {row.age:g}" in text
    assert "no diagnosis" in text and "the study's 24 controls" in text and "is adjusted for age" in text
    assert "Higher: frontal theta power" in text
    assert f"Model's grade {row.grade.capitalize()}." in text and trained.conclusion.reason[:40] in text
    moved = {band: float(change.replace("−", "-")) for band, change in re.findall(r"(\w+) ([+−]\d\.\d\d) ", text)}
    assert moved.pop("together") > 0.5 and moved.pop("Theta") > 0.5
    assert list(moved) == ["Delta", "Alpha", "Beta", "Gamma"] and max(map(abs, moved.values())) < 0.1


def test_the_page_is_about_the_primary_model_and_lends_its_grade_to_no_other(root, trained, new, tmp_path):
    models = LINEAR["models"] | {"second": LinearLearner(features=FeatureSet(preset="spectrum"))}
    study = fit(root, root / "cohort" / "cohort.csv", "two", models=models, primary="linear")
    file = new.with_name("p01_eyes_closed.edf")
    both = text_of(tmp_path / study.predict(file, force=True, report=tmp_path).page[0])
    assert "model “linear”" in both and "The other models give: second" in both
    alone = text_of(tmp_path / study.predict(file, models="second", force=True, report=tmp_path).page[0])
    assert "This model has none." in alone and "is about linear, and not about second" in alone


def test_the_percentile_is_the_place_among_the_held_out_controls(trained, reported):
    held_out = trained.predictions.query("label == 'control'").score.to_numpy()
    counted = [100 * np.mean(held_out < score) for score in reported.score]
    assert list(reported.percentile) == pytest.approx(counted, abs=12)
    assert reported.percentile[reported.diagnosis == "patient"].min() > 95


def test_the_spread_over_folds_is_that_of_each_folds_own_score(trained, new, reported):
    file = new.with_name("p01_eyes_closed.edf")
    folds = pd.concat(trained.predict(file, fold=fold, force=True) for fold in range(3))
    assert reported.score_sd_folds[0] == pytest.approx(folds.score.std())
    assert folds.score_sd_folds.isna().all() and folds.score_se_epochs.notna().all()


def test_the_error_over_epochs_is_about_the_spread_of_one_persons_repeated_recordings(root, trained, tmp_path):
    study = fit(root, root / "cohort" / "cohort.csv", "severity", **{"data.target": "score"})
    simulation = small(**LAB, seconds=40)
    person = replace(draw_people(simulation)[0], severity=0.5)
    for take in range(16):
        write_edf(
            tmp_path / f"{take}.edf", record(person, "eyes_closed", simulation, take), TEN_TWENTY, 128, person.recorded
        )
    table = study.predict(sorted(tmp_path.glob("*.edf")), force=True, report=tmp_path / "pages")
    assert 0.6 < np.sqrt((table.score_se_epochs**2).mean()) / table.score.std() < 1.6

    assert table.percentile.isna().all() and read_csv(tmp_path / "pages" / "deviations.csv").empty
    text = text_of(tmp_path / table.page[0])
    assert "holds no norms" in text and "The study's people (48)" in text


def test_with_three_classes_the_percentile_is_of_any_illness(tmp_path):
    classes = ("control", "mania", "psychosis")
    table = write_table(tmp_path / "cohort", subjects=21, classes=classes, **LAB)
    scored = fit(tmp_path, table).predict(table, force=True, report=tmp_path / "pages").sort_values("p_control")
    assert scored.percentile.is_monotonic_decreasing and scored.percentile.iloc[0] > 95
    assert scored.score_sd_folds.notna().all()
    text = text_of(tmp_path / scored.page.iloc[0])
    assert "Output for any class but the controls" in text and "This recording was used to make the model" in text


def test_an_export_compares_as_its_study_does_and_holds_nobodys_score(trained, new, reported, root, tmp_path):
    exported = trained.export(tmp_path / "model")
    table = exported.predict(new, force=True, report=tmp_path / "pages")
    columns = ["percentile", "score_sd_folds", "score_se_epochs"]
    pd.testing.assert_frame_equal(table[columns], reported[columns])
    assert (tmp_path / "pages" / "deviations.csv").read_text() == (root / "pages" / "deviations.csv").read_text()
    stored = np.array(re.findall(r"-?\d+\.\d+", (exported.path / "reference" / "scores.json").read_text()), float)
    scores = trained.predictions.score.to_numpy()
    assert len(stored) and not np.isclose(stored[:, None], [*scores, *np.log(scores / (1 - scores))], 0, 1e-7).any()
    assert "lies in the exported model" in refusal("predict", exported.path, new, "--report", exported.path / "pages")


def test_calibration_moves_the_norms_and_the_percentile_to_each_lab(trained, new, reported, tmp_path):
    """The other lab has twice the gain, and more still at the back of the head."""
    simulation, rows = small(**LAB, subjects=40, sfreq=100, seed=2), []
    gains = np.array([[3 if name.startswith("O") else 2] for name in TEN_TWENTY])
    for person in draw_people(simulation):
        path = tmp_path / f"{person.number}.edf"
        write_edf(path, gains * record(person, "eyes_closed", simulation), TEN_TWENTY, 100, person.recorded)
        rows.append({"subject": f"lab{person.number}", "path": path, "age": person.age, "is_ill": person.group == 1})
    people = pd.DataFrame(rows).sort_values("is_ill")
    people[:10].to_csv(tmp_path / "controls.csv", index=False)
    people[10:26].to_csv(tmp_path / "others.csv", index=False)
    succeed("calibrate", trained.export(tmp_path / "model").path, tmp_path / "controls.csv", "--out", tmp_path / "ours")

    def flags(model):
        table = eegdx.load(tmp_path / model).predict(tmp_path / "others.csv", force=True, report=tmp_path / f"{model}-")
        deviations = read_csv(tmp_path / f"{model}-" / "deviations.csv")
        return table.merge(people[["subject", "is_ill"]]), deviations[deviations.flagged].merge(people, on="subject")

    _, before = flags("model")
    table, after = flags("ours")
    assert before[~before.is_ill].subject.nunique() == 10 and after[~after.is_ill].subject.nunique() <= 1
    assert (after[after.is_ill].feature == "frontal_theta_power").sum() >= 4
    assert 25 < table.percentile[~table.is_ill].median() < 75 and table.percentile[table.is_ill].median() > 95
    text = text_of(tmp_path / table.page[0])
    assert "the 10 healthy controls who calibrated the model" in text and "is adjusted for age" in text
    assert "This lab's controls (10)" in text and "proves nothing about sensitivity" in text
    assert f"threshold of {table.threshold[0]:.2f}" in text

    at_home = eegdx.load(tmp_path / "ours").predict(new, force=True, report=tmp_path / "home")
    assert list(at_home.percentile) == list(reported.percentile)
    assert "the study's 24 controls" in text_of(tmp_path / at_home.page[0])


def test_a_withheld_and_a_failed_recording_get_pages_that_say_why(trained, tmp_path):
    noise = np.random.default_rng(0).normal(0, 15, (19, 20 * 128))
    write_edf(tmp_path / "noise.edf", noise, TEN_TWENTY, 128, draw_people(small())[0].recorded)
    outcome = run("predict", trained.path, tmp_path / "noise.edf", tmp_path / "lost.edf", "--report", tmp_path / "out")
    table = pd.read_csv(io.StringIO(outcome.out))
    assert outcome.status == 2 and list(table.status) == ["unfamiliar", "failed"]
    assert table[["percentile", "score_sd_folds"]].isna().all(axis=None)
    for row in table.itertuples():
        text = text_of(tmp_path / row.page)
        assert row.reason in text and "no diagnosis" in text
        assert "The output for" not in text and "is compared with" not in text and str(tmp_path) not in text
    assert read_csv(tmp_path / "out" / "deviations.csv").empty


def test_nobody_is_compared_with_controls_of_a_far_age(trained, new, tmp_path):
    rows = pd.read_csv(new).head(2).assign(age=[540, None])
    rows.assign(path=[new.with_name(name) for name in rows.path]).to_csv(tmp_path / "ages.csv", index=False)
    table = trained.predict(tmp_path / "ages.csv", force=True, report=tmp_path / "pages")
    assert set(read_csv(tmp_path / "pages" / "deviations.csv").subject) == {"p02"}
    assert "the age of 540 lies far from" in text_of(tmp_path / table.page[0])
    assert "no age was given" in text_of(tmp_path / table.page[1])


def test_an_id_cannot_choose_a_path_or_take_anothers_page(trained, new, tmp_path):
    ids = ["../../escaped", str(tmp_path / "absolute"), "a/b", "a\\b", "A/B", "CON", "=1+1", "名前", "x" * 400, "*"]
    rows = pd.read_csv(new).head(len(ids)).assign(subject=ids)
    rows.assign(path=[new.with_name(name) for name in rows.path]).to_csv(tmp_path / "ids.csv", index=False)
    folder = tmp_path / "deep" / "down" / "pages"
    table = trained.predict(tmp_path / "ids.csv", force=True, report=folder)
    pages = list(tmp_path.rglob("*.html"))
    assert {path.parent for path in pages} == {folder} and len({path.name.lower() for path in pages}) == len(ids)
    assert all(row.subject in text_of(folder / row.page) for row in table.itertuples())
    assert set(read_csv(folder / "deviations.csv").subject) == set(ids)
    assert "\n'=1+1," in (folder / "deviations.csv").read_text(encoding="utf-8")


def test_a_later_call_keeps_other_peoples_pages_and_replaces_its_own(trained, new, tmp_path):
    first, second = (new.with_name(f"p0{number}_eyes_closed.edf") for number in (1, 2))
    for file in (first, second, first):
        succeed("predict", trained.path, file, "--force", "--report", tmp_path)
    deviations = read_csv(tmp_path / "deviations.csv")
    assert set(deviations.subject) == {str(first), str(second)}
    assert not deviations.duplicated(["subject", "feature"]).any()
    assert set(deviations.page) == {path.name for path in tmp_path.glob("*.html")}


def test_a_folder_with_other_files_is_refused_and_left_alone(trained, new, tmp_path):
    (tmp_path / "deviations.csv").write_text("mine")
    assert "which eegdx did not write there" in refusal("predict", trained.path, new, "--report", tmp_path)
    assert "holds a study" in refusal("predict", trained.path, new, "--report", trained.path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_lost_norms_are_not_passed_over(trained, new, tmp_path):
    study = shutil.copytree(trained.path, tmp_path / "study")
    (study / "reference" / "norms.npz").unlink()
    assert "norms.npz" in refusal("predict", study, new, "--report", tmp_path / "pages")


def test_a_networks_page_for_two_conditions(tmp_path):
    table = write_table(tmp_path / "cohort", channels=EIGHT)
    places = {"data.path": str(table), "out": str(tmp_path / "study"), "cache": str(tmp_path / "cache")}
    settings = {"data.conditions": ["eyes_closed", "eyes_open"], "split.folds": 2, "trainer.max_epochs": 1}
    study = eegdx.fit("starter/eegnet", places, settings, {"workers": 1, "analyses.confounds": None})
    scored = study.predict(table, force=True, report=tmp_path / "pages")
    assert scored[["percentile", "score_sd_folds", "score_se_epochs"]].notna().all(axis=None)
    features = set(read_csv(tmp_path / "pages" / "deviations.csv").feature)
    assert {"eyes_closed/frontal_theta_power", "eyes_open/alpha_peak"} <= features
    text = text_of(tmp_path / scored.page[0])
    assert "spectrum (eyes open)" in text and "All bands together" in text
