import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import eegdx
from eegdx.core.errors import UserError
from eegdx.features import FeatureSet
from eegdx.tabular import LinearLearner
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import succeed

MODELS = {name: LinearLearner(features=FeatureSet(preset=name)) for name in ("band_power", "spectrum")}


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    root = tmp_path_factory.mktemp("compare")
    table = pd.read_csv(write_table(root, subjects=24, effect=1.5, channels=EIGHT, conditions=("eyes_closed",)))
    table["family"] = table.diagnosis + (table.groupby("diagnosis").cumcount() // 2).astype(str)
    options = {"cache": str(root / "cache"), "workers": 1, "split.folds": 3, "analyses.confounds": None}

    def study(name, change=lambda rows: rows, **settings):
        change(table)[["subject", "path", "diagnosis", "family"]].to_csv(root / f"{name}.csv", index=False)
        paths = {"data.path": str(root / f"{name}.csv"), "out": str(root / name)}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("eegdx.study.commands.write_report", lambda *_: None)
            return eegdx.fit(options, paths, {"models": MODELS}, settings)

    return study


@pytest.fixture(scope="module")
def first(fit):
    return fit("first", lambda rows: rows[2:])


@pytest.fixture(scope="module")
def second(fit):
    return fit("second", lambda rows: rows[:-1])


def test_studies_are_compared_on_the_people_whom_they_share(first, second):
    row = eegdx.compare(first, second, models="spectrum").query("metric == 'auc'").squeeze()
    assert (row.model_a, row.model_b, row.subjects, row.folds) == ("first/spectrum", "second/spectrum", 21, "different")
    assert row.note == "simulated; without 1 whom only first tested; without 2 whom only second tested"
    rows = [study.table("predictions").query("model == 'spectrum'") for study in (first, second)]
    shared = set(rows[0].subject) & set(rows[1].subject)
    for study, score in zip((first, second), (row.score_a, row.score_b), strict=True):
        areas, pairs = [], []
        for path in study.path.glob("folds/spectrum/*/predictions.npz"):
            stored = np.load(path)
            is_shared = np.isin(stored["subjects"], list(shared))
            labels = (
                pd.concat(rows).drop_duplicates("subject").set_index("subject").label[stored["subjects"][is_shared]]
            )
            outputs = stored["uncalibrated" if "uncalibrated" in stored else "outputs"][is_shared, 1]
            areas.append(roc_auc_score(labels == "patient", outputs))
            pairs.append(labels.value_counts().prod())
        assert score == pytest.approx(np.average(areas, weights=pairs))


def test_models_are_chosen_by_name_and_a_study_keeps_its_own_people(first, second):
    every = eegdx.compare(first, second).query("metric == 'auc'")
    assert every.subjects.tolist() == [22, 21, 21, 21, 21, 23]
    assert every.folds.tolist() == ["same", *["different"] * 4, "same"]
    printed = succeed(
        "compare", first.path, second.path, "--model", "first/band_power", "--model", "second/spectrum"
    ).out
    assert "first/band_power" in printed and "second/spectrum" in printed and "first/spectrum" not in printed
    for models, words in [("svm", "no model svm"), ("first/spectrum", "none of the named")]:
        with pytest.raises(UserError, match=words):
            eegdx.compare(first, second, models=models)
    with pytest.raises(UserError, match="Only one model"):
        eegdx.compare(first, models="spectrum")


def test_families_are_the_units_also_when_one_study_lacks_some(fit, first):
    whole = fit("whole", **{"split.group": "family"})
    part = fit("part", lambda rows: rows[rows.family != "control0"], **{"split.group": "family"})
    assert set(eegdx.compare(whole, part, models="spectrum").subjects) == {22}
    with pytest.raises(UserError, match="group their subjects differently"):
        eegdx.compare(whole, first)


def test_other_labels_or_other_people_are_refused_and_other_recordings_are_noted(fit, first):
    with pytest.raises(UserError, match="different labels"):
        eegdx.compare(first, fit("swapped", lambda rows: rows.assign(diagnosis=np.roll(rows.diagnosis, 1))))
    with pytest.raises(UserError, match="only 0 of the same subjects"):
        eegdx.compare(first, fit("strangers", lambda rows: rows.assign(subject="x" + rows.subject)))
    moved = fit("moved", lambda rows: rows.assign(path=rows.groupby("diagnosis").path.transform(np.roll, 1)))
    assert "share no recording" in eegdx.compare(first, moved, models="spectrum").note[0]
