"""DataFrames, MNE's Raw, and what a notebook shows."""

import shutil
from html.parser import HTMLParser

import mne
import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.core.errors import UserError
from eegdx.data.layouts import read_cohort
from eegdx.data.settings import DataSettings
from eegdx.report.notebook import notebook_html
from eegdx.report.stated import StatedConclusion
from eegdx.study.notebooks.frames import cohort_text, keep
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.recordings import brain, write

pytestmark = pytest.mark.usefixtures("no_report")
OUTPUTS = ["model", "predicted", "score", "status", "n_epochs", "seen_in_training"]


@pytest.fixture
def frame(cohort, monkeypatch):
    monkeypatch.chdir(cohort.parent)
    return pd.read_csv(cohort)


@pytest.fixture
def fit(finished):
    """Runs the finished study's config with other settings."""
    return lambda out, table: eegdx.fit(finished / "config.yaml", {"data.path": table, "out": out})


def tables_of(study):
    return sorted(study.glob("private/tables/*"))


def fold_times(study):
    return [path.stat().st_mtime_ns for path in sorted(study.glob("folds/*/*/predictions.npz"))]


def test_a_frame_reads_as_its_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a;1.edf", "b.edf", "c.edf"):
        (tmp_path / name).touch()
    columns = {
        "No": [1.0, 2.0, 3.0],
        "EEG": ["a;1.edf", tmp_path / "b.edf", "c.edf"],
        "diagnosis": pd.Categorical(["HC", "Depresión", "HC"]),
        "age": pd.array([30, None, 50], "Int64"),
        "dose": [1.234, np.nan, 2e-7],
        "seen": pd.to_datetime(["1970-01-02", None, "1970-01-11"]),
        "note": ['said "no"\nand left', None, "=1+1"],
    }
    mapping = {"subject": "No", "path": "EEG"}
    table = keep(cohort_text(pd.DataFrame(columns).set_index("No"), DataSettings()), tmp_path / "study")
    cohort = read_cohort(DataSettings(path=str(table), columns=mapping, encoding="cp1251"), tmp_path)
    assert (cohort.target.classes, cohort.labels.to_dict()) == (("HC", "Depresión"), {"1": 0, "2": 1, "3": 0})
    assert [each.path for each in cohort.recordings] == [tmp_path / name for name in ("a;1.edf", "b.edf", "c.edf")]
    np.testing.assert_array_equal(
        cohort.subjects[["age", "dose", "seen"]], [[30, 1.234, 1], [np.nan] * 3, [50, 2e-7, 10]]
    )
    assert list(cohort.subjects["note"].dropna()) == ['said "no" and left', "=1+1"]


@pytest.mark.slow
def test_a_study_of_a_frame_is_that_of_its_file_and_resumes_wherever_it_lies(
    frame, fit, finished, tmp_path, monkeypatch
):
    out = tmp_path / "study"
    study = fit(out, frame)
    pd.testing.assert_frame_equal(study.predictions, eegdx.load(finished).predictions)
    trained, [table] = fold_times(out), tables_of(out)

    with pytest.raises(UserError, match=r"other labels \(p01"):
        fit(out, frame.assign(diagnosis=list(frame.diagnosis.iloc[[1, 0, *range(2, len(frame))]])))
    assert tables_of(out) == [table]
    eegdx.audit(out / "config.yaml")
    fit(out, frame.iloc[::-1].assign(bmi=range(len(frame))))
    assert fold_times(out) == trained

    moved = shutil.move(out, tmp_path / "moved")
    monkeypatch.chdir(tmp_path)
    assert len(eegdx.load(moved).epochs("p01")) > 0
    assert eegdx.fit(moved / "config.yaml").conclusion.grade == eegdx.load(finished).conclusion.grade
    assert fold_times(moved) == trained


def test_a_frame_that_cannot_be_used_is_refused_and_leaves_nothing(frame, fit, tmp_path):
    for table, message in (([frame, frame], "pandas.concat"), (frame[:0], "empty"), (frame[["age"]], "no header")):
        with pytest.raises(UserError, match=message):
            fit(tmp_path / "study", table)
        assert not (tmp_path / "study").exists()


@pytest.mark.slow
def test_a_raw_gets_the_prediction_of_its_file(finished, cohort, tmp_path):
    study = eegdx.load(finished)
    files = [cohort.with_name("p01_eyes_closed.edf"), write(tmp_path / "new.vhdr", brain(sfreq=128), EIGHT, 128)]
    raws = [mne.io.read_raw(file, verbose="error") for file in files]
    expected = study.predict(files, force=True)
    pd.testing.assert_frame_equal(study.predict(raws, force=True), expected)

    arrays = [mne.io.RawArray(raw.get_data(), raw.info, verbose="error") for raw in raws]
    from_memory = study.predict(*arrays, force=True, report=tmp_path / "pages")
    pd.testing.assert_frame_equal(from_memory[OUTPUTS], expected[OUTPUTS], atol=1e-6)
    assert [name[:5] for name in from_memory.path] == ["Raw 1", "Raw 2"]

    by_name = study.predict({"anna": raws[0], "ben": {"EC": arrays[1]}}, {"cleaning.min_epochs": 2}, force=True)
    assert list(by_name.subject) == ["anna", "ben"]
    pd.testing.assert_frame_equal(by_name[OUTPUTS], expected[OUTPUTS], atol=1e-6)


@pytest.mark.slow
def test_what_was_done_to_a_raw_counts_and_so_does_the_condition_in_its_files_name(finished, cohort, tmp_path):
    study = eegdx.load(finished)
    raw = mne.io.read_raw(shutil.copy(cohort.with_name("p01_eyes_closed.edf"), tmp_path / "a_EO.edf"), verbose="error")
    marked = raw.copy()
    marked.info["bads"] = ["O1"]
    table = study.predict([raw, raw.copy().crop(0, 14), marked], {"cleaning.min_epochs": 2})
    assert table.n_epochs[1] < table.n_epochs[0]
    assert list(table.channels_interpolated) == [0, 0, 1]
    assert set(table.status) == {"other_condition"}


def test_what_is_no_recording_is_refused(finished):
    epochs = mne.EpochsArray(np.zeros((2, 1, 10)), mne.create_info(["Cz"], 10.0, "eeg"), verbose="error")
    for given, name in ((epochs, "EpochsArray"), (np.zeros((8, 100)), "ndarray")):
        with pytest.raises(UserError, match=f"{name} cannot be assessed"):
            eegdx.load(finished).predict(given)


class Shown(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def assert_shows_results(result):
    text = Shown(result._repr_html_()).text
    auc = result.metrics.query("metric == 'auc' and level == 'subject'").iloc[0]
    for part in (f"Grade: {result.conclusion.grade}", result.conclusion.text, f"{auc.value:.2f} [", "SIMULATED"):
        assert part in text


def test_a_notebook_shows_a_study_with_results_or_without(study):
    assert_shows_results(eegdx.load(study))
    (study / "metrics.csv").unlink()
    assert "table" not in Shown(eegdx.load(study)._repr_html_()).tags


@pytest.mark.slow
def test_a_frame_can_test_a_study_again_and_a_notebook_shows_that_and_an_export(study, tmp_path, monkeypatch):
    table = write_table(tmp_path, subjects=8, seed=5, effect=6.0, channels=EIGHT, conditions=("eyes_closed",))
    monkeypatch.chdir(tmp_path)
    study = eegdx.load(study)
    for _ in range(2):
        evaluation = study.evaluate(pd.read_csv(table), out=tmp_path / "test", cache=tmp_path / "cache", workers=1)
    assert evaluation.predictions.subject.nunique() == 8
    assert_shows_results(evaluation)
    assert "AUC [95% interval]" in study.export(tmp_path / "export")._repr_html_()


def test_users_text_stays_text_in_a_notebook():
    text = "<img src=x onerror=alert(1)> & $5"
    metrics = pd.DataFrame([{"model": text, "metric": "auc", "value": 0.7, "low": 0.6, "high": 0.8, "chance": 0.5}])
    conclusion = StatedConclusion(grade="supported", model=text, reason=text, text=text)
    shown = Shown(notebook_html(text, conclusion, metrics, {text: [text]}, simulated=False))
    assert ("img" in shown.tags, shown.text.count(text)) == (False, 4)


@pytest.mark.slow
def test_a_study_that_took_1_for_positive_goes_on_so_beside_a_sidecar(own_cohort, finished, tmp_path, capsys):
    table = pd.read_csv(own_cohort)
    table.assign(diagnosis=(table.diagnosis == "control").astype(int)).to_csv(own_cohort, index=False)
    config = (finished / "config.yaml", {"data.path": own_cohort, "out": tmp_path / "study"})
    before = eegdx.fit(*config).predictions
    own_cohort.with_suffix(".json").write_text('{"diagnosis": {"Levels": {"0": "MDD", "1": "control"}}}')
    pd.testing.assert_frame_equal(eegdx.fit(*config).predictions, before)
    assert "The positive class is 1, which the sidecar explains as 'control'" in capsys.readouterr().err
