"""Which of a person's visits are used."""

import pytest

from eegdx.core.errors import UserError
from eegdx.data.layouts import read_unlabelled
from eegdx.data.settings import DataSettings

PEOPLE = {"subject": [*"aabb"], "diagnosis": ["MDD", "MDD", "HC", "HC"]}
ASKS = r"Subject '(sub-)?a' has the visits .* Set data\.visits"


def used(cohort):
    return [recording.path.stem for recording in cohort.recordings]


@pytest.mark.parametrize(
    "visits",
    [
        {"session": [10, 2]},
        {"session": ["week10", "week2"]},
        {"session": ["ses-02", "ses-1"]},
        {"session": [0, -7]},
        {"session": ["01.02.2024", "31.01.2024"]},
        {"visit": ["V10", "V2"]},
        {"session": ["post", "pre"], "Recording date": ["2024-03-01", "2024-01-31"]},
        {"session": [1, 2], "date": ["2024-03-01", "2024-01-31"]},
        {"session": [2, 1], "date": ["1900-01-01", "1900-01-01"]},
        {"date": ["2024-03-01 09:00", "2024-01-31 15:00"]},
    ],
)
def test_the_first_visit_is_known_from_dates_or_numbers(columns, visits):
    cohort = columns(PEOPLE | {name: cells * 2 for name, cells in visits.items()} | {"age": [31, 30, 41, 40]})
    assert used(cohort) == ["1", "3"]
    assert cohort.subjects["age"].to_dict() == {"a": 30, "b": 40}
    assert [(each.path.stem, "data.visits" in each.reason) for each in cohort.exclusions] == [("0", True), ("2", True)]


@pytest.mark.parametrize(
    "visits",
    [
        {"session": ["post", "pre"]},
        {"session": ["a", "b"]},
        {"session": ["6m", "1y"]},
        {"session": ["baseline", "week6"]},
        {"session": ["", "2"]},
        {"session": ["010224", "310124"]},
        {"session": ["01/02/2024", "02/01/2024"]},
        {"timepoint": ["post", "pre"]},
        {"ses": ["post", "pre"]},
        {"redcap_event_name": ["followup_arm_1", "baseline_arm_1"]},
        {"session": ["post", "pre"], "date": ["2024-03-01", ""]},
        {"session": ["post", "pre"], "date of birth": ["1980-03-01", "1980-03-02"]},
    ],
)
def test_the_alphabet_is_no_order(columns, visits):
    with pytest.raises(UserError, match=ASKS):
        columns(PEOPLE | {name: cells * 2 for name, cells in visits.items()})


def test_a_visit_is_chosen_by_name_or_all_are_pooled(columns):
    table = PEOPLE | {"session": ["post", "Pre", "pre", "post"]}
    assert used(columns(table, visits="pre")) == ["1", "2"]
    assert sorted(used(columns(table, visits="all"))) == [*"0123"]
    with pytest.raises(UserError, match=r"data\.visits is 'baseline'.*'post'"):
        columns(table, visits="baseline")
    with pytest.raises(UserError, match="every visit has its own label"):
        columns(table, visits="pre", label_per="session")


def test_runs_and_conditions_of_one_visit_stay_together(columns):
    assert sorted(used(columns(PEOPLE | {"session": ["pre", "PRE", "post", "post"]}))) == [*"0123"]
    two_days = {"condition": ["EC", "EO"] * 2, "date": ["2024-01-30", "2024-01-31"] * 2}
    assert used(columns(PEOPLE | two_days, conditions=("EC", "EO"))) == [*"0123"]


def test_sessions_that_are_named_after_their_conditions_are_one_visit(columns):
    table = PEOPLE | {"session": ["EC", "EO"] * 2, "condition": ["eyes_closed", "eyes_open"] * 2}
    assert used(columns(table, conditions=("EC", "EO"))) == [*"0123"]


@pytest.fixture
def named(touch, columns):
    """The files that are used, of two people who each have a file of both forms."""

    def read_names(forms, **settings):
        paths = [form.format(person) for person in "ab" for form in forms]
        touch(*paths)
        recordings = columns(PEOPLE | {"path": paths}, **settings).recordings
        return [path for path in paths if any(recording.path.match(path) for recording in recordings)]

    return read_names


@pytest.mark.parametrize("forms", [("{}_session10.edf", "{}_session2.edf"), ("Visit 2/{}.edf", "Visit 1/{}.edf")])
def test_numbered_visits_in_paths_give_the_first(named, forms):
    assert named(forms) == [forms[1].format("a"), forms[1].format("b")]


@pytest.mark.parametrize("forms", [("{}_post.edf", "{}_pre.edf"), ("follow-up/{}.edf", "pre/{}.edf")])
def test_visits_in_paths_are_not_pooled_unasked(named, forms):
    with pytest.raises(UserError, match=ASKS):
        named(forms)
    assert named(forms, visits="pre") == [forms[1].format("a"), forms[1].format("b")]


@pytest.mark.parametrize(
    "forms",
    [
        ("pre/{}_1.edf", "pre/{}_2.edf"),
        ("{}_pre_processed.edf", "{}_post-processed.edf"),
        ("{}_prefrontal.edf", "{}_posterior.edf"),
    ],
)
def test_other_words_in_paths_name_no_visits(named, forms):
    assert len(named(forms)) == 4


def test_a_chosen_visit_gives_the_label(columns):
    table = PEOPLE | {"session": [2, 1, 1, 2], "diagnosis": ["HC", "MDD", "HC", "HC"]}
    assert columns(table, visits="first").labels.to_dict() == {"a": 1, "b": 0}


@pytest.mark.parametrize("lack", [{"condition": ["EO", "EC", "EC", "EC"]}, {"diagnosis": ["", "MDD", "MDD", "HC"]}])
def test_a_later_visit_does_not_stand_in_for_the_first(columns, lack):
    table = {"subject": [*"aabc"], "session": [1, 2, 1, 1], "diagnosis": ["MDD", "MDD", "MDD", "HC"]}
    assert list(columns(table | lack).labels.index) == ["b", "c"]


def test_a_session_of_another_experiment_is_no_visit(columns):
    assert used(columns(PEOPLE | {"session": ["mri", "lab"] * 2, "condition": ["oddball", "EC"] * 2})) == ["1", "3"]


@pytest.mark.parametrize("source", ["scans", "sessions"])
def test_bids_gives_the_order_in_its_own_tables(touch, read, source):
    days = {"post": "2024-03-01T10:00:00", "pre": "2024-01-31T10:00:00"}
    root = touch(*(f"sub-{s}/ses-{v}/eeg/sub-{s}_ses-{v}_task-rest_eeg.edf" for s in "ab" for v in days))
    (root / "participants.tsv").write_text("participant_id\tdiagnosis\nsub-a\tMDD\nsub-b\tHC\n")
    with pytest.raises(UserError, match=ASKS):
        read(root)
    for s in "ab":
        if source == "sessions":
            rows = "".join(f"ses-{visit}\t{day}\n" for visit, day in days.items())
            (root / f"sub-{s}/sub-{s}_sessions.tsv").write_text(f"session_id\tacq_time\n{rows}")
            continue
        for visit, day in days.items():
            row = f"eeg/sub-{s}_ses-{visit}_task-rest_eeg.edf\t{day}\n"
            (root / f"sub-{s}/ses-{visit}/sub-{s}_ses-{visit}_scans.tsv").write_text(f"filename\tacq_time\n{row}")
    assert [recording.session for recording in read(root).recordings] == ["pre", "pre"]


def test_a_folder_states_visits_in_its_names(touch, read):
    folder = touch("eeg/a_v2.edf", "eeg/a_v10.edf", "eeg/b_v2.edf")
    (folder / "t.csv").write_text("id,session,diagnosis\na,2,MDD\na,10,MDD\nb,2,HC\n")
    table = str(folder / "t.csv")
    assert used(read(folder / "eeg", table=table, pattern="{subject}_v{session}")) == ["a_v2", "b_v2"]
    with pytest.raises(UserError, match="which file is from which visit"):
        read(folder / "eeg", table=table, pattern="{subject}_*")


def test_a_table_of_bids_files_has_their_sessions(touch, columns):
    paths = [f"sub-{s}_ses-{visit}_eeg.edf" for s in "ab" for visit in ("post", "pre")]
    touch(*paths)
    with pytest.raises(UserError, match=ASKS):
        columns(PEOPLE | {"path": paths})


def test_new_people_are_scored_at_one_visit(touch):
    folder = touch("0.edf", "1.edf", "2.edf")

    def scored(rows, **settings):
        (folder / "t.csv").write_text(f"subject,path,session\n{rows}")
        failures = []
        recordings, _ = read_unlabelled([folder / "t.csv"], DataSettings(**settings), ("eyes_closed",), failures)
        return [each.path.stem for each in recordings], [each.subject for each in failures]

    named = "a,0.edf,post\na,1.edf,pre\nb,2.edf,post\n"
    with pytest.raises(UserError, match=ASKS):
        scored(named)
    assert scored(named, visits="pre") == (["1"], ["b"])
    assert scored(named, visits="all") == (["0", "1", "2"], [])
    assert scored("a,0.edf,10\na,1.edf,2\n") == (["1"], [])
    assert scored("a,0.edf,\nb,1.edf,\n", visits="pre") == (["0", "1"], [])
