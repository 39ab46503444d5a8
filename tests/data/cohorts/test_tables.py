import csv
import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eegdx.core.errors import UserError
from eegdx.data.tables.sheet import read_sheet
from eegdx.data.tables.values import as_days, as_numbers, as_text

CLEAN = "subject,path,diagnosis,age,site\n001,a.edf,MDD,34.5,Köln\n01,b.edf,control,41,Zürich\n1,c.edf,MDD,n/a,Köln\n"
SEMICOLONS = CLEAN.replace(",", ";").replace("34.5", "34,5")
FORMS = {
    "clean": CLEAN.encode(),
    "semicolons": SEMICOLONS.encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": f"Clinic export, March;;;;\n;;;;\n{SEMICOLONS}".encode(),
    "separator line": f"sep=;\n{SEMICOLONS}".encode(),
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n").encode(),
    "empty columns": CLEAN.replace("\n", ",,\n,").encode().join([b",", b"\n"]),
    "headers": CLEAN.replace("subject,path,diagnosis,age", " Subject ,PATH,Diagnosis,AGE").encode(),
    "repeated header": (CLEAN + CLEAN.splitlines()[0]).encode(),
    "repeated row": (CLEAN + CLEAN.splitlines()[1]).encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "quoted comma": CLEAN.replace("34.5", '"34,5"').encode(),
    "spellings": CLEAN.replace("c.edf,MDD", "c.edf,mdd.\u00a0").encode(),
    "stray quote": CLEAN.replace("Zürich", '"Zürich').encode(),
    "windows paths": CLEAN.replace("a.edf", ".\\A.EDF").replace("b.edf", "b").encode(),
}


def assert_clean(cohort):
    assert cohort.target.classes == ("control", "MDD")
    assert cohort.labels.to_dict() == {"001": 1, "01": 0, "1": 1}
    assert [recording.path.name for recording in cohort.recordings] == ["a.edf", "b.edf", "c.edf"]
    np.testing.assert_array_equal(cohort.subjects["age"], [34.5, 41, np.nan])
    assert list(cohort.subjects["site"]) == ["Köln", "Zürich", "Köln"]
    assert not cohort.exclusions


@pytest.fixture
def folder(touch):
    return touch("a.edf", "b.edf", "c.edf")


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_result(form, folder, read):
    (folder / "t.csv").write_bytes(FORMS[form])
    assert_clean(read(folder / "t.csv", confounds=("age", "site")))


def test_a_workbook_is_read_as_it_is_shown(folder, read):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this export"])
    page = book.create_sheet("Patients")
    for row in (
        ["EEG study"],
        [],
        ["Subject", "Path", "Diagnosis", "Age", "Site", "Seen"],
        [1, "a.edf", "MDD", 34.5, "Köln", datetime.datetime(1970, 1, 11)],
        [None, "a.edf", "MDD"],
        ["01", "b.edf", "control", "41,0", "Zürich"],
        [1.0, "c.edf", "MDD", "#N/A", "Köln"],
    ):
        page.append(row)
    page["A4"].number_format = "000"
    page.merge_cells("A4:A5")
    book.save(folder / "t.xlsx")
    assert_clean(cohort := read(folder / "t.xlsx", confounds=("age",)))
    assert cohort.subjects["Seen"].iloc[0] == 10

    book.copy_worksheet(page)
    book.save(folder / "t.xlsx")
    with pytest.raises(UserError, match=r"'Patients', 'Patients Copy'.*data\.sheet"):
        read(folder / "t.xlsx")
    assert_clean(read(folder / "t.xlsx", sheet="patients"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", CLEAN.replace("34.5", "34,5"), "Row 2 of t.csv has 6 cells under 5"),
        ("t.csv", CLEAN.replace("Zürich", '"Zürich, Mitte'), 'Row 3 of t.csv opens a cell with "'),
        ("t.csv", CLEAN.replace("5,Köln", '5,"Köln').replace("Zürich", 'Zürich"'), "Row 2 of t.csv opens a cell"),
        ("t.csv", CLEAN.replace("41", "89+"), r"'age' is '89\+' in row 3 of t.csv"),
        ("t.csv", CLEAN.replace("41", '"1,234"'), "'1,234' in row 3 of t.csv, which could be a fraction or thousands"),
        ("t.csv", CLEAN.replace("site", "Age"), "several columns called 'age'"),
        ("t.csv", CLEAN.replace("subject", "Nr"), r"no header.*data\.columns\.subject"),
        ("t.csv", CLEAN.replace("path", "eeg"), "no column 'path'"),
        ("t.csv", CLEAN.replace("\n01,", "\n,"), "no subject in row 3"),
        ("t.csv", CLEAN.replace(".edf", ".bdf"), r"row 2 of t.csv gives 'a.bdf'"),
        ("t.csv", CLEAN.splitlines()[0], "no rows"),
        ("t.csv", "", "no header"),
        ("t.xlsx", CLEAN, "cannot be read as a workbook"),
        ("t.xls", CLEAN, "Save it as xlsx or CSV"),
    ],
)
def test_what_cannot_be_read_is_named(name, content, message, folder, read):
    (folder / name).write_text(content, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        read(folder / name, confounds=("age",))


def test_a_column_that_the_study_does_not_use_never_fails_it(columns, caplog):
    awkward = {"age": [30, "89+", 50], "bmi": ["1,234", 20.5, "?"], "seen": ["01/02/2020"] * 3, "x": "abc", "X": "def"}
    cohort = columns({"diagnosis": ["HC", "MDD", "MDD"], "duration": [1, 2, 3], **awkward})
    np.testing.assert_array_equal(cohort.subjects["age"], [30, np.nan, 50])
    assert "'89+' in row 3" in caplog.text
    assert "duration" not in cohort.subjects


def test_a_quote_inside_a_note_is_harmless(columns):
    assert len(columns({"diagnosis": ["HC", "MDD", "MDD"], "note": ['"tired" today', '5" scar', ""]}).labels) == 3


def test_codes_can_be_declared_missing_or_categorical(columns):
    table = {"diagnosis": ["HC", "MDD", "MDD"], "age": [30, 999, "89+"], "site": ["01", "1", "2"]}
    cohort = columns(table, confounds=("age", "site"), missing=(999, "89+"), categorical=("site",))
    np.testing.assert_array_equal(cohort.subjects["age"], [30, np.nan, np.nan])
    assert list(cohort.subjects["site"]) == ["01", "1", "2"]


def test_numbers_with_units_do_not_become_categories(columns):
    with pytest.raises(UserError, match="'20 y' in row 2"):
        columns({"diagnosis": ["HC", "MDD"] * 6, "age": [f"{20 + i} y" for i in range(12)]}, confounds=("age",))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.234", "2"], [1.234, 2]),
        (["1,234", "2"], [np.nan, 2]),
        (["1.234", "2,5"], [np.nan, 2.5]),
        (["0,125", "−3", "1E-2", "inf", "1_0"], [0.125, -3, 0.01, np.nan, np.nan]),
    ],
)
def test_a_separator_is_a_decimal_mark_only_beyond_doubt(cells, numbers):
    np.testing.assert_array_equal(as_numbers(pd.Series(cells)), numbers)


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["1970-02-01", "1970/1/14 10:30", "1 Feb 1970", "January 14, 1970"], [31, 13, 31, 13]),
        (["01.02.1970", "14.01.1970"], [31, 13]),
        (["2/1/1970", "1/14/1970"], [31, 13]),
        (["01/02/1970", "01/01/1970"], [np.nan, 0]),
        (["14/01/1970", "01/14/1970", "14/01/70"], [np.nan] * 3),
    ],
)
def test_a_date_is_read_only_beyond_doubt(cells, days):
    np.testing.assert_array_equal(as_days(pd.Series(cells)), days)


def test_none_is_a_diagnosis_and_blanks_are_not():
    text = as_text(pd.Series(["None", "NA", "n/a", "#REF!", "MDD", "mdd", "MDD"]))
    assert list(text.fillna("missing")) == ["None", "missing", "missing", "missing", "MDD", "MDD", "MDD"]


CELLS = st.text(st.sampled_from(list('ab01 ,;|\t\n"=éüñµ€')), max_size=8).map(str.strip)


@given(
    rows=st.lists(st.tuples(st.from_regex(r"[0-9A-Z]{1,4}", fullmatch=True), CELLS, CELLS), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.booleans(),
)
def test_any_cells_come_back_as_they_were_saved(tmp_path_factory, rows, separator, encoding, quoting, title):
    text = io.StringIO()
    lines = [["An export"], []] * title + [["subject", "a", "b"], *rows]
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(lines)
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    sheet = read_sheet(path, ["subject"], encoding="cp1252" if encoding == "cp1252" else None)
    assert list(sheet.itertuples(index=False, name=None)) == rows


@given(st.lists(st.floats(-1e6, 1e6), max_size=8), st.sampled_from(".,"), st.integers(0, 5))
def test_a_number_is_right_or_unread_and_never_wrong(values, mark, decimals):
    read = as_numbers(pd.Series([f"{value:.{decimals}f}".replace(".", mark) for value in values], dtype=object))
    for got, value in zip(read, values, strict=True):
        assert got == round(value, decimals) or (np.isnan(got) and (mark, decimals) == (",", 3))


@given(st.binary(max_size=60), st.integers(0, len(CLEAN)))
def test_damage_gives_a_table_or_a_message(tmp_path_factory, noise, place):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(CLEAN.encode()[:place] + noise + CLEAN.encode()[place:])
    try:
        assert "subject" in read_sheet(path, ["subject"]).columns.str.lower()
    except UserError as error:
        assert "damaged.csv" in str(error)


@pytest.mark.parametrize("blank", ["NA", "<NA>", "-", "–", "?", "NULL", "n.a."])
def test_a_blank_among_diagnoses_is_no_class(columns, blank):
    cohort = columns({"diagnosis": ["HC", "MDD", blank, "MDD"]})
    assert cohort.target.classes == ("HC", "MDD")
    assert [(each.subject, each.reason) for each in cohort.exclusions] == [("s02", "The table gives no diagnosis.")]


def test_a_blank_is_a_class_where_it_is_meant_as_one(columns):
    merged = columns({"diagnosis": ["NA", "MDD", "HC"]}, merge={"control": ("NA", "HC")})
    assert merged.labels.tolist() == [0, 1, 0]
    assert columns({"diagnosis": ["+", "-", "+"]}, positive="+").labels.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "seen",
    [
        ["2019-12-31", "2020-01-01", "2021-06-15"],
        [43830, 43831, 44362],
        ["43830,9", "43831,5", "44362"],
        [43830, "2020-01-01", 44362],
        [20191231, 20200101, 20210615],
    ],
)
def test_a_selection_by_date_however_the_dates_are_saved(columns, seen):
    table = {"diagnosis": ["HC", "HC", "MDD"], "seen": seen}
    assert list(columns(table, select={"seen": ">=2020-01-01"}).labels.index) == ["s01", "s02"]
    assert list(columns(table, select={"seen": "!=2019-12-31"}).labels.index) == ["s01", "s02"]


@pytest.mark.parametrize(
    ("seen", "rule", "message"),
    [([1, 2, 3], ">=2020-01-01", "'1' in row 2.*not a date"), (["2020-01-01"] * 3, ">=2020", "'2020' is not an")],
)
def test_a_date_is_never_compared_with_a_number(columns, seen, rule, message):
    with pytest.raises(UserError, match=message):
        columns({"diagnosis": ["HC", "HC", "MDD"], "seen": seen}, select={"seen": rule})


@pytest.mark.parametrize("notes", [['"tired', "", 'scar of 5"', ""], ['"', "", "", '"'], ["", '"said no', "", ""]])
def test_stray_quotes_swallow_no_row(columns, notes):
    assert columns({"note": notes, "diagnosis": ["HC", "MDD", "HC", "MDD"]}).labels.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("encoding", "patient"),
    [("windows-1251", "депрессия"), ("cp1250", "lęk"), ("Shift-JIS", "うつ病"), ("latin-1", "depresão")],
)
def test_a_given_code_page_holds_for_tables_that_are_not_in_unicode(folder, read, encoding, patient):
    text = f"subject,path,diagnosis\n1,a.edf,control\n2,b.edf,{patient}\n"
    (folder / "t.csv").write_bytes(text.encode(encoding))
    assert read(folder / "t.csv", encoding=encoding).target.classes == ("control", patient)
    (folder / "t.csv").write_bytes(text.encode())
    assert read(folder / "t.csv", encoding=encoding).target.classes == ("control", patient)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("patient", ["dépression", "depresión", "è", "Muñoz", "depressão", "Øre", "Ängste", "œ ‚€’"])
def test_a_short_table_from_windows_needs_no_setting(folder, read, encoding, patient):
    text = f"subject;path;diagnosis\r\n1;a.edf;control\r\n2;b.edf;{patient}\r\n"
    (folder / "t.csv").write_bytes(text.encode(encoding))
    assert read(folder / "t.csv").target.classes == ("control", patient)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_one_accent_at_the_end_of_a_long_table_is_read(tmp_path, encoding):
    rows = "".join(f"{number},{'x' * 100}\n" for number in range(3000))
    (tmp_path / "t.csv").write_bytes(f"subject,note\n{rows}last,Muñoz\n".encode(encoding))
    assert read_sheet(tmp_path / "t.csv", ["subject"])["note"].iloc[-1] == "Muñoz"


def test_another_code_page_is_not_misread_in_silence(folder, read, caplog):
    text = "subject,path,diagnosis\n1,a.edf,control\n2,b.edf,{}\n"
    (folder / "t.csv").write_bytes(text.format("депрессия").encode("cp1251"))
    read(folder / "t.csv")
    assert "t.csv is read as Windows-1252. If that is wrong, set data.encoding" in caplog.text
    (folder / "t.csv").write_bytes(text.format("うつ病、").encode("cp932"))
    with pytest.raises(UserError, match=r"t\.csv cannot be read as .*data\.encoding"):
        read(folder / "t.csv")


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(folder, read, encoding):
    with pytest.raises(UserError, match=r"data\.encoding"):
        read(folder / "t.csv", encoding=encoding)


def test_a_label_in_the_id_or_the_session(touch, read):
    visits = [("hc1", "hc"), ("hc2", "hc"), ("pd3", "off"), ("pd3", "on"), ("pd5", "off")]
    root = touch(*(f"sub-{who}/ses-{ses}/eeg/sub-{who}_ses-{ses}_task-rest_eeg.bdf" for who, ses in visits))
    with pytest.raises(UserError, match="subject_letters"):
        read(root)
    expected = {"sub-hc1": 0, "sub-hc2": 0, "sub-pd3": 1, "sub-pd5": 1}
    assert read(root, target="subject_letters", visits="all").labels.to_dict() == expected
    (root / "participants.tsv").write_text("participant_id\tage\n" + "".join(f"{who}\t60\n" for who in expected))
    cohort = read(root, target="session", select={"session": ("hc", "off")})
    assert (cohort.labels.to_dict(), cohort.target.classes) == (expected, ("hc", "off"))
    assert list(cohort.subjects) == ["age"]


@pytest.mark.parametrize(("header", "note"), [("notes", '"tall, thin'), ("notes,more", '"tall')])
def test_two_stray_quotes_never_hide_the_rows_between(tmp_path, header, note):
    (tmp_path / "t.csv").write_text(f'subject,diagnosis,{header}\n1,a,{note}\n2,b,ok\n3,a,5 ft 4"\n4,b,ok\n')
    with pytest.raises(UserError, match=r"Row 2 of t\.csv opens a cell"):
        read_sheet(tmp_path / "t.csv", ["subject"])
