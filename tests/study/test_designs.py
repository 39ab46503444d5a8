"""Groups, given splits, joined cohorts and labels per recording, from the command line to the tables."""

import io
import itertools
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import eegdx
from eegdx.data.grouping import Grouping
from eegdx.data.simulation.folder import write_edf
from eegdx.data.simulation.people import draw_people
from eegdx.data.simulation.signals import record
from eegdx.report.sections.groups import group_blocks
from tests.datasets import EIGHT
from tests.layouts import small as small_simulation
from tests.layouts import write_mumtaz, write_table
from tests.running import refusal, succeed
from tests.tables import BINARY

pytestmark = pytest.mark.slow

EYES = ["--data.label_per", "recording", "--data.target", "condition", "--data.positive", "eyes_open"]


def with_columns(cohort, **columns):
    pd.read_csv(cohort).assign(**columns).to_csv(cohort, index=False)
    return cohort


def test_cohorts_of_two_layouts_are_left_out_in_turn(trees, cohort, tmp_path):
    (other := tmp_path / "other").mkdir()
    write_mumtaz(other, subjects=22, seconds=12, seed=1, channels=(*EIGHT[:6], "Pz"), conditions=("eyes_closed",))
    (well := tmp_path / "well").mkdir()
    healthy = write_table(well, subjects=10, seconds=12, seed=2, channels=EIGHT, conditions=("eyes_closed",))
    options = [
        *trees,
        *("--data.path", f"[{cohort}, {other}, {with_columns(healthy, diagnosis='control')}]", "--out", tmp_path / "s"),
        *("--data.merge", "{control: [H], patient: [MDD]}", "--data.shared_ids", "different_people"),
        *(
            "--split.scheme",
            "by_group",
            "--split.group",
            "dataset",
            "--models.xgboost.residualise.confounds",
            "dataset",
        ),
    ]
    printed, study = succeed("fit", *options).out, eegdx.load(tmp_path / "s")
    assert study.table("splits").groupby(["fold", "group"]).role.nunique().max() == 1
    sites = study.predictions.groupby("group")
    assert sites.fold.unique().map(len).tolist() == [1, 1, 1] and study.predictions.fold.nunique() == 3
    aucs = {name: roc_auc_score(own.label == "patient", own.score) for name, own in sites if name != "well"}
    scores = study.table("group_metrics").query("metric == 'auc'").set_index("group").value
    assert scores.dropna().to_dict() == pytest.approx(aucs)
    assert study.metrics.set_index("metric").value["auc"] == pytest.approx(sum(aucs.values()) / 2)
    assert (study.table("recordings").channels_interpolated == 0).all()
    for text in (printed, study.report().read_text()):
        assert "well has no subject of the class patient" in text and "the dataset of 50 test subjects" in text

    (lab := tmp_path / "lab").mkdir()
    new = write_table(lab, subjects=8, seconds=12, seed=3, channels=EIGHT, conditions=("eyes_closed",))
    with_columns(new, dataset="lab", pair=[number // 2 for number in range(8)])
    printed = succeed("evaluate", study.path, new, "--workers", 1, "--split.group", "pair").out
    assert "the dataset of 8 new subjects" in printed and "A pair of this cohort counts once" in printed
    assert "the dataset of 8 new subjects" in succeed("predict", study.path, new, "--force").err


def test_a_given_split_is_kept_and_a_change_of_it_is_noticed(trees, own_cohort, tmp_path):
    table = pd.read_csv(own_cohort)
    later = table.groupby("diagnosis").cumcount() < 3
    options = [
        *trees,
        "--data.path",
        own_cohort,
        "--split.scheme",
        "given",
        "--split.column",
        "year",
        "--out",
        tmp_path / "s",
    ]
    with_columns(own_cohort, year=later.map({True: "test", False: "train"}))
    succeed("fit", *options)
    study = eegdx.load(tmp_path / "s")
    assert set(study.predictions.subject) == set(table.subject[later])
    assert list(study.table("chance").test) == ["fixed scores"]
    with_columns(own_cohort, year=later.map({True: "train", False: "test"}))
    assert "other groups or folds" in refusal("fit", *options)


def test_families_stay_whole_in_a_network_and_in_controls_and_unnamed_in_the_report(trees, own_cohort, tmp_path):
    ranks = pd.read_csv(own_cohort).sort_values("diagnosis").assign(rank=range(18)).sort_index()["rank"]
    with_columns(own_cohort, family="Lovelace" + (ranks // 2).astype(str))
    controls = "{class_path: eegdx.analyses.confounds.ConfoundControls, confounds: [age], match: false}"
    options = ["--data.path", own_cohort, "--split.group", "family", "--analyses.controls", controls]
    succeed("fit", *trees, "--config", "starter/eegnet", "--trainer.max_epochs", 1, *options, "--out", tmp_path / "s")
    study = eegdx.load(tmp_path / "s")
    assert study.children and len(eegdx.compare(study)) == 2 and "Lovelace" not in study.report().read_text()
    for splits in (each.table("splits") for each in (study, *study.children.values())):
        assert splits.groupby(["fold", "group"]).role.nunique().max() == 1 and "validation" in set(splits.role)


def test_eyes_open_against_closed_keeps_each_person_in_one_fold(trees, tmp_path):
    (folder := tmp_path / "cohort").mkdir()
    write_mumtaz(folder, subjects=10, seconds=12, sfreq=128, channels=EIGHT)
    shutil.copy(folder / "H S2 EC.edf", folder / "H S3 EC.edf")
    shutil.copy(folder / "H S4 EC.edf", folder / "H S4 EO.edf")
    options = [*trees, "--data.path", folder, *EYES, "--out", tmp_path / "s"]
    printed, study = succeed("fit", *options).out, eegdx.load(tmp_path / "s")
    people = study.predictions.groupby("subject")
    assert set(people.fold.nunique()) == {1} and set(people.label.nunique()) == {2}
    # One signal makes two ids one person, whatever their other files; and it cannot have two labels.
    assert people.ngroups == 8 and "H S4" not in people.groups and "16 recordings of 8 subjects" in printed
    assert study.table("splits").groupby(["fold", "subject"]).role.nunique().max() == 1
    assert study.metrics.set_index("metric").value["auc"] > 0.8
    stamps = {path: path.stat().st_mtime_ns for path in study.path.glob("folds/*/*/predictions.npz")}
    succeed("fit", *options)
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}
    files = [folder / "MDD S2 EC.edf", folder / "MDD S2 EO.edf"]
    scored = pd.read_csv(io.StringIO(succeed("predict", study.path, *files, "--force").out))
    assert list(scored.predicted) == ["eyes_closed", "eyes_open"]

    (other := tmp_path / "other").mkdir()
    write_mumtaz(other, subjects=6, seconds=12, sfreq=128, channels=EIGHT, seed=1)
    shutil.copy(folder / "H S1  EC.edf", other / "H S3 EC.edf")
    printed = succeed("evaluate", study.path, other, "--workers", 1, "--out", tmp_path / "e").out
    found = pd.read_csv(tmp_path / "e/predictions.csv")
    assert "10 recordings of 5 subjects" in printed and "H S3" not in set(found.subject)
    assert list(found.observation) == list(found.subject + "/" + found.label)
    assert "H S2" not in (tmp_path / "e/report.html").read_text()
    scored = study.predict(other).set_index("observation")
    assert len(scored) == 12 and scored.subject["H S2/eyes_open"] == "H S2"


@pytest.mark.skipif("EEGDX_TEST_DATA" not in os.environ, reason="needs the real cohorts")
def test_real_eyes_open_against_closed(tmp_path):
    cohort = Path(os.environ["EEGDX_TEST_DATA"], "mumtaz")
    options = ["--features.preset", "band_power", "--analyses.confounds", "null", "--cache", tmp_path / "cache"]
    succeed("fit", "--config", "starter/trees", "--data.path", cohort, *EYES, *options, "--out", tmp_path / "s")
    study = eegdx.load(tmp_path / "s")
    assert set(study.predictions.groupby("subject").fold.nunique()) == {1} and len(study.predictions) > 100
    assert study.metrics.set_index("metric").low["auc"] > 0.6


def test_the_report_names_sites_and_only_numbers_what_could_be_families():
    scores = pd.DataFrame({"group": ["Byron", "Noel"], "subjects": 12, "model": "m", "metric": "auc", "note": None})
    scores = scores.assign(value=[0.6, 0.7], low=0.4, high=0.9, chance=0.5)
    labels = pd.Series([0, 1] * 12)
    grouping = Grouping(pd.DataFrame({"group": ["Byron"] * 12 + ["Noel"] * 12}))
    family, site = (group_blocks(scores, column, labels, BINARY, grouping, False) for column in ("family", "Centre"))
    assert "family 2 0.70" in family[0].text and list(family[1].data.group) == ["family 1", "family 2"]
    assert "Noel 0.70" in site[0].text


def aucs_by_split(trees, cohort, folder, *splits):
    found = []
    for number, split in enumerate(splits):
        succeed("fit", *trees, "--data.path", cohort, "--split.folds", 5, *split, "--out", folder / str(number))
        found.append(eegdx.load(folder / str(number)).metrics.set_index("metric").loc["auc"])
    return found


@pytest.mark.usefixtures("no_report")
def test_sites_with_no_effect_look_good_in_k_fold_and_are_at_chance_when_left_out(trees, tmp_path):
    simulation = {"subjects": 120, "effect": 0, "site_confound": 0.7, "conditions": ("eyes_closed",)}
    cohort = write_table(tmp_path, seconds=12, channels=EIGHT, **simulation)
    mixed, apart = aucs_by_split(trees, cohort, tmp_path, [], ["--split.scheme", "by_group", "--split.group", "site"])
    assert mixed.low > 0.5 and apart.low < 0.5 < apart.high


@pytest.mark.usefixtures("no_report")
def test_twins_with_no_effect_are_at_chance_when_kept_together(trees, tmp_path):
    simulation, rows = small_simulation(subjects=50, seconds=90, effect=0, channels=EIGHT), []
    for person, twin in itertools.product(draw_people(simulation), (0, 1)):
        name, signal = f"{person.number}-{twin}", record(person, "eyes_closed", simulation, twin)
        write_edf(tmp_path / f"{name}.edf", signal, EIGHT, 128, person.recorded)
        rows.append((name, f"{name}.edf", person.group, person.number))
    pd.DataFrame(rows, columns=["subject", "path", "diagnosis", "family"]).to_csv(tmp_path / "twins.csv", index=False)
    # Shallow trees hardly recognise a person, so the test takes the model that does so best.
    nearest = [
        *trees,
        "--models.xgboost.estimator",
        "{class_path: sklearn.neighbors.KNeighborsClassifier, n_neighbors: 1}",
    ]
    apart, together = aucs_by_split(nearest, tmp_path / "twins.csv", tmp_path, [], ["--split.group", "family"])
    assert apart.low > 0.5 and together.low < 0.5 < together.high
