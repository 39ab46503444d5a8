import pytest

from eegdx.core.config.settings import describe
from eegdx.study.config import load_config
from eegdx.study.store.changes import cohort_record, differences
from eegdx.study.store.migration import current_config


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


def test_a_stored_cbramod_keeps_the_projection_that_it_was_trained_with():
    def models(**arguments):
        encoder = {"class_path": "eegdx.training.PretrainedCBraMod", "init_args": arguments}
        return {"models": {"m": {"class_path": "eegdx.training.FusionLearner", "init_args": {"encoder": encoder}}}}

    def opened(stored):
        return load_config([current_config(stored)]).models["m"]

    released, new = opened(models(weights=None, device=None)), opened(models(weights=None, device=None, proj_out=False))
    assert released.encoder.proj_out and not new.encoder.proj_out and not opened(models()).encoder.proj_out
    recorded = describe(new, results_only=True)
    assert recorded["init_args"]["encoder"]["init_args"] == {}
    assert differences(recorded, describe(released, results_only=True)) == []
