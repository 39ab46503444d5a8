import pytest

from eegdx.study.changes import differences
from eegdx.study.migration import earlier_form


def test_a_record_holds_a_later_setting_only_once_it_is_used():
    unused = {"split": {"group": None, "folds": None}, "data": {"label_per": "subject", "datasets": {}}}
    assert earlier_form(unused) == {"split": {"folds": None}, "data": {}}
    used = {"split": {"group": "family"}, "data": {"label_per": "session"}, "cleaning": {"reference": "native"}}
    assert earlier_form(used) == used
    assert earlier_form({"cleaning": {"reference": "auto"}}) == {"cleaning": {"reference": "average"}}


@pytest.mark.parametrize(
    "place", [lambda part: part, lambda part: {"learner": {"class_path": "a.B", "init_args": part}}]
)
def test_only_the_value_that_gives_the_earlier_behaviour_is_no_change(place):
    unset, full, half = (place({"trainer": own}) for own in ({}, {"precision": "32-true"}, {"precision": "16-mixed"}))
    assert differences(unset, full) == differences(full, unset) == []
    assert differences(unset, half) == ["trainer.precision was not set and is 16-mixed"]
    assert differences(full, half) == ["trainer.precision was 32-true and is 16-mixed"]
