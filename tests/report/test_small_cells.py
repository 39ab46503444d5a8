"""No part of a report tells of a few people, directly or by subtraction."""

import base64
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.assessment.description import description_of
from eegdx.assessment.profile import profile_of
from eegdx.data.grouping import Grouping
from eegdx.data.target import Target
from eegdx.report.sections.demographics import Characteristics
from eegdx.report.sections.eeg import eeg_section
from eegdx.report.sections.flow import flow_blocks
from eegdx.results.sharing import may_track_scores, shared_scores
from eegdx.screening.appearance import appearance
from tests.datasets import BINARY, EIGHT, make_dataset
from tests.layouts import write_table
from tests.report.test_people import recordings


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Controls and patients alternate."""
    return replace(make_dataset(tmp_path_factory.mktemp("cache"), 48, n_epochs=2), signs=())


def write_cohort(folder, subjects, seed):
    return write_table(folder, subjects=subjects, seed=seed, seconds=12, channels=EIGHT, conditions=("eyes_closed",))


def with_columns(data, **columns):
    return replace(data, covariates=data.covariates.assign(**columns))


def characteristics(data):
    return Characteristics(description_of(data, (), {}), data.target, show_ids=False)


def demographics(data):
    return characteristics(data).tables()[0].data.set_index("Variable")


def test_the_class_of_a_sites_only_person_follows_from_no_count(data):
    tables = []
    for alone in (46, 47):  # A control, and then a patient.
        sites = np.array(["North"] * 28 + ["South"] * 20, object)
        sites[alone] = "Zyxwv"
        own = with_columns(data, site=sites)
        profile = profile_of(with_columns(own, sex=sites), appearance(own)).details["Sex"]
        tables.append((demographics(own).to_csv(), profile))
        assert demographics(own).loc["Site: North"].tolist() == ["14 (58%)", "14 (58%)", "28 (58%)"]
    assert tables[0] == tables[1] and "Zyxwv" not in str(tables)


def test_a_small_cell_takes_the_next_smallest_and_the_totals_with_it(data):
    sex = np.where(np.arange(48) < 20, "f", "m").astype(object)
    sex[1:15:2] = "m"  # This leaves three women among the patients.
    own = with_columns(data, sex=sex)
    assert demographics(own).loc[["Sex: f", "Sex: m"]].to_numpy().tolist() == [
        ["10 (42%)", "withheld", "withheld"],
        ["14 (58%)", "withheld", "withheld"],
    ]
    assert profile_of(own, appearance(own)).details["Sex"] == "m (withheld), f (withheld)"


def test_many_sessions_of_a_few_people_are_a_small_cell(data):
    people = [f"p{n % 2}{n // 6}" if n < 24 else f"q{n}" for n in range(48)]
    grouping = Grouping(pd.DataFrame({"subject": people, "session": data.subjects}, data.subjects))
    own = replace(with_columns(data, site=["North"] * 24 + ["South"] * 24), grouping=grouping)
    assert demographics(own).loc["Site: North"].tolist() == ["withheld"] * 3


@pytest.mark.parametrize("seed", range(3))
def test_no_bar_holds_a_few_people_and_no_edge_is_a_persons_value(data, seed):
    ages = np.random.default_rng(seed).normal(40 + 15 * data.labels, 8)
    ages[1] = 97.3
    [plot] = characteristics(with_columns(data, age=ages)).flagged(["age"])
    counts = plot.data["count"]
    assert not counts.between(1, 4).any() and counts.sum() == 48 and (counts > 0).sum() > 2
    assert "97.3" not in plot.data.to_csv()


@pytest.mark.parametrize("known", [24, 3])
def test_the_bars_do_not_show_where_a_class_of_four_lies(data, known):
    controls, patients = (data.labels.index[data.labels == number] for number in (0, 1))
    few = data.select([*controls, *patients[:4]])
    tables = []
    for oldest in (70, 95):
        ages = pd.Series(np.linspace(20, 60, known), controls[:known]).reindex(few.labels.index)
        ages[patients[:4]] = [65, 66, 67, oldest]
        [plot] = characteristics(with_columns(few, age=ages)).flagged(["age"])
        tables.append(plot.data)
    assert tables[0].equals(tables[1])


def test_the_class_of_one_excluded_person_follows_from_no_count(data):
    used = [(f"s{n}", BINARY.classes[n % 2], None) for n in range(20)]
    shown = []
    for label in BINARY.classes:
        table = recordings(*used, ("lost", label, "The file is empty."))
        blocks = [*flow_blocks(table, BINARY), *eeg_section(table, None, BINARY, data.signal).blocks]
        texts = [text.get_text() for text in blocks[0].figure.axes[0].texts]
        shown.append([*texts, *(block.data.to_csv() for block in blocks)])
    assert shown[0] == shown[1]
    assert "Excluded: 1 recording, 1 subject lost" in shown[0]


def test_a_class_of_a_few_has_no_mean_and_no_points(data):
    rows = [(f"s{n}", "control", None) for n in range(6)] + [(f"p{n % 2}", "patient", None) for n in range(6)]
    table = recordings(*rows).assign(n_epochs=[*range(6), *range(770, 776)])
    blocks = eeg_section(table, None, BINARY, data.signal).blocks
    assert blocks[0].data["Epochs kept"].tolist() == [2.5, "withheld"] and set(blocks[1].data.group) == {"control"}


def test_the_recall_of_a_few_is_withheld_with_all_that_gives_it_away():
    target, labels = Target("diagnosis", "classification", ("a", "b", "c")), pd.Series([0] * 9 + [1] * 7 + [2] * 3)
    names = ["auc", "balanced_accuracy", "accuracy", "macro_f1", "recall_a", "recall_b", "recall_c"]
    metrics = pd.DataFrame({"metric": names, "value": 0.7, "low": 0.5, "high": 0.9, "chance": 0.3})
    shown = shared_scores(metrics, labels, target, Grouping()).dropna(subset=["value", "low", "high"], how="all")
    assert shown.metric.tolist() == ["auc", "balanced_accuracy", "recall_a"]


def test_a_fold_that_tests_a_small_site_is_tracked_without_scores(data):
    sites = pd.Series(["North"] * 28 + ["South"] * 19 + ["Zyxwv"], data.subjects)
    own = replace(data, grouping=Grouping.of(sites.to_frame("group"), data.labels))
    assert [may_track_scores(rows.index, own) for _, rows in sites.groupby(sites)] == [True, False, False]
    assert may_track_scores(data.subjects[:4], data)


def everything_shared(folder):
    html = (folder / "report.html").read_text()
    images = [base64.b64decode(image).decode() for image in re.findall(r'base64,([^"]+)', html)]
    files = [path.read_text() for path in (folder / "report").glob("*/*") if path.suffix in (".csv", ".svg", ".json")]
    return "\n".join([html, *images, *files])


def test_a_study_by_site_and_its_evaluation_tell_nothing_of_a_few(tmp_path):
    table = pd.read_csv(path := write_cohort(tmp_path / "home", 37, 0)).sort_values("diagnosis")
    sites = [("North", "South", "West")[n % 3] for n in range(36)]
    table.assign(site=[*sites, "Zyxwv"]).to_csv(path, index=False)
    places = {"data.path": str(path), "out": str(tmp_path / "study"), "cache": str(tmp_path / "cache")}
    settings = {"features.preset": "band_power", "workers": 1, "split.scheme": "by_group", "split.group": "site"}
    study = eegdx.fit("starter/trees", places, settings, {"analyses.confounds": None})
    study.export(tmp_path / "export", fold=0)
    assert "Zyxwv" in set(study.table("group_metrics").group)
    assert "Zyxwv" not in everything_shared(study.path) + next((tmp_path / "export").glob("*.md")).read_text()
    scores = pd.read_csv(study.path / "report/performance/group_scores.csv")
    assert scores.group[scores.metric == "auc"].nunique() == 2

    table = pd.read_csv(path := write_cohort(tmp_path / "away", 16, 1)).sort_values("diagnosis")
    table.head(11).to_csv(path, index=False)
    evaluation = study.evaluate(path, workers=1)
    assert evaluation.metrics.set_index("metric").value.notna()["sensitivity"]
    scores = pd.read_csv(evaluation.path / "report/performance/subject_scores.csv").set_index("Metric").xgboost
    assert set(scores.index[scores != "–"]) == {"AUC", "Balanced accuracy"}
    drawn = {path.stem for path in (evaluation.path / "report").glob("*/*.svg")}
    assert not drawn & {"roc", "calibration", "confusion", "predictive_values", "decision_curve"}
