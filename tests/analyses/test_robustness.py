"""Patients have more theta. A few recordings are short, so that some variants lose them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.analyses.robustness import Robustness, repeats
from eegdx.analyses.robustness.analysis import _finding
from eegdx.analyses.robustness.variants import variants_of
from eegdx.core.errors import UserError
from eegdx.core.io.files import read_json
from eegdx.data.cleaning import Cleaning, Ica, Rejection
from eegdx.evaluation.splits import Fold
from eegdx.features import FeatureSet
from eegdx.learning import Ensemble
from eegdx.tabular import LinearLearner
from eegdx.training import NeuralLearner
from tests.datasets import EIGHT, NINETEEN, make_dataset
from tests.layouts import write_table

STANDARD = ["reference", "strict_rejection", "no_rejection", "band_bottom", "band_top"]
STANDARD += ["epoch_length", "ica", "equal_duration"]
SPECTRUM = LinearLearner(features=FeatureSet(preset="spectrum"))
POWER = LinearLearner(features=FeatureSet(preset="band_power"))
UNCHANGED = {"min_epochs": 4}


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """Of 15 people in each class, 5 have 12 s. One more has 14 s, and one has 8 s, too few for the study."""
    root = tmp_path_factory.mktemp("robustness")
    settings = {"subjects": 31, "effect": 3.0, "channels": EIGHT, "conditions": ("eyes_closed",), "blinks": 0}
    table = pd.read_csv(write_table(root / "cohort", **settings))
    for seconds in (8, 12, 14):
        write_table(root / str(seconds), **settings, seconds=seconds)
    larger = table.diagnosis.mode()[0]
    ranks = table.groupby("diagnosis").cumcount()
    table["seconds"] = np.select([ranks < 5, ranks == 15, (ranks == 5) & (table.diagnosis == larger)], [12, 8, 14], 20)
    table["path"] = [f"../{s}/{p}" if s < 20 else p for s, p in zip(table.seconds, table.path, strict=True)]
    table["rating"] = (table.diagnosis == "patient") * 10 + ranks % 4
    table["family"] = table.diagnosis + (ranks // 2).astype(str)
    table[["subject", "path", "diagnosis", "seconds", "rating", "family"]].to_csv(root / "cohort/all.csv", index=False)
    paths = {"data.path": str(root / "cohort/all.csv"), "cache": str(root / "cache"), "data.target": "diagnosis"}
    return paths | {"workers": 1, "split.folds": 3, "analyses.confounds": None, "models.spectrum": SPECTRUM}


def fitted(options, out, variants, **more):
    analysis = Robustness(variants=dict.fromkeys(STANDARD) | variants)
    return eegdx.fit(options, {"out": str(out), "analyses.robustness": analysis} | more)


def table(study, name="robustness"):
    return study.table(f"analyses/robustness/{name}").set_index("variant")


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    "design", [{}, {"data.target": "rating", "data.task": "regression"}, {"split.group": "family"}]
)
def test_a_variant_with_the_same_epochs_gives_the_studys_own_result(options, tmp_path, design):
    """It would let in the recording of 8 s, and any other fold or seed would change the value."""
    models = {"models.power": POWER, "models.mean": Ensemble(members=("spectrum", "power"))}
    study = fitted(options, tmp_path, {"same": UNCHANGED}, **models, **design)
    rows = table(study)
    at_home = study.table("metrics").query("model == 'mean'").iloc[0]
    for name in ("value", "low", "high"):
        assert rows[name].tolist() == pytest.approx([at_home[name]] * 2)
    assert rows.subjects.tolist() == [30, 30] and rows.difference["same"] == pytest.approx(0)
    assert (set(rows.model), set(rows.metric)) == ({"mean"}, {at_home.metric})


@pytest.mark.slow
def test_the_standard_variants_run_and_change_nothing_of_the_study(options, tmp_path, monkeypatch):
    plain = eegdx.fit(options, {"out": str(tmp_path / "study")})
    kept = ("conclusion.json", "metrics.csv", "reference/tried.json")
    before = [(plain.path / name).read_text() for name in kept]
    blind = {"blind": {"band": [14, 30]}}
    study = eegdx.fit(options, {"out": str(plain.path), "analyses.robustness": Robustness(variants=blind)})
    rows = table(study)
    assert list(rows.index) == ["study", *STANDARD, "blind"]
    assert rows.value.drop(["ica", "blind"]).median() > 0.8 and rows.value.idxmin() == "blind"
    assert rows.low["blind"] < 0.5 < rows.low["study"]
    assert np.isnan(rows.value["ica"]) and "channels" in rows.note["ica"]
    assert "6 epochs" in rows.change["equal_duration"]
    assert [(plain.path / name).read_text() for name in kept] == before and not study.children
    assert "Under 8 other cleanings" in study.report().read_text()

    # Another model makes the analysis run again, from what it has kept.
    monkeypatch.setattr(repeats, "cross_validate", None)
    layer = {"out": str(plain.path), "analyses.robustness": Robustness(variants=blind), "models.power": POWER}
    pd.testing.assert_frame_equal(table(eegdx.fit(options, layer)), rows)


@pytest.mark.usefixtures("no_report")
def test_the_lost_are_counted_by_class_unless_they_are_few_and_are_named_only_in_a_file(options, tmp_path):
    variants = {"ten": {"min_epochs": 7}, "all": {"min_epochs": 11}}
    select = {"data.select": {"seconds": [14, 20]}}
    study = fitted(options, tmp_path / "a", variants)
    rows, cohort = table(study), pd.read_csv(options["data.path"])
    assert rows.loc["ten", ["subjects", "lost", "lost_control", "lost_patient"]].tolist() == [20, 10, 5, 5]
    lost = table(study, "lost")
    assert set(lost.subject["ten"]) == set(cohort.subject[cohort.seconds == 12])
    assert lost.reason.str.contains("min_epochs").all() and rows.difference.notna()["ten"]
    assert np.isnan(rows.value["all"]) and "No recording" in rows.note["all"]
    assert "lost" not in [
        block.get("name") for block in read_json(study.path / "analyses/robustness/section.json")["blocks"]
    ]

    few = table(fitted(options, tmp_path / "b", {"few": {"min_epochs": 8}}, **select)).loc["few"]
    assert few.lost == 1 and few.value > 0.5 and few[["lost_control", "lost_patient", "difference"]].isna().all()


@pytest.mark.usefixtures("no_report")
def test_a_variant_that_leaves_too_few_gets_a_row_that_says_so(options, tmp_path):
    select = {"data.select": {"seconds": [12, 14]}}
    row = table(fitted(options, tmp_path, {"most": {"min_epochs": 7}}, **select)).loc["most"]
    assert (row.subjects, row.lost) == (1, 10) and "Too few" in row.note
    assert row[["value", "lost_control", "lost_patient"]].isna().all()


@pytest.mark.usefixtures("no_report")
def test_it_follows_the_primary_model(options, tmp_path):
    for primary in ("spectrum", "power"):
        study = fitted(options, tmp_path, {"same": UNCHANGED}, **{"models.power": POWER, "primary": primary})
        assert set(table(study).model) == {primary}


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_a_network_is_trained_again(options, tmp_path):
    network = {"models.spectrum": None, "models.eegnet": NeuralLearner(batch_size=32), "trainer.max_epochs": 1}
    rows = table(
        fitted(options, tmp_path, {"same": UNCHANGED, "long": {"epoch_seconds": 3, "min_epochs": 2}}, **network)
    )
    assert rows.value["same"] == pytest.approx(rows.value["study"]) and rows.value.notna().all()


def test_whoever_is_lost_leaves_their_fold_and_nobody_moves():
    folds = [Fold(0, 0, ("a", "b"), ("c",), ("d", "e")), Fold(0, 1, ("c", "d"), ("e",), ("a",))]
    assert repeats.folds_among(folds, ["b", "c", "e", "z"]) == [Fold(0, 0, ("b",), ("c",), ("e",))]


def standard(data, cleaning, **signal):
    variants = variants_of(cleaning, replace(data, signal=replace(data.signal, **signal)), {})
    obstacles = {name for name, variant in variants.items() if variant.obstacle}
    cleanings = {name: variant.over(cleaning) for name, variant in variants.items() if name not in obstacles}
    assert cleaning not in cleanings.values()
    return cleanings, obstacles - {"equal_duration"}


def test_the_variants_are_relative_to_the_studys_cleaning_and_signal(tmp_path):
    data = make_dataset(tmp_path)
    data = replace(data, signal=replace(data.signal, ch_names=NINETEEN, band=(1.0, 45.0)))
    usual, obstacles = standard(data, Cleaning())
    assert not obstacles and (usual["reference"].reference, usual["ica"].ica) == ("native", Ica())
    assert (usual["band_bottom"].band, usual["band_top"].band) == ((2, 45), (1, 30))
    assert usual["epoch_length"].epoch_seconds == 4

    strict = Rejection(amplitude=100, peak_to_peak=None, robust_z=2)
    other, obstacles = standard(data, Cleaning(ica=Ica(), rejection=strict, epoch_seconds=10, step_seconds=5))
    assert obstacles == {"reference"} and other["ica"].ica is None
    assert other["strict_rejection"].rejection == Rejection(amplitude=75, peak_to_peak=200, robust_z=1.5)
    longer = other["epoch_length"]
    assert (longer.epoch_seconds, longer.step_seconds, longer.min_epochs) == (5, 2.5, 10)

    native, obstacles = standard(data, Cleaning(reference="native", filter=None), reference="native", band=(1.0, 14.4))
    assert (native["reference"].reference, native["ica"].reference) == ("average", "average")
    assert obstacles == {"band_top"} and native["band_bottom"].filter == "fir"
    assert standard(data, Cleaning(), reference="bipolar")[1] == {"reference", "ica"}
    assert standard(data, Cleaning(), reference="native", ch_names=("Fp1", "Fp2"))[1] == {"reference", "ica"}
    assert standard(data, Cleaning(rejection=Rejection(peak_to_peak=None, robust_z=None)))[1] == {"no_rejection"}


@pytest.mark.parametrize(
    ("variants", "words"),
    [
        ({"mine": {"bnad": [1, 30]}}, "In the variant mine, cleaning.bnad is not a setting"),
        ({"mine": {"max_epochs": 3, "min_epochs": 4}}, "at least cleaning.min_epochs"),
        ({"mine": {}}, "changes nothing"),
        ({"study": {"notch": [50]}}, "Rename it"),
    ],
)
def test_a_variant_that_cannot_work_is_refused_at_once(variants, words):
    with pytest.raises(UserError, match=words):
        Robustness(variants=variants)


@pytest.mark.parametrize("low", [0.45, 0.55])
def test_the_cleaning_is_not_blamed_for_an_interval_that_the_study_shares(low):
    scores = {"variant": ["study", "ica"], "value": [0.8, 0.75], "low": [low, 0.4], "chance": 0.5}
    text = _finding(pd.DataFrame(scores).assign(metric="auc", model="ensemble"))
    assert ("The study's own interval reaches down to chance" in text) == (low < 0.5)
    assert text.endswith("No variant's interval lies above chance.")
