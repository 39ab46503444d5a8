"""A target that is the change in a rating since the first EEG."""

import pytest

from eegdx.core.errors import UserError
from eegdx.data.layouts import read_unlabelled
from eegdx.data.layouts.rules.change import DROPPED_OUT, LATER_EEG, NO_BASELINE_EEG, NO_BASELINE_RATING
from eegdx.data.layouts.rules.visits import UNUSED_VISIT
from eegdx.data.settings import DataSettings

LONG = """subject,visit,hamd,age,remitted,file
a,{0},24,30,,a_{0}.edf
a,{1},20,,,a_{1}.edf
a,{2},10,,yes,a_{2}.edf
b,{0},20,40,,b_{0}.edf
b,{2},21.5,,no,
c,{0},28,50,,c_{0}.edf
c,{2},15,,no,lost.edf
dropped,{0},22,60,,dropped_{0}.edf
dropped,{1},19,,,dropped_{1}.edf
late,{0},25,35,,
late,{1},22,,,late_{1}.edf
late,{2},12,,no,late_{2}.edf
unrated,{0},,45,,unrated_{0}.edf
unrated,{2},9,,yes,
"""
CHANGES, BASELINES = {"a": -14, "b": 1.5, "c": -13}, {"a": 24, "b": 20, "c": 28}
NAMES = [("baseline", "week2", "week8"), ("0", "2", "8"), ("v1", "v2", "v10")]


@pytest.fixture
def trial(touch):
    def make(names=NAMES[0], reverse=False, with_files=True):
        header, *rows = LONG.format(*names).splitlines()
        folder = touch(*(name for row in rows if (name := row.split(",")[-1]) not in ("", "lost.edf")))
        lines = [header, *(reversed(rows) if reverse else rows)]
        (folder / "t.csv").write_text("\n".join(line if with_files else line.rpartition(",")[0] for line in lines))
        return folder / "t.csv"

    return make


def reasons(cohort, subject):
    return {each.reason for each in cohort.exclusions if each.subject == subject}


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("with_files", [True, False])
def test_a_long_table_gives_the_change_and_nothing_from_after_baseline(names, reverse, with_files, trial, read):
    table, settings = trial(names, reverse, with_files), {"target": "hamd", "follow_up": names[2]}
    if with_files:
        cohort = read(table, **settings)
    else:
        cohort = read(table.parent, table=str(table), pattern="{subject}_{session}", **settings)
    assert (cohort.target.name, cohort.target.task) == ("change_in_hamd", "regression")
    assert cohort.labels.to_dict() == CHANGES
    assert [each.path.name for each in cohort.recordings] == [f"{name}_{names[0]}.edf" for name in "abc"]
    assert cohort.subjects.baseline_rating.to_dict() == BASELINES
    assert set(cohort.subjects.dropna(axis=1, how="all")) == {"visit", "age", "baseline_rating"}
    assert reasons(cohort, "dropped") == {DROPPED_OUT}
    assert reasons(cohort, "late") == {NO_BASELINE_EEG}
    assert reasons(cohort, "unrated") == {NO_BASELINE_RATING}
    assert reasons(cohort, "a") == {UNUSED_VISIT}


@pytest.mark.parametrize("names", NAMES)
def test_one_file_for_each_person_is_from_baseline(names, tmp_path, touch, read):
    folder = touch("eeg/a.edf", "eeg/b.edf", "eeg/c.edf", "eeg/dropped.edf", "eeg/unrated.edf") / "eeg"
    lines = [line.rpartition(",")[0] for line in LONG.format(*names).splitlines()]
    (tmp_path / "t.csv").write_text("\n".join([lines[0], *reversed(lines[1:])]))
    cohort = read(folder, table=str(tmp_path / "t.csv"), target="hamd", follow_up=names[2])
    assert cohort.labels.to_dict() == CHANGES
    assert cohort.subjects.remitted.isna().all()
    assert (reasons(cohort, "dropped"), reasons(cohort, "unrated")) == ({DROPPED_OUT}, {NO_BASELINE_RATING})


def test_bids_sessions_tables_give_the_change(touch, read):
    for name, before in BASELINES.items():
        root = touch(f"bids/sub-{name}/ses-1/eeg/sub-{name}_ses-1_task-rest_eeg.edf") / "bids"
        sessions = f"session_id\thamd\nses-1\t{before}\nses-2\t{before + CHANGES[name]}\n"
        (root / f"sub-{name}/sub-{name}_sessions.tsv").write_text(sessions)
    assert list(read(root, target="hamd", follow_up="ses-2").labels) == list(CHANGES.values())


def test_a_rule_on_the_rating_selects_by_the_baseline(trial, read):
    cohort = read(trial(), target="hamd", follow_up="week8", select={"hamd": ">=21"})
    assert cohort.labels.to_dict() == {"a": -14, "c": -13}


def test_the_baseline_rating_can_be_from_another_visit_than_the_eeg(trial, read):
    cohort = read(trial(), target="hamd", follow_up="week8", baseline="baseline", visits="week2")
    assert cohort.labels.to_dict() == {"a": -14, "late": -13}


def test_a_wide_table_gives_the_change_and_no_later_recording(columns):
    table = {
        "subject": ["a", "a", "b", "c", "dropped", "late"],
        "session": [1, 2, 1, 1, 1, 2],
        "HAMD_0": [24, 24, 20, 28, 22, 25],
        "hamd_8": [10, 10, 21.5, 15, "", 12],
    }
    cohort = columns(table, target="hamd_8", baseline="hamd_0")
    assert cohort.labels.to_dict() == CHANGES
    assert [each.path.name for each in cohort.recordings] == ["0.edf", "2.edf", "3.edf"]
    assert set(cohort.subjects) == {"baseline_rating"}
    declared = columns(table, target="hamd_8", baseline="hamd_0", confounds=("hamd_0", "baseline_rating"))
    assert declared.subjects.to_dict() == {"hamd_0": BASELINES, "baseline_rating": BASELINES}
    assert (reasons(cohort, "dropped"), reasons(cohort, "late")) == ({DROPPED_OUT}, {NO_BASELINE_EEG})


def test_sessions_that_are_each_persons_own_dates_lose_nobody(columns):
    table = {"session": ["2024-01-05", "2024-02-01", "2024-03-09"], "pre": [24, 20, 28], "post": [10, 21.5, 15]}
    assert list(columns(table, target="post", baseline="pre").labels) == list(CHANGES.values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"follow_up": "week9"}, "visits with ratings are 'baseline', 'week2', 'week8'"),
        ({"follow_up": "baseline"}, "visit of the EEG"),
        ({"follow_up": "week2", "visits": "week8"}, "does not come after"),
        ({"follow_up": "week2", "baseline": "week8"}, "does not come after"),
        ({"follow_up": "week8", "visits": "all"}, "EEG from after baseline"),
        ({"follow_up": "week8", "label_per": "session"}, "EEG from after baseline"),
        ({"follow_up": "week8", "task": "classification"}, "read as classes"),
        ({"follow_up": "week8", "confounds": ("rating at follow-up",)}, "does not have"),
        ({"baseline": "hamd"}, "set data.follow_up"),
        ({"baseline": "hamd_0"}, "data.baseline"),
    ],
)
def test_what_cannot_be_a_change_is_refused(settings, message, trial, read):
    with pytest.raises(UserError, match=message):
        read(trial(), target="hamd", **settings)


def test_two_ratings_at_the_follow_up_are_refused(trial, read):
    table = trial()
    table.write_text(f"{table.read_text()}\nb,week8,3,,,")
    with pytest.raises(UserError, match="'b' has different labels"):
        read(table, target="hamd", follow_up="week8")


def test_new_people_need_no_follow_up_and_are_not_scored_from_it(touch):
    folder = touch("1.edf", "2.edf", "3.edf", "4.edf")
    rows = ["subject,visit,hamd,file", "a,start,24,1.edf", "b,start,,2.edf", "c,end,9,3.edf"]
    (folder / "t.csv").write_text("\n".join(rows))
    failures, settings = [], DataSettings(target="hamd", follow_up="end")
    recordings, covariates = read_unlabelled([folder / "t.csv"], settings, ["rest"], failures)
    assert [each.path.name for each in recordings] == ["1.edf", "2.edf"]
    assert covariates.baseline_rating.dropna().to_dict() == {"a": 24}
    assert [(each.subject, each.reason) for each in failures] == [("c", LATER_EEG)]


@pytest.mark.parametrize(
    ("before", "baseline", "interim", "rating", "last"),
    [
        ("screening", "baseline", "week2", "", "week8"),
        ("week0", "baseline", "midpoint", 20, "end"),
        ("Einschluss", "baseline", "week10", "", "week20"),
        ("v1", "v2", "v3", "", "v10"),
        ("-1", "0", "2", 20, "8"),
    ],
)
def test_a_covariate_comes_from_before_the_eeg_and_never_from_after(
    before, baseline, interim, rating, last, touch, read
):
    folder = touch("a.edf", "b.edf")
    rows = ["subject,visit,hamd,smokes,improved,file"]
    for name, answer, end in (("a", "yes", 10), ("b", "no", 21)):
        rows += [f"{name},{before},,{answer},,", f"{name},{baseline},24,,,{name}.edf"]
        rows += [f"{name},{interim},{rating},,{answer},", f"{name},{last},{end},,,"]
    (folder / "t.csv").write_text("\n".join(rows))
    cohort = read(folder / "t.csv", target="hamd", follow_up=last, confounds=("smokes", "improved"))
    assert cohort.subjects.smokes.to_dict() == {"a": "yes", "b": "no"}
    assert cohort.subjects.improved.isna().all()
