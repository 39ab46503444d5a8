"""Related rows stay together in splits, and count as one in intervals and shuffles."""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from benchmarks.validity import groups as cases
from benchmarks.validity import rate
from eegdx.core.errors import UserError
from eegdx.data.grouping import Grouping, shuffled_rows
from eegdx.evaluation.codes import FLIPPED
from eegdx.evaluation.inference.permutation import Within
from eegdx.evaluation.inference.strata import Strata, strata
from eegdx.evaluation.metrics import group_metrics_table, headline, intervals
from eegdx.evaluation.metrics.curves import roc
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import (
    Folds,
    SplitSettings,
    can_split,
    inner_split,
    make_folds,
    scorable_folds,
    split_dataset,
    unseen_categories,
)
from eegdx.screening.familiarity import Familiarity
from tests.tables import BINARY, SCORE, THREE, grouped, table_dataset


def cohort(labels, target=BINARY, **columns):
    return grouped(table_dataset(np.zeros((len(labels), 1)), np.array(labels), target), **columns)


@st.composite
def cohorts(draw):
    rng, target = np.random.default_rng(draw(st.integers(0, 10_000))), draw(st.sampled_from([BINARY, THREE, SCORE]))
    owners = np.arange(24).repeat(rng.integers(1, 4, 24))
    sources = owners if draw(st.booleans()) else np.arange(len(owners))
    labels = (rng.normal(size=99) if target.is_regression else rng.permutation(99) % target.n_outputs)[sources]
    columns = {"subject": owners, "group": owners // draw(st.integers(1, 3))}
    return cohort(
        labels, target, **{name: columns[name] for name in draw(st.sets(st.sampled_from([*columns]), min_size=1))}
    )


@settings(max_examples=25)
@given(cohorts(), st.sampled_from(["kfold", "loso", "locked"]), st.integers(0, 1000))
def test_no_group_or_person_lies_on_two_sides_of_any_split(data, scheme, seed):
    split = SplitSettings(scheme=scheme, folds=3)
    assume(can_split(data, split, seed))
    folds, classes = split_dataset(data, split, seed), len(data.target.classes)
    assert len(folds) == split.count(len(data), data.grouping)
    parts = [(fold.train, fold.validation, fold.test) for fold in (*folds, *scorable_folds(data, 3, seed))]
    for sides in (*parts, inner_split(data.labels, data.target, 0.2, seed, data.grouping)):
        for _, column in data.grouping.table.items():
            assert max(Counter(value for side in sides for value in set(column[list(side)])).values()) == 1
        assert not classes or data.labels[list(sides[0])].nunique() == classes
    assert scheme == "locked" or sorted(s for fold in folds for s in fold.test) == data.subjects
    assert split_dataset(data.select(data.subjects[::-1]), split, seed) == folds
    with tempfile.TemporaryDirectory() as folder:
        folds.save(path := Path(folder, "splits.csv"), data.grouping)
        assert Folds.load(path, data.subjects) == folds


def test_twins_are_dealt_evenly_and_anew_in_each_repeat():
    data = cohort(np.arange(60) // 2 % 2, group=np.arange(60) // 2)
    folds = split_dataset(data, SplitSettings(group="family", repeats=2), 0)
    assert {tuple(np.bincount(data.labels[list(fold.test)])) for fold in folds} == {(6, 6)}
    assert {len(fold.validation) for fold in folds} <= {8, 10} and len({fold.test for fold in folds}) == 10


def test_leaving_a_family_out_keeps_the_balance_and_leaving_a_site_out_keeps_everyone():
    split = SplitSettings(scheme="by_group", group="g")
    twins = cohort(np.arange(24) // 2 % 2, group=np.arange(24) // 2)
    assert {tuple(np.bincount(twins.labels[[*f.train, *f.validation]])) for f in split_dataset(twins, split, 0)} == {
        (10, 10)
    }
    sites = cohort(np.r_[np.zeros(12, int), np.arange(24) % 2], group=np.arange(36) // 12)
    assert sites.grouping.by_site and not twins.grouping.by_site
    assert [(len(f.train + f.validation), f.test) for f in split_dataset(sites, split, 0)] == [
        (24, tuple(sites.subjects[start : start + 12])) for start in (0, 12, 24)
    ]


def test_a_given_split_is_followed_to_the_letter():
    split, labels = SplitSettings(scheme="given", column="set"), np.arange(12) % 2
    data = cohort(labels, given=np.repeat(["test", "validation", "train"], 4))
    [fold] = split_dataset(data, split, 0)
    assert [*fold.test, *fold.validation, *fold.train] == data.subjects and len(fold.train) == len(fold.test) == 4
    data = cohort(labels, given=np.repeat(["10", "9", "2"], 4))
    assert [fold.test[0] for fold in split_dataset(data, split, 0)] == ["s0008", "s0004", "s0000"]


@pytest.mark.parametrize(
    ("labels", "columns", "split", "message"),
    [
        ([0, 1] * 6, {"group": np.arange(12) // 4}, {"group": "site"}, r"3 value\(s\) of site.*split.folds to 3"),
        (
            [0] * 8 + [0, 1] * 2,
            {"group": np.arange(12) // 4},
            {"scheme": "by_group", "group": "site"},
            "patient is found in 1",
        ),
        (
            [0, 1] * 4 + [0] * 4,
            {"given": ["train"] * 8 + ["test"] * 4},
            {"scheme": "given", "column": "set"},
            "test set.*class patient",
        ),
    ],
)
def test_designs_that_cannot_be_split_are_refused(labels, columns, split, message):
    with pytest.raises(UserError, match=message):
        split_dataset(cohort(labels, **columns), SplitSettings(**split), 0)


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"scheme": "by_group"}, "split.group is not set"),
        ({"scheme": "given"}, "split.column is not set"),
        ({"column": "set"}, "Set split.scheme to given"),
        ({"scheme": "by_group", "group": "site", "repeats": 2}, "same folds"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(split, message):
    with pytest.raises(UserError, match=message):
        SplitSettings(**split)


def test_a_split_that_names_groups_is_never_made_without_them():
    with pytest.raises(ValueError, match="grouping"):
        make_folds(cohort([0, 1] * 6).labels, BINARY, SplitSettings(group="family"), 0)


def test_shuffles_move_a_persons_rows_together_and_stay_in_their_cell():
    people, cells = np.array([0, 0, 1, 1, 2, 2, 2, 3, 4]), np.array([0] * 8 + [1])
    labels = np.array([1, 2, 3, 4, 5, 5, 5, 6, 7])
    found = {tuple(row) for row in labels[shuffled_rows(labels, cells, people[:, None], 400, np.random.default_rng(0))]}
    pairs = [(*a[::i], *b[::j]) for a, b in [((1, 2), (3, 4)), ((3, 4), (1, 2))] for i in (1, -1) for j in (1, -1)]
    assert found == {(*mixed, *pure, 7) for mixed in pairs for pure in [(5, 5, 5, 6), (6, 6, 6, 5)]}


def test_shuffles_keep_people_whole_inside_families():
    units, labels = np.c_[np.arange(8) // 4, np.arange(8) // 2], np.array([1, 1, 2, 2, 3, 3, 4, 4])
    found = labels[shuffled_rows(labels, np.zeros(8, int), units, 200, np.random.default_rng(0))]
    assert (found[:, ::2] == found[:, 1::2]).all() and len(np.unique(found, axis=0)) == 8


def predicted(data, scores, folds):
    parts = [
        Predictions.from_outputs(
            np.array(data.subjects)[folds == f], "probability", np.c_[1 - scores, scores][folds == f]
        )
        for f in np.unique(folds)
    ]
    return Predictions.pooled(parts).grouped(data.grouping)


def test_copies_of_each_subject_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    labels, scores, folds = np.arange(40) % 2, rng.random(40), np.arange(40) // 10
    alone, copies = cohort(labels), cohort(labels.repeat(3), subject=np.arange(40).repeat(3))
    expected = intervals(predicted(alone, scores, folds), alone.labels, BINARY, 0)
    found = intervals(predicted(copies, scores.repeat(3), folds.repeat(3)), copies.labels, BINARY, 0)
    pd.testing.assert_frame_equal(found.drop("calibration_error"), expected.drop("calibration_error"))


def test_a_site_of_one_class_has_no_auc_and_does_not_make_the_others_pool():
    site, labels = np.arange(60) // 20, np.r_[np.zeros(20, int), np.arange(40) % 2]
    data, scores = cohort(labels, group=site), (np.random.default_rng(0).random(60) + site) / 3
    found = predicted(data, scores, site)
    each = [roc_auc_score(labels[site == n], scores[site == n]) for n in (1, 2)]
    curve = roc(found, data.labels, BINARY)
    assert headline(found, data.labels, BINARY) == pytest.approx(np.mean(each))
    assert np.trapezoid(curve.tpr, curve.fpr) == pytest.approx(np.mean(each))
    assert Within(found, data.labels, Strata.of_everyone(data.subjects)).score("auc") == pytest.approx(np.mean(each))
    table = group_metrics_table(found, data.labels, BINARY, data.grouping, 0).set_index(["metric", "group"])
    np.testing.assert_allclose(table.value["auc"], [np.nan, *each])
    assert table.value["specificity", "0"] == 1 and table.note["auc", "0"] == "no subject of the class patient"


def test_strata_count_a_persons_rows_once_and_never_span_sites():
    person = np.arange(240) // 6
    data = cohort(person % 2, subject=person, group=person // 20)
    ages = pd.DataFrame({"age": (person * 7 % 40).astype(float)}, data.subjects)
    rows = data.grouping.table.groupby(strata(ages, data.labels, BINARY, grouping=data.grouping).codes)
    assert set(rows.subject.nunique()) == {5} and set(rows.group.nunique()) == {1}


def test_pairs_in_different_strata_are_tested_by_flipping_signs():
    rng = np.random.default_rng(0)
    data = cohort(np.arange(80) % 2, subject=np.arange(80) // 2)
    alike = strata(
        pd.DataFrame({"hum": rng.normal(size=80)}, data.subjects), data.labels, BINARY, grouping=data.grouping
    )
    found = predicted(data, (rng.random(80) + data.labels.to_numpy()) / 2, np.zeros(80, int))
    result = Within(found, data.labels, alike).fixed_score_test("auc", 199, 0)
    assert (result.test, result.p_value) == (FLIPPED, 1 / 200) and abs(result.null.mean() - 0.5) < 0.03


def test_subjects_of_a_category_that_training_lacks_are_counted():
    data = cohort(np.arange(36) % 2, group=np.arange(36) // 12)
    folds = split_dataset(data, SplitSettings(scheme="by_group", group="site"), 0)
    sexes = pd.Series(["F", "M", None] * 12, data.subjects)
    assert [unseen_categories(column, folds) for column in (data.grouping.table.group, sexes)] == [36, 0]


def test_one_training_site_gives_no_inner_folds():
    data = cohort(np.arange(24) % 2, group=np.zeros(24, int))
    assert not scorable_folds(data, 3, 0) and len(scorable_folds(replace(data, grouping=Grouping()), 3, 0)) == 3


def test_twins_beat_chance_until_they_are_kept_together():
    apart, together = (rate(cases.against_chance, 12, together=each) for each in (False, True))
    assert apart.score > 0.6 and abs(together.score - 0.5) < 0.07 and together.passes <= 0.25


def test_sites_that_differ_in_prevalence_look_good_until_each_is_left_out():
    mixed, apart = rate(cases.across_sites, 12, together=False, scheme="kfold"), rate(cases.across_sites, 12)
    assert mixed.score > 0.65 and abs(apart.score - 0.5) < 0.06 and apart.passes <= 0.25


@pytest.mark.slow
@pytest.mark.parametrize("case", [cases.against_chance, cases.beyond_confound])
@pytest.mark.parametrize("kind", ["families", "before and after", "visits"])
def test_related_rows_give_few_false_passes_and_keep_their_power(case, kind):
    assert rate(case, 60, kind=kind).passes <= 0.12 and rate(case, 15, kind=kind, effect=2.5).passes >= 0.6


@pytest.mark.slow
def test_the_audit_does_not_take_twins_for_twice_the_evidence():
    assert rate(cases.audited, 100).passes <= 0.11 < rate(cases.audited, 100, together=False).passes


def test_a_reference_of_repeated_recordings_does_not_withhold_more_strangers():
    rng, sizes = np.random.default_rng(0), {"level": 1, "spectrum": 40, "map": 16, "correlations": 20}
    people, strangers = ({name: rng.normal(size=(n, size)) for name, size in sizes.items()} for n in (20, 400))
    repeated = {name: rows.repeat(4, axis=0) + rng.normal(0, 0.1, (80, rows.shape[1])) for name, rows in people.items()}
    by_row, by_person = (
        (Familiarity.fit(repeated, units).excess(strangers) > 0).any(axis=1).mean()
        for units in (None, np.arange(80) // 4)
    )
    assert by_person < 0.2 < by_row
