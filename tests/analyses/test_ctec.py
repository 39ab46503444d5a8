from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import eegdx
from benchmarks.validity import rate
from benchmarks.validity.agreement import trees_and_network
from eegdx.analyses import concordance
from eegdx.analyses.attribution import Attribution
from eegdx.analyses.attribution.trees_and_networks import agreement_with_trees, trees_and_networks_blocks
from eegdx.analyses.brain_age import with_age_as_target
from eegdx.analyses.concordance import Concordance, Importances, Task, TreeRefits
from eegdx.core.errors import UserError
from eegdx.evaluation.splits import SplitSettings, make_folds
from eegdx.features import FeatureSet
from eegdx.learning import FitContext
from eegdx.tabular import Boosting, TabularLearner
from eegdx.training import NeuralLearner
from tests.datasets import EIGHT, make_dataset
from tests.layouts import write_bids

TREES = TabularLearner(features=FeatureSet(preset="band_power"), boosting=Boosting(n_estimators=20))


def results(data, seed):
    target, age = (
        Task(TREES, own, make_folds(own.labels, own.target, SplitSettings(folds=3), seed))
        for own in (data, with_age_as_target(data, "age"))
    )
    index = TREES.features.index(data.signal)
    fits = TreeRefits(target, age, list(index.name), list(index.channel), FitContext(seed=seed))
    observed = fits.importances()
    nulls = np.array(fits.nulls(observed, {}, [5], range(19)))
    return concordance.tested(concordance.measures(*observed, {}, [5]), nulls, []).set_index(["measure", "variant"])


@pytest.mark.slow
def test_noise_targets_are_not_significant_although_their_rankings_look_stable(tmp_path):
    """In half of the sets age is real, as it is in any cohort, and only the diagnosis is noise."""
    found = []
    for seed in range(8):
        data = make_dataset(tmp_path, n_subjects=30, seed=seed, n_epochs=2)
        rng, ages = np.random.default_rng(seed), data.covariates.age + 30 * data.labels * (seed % 2)
        noise = pd.Series(rng.permutation(data.labels), data.labels.index)
        found.append(results(replace(data, labels=noise, covariates=data.covariates.assign(age=ages)), seed))
    for measure in ("WTS target", "CTC", "CTEC, without CMA"):
        rows = pd.DataFrame([table.loc[measure, "spearman"] for table in found])
        assert (rows.p_value <= 0.05).sum() <= 3
        assert rows.p_value.mean() > 0.2
    # Shuffling feature names would put this chance level at 0.
    assert np.mean([table.null_mean["WTS target", "spearman"] for table in found]) > 0.04


def test_a_measure_of_both_tasks_must_beat_every_null():
    observed = {("WTS target", "spearman"): 0.5, ("WTS age", "spearman"): 0.5, ("CTC", "spearman"): 0.5}
    nulls = np.zeros((19, 3, 3))
    nulls[:9, 1] = 0.6
    assert concordance.tested(observed, nulls, []).p_value.tolist() == [0.05, 0.5, 0.5]
    assert concordance.tested(observed, np.array([]), []).p_value.isna().all()


def maps(trees, network):
    return {
        "trees": dict(zip("abcd", trees, strict=True)),
        "networks": {"net": dict(zip("abcd", network, strict=False))},
    }


def test_trees_and_networks_are_compared_within_each_permutation_and_a_failed_network_is_no_draw():
    observed = maps([1, 2, 3, 4], [1, 2, 4, 3])
    # The first pair agrees fully, although neither map is like the observed ones.
    permuted = [maps([4, 3, 2, 1], [8, 6, 4, 2]), maps([1, 2, 3, 4], [4, 3, 2, 1]), maps([1, 2, 3, 4], [])]
    row = agreement_with_trees(observed, permuted).set_index("correlation").loc["spearman"]
    assert row[["value", "null_mean", "p_value", "permutations"]].tolist() == pytest.approx([0.8, 0, 2 / 3, 2])
    text, table, _ = trees_and_networks_blocks("xgboost", observed, [])
    assert table.data.p_value.isna().all() and "0.80 with that of net. Models agree even" in text.text
    [text] = trees_and_networks_blocks("xgboost", maps([0, 0, 0, 0], [1, 2, 3, 4]), [])
    assert "xgboost uses no feature of a single channel" in text.text


def test_a_channel_gets_the_sum_of_its_own_features_and_none_of_a_pair_or_a_region(tmp_path):
    task = Task(TREES, make_dataset(tmp_path, n_subjects=2, n_epochs=1), [])
    refits = TreeRefits(task, task, list("vwxyz"), ["O1", "O1", "F8-F7", "", "F7"], FitContext(seed=0))
    found = refits.by_channel(Importances(np.array([[1.0, 2, 4, 8, 16], [3, 2, 4, 8, 16]])))
    assert found == dict.fromkeys(EIGHT, 0) | {"O1": 4, "F7": 16}


@pytest.mark.slow
def test_trees_and_a_network_agree_on_noise_and_only_an_effect_makes_that_significant():
    noise, effect = rate(trees_and_network, 12), rate(trees_and_network, 6, effect=1.5)
    assert noise["correlation"] > 0.15 and noise["passes"] <= 2 / 12
    assert effect["correlation"] > noise["correlation"] and effect["passes"] > noise["passes"]


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """The diagnosis is nearly the age, so both tasks need the same features."""
    root = tmp_path_factory.mktemp("ctec")
    cohort = write_bids(
        root / "cohort",
        subjects=30,
        effect=0.0,
        age_confound=5.0,
        age_sd=6.0,
        channels=EIGHT,
        conditions=("eyes_closed",),
    )
    layer = {"data.path": str(cohort), "cache": str(root / "cache"), "workers": 1, "split.folds": 3}
    return layer | {"analyses.confounds": None, "models.xgboost": TREES}


def ctec(study):
    return study.table("analyses/ctec/ctec").set_index(["measure", "correlation"])


@pytest.mark.usefixtures("no_report")
def test_tasks_that_share_their_features_are_concordant_and_a_stopped_null_resumes(options, tmp_path, monkeypatch):
    analyses = {"attribution": Attribution(screening=()), "ctec": Concordance(permutations=19, top=(5, 10, 50))}
    importances, calls = TreeRefits.importances, []

    def stopped_once(self, permutation=None):
        calls.append(permutation)
        if permutation == 11 and calls.count(11) == 1:
            raise KeyboardInterrupt
        return importances(self, permutation)

    monkeypatch.setattr(TreeRefits, "importances", stopped_once)
    with pytest.raises(KeyboardInterrupt):
        eegdx.fit(options, {"out": str(tmp_path), "analyses": analyses})
    study = eegdx.fit(options, {"out": str(tmp_path), "analyses": analyses})
    assert calls == [None, *range(12), *range(10, 19)]

    table, features = ctec(study), study.table("analyses/ctec/features").set_index("feature")
    stored = study.table("analyses/attribution/shap_features_xgboost").set_index("feature").importance
    np.testing.assert_allclose(features.target, stored[features.index], atol=1e-9)
    assert table.value["CTC", "spearman"] == pytest.approx(stats.spearmanr(features.target, features.age).statistic)
    assert table.value["CTC", "kendall"] == pytest.approx(stats.kendalltau(features.target, features.age).statistic)
    assert table.p_value["CTEC, without CMA", "spearman"] == 0.05
    assert study.table("analyses/ctec/top_k").k.tolist() == [5, 5, 10, 10]


def test_over_the_budget_there_is_no_p_value_and_the_report_says_so(options, tmp_path):
    study = eegdx.fit(options, {"out": str(tmp_path), "analyses.ctec": Concordance(budget=0.001, top=())})
    assert ctec(study).value.notna().all()
    assert ctec(study).p_value.isna().all()
    assert "refitting is over the budget" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_two_networks_add_cma_with_a_null_of_its_own(options, tmp_path):
    networks = {"first": NeuralLearner(), "second": NeuralLearner(learning_rate=0.02)}
    analysis = Concordance(refit="never", network_permutations=2, top=())
    layer = {"models": networks, "trainer.max_epochs": 1, "split.folds": 2, "analyses.ctec": analysis}
    study = eegdx.fit(options, layer, {"out": str(tmp_path)})
    drawn = study.table("analyses/ctec/trees_and_networks_ranks").pivot(index="channel", columns="model").importance
    with_trees = study.table("analyses/ctec/trees_and_networks").query("correlation == 'spearman'")
    assert with_trees.value.tolist() == pytest.approx(drawn.corr("spearman").xgboost[["first", "second"]].tolist())
    assert with_trees.permutations.tolist() == [2, 2]
    table = ctec(study).xs("spearman", level=1)
    assert table.value["CTEC, equal"] == pytest.approx(table.value[["WTS target", "WTS age", "CTC", "CMA"]].mean())
    assert table.p_value.dropna().index.tolist() == ["CMA"]
    # With one seed, the two start from the same weights, which is agreement that says nothing about the target.
    assert table.null_mean["CMA"] > 0


def test_models_that_cannot_serve_are_refused(tmp_path):
    data = make_dataset(tmp_path, n_epochs=1)
    learners = {"xgboost": TREES, "told": replace(TREES, with_covariates=("age",)), "eegnet": NeuralLearner()}
    for settings, message in (
        ({"trees": "told"}, "only EEG features"),
        ({"trees": "eegnet"}, "only EEG features"),
        ({"trees": "forest"}, "models are: xgboost"),
        ({"networks": ("eegnet", "xgboost")}, "xgboost, which is no network"),
        ({"networks": ("eegnet",)}, "two different models"),
    ):
        with pytest.raises(UserError, match=message):
            Concordance(**settings).check(data, learners, ())
