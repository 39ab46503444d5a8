"""Studies of one cohort in one folder count each other's configurations."""

import json
import os
import re
import shutil

import pytest

from eegdx.study.store.folder import StudyFolder
from eegdx.study.store.tried import TRIED, count_configurations
from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import succeed

pytestmark = pytest.mark.slow


def tried(text):
    match = re.search(r"At least (\d+) configurations were tried", text)
    return int(match[1]) if match else None


def page(study):
    return (study / "report.html").read_text(encoding="utf-8")


def count(study):
    folder = StudyFolder(study)
    return count_configurations(folder, folder.manifest())


def sibling(study, name, recordings):
    path = study.parent / name / TRIED
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"recordings": recordings, "configurations": [name]}))
    return path


@pytest.fixture
def recordings(study):
    return json.loads((study / TRIED).read_text())["recordings"]


def test_a_later_sibling_counts_in_both_studies_and_is_not_named(study, trees, own_cohort):
    assert tried(page(study)) is None
    later = study.with_name("secret-name")
    said = succeed("fit", *trees, "--data.path", own_cohort, "--seed", 1, "--out", later).out
    assert tried(said) == tried(page(later)) == 2
    assert "under 0.025" in page(later)

    assert tried(succeed("fit", *trees, "--out", study).out) == tried(page(study)) == 2
    assert "secret-name" not in page(study)
    (later / TRIED).unlink()  # As in a study that an earlier release stored.
    assert count(study) == 2
    shutil.rmtree(later)
    succeed("report", study)
    assert tried(page(study)) is None


def test_another_cohort_of_the_same_ids_and_a_repeat_add_nothing(study, trees, own_cohort, tmp_path):
    other = write_table(tmp_path / "other", subjects=18, channels=EIGHT, conditions=("eyes_closed",), seed=3)
    assert tried(succeed("fit", *trees, "--data.path", other, "--out", tmp_path / "elsewhere").out) is None
    assert tried(succeed("fit", *trees, "--data.path", own_cohort, "--out", tmp_path / "repeat").out) is None
    succeed("audit", *trees, "--seed", 1, "--out", tmp_path / "audited")
    assert count(study) == 1


def test_a_replaced_configuration_still_counts(study, trees):
    changed = [*trees, "--out", study, "--models.xgboost.boosting.max_depth", 2, "--redo", "xgboost"]
    assert tried(succeed("fit", *changed).out) == 2
    assert tried(succeed("fit", *changed).out) == tried(page(study)) == 2


def test_half_of_the_smaller_study_must_be_shared(study, recordings):
    strangers = [f"stranger {number}" for number in range(100)]
    sibling(study, "one in common", [recordings[0], *strangers])
    sibling(study, "empty", [])
    assert count(study) == 1
    sibling(study, "subgroup", recordings[:4])
    sibling(study, "pooled", [*recordings, *strangers])
    assert count(study) == 3


def test_damaged_and_foreign_siblings_are_passed_over(study, recordings):
    contents = [b"", b"\xff\x00", b"[1]", b"{}", b"[" * 100_000, b'{"recordings": 3, "configurations": [[]]}']
    for number, content in enumerate(contents):
        sibling(study, f"damaged {number}", recordings).write_bytes(content)
    pipe = sibling(study, "pipe", recordings)
    pipe.unlink()
    os.mkfifo(pipe)
    broken = shutil.copytree(study, study.with_name("broken"))
    (broken / TRIED).unlink()
    (broken / "study.json").write_text('{"format": 3, "name": 1}')
    study.with_name("notes.txt").write_text("Not a study.")
    study.with_name("loop").symlink_to("loop")
    sibling(study, "sound", recordings)
    succeed("report", study)
    assert tried(page(study)) == 2


def test_a_changed_digit_in_the_studys_own_record_is_no_new_configuration(study, trees):
    path = study / TRIED
    [configuration] = json.loads(path.read_text())["configurations"]
    path.write_text(path.read_text().replace(configuration, "0" * len(configuration)))
    assert count(study) == 1
    assert tried(succeed("fit", *trees, "--out", study).out) is None
    assert json.loads(path.read_text())["configurations"] == [configuration]


def test_a_hundred_siblings_are_counted_without_opening_their_manifests(study, recordings):
    for number in range(100):
        sibling(study, f"try {number}", recordings)
    assert count(study) == 101
