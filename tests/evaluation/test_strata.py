import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from eegdx.evaluation.inference.strata import blocks, overlap, strata
from tests.confounded import BINARY, confounded


def codes(confounds, labels=None):
    labels = pd.Series(0, confounds.index) if labels is None else labels
    return strata(confounds, labels, BINARY).codes


def test_blocks_are_five_neighbours():
    values = np.random.default_rng(0).permutation(20).astype(float)
    assert (blocks(values, 5) == values // 5).all()


def test_blocks_stop_at_the_gap_between_two_batches():
    days = np.r_[np.arange(8.0), 400 + np.arange(7.0)]
    assert blocks(days, 5).tolist() == [0] * 5 + [1] * 3 + [2] * 5 + [3] * 2


@given(st.lists(st.integers(0, 40), min_size=1, max_size=60), st.integers(2, 7))
def test_blocks_rise_with_the_value_and_keep_ties_together(values, size):
    found = pd.Series(blocks(np.array(values, dtype=float), size))
    assert (found.groupby(np.array(values)).nunique() == 1).all()
    assert found.groupby(np.array(values)).first().is_monotonic_increasing
    assert found[pd.Series(values).groupby(found).transform("nunique") > 1].value_counts().le(2 * size - 2).all()


def test_numeric_codes_are_categories_and_missing_values_get_no_stratum():
    channels = pd.DataFrame({"n_channels": [20.0] * 12 + [21.0] * 2 + [22.0] * 3 + [np.nan]})
    assert codes(channels).tolist() == [0] * 12 + [1] * 2 + [2] * 3
    assert codes(channels.assign(n_channels=np.nan)).empty


def test_joint_strata_are_neighbours_within_a_category_whatever_the_row_order():
    table = confounded().covariates[["age", "site"]]
    groups = codes(table)
    assert (table.site.groupby(groups).nunique() == 1).all()
    assert groups.value_counts().max() == 5
    assert groups.equals(codes(table[::-1]))


def test_overlap_is_the_share_of_variance_within_strata():
    found = overlap(pd.Series([0, 0, 0, 1, 1, 1]), BINARY, pd.Series([0, 0, 1, 1, 2, 2]))
    assert (found.subjects, found.mixed) == (6, 2)
    assert np.isclose(found.share, 0.5 / 1.5)


def test_only_a_near_complete_confound_leaves_a_slight_overlap():
    def slight(data):
        return overlap(data.labels, BINARY, codes(data.covariates[["age"]])).is_slight

    assert not slight(confounded(n=16))
    assert not slight(confounded(n=60, age=1.2))
    assert slight(confounded(n=60, age=4))
    assert not slight(confounded(n=1000, age=3))


def test_a_day_that_holds_one_class_is_a_stratum_of_its_own_and_single_days_form_blocks():
    days = pd.DataFrame({"day": np.r_[np.arange(10.0).repeat(3), np.arange(10) + 0.5]})
    labels = pd.Series(np.r_[np.arange(10).repeat(3), np.arange(10)] % 2)
    assert sorted(codes(days, labels).value_counts()) == [3] * 10 + [5] * 2
    assert codes(days, pd.Series(np.arange(40) % 2)).nunique() <= 8


def test_two_numbers_are_cut_equally_often_into_strata_of_five():
    table = pd.DataFrame(np.c_[np.arange(125), np.arange(125) * 48 % 125] / 125, columns=["a", "b"])
    groups = codes(table)
    assert set(groups.value_counts()) == {5}
    assert (table.groupby(groups).agg(np.ptp).mean() < 0.2).all()
