"""Tables with several rows for a person, of which only some have a recording."""

import json

import numpy as np
import pytest

from eegdx.core.errors import UserError
from eegdx.data.layouts import read_unlabelled
from eegdx.data.layouts.listing import NO_FILE
from eegdx.data.settings import DataSettings

REDCAP = """record_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,age,diagnosis,drug,bdi,file
1,enrolment_arm_1,,,30,,,,
1,baseline_arm_1,,,,control,,2,1.edf
1,baseline_arm_1,medication,1,,,none,,
1,week_6_arm_1,,,,,,3,
2,enrolment_arm_1,,,70,,,,
2,baseline_arm_1,,,,MDD,,25,2.edf
2,baseline_arm_1,medication,1,,,sertraline,,
2,week_6_arm_1,,,,,,11,
3,enrolment_arm_1,,,50,,,,
3,baseline_arm_1,,,,MDD,,,3.edf
3,week_6_arm_1,,,,,,17,
4,enrolment_arm_1,,,44,,,,
4,baseline_arm_1,,,,control,,1,
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.replace(",", "\t") if path.suffix == ".tsv" else text)
    return path


def reordered(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *reversed(rows)])


def left_out(cohort):
    return [(each.subject, each.reason, each.label) for each in cohort.exclusions]


@pytest.mark.parametrize("form", [str, reordered, lambda text: text.replace(",,", ",NA,").replace(",NA,\n", ",,\n")])
@pytest.mark.parametrize("names_files", [True, False])
def test_a_redcap_export_gives_each_person_their_values_and_misses_only_those_without_eeg(
    form, names_files, touch, read
):
    folder = touch("1.edf", "2.edf", "3.edf")
    lines = form(REDCAP).splitlines()
    table = write(folder / "export.csv", "\n".join(line if names_files else line.rpartition(",")[0] for line in lines))
    cohort = read(table) if names_files else read(folder, table=str(table))
    assert cohort.labels.to_dict() == {"1": 0, "2": 1, "3": 1}
    assert list(cohort.subjects["age"]) == [30, 70, 50]
    assert list(cohort.subjects["drug"].fillna("")) == ["none", "sertraline", ""]
    assert left_out(cohort) == [("4", NO_FILE, "control")]


def test_a_rating_from_another_visit_is_no_label_and_no_covariate(touch, read):
    table = write(touch("1.edf", "2.edf", "3.edf") / "export.csv", REDCAP)
    np.testing.assert_array_equal(read(table).subjects["bdi"], [2, 25, np.nan])
    cohort = read(table, target="bdi", task="regression")
    assert cohort.labels.to_dict() == {"1": 2, "2": 25}
    assert ("3", "The table gives no bdi.", "") in left_out(cohort)


def test_select_and_predict_see_the_gathered_values(touch, read):
    table = write(touch("1.edf", "2.edf", "3.edf") / "export.csv", REDCAP)
    assert list(read(table, select={"age": "<60"}).labels.index) == ["1", "3"]
    failures = []
    _, covariates = read_unlabelled([table], DataSettings(), ["rest"], failures)
    assert (list(covariates["age"]), [each.subject for each in failures]) == ([30, 70, 50], ["4"])


def test_a_studys_own_id_may_stand_in_one_row_and_the_visit_with_the_label_gives_the_ratings(touch, read):
    rows = "1,0_screening,A,,9\n1,1_baseline,,HC,2\n2,0_screening,B,,30\n2,1_baseline,,MDD,25\n"
    folder = touch("A.edf", "B.edf")
    table = write(folder / "export.csv", f"record_id,redcap_event_name,subject_id,diagnosis,bdi\n{rows}")
    cohort = read(folder, table=str(table))
    assert (cohort.labels.to_dict(), list(cohort.subjects["bdi"]), cohort.exclusions) == ({"A": 0, "B": 1}, [2, 25], ())
    assert list(read(folder, table=str(table), visits="0_screening").subjects["bdi"]) == [9, 30]


def test_files_named_by_visit_meet_the_rows_of_their_event(touch, read):
    folder = touch("1_baseline.edf", "1_week_6.edf", "2_baseline.edf", "2_week_6.edf")
    table = write(folder / "export.csv", "\n".join(line.rpartition(",")[0] for line in REDCAP.splitlines()))
    settings = {"table": str(table), "pattern": "{subject}_{session}"}
    later = read(folder, visits="week_6", **settings)
    assert [each.path.name for each in later.recordings] == ["1_week_6.edf", "2_week_6.edf"]
    assert later.subjects[["age", "bdi"]].to_numpy().tolist() == [[30, 3], [70, 11]]
    assert list(later.labels) == [0, 1]
    assert list(read(folder, label_per="session", target="bdi", task="regression", **settings).labels) == [2, 3, 25, 11]


def test_labels_that_differ_between_other_rows_are_not_chosen_from(touch, read, caplog):
    rows = "id,visit,diagnosis,age,file\na,1,HC,31,\na,2,,,a.edf\na,3,HC,30,\nb,1,MDD,40,\nb,2,,,b.edf\n"
    table = write(touch("a.edf", "b.edf", "c.edf") / "t.csv", f"{rows}c,1,MDD,,\nc,2,,,c.edf\nc,3,BD,,\n")
    cohort = read(table)
    assert (cohort.labels.to_dict(), list(cohort.subjects["age"])) == ({"a": 0, "b": 1}, [30, 40])
    assert "'diagnosis' is empty in the row of the recording and differs" in caplog.text


def test_what_one_files_row_says_is_not_said_of_the_others(touch, read):
    rows = "id,diagnosis,quality,file\na,HC,poor,1.edf\na,HC,,2.edf\na,,,\nb,MDD,,3.edf\nb,MDD,,gone.edf\n"
    cohort = read(write(touch("1.edf", "2.edf", "3.edf") / "t.csv", rows), select={"quality": "!=poor"})
    assert [each.path.name for each in cohort.recordings] == ["2.edf", "3.edf"]
    assert [each.path.name for each in cohort.exclusions] == ["1.edf", "gone.edf"]


@pytest.fixture
def root(touch):
    folder = touch(*(f"sub-0{n}/ses-01/eeg/sub-0{n}_ses-01_task-rest_eeg.edf" for n in (1, 2)))
    write(folder / "participants.tsv", "participant_id,sex\nsub-01,F\nsub-02,M\n")
    return folder


@pytest.mark.parametrize("session", ["ses-screening", "n/a"])
@pytest.mark.parametrize("is_named", [True, False])
def test_phenotype_tables_give_what_the_study_needs(session, is_named, root, read):
    rows = f"sub-01,{session},1,n/a\nsub-02,{session},0,n/a\nsub-02,ses-exit,n/a,n/a\n"
    table = write(root / "phenotype/scid.tsv", f"participant_id,session_id,dx,sex\n{rows}")
    write(root / "phenotype/scid.json", json.dumps({"dx": {"Levels": {"0": "ADHD", "1": "control"}}}))
    write(root / "phenotype/basics.tsv", "participant_id,age,shoe_size\n1,20,38\n2,60,44\n")
    cohort = read(root, table=str(table) if is_named else None, columns={"diagnosis": "dx"})
    assert (cohort.target.classes, list(cohort.labels), cohort.exclusions) == (("control", "ADHD"), [0, 1], ())
    assert cohort.subjects[["sex", "age"]].to_numpy().tolist() == [["F", 20], ["M", 60]]
    assert "shoe_size" not in cohort.subjects
    with pytest.raises(UserError, match=r"data\.columns\.age names the column 'years'"):
        read(root, columns={"diagnosis": "dx", "age": "years"})


def test_a_table_of_sessions_may_list_visits_without_eeg_and_lack_the_one_with(root, read):
    write(root / "sub-01/sub-01_sessions.tsv", "session_id,age,diagnosis\nses-00,20,HC\nses-01,n/a,n/a\n")
    write(root / "sub-02/sub-02_sessions.tsv", "session_id,age,diagnosis\nses-00,60,MDD\n")
    cohort = read(root)
    assert (list(cohort.labels), list(cohort.subjects["age"]), cohort.exclusions) == ([0, 1], [20, 60], ())
    assert list(cohort.subjects["sex"]) == ["F", "M"]
