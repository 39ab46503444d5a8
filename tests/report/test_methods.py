from dataclasses import replace

import pytest

from eegdx.assessment.description import description_of
from eegdx.features import FeatureSet
from eegdx.learning import Ensemble
from eegdx.report.sections.methods import methods_section, tripod_table
from eegdx.study.config import Config
from eegdx.study.steps.methods import methods_paragraph
from eegdx.tabular import LinearLearner, TabularLearner
from eegdx.training import NeuralLearner
from tests.datasets import make_dataset
from tests.tables import SCORE

LETTERS = {3: "abc", 5: "ab", 6: "abc", 8: "abc", 9: "abc", 12: "abcdefg", 18: "abcdef", 20: "abc", 23: "ab", 27: "abc"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), 6, n_epochs=4)


@pytest.mark.parametrize("preset", ["general", "spectrum", "tangent"])
def test_the_predictors_are_as_many_as_a_model_is_given(data, preset):
    features = FeatureSet(preset=preset)
    listed = LinearLearner(features=features).predictors(data.signal)
    assert sum(map(len, listed.values())) == features.fit(data, 0).table(data).notna().any().sum()


def test_the_methods_list_each_models_predictors(data):
    trees = TabularLearner(features=FeatureSet(preset="band_power"), with_covariates=("age",))
    learners = {"trees": trees, "net": NeuralLearner(), "mean": Ensemble(members=("trees",), learners={"trees": trees})}
    text, table, *_ = methods_section("", [], description_of(data, (), learners), {}, {}).blocks
    assert "“trees” had 40 features of power by channel and 1 of the table's columns; “net” had 8 channels" in text.text
    assert table.data.for_example.tolist() == ["log delta power at Fp1; log gamma power at O2", "age", "Fp1; O2"]


@pytest.mark.parametrize(
    ("kind", "trees", "shrunk", "rescaled"),
    [
        ("score", TabularLearner(), 1, 0),
        ("score", TabularLearner(shrink=False), 0, 0),
        ("equal", TabularLearner(), 0, 0),
        ("unequal", TabularLearner(), 0, 1),
    ],
)
def test_the_methods_name_a_correction_once_where_it_is_made(data, kind, trees, shrunk, rescaled):
    cohort = {"score": replace(data, target=SCORE), "equal": data, "unequal": data.select(data.subjects[1:])}[kind]
    config = Config(models={"trees": trees, "mean": Ensemble(members=("trees",))})
    text = methods_paragraph(config, cohort, simulated=True)
    assert (text.count("shrunk towards the training mean"), text.count("odds were rescaled")) == (shrunk, rescaled)


def test_the_checklist_has_every_item_and_points_only_at_sections_that_exist():
    items = [f"{number}{letter}" for number in range(1, 28) for letter in LETTERS.get(number, [""])]
    own = tripod_table(["The people", "Methods"], external=False).set_index("Item")["Answered in"]
    assert list(own.index) == items and len(items) == 52
    assert own[["20a", "11"]].tolist() == ["1. The people", "1. The people; 2. Methods"]
    assert set(own[["17", "10", "23a"]]) == {"Only the authors can answer"} and "external" in own["16"]
    other = tripod_table(["How the cohorts differ"], external=True).set_index("Item")["Answered in"]
    assert other[["16", "12a"]].tolist() == ["1. How the cohorts differ", "The study's own report"]
