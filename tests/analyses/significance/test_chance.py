from dataclasses import replace

import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from benchmarks.validity import rate
from benchmarks.validity.verdicts import against_chance
from eegdx.analyses.significance import PermutationTest
from eegdx.assessment.assessment import chance_row, chance_table
from eegdx.core.config.components import Component
from eegdx.core.errors import UserError
from eegdx.evaluation.splits import SplitSettings
from eegdx.learning import Balanced, Ensemble, Tuned
from eegdx.report.sections.chance import describe_tests
from eegdx.tabular import TabularLearner
from tests.confounded import BINARY, FEATURES, SCORE, THREE, Linear, MemoryStudy, Network, Quick, confounded, table_of

REFIT = PermutationTest(permutations=19, refit="always")
LOGISTIC = TabularLearner(
    estimator=Component("sklearn.linear_model.LogisticRegression"), eeg=False, with_covariates=FEATURES
)
QUICK = SplitSettings(folds=3, validation_fraction=0)


@pytest.mark.parametrize("target", [THREE, SCORE])
def test_a_true_effect_beats_every_refitted_permutation(target):
    result = REFIT.test(MemoryStudy(confounded(effect=3, target=target), split=QUICK), "linear")
    assert (result.p_value, result.test, result.permutations) == (0.05, "refitted", 19)
    assert len(set(result.null)) > 10
    assert result.null.mean() < (0.05 if target.is_regression else 0.56)


@pytest.mark.slow
def test_refitting_passes_one_noise_cohort_in_twenty():
    p_values = [REFIT.test(MemoryStudy(confounded(seed, 40), split=QUICK), "linear").p_value for seed in range(400)]
    assert np.mean(np.array(p_values) <= 0.05) < 0.08


def test_fixed_scores_pass_one_noise_cohort_in_twenty_and_only_when_widened(monkeypatch):
    assert rate(against_chance, 400)["passes"] < 0.075
    monkeypatch.setattr("eegdx.evaluation.inference.permutation._WIDENING", 1)
    assert rate(against_chance, 400)["passes"] > 0.075


@pytest.mark.parametrize("scheme", ["kfold", "loso"])
def test_fixed_scores_vary_as_much_as_refitted_ones(scheme):
    study = MemoryStudy(confounded(n=30), split=SplitSettings(scheme=scheme, validation_fraction=0))
    refitted = replace(REFIT, permutations=150).test(study, "linear").null
    fixed = replace(REFIT, refit="never").test(study, "linear").null
    assert 0.85 < fixed.std() / refitted.std() < 1.35


def test_leave_one_out_is_refitted_on_training_sets_that_keep_their_balance():
    result = REFIT.test(
        MemoryStudy(confounded(n=20), split=SplitSettings(scheme="loso", validation_fraction=0)), "linear"
    )
    assert 0.38 < result.null.mean() < 0.62


def test_only_the_config_and_the_split_choose_the_test():
    study = MemoryStudy(confounded(effect=2), {"logistic": LOGISTIC, "network": Network()}, split=QUICK)
    for model in study.learners:
        for budget in (0.001, 1e9):
            assert PermutationTest(permutations=19, budget=budget).test(study, model).test == "fixed scores, widened"
        assert REFIT.test(study, model).test == "refitted"
    locked = REFIT.test(replace(study, split=SplitSettings(scheme="locked")), "logistic")
    assert (locked.test, locked.permutations) == ("fixed scores", 1999)


def test_an_interrupted_test_resumes_to_the_same_null():
    study = MemoryStudy(confounded(), split=QUICK)
    whole = REFIT.test(study, "linear").null
    for key in list(study.kept)[1:]:
        del study.kept[key]
    assert (REFIT.test(study, "linear").null == whole).all()
    assert (replace(REFIT, metric="accuracy").test(study, "linear").null != whole).any()


def test_refitting_runs_every_permutation_of_every_round():
    result = replace(REFIT, permutations=230).test(MemoryStudy(confounded(), {"m": Quick(0.1)}, split=QUICK), "m")
    assert result.permutations == 230 and (result.null[:30] != result.null[200:]).any()
    assert "there were 230 permutations" in describe_tests(chance_table([chance_row("m", result)]))


@pytest.mark.parametrize("target", [BINARY, SCORE])
def test_an_ensemble_reuses_the_refits_of_its_members(target):
    base = replace(LOGISTIC, estimator=Component("sklearn.linear_model.Ridge")) if target is SCORE else LOGISTIC
    members = {name: replace(base, with_covariates=(name,)) for name in ("x0", "x2")}
    mean = Ensemble(members=tuple(members), learners=members)
    study = MemoryStudy(confounded(n=30, target=target), {**members, "mean": mean}, split=QUICK)
    reused = REFIT.test(study, "mean").null
    assert {model for _, model in study.kept} == set(members)
    del study.learners["x0"]  # Now it has to fit its members itself.
    assert reused == pytest.approx(REFIT.test(study, "mean").null)


def test_cost_grows_with_the_work():
    def cost(learner, subjects=50):
        return learner.fit_seconds(subjects, confounded())

    trees = replace(LOGISTIC, estimator=None)
    assert cost(LOGISTIC) < cost(trees) < cost(trees, 5000)
    assert cost(Tuned(learner=LOGISTIC, grid={"estimator.C": [0.1, 1, 10]})) == pytest.approx(16 * cost(LOGISTIC))
    unequal = confounded().relabelled((confounded().covariates.age > 50).astype(int))
    assert 3 < trees.fit_seconds(50, unequal) / cost(trees) <= 4
    assert cost(Balanced(learner=trees, confounds=("age",))) == cost(trees)
    assert cost(Ensemble(members=("a", "b"), learners={"a": trees, "b": Network()})) == np.inf


def test_the_section_corrects_for_the_number_of_models(tmp_path):
    study = MemoryStudy(confounded(effect=3), {"good": Linear(), "blind": replace(LOGISTIC, with_covariates=("x5",))})
    section = PermutationTest(refit="never").run(study, tmp_path)
    table = table_of(section, "permutation_test")
    assert table.q_value.to_numpy() == pytest.approx(multipletests(table.p_value, method="fdr_bh")[1])
    assert section.blocks[0].text.startswith("Better than chance: good (p < 0.001). Not shown to beat chance: bl")
    assert "predictions were held fixed" in section.methods


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"permutations": 5}, "19 or more"), ({"metric": "r2"}, "classification"), ({"models": ("x",)}, "are: linear")],
)
def test_refusals(settings, message):
    with pytest.raises(UserError, match=message):
        PermutationTest(**settings).check(confounded(), {"linear": Linear()}, ())
