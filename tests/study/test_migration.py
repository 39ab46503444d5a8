import re
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from eegdx.core.config.components import Component
from eegdx.core.config.records import chosen, record, record_within
from eegdx.core.config.settings import EXECUTION
from eegdx.core.errors import UserError
from eegdx.core.io.files import read_json, write_json
from eegdx.core.io.ledger import LEDGER
from eegdx.study.config import load_config
from eegdx.study.store import migrations
from eegdx.study.store.changes import differences
from eegdx.study.store.folder import StudyFolder
from eegdx.study.store.migrations.work import migrate_work
from tests.running import ROOT


@dataclass(frozen=True)
class Before:
    depth: int = 3


@dataclass(frozen=True)
class After(Before):
    width: int = 8
    workers: int = field(default=1, metadata=EXECUTION)


def cbramod(**arguments):
    encoder = {"class_path": "eegdx.training.PretrainedCBraMod", "init_args": arguments}
    return {"class_path": "eegdx.training.FusionLearner", "init_args": {"encoder": encoder}}


def test_a_new_setting_changes_a_stored_record_only_once_it_is_used():
    stored = record({"parts": [Before()]})
    assert stored == {"parts": [{"depth": 3}]}
    assert record({"parts": [After(workers=4)]}, stored) == stored
    assert record({"parts": [After(width=9)]}, stored) == {"parts": [{"depth": 3, "width": 9}]}
    assert record(After()) == record(After(), {"depth": 3, "width": 9}) == {"depth": 3, "width": 8}


def test_settings_that_several_analyses_share_keep_their_stored_record():
    stored = {"first": {"other": {"depth": 5}, "shared": {"depth": 4}}, "added": {"shared": record(After(depth=4))}}
    assert record_within(After(depth=4), stored) == {"depth": 4}
    assert record_within(After(depth=4, width=9), stored) == {"depth": 4, "width": 9}


def test_a_new_argument_of_one_of_our_networks_changes_no_stored_record():
    stored = record(Component("eegdx.models.EEGNet", {"F1": 4}))
    default = stored["init_args"].pop("drop_prob")
    assert record(Component("eegdx.models.EEGNet", {"F1": 4}), stored) == stored
    assert record(Component("eegdx.models.EEGNet", {"F1": 4, "drop_prob": default}), stored) == stored
    assert record(Component("eegdx.models.EEGNet", {"F1": 4, "drop_prob": 0.9}), stored) != stored


def test_what_identifies_a_checkpoint_stays_the_same_when_a_setting_is_added():
    assert chosen([Before(depth=4)]) == chosen([After(depth=4)]) == [{"depth": 4}]
    assert chosen(After(width=9)) == {"width": 9}


@pytest.mark.parametrize(
    "place", [lambda part: part, lambda part: {"learner": {"class_path": "a.B", "init_args": part}}]
)
def test_asking_for_full_precision_is_no_change(place):
    trainers = ({}, {"precision": "32-true"}, {"precision": "16-mixed"})
    unset, full, half = (place({"trainer": trainer}) for trainer in trainers)
    assert differences(unset, full) == differences(full, unset) == []
    assert differences(unset, half) == ["trainer.precision was not set and is 16-mixed"]
    assert differences(full, half) == ["trainer.precision was 32-true and is 16-mixed"]


def test_a_stored_cbramod_keeps_the_projection_that_it_was_trained_with():
    def opened(learner):
        return load_config([migrations.current_config({"models": {"m": learner}})]).models["m"]

    released = opened(cbramod(weights=None, device=None))
    assert released.encoder.proj_out
    assert not opened(cbramod(weights=None, device=None, proj_out=False)).encoder.proj_out
    assert not opened(cbramod()).encoder.proj_out

    manifest = {"format": 2, "models": {"m": cbramod()}, "analyses": {}, "primary": None}
    stored = migrations.current_manifest(manifest, Path())["models"]["m"]
    assert differences(stored, record(released, stored)) == []
    without = replace(released, encoder=replace(released.encoder, proj_out=False))
    assert differences(stored, record(without, stored)) == ["encoder.proj_out was True and is False"]


@pytest.mark.parametrize(("number", "projects"), [(2, True), (3, False)])
def test_so_does_an_exported_one(number, projects):
    stored = {"format": number, "facts": {}, "config": {"models": {"m": cbramod()}}}
    export = migrations.current_export(stored, Path())
    assert load_config([export["config"]]).models["m"].encoder.proj_out == projects


@pytest.mark.parametrize(("covariates", "kept"), [([], {"age"}), (["recording_date"], {"age", "recording_date"})])
def test_the_dates_of_format_1_are_compared_only_if_a_model_reads_them(covariates, kept):
    models, columns = {"m": {"with_covariates": covariates}}, {"age": "a", "recording_date": "b"}
    manifest = {"format": 1, "models": models, "analyses": {}, "columns": columns, "primary": None}
    assert set(migrations.current_manifest(manifest, Path())["columns"]) == kept


@pytest.mark.parametrize(
    "migrate", [migrations.current_manifest, migrations.current_export, migrations.current_evaluation]
)
def test_a_later_or_a_damaged_format_is_refused(migrate):
    with pytest.raises(UserError, match="Upgrade eegdx"):
        migrate({"format": migrations.FORMAT + 1}, Path("stored"))
    with pytest.raises(UserError, match="stored is damaged"):
        migrate({"format": "two"}, Path("stored"))


def test_importances_of_format_1_get_their_method_and_its_failures_are_forgotten(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.zip", tmp_path)
    study = tmp_path / "study"
    (study / LEDGER).mkdir()
    by_channel = {"importance": {"O1": 1.0}, "subjects": 6, "completeness_error": 0.0, "failure": ""}
    by_feature = {"importance": {"alpha": 1.0}, "trend": {"alpha": -1.0}, "subjects": 6}
    network, failed = (study / f"folds/eegnet/{fold}/integrated_gradients-0123456789.json" for fold in (0, 1))
    trees, other = (study / f"analyses/attribution/computed/{name}.json" for name in ("trees", "other"))
    write_json(network, by_channel)
    write_json(failed, by_channel | {"importance": {}, "failure": "memory ran out"})
    write_json(trees, by_feature)
    write_json(other, [0.5])
    migrate_work(StudyFolder(study))
    assert read_json(network) == by_channel | {"method": "Integrated Gradients"}
    assert read_json(trees) == by_feature | {"method": "TreeSHAP"}
    assert read_json(other) == [0.5] and not failed.exists()


def test_no_source_but_the_migrations_mentions_an_older_format():
    mention = re.compile(
        r"\bformats? \d|\bformat(\"\])? *[=!<>]=? *\d|\b0\.1\.0\b|added_later"
        r"|(earlier|older|previous) (version|release|format|stud(y|ies))",
        re.IGNORECASE,
    )
    # The report warns of any results that `fit` has yet to bring up to date, and need not know the reason.
    warning = "they are from an earlier version or an unfinished run"
    sources = [path for path in (ROOT / "eegdx").rglob("*.py") if "migrations" not in path.relative_to(ROOT).parts]
    assert len(sources) > 100
    lines = [(path.name, line) for path in sources for line in path.read_text(encoding="utf-8").splitlines()]
    assert [(name, line) for name, line in lines if mention.search(line) and warning not in line] == []
