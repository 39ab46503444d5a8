from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eegdx.analyses.analysis import Analysis
from eegdx.analyses.confounds import ConfoundControls, PairwiseProblems, Range
from eegdx.analyses.confounds.names import child_name
from eegdx.analyses.confounds.pairwise import gap
from eegdx.analyses.confounds.residuals import has_only_features, leak_check, residualised
from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.core.findings import Plot, Text
from eegdx.data.target import Target
from eegdx.evaluation.splits import SplitSettings
from eegdx.features import FeatureSet, FittedFeatures
from eegdx.learning import Balanced, Ensemble, Tuned
from eegdx.study.store.folder import check_names
from eegdx.tabular import Boosting, LinearLearner, Residualisation, TabularLearner
from tests.confounded import FEATURES, SCORE, THREE, Linear, MemoryStudy, Network, confounded, table_of, verdicts_of

FOLDER = Path("controls")
FEW = ConfoundControls(subsamples=5)


def controls(section, metric="auc"):
    return table_of(section, "controls").query("metric == @metric").set_index("control")


def notes(section):
    return " ".join(block.text for block in section.blocks if isinstance(block, Text))


def plot_of(section, name):
    return next(block for block in section.blocks if isinstance(block, Plot) and block.name == name)


@pytest.mark.parametrize(("name", "shift"), [("age", 1.5), ("site", 0.6)])
@pytest.mark.parametrize("effect", [0, 2])
def test_matching_removes_a_confound_and_a_smaller_sample_does_not(name, shift, effect):
    section = FEW.run(MemoryStudy(confounded(0, 300, effect=effect, **{name: shift}), confounds=(name,)), FOLDER)
    table = controls(section)
    full, matched, random = (table.loc[row] for row in ("none", "matched", "random, size of matched"))
    assert random.subjects == matched.subjects
    assert random.score == pytest.approx(full.score, abs=0.08)
    assert matched.score > 0.85 if effect else matched.score < 0.6
    assert matched.delta_conf == pytest.approx(full.score - matched.score)
    assert ("Still above chance" in verdicts_of(section)[0].text) == bool(effect)
    balance = table_of(section, "balance").iloc[0]
    assert balance.before > 1
    assert balance.after <= 0.1


def test_a_class_without_overlap_is_dropped_and_the_rest_get_their_own_chance_level():
    data = confounded(n=240, effect=2, target=THREE)
    data.covariates["age"] += 100 * (data.labels == 1)
    study = MemoryStudy(data)
    section = FEW.run(study, FOLDER)
    full, matched = (controls(section, "balanced_accuracy").loc[row] for row in ("none", "matched"))
    assert study.children["controls-age-matched"].data.target.classes == ("control", "smc")
    assert (full.chance, matched.chance) == (1 / 3, 1 / 2)
    assert matched.retained == pytest.approx((matched.score - 1 / 2) / (full.score - 1 / 3))
    assert "keeps 2 of 3 classes" in notes(section)


@pytest.mark.parametrize("effect", [0, 3])
def test_balanced_accuracy_is_drawn_and_judged_against_each_controls_own_chance_level(effect):
    """Age alone gives one class away, so the full score is far above a third even without an effect."""
    data = confounded(n=150, effect=effect, target=THREE)
    data.covariates.loc[data.labels == 1, ["age", "x0"]] += [100, 30]
    ranges = {"young": Range(confound="age", high=80)}
    section = ConfoundControls(metric="balanced_accuracy", ranges=ranges, subsamples=0).run(MemoryStudy(data), FOLDER)
    plot, [verdict] = plot_of(section, "controlled_scores"), verdicts_of(section)
    assert set(plot.data.metric) == {"balanced_accuracy"}
    assert [line[0, 0] for line in plot.figure.axes[0].collections[-1].get_segments()] == [1 / 3, 1 / 2, 1 / 2]
    assert [bar.get_width() for bar in plot.figure.axes[1].patches][1:] == pytest.approx(100 * plot.data.retained[1:])
    assert "balanced accuracy goes from" in verdict.text and "Chance goes from 0.33 to 0.50." in verdict.text
    assert ("Still above chance" in verdict.text) == ("linear (above chance)" in notes(section)) == bool(effect)
    assert "'range young' for age, where chance is 0.50" in notes(section)


def test_without_matches_the_verdict_falls_back_on_auc_and_a_score_has_no_balanced_accuracy():
    analysis = ConfoundControls(metric="balanced_accuracy", match=False)
    [verdict] = verdicts_of(analysis.run(MemoryStudy(confounded()), FOLDER))
    assert verdict.text.startswith("Within strata of age") and "AUC goes from" in verdict.text
    with pytest.raises(UserError, match="severity has no classes"):
        analysis.check(confounded(target=SCORE), {"linear": Linear()}, ())


@pytest.mark.parametrize(("shift", "words"), [(3, "Within strata of age"), (30, "No subjects with different labels")])
def test_too_few_matches_give_a_verdict(shift, words):
    study = MemoryStudy(confounded(n=54, age=shift))
    [verdict] = verdicts_of(replace(FEW, ranges={"shared": Range(confound="age")}).run(study, FOLDER))
    assert "of 54 subjects, too few to train on" in verdict.text
    assert words in verdict.text
    assert not study.children


def test_ranges_keep_their_subjects_and_show_that_they_are_not_balanced():
    data = confounded(n=300, age=1.5, target=THREE)
    data.covariates.loc[data.subjects[:7], "age"] = np.nan
    middle = Range(confound="age", low=25, high=65, classes=("mdd", "control"))
    analysis = replace(FEW, match=False, ranges={"middle": middle, "old": Range(confound="age", low=90), "off": None})
    study = MemoryStudy(data, confounds=())
    section = parse(Analysis, describe(analysis)).run(study, FOLDER)
    inside = data.covariates.age.between(25, 65) & (data.labels < 2)
    assert study.children["controls-age-range-middle"].data.labels.equals(data.labels[inside])
    assert table_of(section, "balance").after[0] > 0.8
    assert "for age leave out 7 subjects" in notes(section)
    assert "'range old' for age would leave" in notes(section)


@pytest.mark.parametrize(
    ("effect", "confounds", "models", "expected"),
    [
        (0, ("site",), (), ["matched", "random, size of matched"]),
        (3, ("site",), (), ["matched"]),
        (3, ("site", "ward"), (), []),
        (3, ("site", "ward"), ("linear", "network"), ["matched", "random, size of matched"]),
    ],
)
def test_networks_train_only_for_controls_that_can_change_the_conclusion(effect, confounds, models, expected):
    data = confounded(site=0.4, effect=effect)
    data.covariates["ward"] = data.labels.map({0: "a", 1: "b"})
    study = MemoryStudy(data, {"linear": Linear(), "network": Network()}, confounds)
    section = ConfoundControls(models=models, subsamples=1).run(study, FOLDER)
    run = controls(section).query("confound == 'site'").drop(["none", "within strata"]).model
    assert list(run.index[run == "network"]) == expected and (run == "linear").sum() == 2
    assert sum("network" in child.learners for child in study.children.values()) == len(expected)
    assert ("was not run for network" in notes(section)) == (len(expected) < 2)
    if not expected:
        assert "cannot separate ward from diagnosis" in table_of(section, "not_run").reason.item()
        assert verdicts_of(section)[0].tone == "neutral" and "not run for network" in verdicts_of(section)[0].text


def test_a_numeric_target_is_matched_too():
    table = controls(FEW.run(MemoryStudy(confounded(n=400, age=1.5, target=SCORE)), FOLDER), "r")
    assert table.score["none"] > 0.5
    assert table.score["random, size of matched"] > 0.4
    assert table.score["matched"] < 0.2
    assert abs(table.score["within strata"]) < 0.15


def test_no_share_is_given_of_a_score_that_is_at_chance():
    assert controls(FEW.run(MemoryStudy(confounded()), FOLDER)).retained.isna().all()


def test_raw_residuals_of_discrete_features_leak_and_the_default_does_not(monkeypatch):
    monkeypatch.setattr(FeatureSet, "fit", lambda self, data, seed: FittedFeatures(self, None, ""))
    monkeypatch.setattr(FittedFeatures, "table", lambda self, data: data.covariates[list(FEATURES)])
    data, rng = confounded(n=200, age=1.5), np.random.default_rng(0)
    for name in FEATURES[:-1]:
        data.covariates[name] = 1.0 * (rng.random(200) < 0.1 + 0.002 * data.covariates.age)
    analysis = ConfoundControls(residualise=(1,), raw_residuals=True, match=False)
    section = analysis.run(MemoryStudy(data, {"trees": TabularLearner(), "other": Linear()}), FOLDER)
    leaks = table_of(section, "leak_check").set_index("control")
    assert leaks.after["linear residuals"] < 0.2
    assert leaks.after["raw linear residuals"] > 0.8
    scores = controls(section).query("model == 'trees'").score
    assert scores["linear residuals"] < 0.62 < 0.7 < scores["raw linear residuals"]
    assert "Trees recover age from trees's raw linear residuals" in notes(section)
    assert set(leaks.model) == {"trees"}


def test_an_ensemble_leaks_if_the_features_of_any_member_do(monkeypatch):
    columns = {"general": ["x3", "x4"], "spectrum": ["x5"]}
    monkeypatch.setattr(FeatureSet, "fit", lambda self, data, seed: FittedFeatures(self, None, ""))
    monkeypatch.setattr(FittedFeatures, "table", lambda self, data: data.covariates[columns[self.features.preset]])
    data = confounded(n=100)
    data.covariates["x5"] = 1.0 * (data.covariates.age > data.covariates.age.quantile(0.9))
    members = {name: LinearLearner(features=FeatureSet(preset=name)) for name in columns}
    study = MemoryStudy(data, members | {"mean": Ensemble(members=tuple(members), learners=members)})
    raw = {"raw": Residualisation(confounds=("age",), normalise=False)}
    [first], [second], [both] = (leak_check(study, model, data, "age", raw) for model in study.learners)
    assert second.leaks and not first.leaks
    assert both.after == second.after


@pytest.mark.parametrize(("confound", "carrier"), [("age", "x0"), ("site", "x1")])
def test_residualising_removes_the_correlation_of_the_feature_that_carries_the_confound(confound, carrier, monkeypatch):
    monkeypatch.setattr(FeatureSet, "fit", lambda self, data, seed: FittedFeatures(self, None, ""))
    monkeypatch.setattr(FittedFeatures, "table", lambda self, data: data.covariates[list(FEATURES)])
    data = confounded(n=100)
    data.covariates["x5"] = 1.0
    study = MemoryStudy(data, {"trees": TabularLearner(boosting=Boosting(n_estimators=5))}, (confound,))
    section = ConfoundControls(residualise=(1,), match=False).run(study, FOLDER)
    found = plot_of(section, "feature_correlations").data.pivot(index="feature", columns="control", values="abs_r")
    column = data.covariates.age if confound == "age" else 1.0 * (data.covariates.site == "B")
    wanted = data.covariates[list(FEATURES[:-1])].corrwith(column).abs()
    assert found["none"].to_dict() == pytest.approx(wanted.to_dict(), abs=0.04)  # Each fold scales by its own subjects.
    assert found["none"][carrier] > 0.9 and found["linear residuals"].max() < 0.1
    assert table_of(section, "feature_correlation_summary")["share_above_0.5"].tolist() == [0.2, 0]


def test_residualising_reaches_into_wrappers_and_keeps_a_models_own_confounds():
    trees = TabularLearner(residualise=Residualisation(confounds=("site",)))
    tuned = Tuned(learner=trees, grid={"boosting.max_depth": [2, 3]})
    learner = Balanced(learner=Ensemble(members=("a",), learners={"a": tuned}), confounds=("site",))
    assert has_only_features(learner)
    assert set(residualised(learner, Residualisation(confounds=("age",))).covariates()) == {"age", "site"}
    assert not has_only_features(Ensemble(members=("a", "b"), learners={"a": trees, "b": Linear()}))


def test_pairs_that_differ_most_in_age_are_the_easiest():
    target = Target("diagnosis", "classification", ("control", "a", "b", "c", "d"))
    study = MemoryStudy(confounded(n=300, age=0.7, target=target))
    section = PairwiseProblems().run(study, FOLDER)
    pairs = table_of(section, "pairs").set_index(["positive", "negative"])
    means = study.data.covariates.age.groupby(study.data.labels).mean()
    assert len(pairs) == len(study.children) == 10
    assert pairs.gap_age["d", "control"] == pytest.approx(means[4] - means[0])
    mantel = table_of(section, "mantel").iloc[0]
    assert mantel.pearson == pytest.approx(pairs.gap_age.corr(pairs.balanced_accuracy))
    assert mantel.p_pearson <= 0.05
    assert "differ more in age" in verdicts_of(section)[0].text
    plot = plot_of(section, "pair_scores")
    whole = study.metrics().set_index("metric").value["balanced_accuracy"]
    assert [bar.get_width() for bar in plot.figure.axes[0].patches] == [*pairs.balanced_accuracy, whole]
    assert plot.data.chance.tolist() == pytest.approx([0.5] * 10 + [0.2])


def with_a_class_of_four(target):
    data = confounded(n=40 * len(target.classes), age=0.7, target=target)
    last = data.labels.index[data.labels == len(target.classes) - 1]
    return MemoryStudy(data.select(data.labels.index.difference(last[4:])), split=SplitSettings(folds=2))


@pytest.mark.parametrize("large", [("control", "a"), ("control", "a", "b")])
def test_a_class_of_four_is_in_no_pair(large):
    study = with_a_class_of_four(Target("diagnosis", "classification", (*large, "rare")))
    section = PairwiseProblems().run(study, FOLDER)
    pairs = table_of(section, "pairs")
    assert {*pairs.positive, *pairs.negative} == set(large)
    assert any("No pair has the class rare" in block.text for block in section.blocks if isinstance(block, Text))
    assert ("Mantel" in section.methods) == (len(large) == 3)


def test_the_balance_of_a_class_of_four_is_withheld():
    section = ConfoundControls(subsamples=0, residualise=()).run(with_a_class_of_four(THREE), FOLDER)
    [row] = table_of(section, "balance").itertuples()
    assert np.isnan(row.before) and row.after <= 0.1  # Matching has dropped that class.


def test_the_gap_in_categories_is_the_total_variation():
    sites = pd.Series(["A", "A", "A", "B", "B", "C", None])
    assert gap(sites, pd.Series([0, 0, 0, 0, 1, 1, 1])) == 0.75


def test_child_names_are_distinct_folders():
    names = [
        child_name(FOLDER, *parts) for parts in [["a/b"], ["a b"], ["A_b"], ["a_b"], ["a-b"], ["a", "b"], ["é" * 300]]
    ]
    check_names("studies", names)
    assert len(set(names)) == 7


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ConfoundControls(residualise=(3,)), "quadratic"),
        (lambda: ConfoundControls(subsamples=-1), "0 or more"),
        (lambda: ConfoundControls(ranges={"r": Range(confound="age", low=9, high=1)}), "low below high"),
        (lambda: ConfoundControls(ranges={"r": Range(confound="site")}), "categories"),
        (lambda: ConfoundControls(ranges={"r": Range(confound="age", classes=("control", "x"))}), "classes are"),
        (PairwiseProblems, "three or more"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(UserError, match=message):
        make().check(confounded(), {"linear": Linear()}, ())
