from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, zscore
from statsmodels.stats.power import TTestIndPower

from eegdx.analyses.analysis import StoredFold
from eegdx.analyses.markers import Demographics, Exploration, KernelShap, MarkerComponents, TuningChoices
from eegdx.analyses.markers.demographics import minimum_detectable_effect
from eegdx.analyses.markers.kernel_shap import explain_fold
from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.core.findings import Plot
from eegdx.evaluation.splits import Fold
from eegdx.features import BandPower, FeatureSet
from eegdx.learning import FitContext, Tuned
from eegdx.tabular import TabularLearner
from tests.confounded import Linear, LinearModel, MemoryStudy, confounded, table_of
from tests.datasets import make_dataset
from tests.tables import BINARY, SCORE, THREE, Given, fit, grouped, planted, table_dataset


@pytest.mark.parametrize(("n1", "n2"), [(23, 25), (4, 9), (300, 2000)])
def test_minimum_detectable_effect_has_the_asked_power(n1, n2):
    d = minimum_detectable_effect(n1, n2)
    assert TTestIndPower().power(d, n1, 0.05, n2 / n1) == pytest.approx(0.8)


def test_the_papers_minimum_detectable_effect():
    assert round(minimum_detectable_effect(23, 25), 3) == 0.827
    assert minimum_detectable_effect(2, 2) == pytest.approx(5.65, abs=0.01)


def demographics(labels, target=BINARY, **columns):
    data = table_dataset(np.empty((len(labels), 0)), labels, target, **columns)
    Demographics().check(data, {}, ())
    return Demographics().run(SimpleNamespace(data=data), None).blocks[0].data.set_index("characteristic")


def test_the_papers_table_of_demographics():
    age = np.r_[37.25 + 21.35 * zscore(np.arange(24), ddof=1), 31.34 + 15.14 * zscore(np.arange(26), ddof=1)]
    table = demographics(np.repeat([1, 0], [24, 26]), age=age, sex=np.repeat(["M", "F", "M", "F"], [10, 14, 9, 17]))
    assert table["patient"].to_dict() == {"Subjects": "24", "age": "37.25 ± 21.35", "sex (F / M)": "14 / 10"}
    assert table.p_value.dropna().round(3).tolist() == [0.269, 0.772]


def test_demographics_of_three_classes_with_gaps_and_coded_sex():
    age = np.r_[np.nan, np.arange(29.0)]
    table = demographics(np.arange(30) % 3, THREE, age=age, sex=(np.arange(30) % 2).astype(float))
    assert table.loc["age missing", ["a", "b", "c"]].tolist() == ["1", "0", "0"]
    assert table.test[["age", "sex (0 / 1)"]].tolist() == ["Alexander-Govern", "chi-squared"]


def test_the_figure_holds_each_class_size_mean_age_and_share_of_each_sex():
    labels, sex = np.repeat([0, 1, 2], [20, 5, 2]), [*"F" * 5, *"M" * 15, *"FFFFF", None, None]
    age = [20, 25, 30, 35, 40, *[np.nan] * 15, *[65] * 5, np.nan, np.nan]
    section = Demographics().run(
        SimpleNamespace(data=table_dataset(np.empty((27, 0)), labels, THREE, age=age, sex=sex)), None
    )
    drawn = section.blocks[1].data.pivot(index=["characteristic", "statistic"], columns="class", values="value")
    assert drawn.loc["Subjects", "count"].tolist() == [20, 5, 2]
    np.testing.assert_array_equal(drawn.loc["age", "mean"], [30, 65, np.nan])
    assert drawn.loc["sex", "share of F"].tolist() == [0.25, 1, 0]
    assert [len(ax.patches) for ax in section.blocks[1].figure.axes] == [3, 0, 6]
    effects = table_of(section, "detectable_effects").set_index(["first", "second"]).cohens_d
    assert (len(effects), effects["b", "c"]) == (3, minimum_detectable_effect(5, 2))


def test_only_a_class_of_five_or_more_gets_a_violin():
    data = table_dataset(np.empty((9, 0)), np.repeat([0, 1], [5, 4]), age=[20, 21, 22, 23, 24, 60, 61, 62, 63])
    [violin] = Demographics().run(SimpleNamespace(data=data), None).blocks[1].figure.axes[1].collections
    assert violin.get_paths()[0].vertices[:, 1].max() == 24


@pytest.mark.parametrize("sessions", [1, 3])
def test_no_mean_or_category_describes_fewer_than_five_people(sessions):
    person = np.repeat(np.arange(9), sessions)
    age, sex = np.array([20, 21, 22, 23, 24, 60, 61, 62, 63.0]), np.array([*"FFFFFFF", "M", "diverse"])
    data = table_dataset(np.empty((len(person), 0)), (person >= 5).astype(int), age=age[person], sex=sex[person])
    table, plot, _ = Demographics().run(SimpleNamespace(data=grouped(data, subject=person)), None).blocks
    young, old = table.data.set_index("characteristic")[list(BINARY.classes)].T.to_dict("records")
    assert young["age"].startswith("22.00 ±") and old["age"] == "under 5 people"
    assert old["sex (F / others)"] == young["sex (F / others)"] == "withheld / withheld"
    np.testing.assert_array_equal(plot.data.query("statistic == 'mean'").value, [22, np.nan])
    assert "diverse" not in plot.data.to_csv()


def test_a_class_may_be_called_test():
    table = demographics(np.arange(12) % 2, replace(BINARY, classes=("control", "test")), age=np.arange(12.0))
    assert table.loc["age", ["test ", "test"]].tolist() == ["6.00 ± 3.74", "Welch"]


def test_a_column_that_could_name_people_is_refused():
    data = table_dataset(np.empty((20, 0)), np.arange(20) % 2, name=[f"person {n}" for n in range(20)])
    with pytest.raises(UserError, match="single people out"):
        Demographics(columns=("name",)).check(data, {}, ())


def test_exploration_ranks_the_planted_features_first_and_says_that_it_only_describes(tmp_path):
    data, exploration = make_dataset(tmp_path), Exploration(features=FeatureSet(preset="band_power"))
    section = exploration.run(SimpleNamespace(data=data, context=FitContext(seed=0)), tmp_path)
    table = exploration.explore(data, 0)
    found = table[table.q_value < 0.01]
    assert set(zip(found.channel, found.band, found.higher_in, strict=True)) == {
        (channel, "alpha", "patient") for channel in ("O1", "O2")
    }
    assert found.candidate.all() and (found.hedges_g > 2).all()
    np.testing.assert_allclose(table.q_value, false_discovery_control(table.p_value))
    best = section.blocks[-1].data.groupby("by").group.first()
    assert best["band"] == "alpha" and best["channel"] in ("O1", "O2")
    assert section.blocks[0].text.startswith("Descriptive only")


def test_exploration_draws_the_bands_and_sets_the_published_marker_in_bold(tmp_path):
    data = make_dataset(tmp_path)
    features = FeatureSet(preset="marker3", extra_families=(BandPower(granularity=("global",), scales=("log",)),))
    section = Exploration(features=features, n_bootstraps=20).run(
        SimpleNamespace(data=data, context=FitContext(seed=0)), tmp_path
    )
    plots = {block.name: block for block in section.blocks if isinstance(block, Plot)}
    bands, top = plots["exploration_bands"], plots["exploration_top"]
    first_row = [float(text.get_text()) for text in bands.figure.axes[0].texts[:4]]
    assert first_row == pytest.approx(
        list(bands.data.iloc[0][["max_auc", "max_abs_g", "mean_stability", "candidates"]]), abs=0.006
    )
    bold = [label.get_fontweight() == "bold" for label in top.figure.axes[0].get_yticklabels()]
    assert bold == top.data.family.ne("power").tolist() and sum(bold) == 3


def test_exploration_tells_nothing_of_a_class_of_four(tmp_path):
    data = make_dataset(tmp_path)
    patients = data.labels.index[data.labels == 1]
    study = SimpleNamespace(data=data.select(data.labels.index.difference(patients[4:])), context=FitContext(seed=0))
    [block] = Exploration(features=FeatureSet(preset="band_power")).run(study, tmp_path).blocks
    assert "fewer than 5 people are withheld" in block.text


def explained(estimator, data, folder):
    learner = TabularLearner(features=Given(), estimator=Component(f"sklearn.{estimator}"))
    fold = Fold(0, 0, tuple(data.subjects[:20]), tuple(data.subjects[20:26]), tuple(data.subjects[26:]))
    model = fit(learner, data.select(data.subjects[:26]))
    model.save(folder)
    rows = explain_fold("m", StoredFold(learner, fold, folder, FitContext(seed=0)), data, 100)
    table = pd.DataFrame(rows, columns=["fold", "subject", "name", "value", "shap", "base"])
    return table, model, data.select(fold.test)


def test_kernel_shap_of_a_linear_model_is_weight_times_distance_from_the_training_mean(tmp_path):
    data = planted(30, 4, effect=1)
    far = replace(data, recordings=data.recordings | {s: data.recordings[s] + 50 for s in data.subjects[26:]})
    table, model, tested = explained("svm.LinearSVC", far, tmp_path)
    assert set(table.subject) == set(tested.subjects)
    np.testing.assert_allclose(table.shap, (model.table(tested) * model.estimator.coef_).to_numpy().ravel())


@pytest.mark.parametrize(("estimator", "target"), [("svm.SVC", THREE), ("svm.SVR", SCORE)])
def test_kernel_shap_adds_up_to_the_score(estimator, target, tmp_path):
    table, model, tested = explained(estimator, planted(30, 3, effect=1, target=target), tmp_path)
    subjects = table.groupby("subject")
    np.testing.assert_allclose(subjects.shap.sum() + subjects.base.first(), model.predict(tested).score)


def test_analyses_refuse_models_that_they_cannot_serve(tmp_path):
    data, learners = make_dataset(tmp_path, 2), {"wide": TabularLearner(features=FeatureSet(preset="gsts"))}
    with pytest.raises(UserError, match="too slow beyond 200"):
        KernelShap().check(data, learners, ())
    with pytest.raises(UserError, match="wide selects no features"):
        MarkerComponents().check(data, learners, ())
    with pytest.raises(UserError, match="compares two classes"):
        Exploration().check(replace(data, target=SCORE), learners, ())


@dataclass(frozen=True)
class Leaning(Linear):
    """Ranks subjects as `Linear` does, times `sign`, but calls everyone a patient."""

    sign: float = 1.0

    def fit(self, train, validation, context):
        slopes = self.sign * super().fit(train, validation, context).slopes
        slopes[-1] += [-10, 10]
        return LinearModel(slopes)


def tuning_section(data, learners, folder):
    study, stored = MemoryStudy(data, learners), {name: [] for name in learners}
    for name, learner in learners.items():
        for fold in study.folds:
            context = FitContext(seed=0, folder=folder / name / str(fold.index))
            context.folder.mkdir(parents=True)
            model = learner.fit(data.select(fold.train), data.select(fold.validation), context)
            model.save(context.folder)
            model.predict(data.select(fold.test)).save(context.folder / "predictions.npz")
            stored[name].append(StoredFold(learner, fold, context.folder, context))
    parts = {name: getattr(study, name) for name in ("data", "learners", "context", "compute")}
    return TuningChoices().run(SimpleNamespace(**parts, stored=stored.get), folder)


def test_tuning_counts_the_choices_and_an_inner_threshold_mends_a_leaning_model(tmp_path):
    tuned = Tuned(candidates={"wrong": Leaning(sign=-1.0), "right": Leaning()}, inner="split")
    learners = {"usual": tuned, "moved": replace(tuned, threshold=True), "plain": Linear()}
    section = tuning_section(confounded(n=100, effect=4), learners, tmp_path)
    counts = table_of(section, "configurations").query("model == 'usual'").set_index("configuration")
    assert counts.folds.to_dict() == {"wrong": 0, "right": 5}
    assert counts.mean_inner_score.sum() == pytest.approx(1)
    scores = table_of(section, "thresholds").set_index(["model", "threshold", "metric"]).value.sort_index()
    assert scores["usual", "usual"][["sensitivity", "specificity"]].tolist() == [1, 0]
    assert scores["usual", "inner", "balanced_accuracy"] > 0.85
    assert scores["usual"].equals(scores["moved"])
    assert "plain is skipped" in section.blocks[0].text


@pytest.mark.parametrize("target", [THREE, SCORE])
def test_without_two_classes_tuning_gives_only_the_counts(target, tmp_path):
    tuned = Tuned(candidates={"one": Linear(), "same": Linear()}, folds=2)
    [counts] = tuning_section(confounded(n=45, target=target), {"tuned": tuned}, tmp_path).blocks
    assert counts.data.folds.tolist() == [5, 0]
