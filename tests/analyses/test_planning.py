"""What EEG adds to age and sex, thresholds from inner folds, the learning curve and the subjects needed."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from benchmarks.validity import clinical, rate
from benchmarks.validity.cohorts import Ridge, study
from eegdx.analyses.added_value import added_value_table
from eegdx.analyses.nested_scores import held_out_scores
from eegdx.analyses.planning import LearningCurve, SampleSize
from eegdx.core.errors import UserError
from eegdx.evaluation.sample_size import subjects_needed
from eegdx.evaluation.splits import SplitSettings
from eegdx.report.sections.added_value import added_value_section, reference_rows
from tests.confounded import table_of
from tests.tables import BINARY, SCORE, THREE, grouped, planted


@dataclass(frozen=True)
class Watched(Ridge):
    seen: list = field(default_factory=list)
    fewest: int = 0

    def fit_seconds(self, subjects, data):
        return np.inf

    def fit(self, train, validation, context):
        if len(train) < self.fewest:
            raise UserError("Too few.")
        self.seen.append({*train.subjects, *validation.subjects})
        return super().fit(train, validation, context)


def added(data):
    own = study(data, 0)
    return own, added_value_table(data, own.folds, own.predictions, 0)


def test_the_reference_equals_scikit_learn_on_the_same_folds():
    data = planted(100, effect=2.0)
    people = data.covariates.assign(age=data.covariates.age + 25 * data.labels, Sex=np.resize(["f", "f", "m"], 100))
    own, table = added(replace(data, covariates=people))
    values, aucs = people.assign(f=people.Sex == "f", Sex=people.Sex == "m").astype(float), []
    for fold in own.folds:
        model = make_pipeline(StandardScaler(), PolynomialFeatures(include_bias=False), LogisticRegression(C=0.3))
        model.fit(values.loc[list(fold.train)], data.labels[list(fold.train)])
        aucs.append(roc_auc_score(data.labels[list(fold.test)], model.decision_function(values.loc[list(fold.test)])))
    reference, model = table.iloc[0], table.iloc[-1]
    assert (reference.model, reference.metric) == ("age and sex alone (no EEG)", "auc")
    assert reference.value == pytest.approx(np.mean(aucs)) and model.gain == pytest.approx(model.value - np.mean(aucs))
    assert "Better than age and sex alone: model." in added_value_section(table, BINARY, {}).blocks[0].text


@pytest.mark.parametrize("target", [BINARY, THREE, SCORE], ids=["two", "three", "score"])
def test_the_reference_finds_an_age_effect_that_is_curved(target):
    data = planted(90, target=target)
    distance = 5 * (data.labels - data.labels.min()) + np.random.default_rng(0).random(90)
    _, table = added(replace(data, covariates=(45 + distance * np.resize([1, 1, -1, -1], 90)).to_frame("age")))
    assert table.model[0] == "age alone (no EEG)" and table.value[0] > 0.8 and table.gain_high.iloc[-1] < 0


def test_a_mostly_empty_column_is_left_out_of_the_reference_and_a_few_gaps_are_filled():
    data = planted(60)
    people = data.covariates.assign(age=(data.covariates.age + 60 * data.labels)[5:], sex=["f", "m", *[None] * 58])
    _, table = added(replace(data, covariates=people))
    assert table.model[0] == "age alone (no EEG)" and table.value[0] > 0.9


def test_a_reference_below_chance_in_a_matched_cohort_is_no_gain():
    data = planted(60)
    _, table = added(
        replace(data, covariates=data.covariates.assign(age=data.covariates.age[::2].to_numpy().repeat(2)))
    )
    assert table.value[0] < 0.45 and table.gain.iloc[-1] == pytest.approx(table.value.iloc[-1] - 0.5)
    assert reference_rows(table, BINARY)[0].caveats == ["no better than a guess"]
    assert "Not shown to beat age alone" in added_value_section(table, BINARY, {}).blocks[0].text


@pytest.mark.slow
@pytest.mark.parametrize("matched", [False, True])
def test_features_that_carry_only_age_seldom_beat_it(matched):
    assert rate(clinical.claimed_gain, 60, matched=matched).passes <= 0.1


def test_by_default_a_quick_models_thresholds_do_not_change_with_their_test_subjects():
    own = study(planted(40, effect=1.0), 0)
    test = list(own.folds[0].test)
    labels, rows = own.data.labels.copy(), dict(own.data.recordings) | dict.fromkeys(test, np.ones(20))
    labels[test] = 1 - labels[test]
    changed = replace(own, data=replace(own.data, labels=labels, recordings=rows), kept={})
    vars(changed)["folds"] = own.folds
    (before, by), (after, _) = (held_out_scores(each, "model", nested=False) for each in (own, changed))
    assert by == "inner folds" and len(before[0]["scores"]) == 32 and before[0] == after[0] and before[1] != after[1]


def test_the_other_folds_serve_where_a_fold_has_no_inner_ones():
    own = study(planted(4), 0, "leave-one-out")
    assert held_out_scores(own, "model", nested=False) == ([], "")


def test_unasked_no_model_is_refitted_at_an_unknown_cost():
    for scheme in ("five folds", "locked"):
        learner = Watched()
        assert held_out_scores(study(planted(), 0, scheme, learner), "model", nested=False) == ([], "")
        assert not learner.seen


def curve(own, **settings):
    section = LearningCurve(**settings).run(own, None)
    return section, next(block.data for block in section.blocks if getattr(block, "name", "") == "learning_curve")


@pytest.mark.parametrize("target", [BINARY, SCORE], ids=["two", "score"])
def test_the_learning_curve_rises_to_the_studys_own_score(target):
    own = study(planted(200, 60, effect=0.7, target=target), 0)
    _, table = curve(own, fractions=(0.5, 0.1))
    assert (
        table.subjects.tolist() == [16, 80, 160] and table.value.is_monotonic_increasing and np.ptp(table.value) > 0.1
    )
    assert table.value.iloc[-1] == own.metrics().value.iloc[0]
    assert ((table.low < table.value) & (table.value < table.high)).all()


def test_its_parts_hold_whole_families_of_the_folds_training_subjects():
    data, learner = grouped(planted(80), group=np.arange(80) // 2), Watched()
    own = replace(study(data, 0, learner=learner), split=SplitSettings(group="group"))
    assert own.predictions and not learner.seen.clear()
    curve(own, fractions=(0.5,), draws=2)
    for fold, part in zip([*own.folds] * 2, learner.seen, strict=True):
        assert part < {*fold.train, *fold.validation} and len(part) == 32
        assert set(data.grouping.table.group[list(part)].value_counts()) == {2}
    assert learner.seen[0] != learner.seen[5]


def test_a_part_that_is_too_small_is_named_and_the_rest_is_shown():
    section, table = curve(study(planted(), 0, learner=Watched(fewest=15)), draws=1)
    assert table.fraction.tolist() == [0.5, 0.75, 1] and "model at 25%" in section.blocks[-1].text


def test_the_subjects_needed_follow_the_studys_scores_and_classes():
    own = study(planted(90, effect=1.0).select([f"s{n:04}" for n in range(90) if n % 2 == 0 or n < 60]), 0)
    table = table_of(SampleSize(width=0.2).run(own, None), "sample_size").set_index(["metric", "assumed"])
    auc = own.metrics().iloc[0]
    assert table.new_test_cohort["AUC", "as found"] == subjects_needed("auc", auc.value, 0.2, (0.6, 0.4), False)
    assert table.cross_validated_study["AUC", "cautious"] == subjects_needed("auc", auc.low, 0.2, (0.6, 0.4))


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["five folds", "locked"])
def test_a_cohort_of_the_planned_size_gives_the_wanted_width(scheme):
    assert rate(clinical.planned_width, 30, scheme=scheme).width == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("settings", [{"fractions": (25,)}, {"fractions": ()}, {"draws": 0}])
def test_impossible_curves_are_refused(settings):
    with pytest.raises(UserError, match="cannot work"):
        LearningCurve(**settings)
