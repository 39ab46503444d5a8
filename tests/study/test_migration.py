import pytest

from eegdx.study.changes import cohort_record, differences
from eegdx.study.config import load_config


def test_a_record_holds_a_later_setting_only_once_it_is_used():
    unused = cohort_record(load_config([{}]))
    assert not {"group", "column"} & set(unused["split"]) and not {"label_per", "datasets"} & set(unused["data"])
    assert unused["cleaning"]["reference"] == "average"
    used = cohort_record(
        load_config([{"split.group": "family", "data.label_per": "session", "cleaning.reference": "native"}])
    )
    assert differences(unused, used) == [
        "data.label_per was not set and is session",
        "cleaning.reference was average and is native",
        "split.group was not set and is family",
    ]


@pytest.mark.parametrize(
    "place", [lambda part: part, lambda part: {"learner": {"class_path": "a.B", "init_args": part}}]
)
def test_only_the_value_that_gives_the_earlier_behaviour_is_no_change(place):
    unset, full, half = (place({"trainer": own}) for own in ({}, {"precision": "32-true"}, {"precision": "16-mixed"}))
    assert differences(unset, full) == differences(full, unset) == []
    assert differences(unset, half) == ["trainer.precision was not set and is 16-mixed"]
    assert differences(full, half) == ["trainer.precision was 32-true and is 16-mixed"]
