"""What the cells of a review sheet mean, however a spreadsheet has saved it."""

import datetime
import math

import openpyxl
import pytest

from eegdx.core.errors import UserError
from eegdx.data.review.sheet import COLUMNS, blank_sheet, read_entries

ONE, TWO, THREE = "BBBBB-CCCCC", "DDDDD-FFFFF", "GGGGG-HHHHH"
HEADER = ",".join(COLUMNS)
MEANT = {ONE: (True, (), ()), TWO: (False, ("O1", "T7"), ((10.5, 20), (45, math.inf))), THREE: (False, (), ())}


def meaning(path):
    return {entry.code: (bool(entry.exclude), entry.bad_channels, entry.bad_spans) for entry in read_entries(path)}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"{HEADER}\n{ONE},x,,\n{TWO},,O1 T7,10.5 to 20; 45 to end\n{THREE},,,\n", "utf-8"),
        (f'{HEADER}\r\n{THREE},FALSE,-,\r\n{ONE},TRUE,,\r\n{TWO},no,"O1, T7","10.5-20 s, 45-end"\r\n,,,', "utf-8-sig"),
        (
            f"Prüfer;Bad Seconds;Bad-Channels;Exclude;Recording\nJürgen;;;WAHR;{ONE.lower()}\n"
            f'Jürgen;"10,5 to 20; 45 to end";O1,T7;FALSCH;{TWO}\nJürgen;;;;{THREE.replace("-", " ")}\n',
            "cp1252",
        ),
        (f"{HEADER}\n{ONE},ИСТИНА,,\n{TWO},0,O1/T7,10.5 – 20 and 45 to end\n{THREE},,,".replace(",", "\t"), "utf-16"),
    ],
)
def test_every_way_of_saving_means_the_same(tmp_path, text, encoding):
    (path := tmp_path / "review.csv").write_bytes(text.encode(encoding))
    assert meaning(path) == MEANT


def test_a_workbook_means_the_same_and_its_dates_are_refused(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "review.xlsx"
    for row in (["Our review"], COLUMNS, [ONE, True], [TWO, False, "O1\nT7", "10.5 to 20\n45 to end"], [THREE]):
        book.active.append(row)
    book.save(path)
    assert meaning(path) == MEANT
    book.active["D5"] = datetime.datetime(2026, 10, 20)
    book.save(path)
    with pytest.raises(UserError, match=r"row 5 of review\.xlsx, which looks like a date"):
        read_entries(path)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        *((f"{ONE},,,{date}", "looks like a date") for date in ("20-Oct", "Okt 20", "10/20/2026", "2026-10-20", 46315)),
        (f"{ONE},,,12", "not a list of stretches"),
        (f"{ONE},,,1:30 to 1:45", "not a list of stretches"),
        (f'{ONE},,,"10 to 20,30 to 40"', "not a list of stretches"),
        (f'{ONE},,,"1,200 to 1,300"', "a fraction or thousands"),
        (f"{ONE},,,20 to 10", "does not end after its start"),
        (f"{ONE},?,,", "neither yes nor no"),
        (f"{ONE},✓,,", "neither yes nor no"),
        ("p07,x,,", "not a code"),
        (",,O1,", "not a code"),
    ],
)
def test_a_doubtful_cell_is_refused_with_its_row_and_cause(tmp_path, row, cause):
    (path := tmp_path / "review.csv").write_text(f"{HEADER}\n{row}\n", "utf-8")
    with pytest.raises(UserError, match=rf"row 2 of review\.csv, .*{cause}"):
        read_entries(path)


def test_marks_under_a_renamed_column_or_beside_unsplit_rows_are_not_lost_in_silence(tmp_path):
    (path := tmp_path / "review.csv").write_text(f"recording,drop,bad_channels,bad_seconds\n{ONE},x,,\n")
    with pytest.raises(UserError, match="no column 'exclude'"):
        read_entries(path)
    header, row = blank_sheet({ONE: "Used."}).decode("utf-8-sig").splitlines()
    path.write_text(f"{header};\n{row};x\n")
    with pytest.raises(UserError, match="mixes commas and semicolons"):
        read_entries(path)
