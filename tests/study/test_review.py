"""Review by eye: from the blank sheet to the study that applies it."""

import re
import shutil

import mne
import numpy as np
import openpyxl
import pandas as pd
import pytest

import eegdx
from eegdx.analyses.robustness import Robustness
from eegdx.core.errors import UserError
from eegdx.data.cleaning import Cleaning
from eegdx.data.cleaning.excerpt import Excerpt
from eegdx.data.ingest import ingest
from eegdx.data.layouts import read_cohort
from eegdx.data.review.record import REASON
from eegdx.data.review.sheet import COLUMNS
from eegdx.data.settings import DataSettings
from eegdx.data.simulation.folder import write_edf
from tests import recordings as files
from tests.analyses.test_robustness import STANDARD
from tests.datasets import EIGHT
from tests.layouts import write_mumtaz, write_table

TREES = {"features.preset": "band_power", "split.folds": 2, "analyses.confounds": None}


@pytest.fixture
def options(tmp_path):
    cohort = write_table(tmp_path / "cohort", subjects=10, blinks=0, channels=EIGHT, conditions=("eyes_closed",))
    return {"data.path": str(cohort), "out": str(tmp_path / "study"), "cache": str(tmp_path / "cache"), "workers": 1}


def write_sheet(path, *rows):
    pd.DataFrame([dict(zip(COLUMNS, row, strict=False)) for row in rows], columns=COLUMNS).to_csv(path, index=False)
    return str(path)


def fill_in(sheet, code, **cells):
    table = pd.read_csv(sheet, dtype=str).set_index("recording")
    table.loc[code, list(cells)] = list(cells.values())
    table.to_csv(sheet)


def ingested(options, tmp_path, **settings):
    data = DataSettings(path=options["data.path"], **settings)
    return ingest(read_cohort(data, tmp_path / "cache"), data, Cleaning(), tmp_path / "cache")


def codes_of(recordings):
    return recordings.set_index("subject").review_code


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.slow
def test_a_recording_reviewed_excluded_and_restored_changes_the_study_each_time(options, tmp_path):
    study, sheet = tmp_path / "study", tmp_path / "study/private/review.csv"
    code = codes_of(eegdx.audit(options).table("recordings")).p03
    options |= {"data.review": str(sheet), "split.folds": 2}

    def state():
        audited = eegdx.audit(options)
        row = audited.table("recordings").set_index("subject").loc["p03"]
        in_folds = "p03" in (study / "splits.csv").read_text()
        methods = re.search(r"It excluded (\d) rec.*?in (\d) and .*?in (\d)", (study / "report.html").read_text())
        return row.n_epochs, row.channels_interpolated, in_folds, "".join(methods.groups())

    n_epochs = (whole := state())[0]
    assert whole == (n_epochs, 0, True, "000")
    fill_in(sheet, code, bad_channels="o1", bad_seconds="0 to 4")
    assert state() == (n_epochs - 2, 1, True, "011")
    fill_in(sheet, code, exclude="x")
    assert state() == (0, 1, False, "111")
    assert "p03" not in set(eegdx.fit("starter/trees", options, TREES).predictions.subject)

    # Restoring it would make the trained folds wrong. They are neither reused nor destroyed.
    fill_in(sheet, code, exclude="", bad_channels="", bad_seconds="")
    before = contents(study)
    for command in (eegdx.audit, eegdx.fit):
        with pytest.raises(UserError, match=r"new subjects \(p03\).*Do not delete that one"):
            command("starter/trees", options, TREES)
    assert contents(study) == before
    restored = eegdx.fit("starter/trees", options, TREES, {"out": str(tmp_path / "restored")})
    assert "p03" in set(restored.predictions.subject)
    assert restored.table("recordings").set_index("subject").n_epochs.p03 == n_epochs
    fill_in(sheet, code, bad_channels="O1")
    with pytest.raises(UserError, match=r"other recordings \(p03\)"):
        eegdx.fit("starter/trees", options, TREES, {"out": str(tmp_path / "restored")})


@pytest.mark.slow
def test_the_sheet_moves_with_its_study_and_is_applied_by_evaluate_but_not_to_new_files(options, tmp_path, no_report):
    code = codes_of(eegdx.audit(options).table("recordings")).p03
    fill_in(sheet := tmp_path / "study/private/review.csv", code, exclude="x")
    eegdx.fit("starter/trees", options, TREES, {"data.review": str(sheet)})
    moved = shutil.move(tmp_path / "study", tmp_path / "moved")
    study = eegdx.fit(f"{moved}/config.yaml")
    assert study.table("recordings").set_index("subject").reason.p03 == REASON
    file = tmp_path / "cohort/p03_eyes_closed.edf"
    assert len(scored := study.predict(file)) == 1 and scored.status[0] != "failed"
    with pytest.raises(UserError, match=r"data\.review applies only"):
        study.predict(file, {"data.review": str(sheet)})

    other = write_table(tmp_path / "other", subjects=10, seed=5, channels=EIGHT, conditions=("eyes_closed",))
    code = codes_of(ingested({"data.path": str(other)}, tmp_path).recordings).p05
    review = {"data.review": write_sheet(tmp_path / "other.csv", [code, "x"])}
    evaluation = study.evaluate(other, review, workers=1)
    assert len(subjects := set(evaluation.predictions.subject)) == 9 and "p05" not in subjects
    assert "It excluded 1 recording," in (evaluation.path / "report.html").read_text()


def test_an_edited_sheet_outlasts_every_audit_and_new_recordings_get_their_own(options, tmp_path, no_report, capsys):
    private, table = tmp_path / "study/private", pd.read_csv(options["data.path"])

    def audit(count):
        table.head(count).to_csv(options["data.path"], index=False)
        return list(eegdx.audit(options).table("recordings").review_code)

    audit(6)
    first = audit(8)
    assert sorted(pd.read_csv(private / "review.csv").recording) == sorted(first)
    fill_in(private / "review.csv", first[0], exclude="x")
    filled, everyone = (private / "review.csv").read_bytes(), audit(10)
    assert (private / "review.csv").read_bytes() == filled and "does not apply it" in capsys.readouterr().err
    assert set(pd.read_csv(private / "review-2.csv").recording) == set(everyone[8:])
    fill_in(private / "review-2.csv", everyone[9], exclude="x")
    both = ingested(options, tmp_path, review=(str(private / "review.csv"), str(private / "review-2.csv")))
    assert list(both.recordings.reason) == [REASON, *[""] * 8, REASON]


def test_the_blank_workbook_is_filled_in_kept_and_applied(options, tmp_path, no_report, capsys):
    codes, path = codes_of(eegdx.audit(options).table("recordings")), tmp_path / "study/private/review.xlsx"
    assert "does not apply it" not in capsys.readouterr().err
    book = openpyxl.load_workbook(path)
    rows = {row[0].value: row for row in book.active.iter_rows(min_row=2)}
    assert list(rows) == list(pd.read_csv(path.with_suffix(".csv")).recording)
    stretches = rows[codes.p03][COLUMNS.index("bad_seconds")]
    assert stretches.number_format == "@"
    stretches.value = "1-4"
    book.save(path)
    filled = path.read_bytes()
    recordings = eegdx.audit(options, {"data.review": str(path)}).table("recordings")
    assert recordings.set_index("subject").review.p03 == "Bad seconds: 1 to 4."
    assert path.read_bytes() == filled and not list(path.parent.glob("review-*"))


def test_pages_and_sheet_are_the_same_under_other_names_labels_and_order(tmp_path, no_report):
    folder = write_mumtaz(tmp_path / "cohort", subjects=6, channels=EIGHT, conditions=("eyes_closed",))
    shutil.copy(folder / "H S2 EC.edf", folder / "MDD S9 EC.edf")

    def shown(cohort, out):
        eegdx.audit({"data.path": str(cohort), "out": str(out), "cache": str(tmp_path / "cache"), "workers": 1})
        return [(out / "private" / name).read_text("utf-8") for name in ("recordings.html", "review.csv")]

    before = shown(folder, tmp_path / "first")
    assert not re.search(r"\bMDD\b|\bS\d\b|\.edf", "".join(before))
    moved = tmp_path / "elsewhere"
    moved.mkdir()
    for path in folder.glob("*.edf"):
        group, number, _ = path.stem.split()
        path.rename(moved / f"{'H' if group == 'MDD' else 'MDD'} S{20 - int(number[1:])} EC.edf")
    assert shown(moved, tmp_path / "second") == before


def test_a_condition_that_is_the_label_is_hidden(tmp_path, no_report):
    cohort = write_table(tmp_path / "cohort", subjects=4, channels=EIGHT)
    data = {"path": str(cohort), "label_per": "recording", "target": "condition", "positive": "eyes_open"}
    eegdx.audit({"data": data, "out": str(tmp_path / "study"), "cache": str(tmp_path / "cache"), "workers": 1})
    page = (tmp_path / "study/private/recordings.html").read_text()
    assert page.count("<article") == 8 and "eyes_" not in page
    # A median for each condition would sort the recordings too. Each picture has its own scale.
    medians = [re.findall(r",([\d.]+)", points) for points in re.findall(r'class="usual" points="(.*?)"', page)]
    assert np.corrcoef(np.array(medians, float)).min() > 0.9999


def test_the_page_gives_an_artefacts_time_in_the_file_and_that_stretch_removes_it(options, tmp_path, no_report):
    raw = mne.io.read_raw_edf(path := tmp_path / "cohort/p02_eyes_closed.edf", verbose="error")
    signal = raw.get_data(units="uV")
    signal[:, : 4 * 128] = 0  # Padding, which shifts all that is read.
    signal[6, 15 * 128 : 15 * 128 + 32] += 400 * np.hanning(32)
    write_edf(path, signal, EIGHT, 128, raw.info["meas_date"])
    code = codes_of(eegdx.audit(options).table("recordings")).p02
    page = (tmp_path / "study/private/recordings.html").read_text()
    [card] = [card for card in page.split("<article")[1:] if code in card]
    stretch = re.search(r"Rejected: (.*?)\.</p>", card)[1]
    assert stretch == "14 to 16" and re.findall(r">(\d+) s<", card)[:5] == ["10", "11", "12", "13", "14"]
    sheet = write_sheet(tmp_path / "sheet.csv", [code, "", "", stretch])
    row = ingested(options, tmp_path, review=sheet).recordings.set_index("subject").loc["p02"]
    assert (row.epochs_rejected, row.n_epochs) == (0, 7)


def test_times_run_on_through_a_pause(tmp_path):
    path = files.overwrite(files.write_edf(tmp_path / "a.edf", files.brain(seconds=30)), 192, b"EDF+D")
    content = path.read_bytes()
    for second in range(10, 30):
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 50))
    path.write_bytes(content)

    def cleaned(review=None):
        result = ingest(files.cohort_of([path]), DataSettings(review=review), Cleaning(), tmp_path / "cache")
        return result.recordings.review_code[0], Excerpt.load(result.data.recordings["a"][0].folder / "excerpt.npz")

    code, excerpt = cleaned()
    assert excerpt.onset == 68 and list(excerpt.epochs[0]) == [*range(0, 10, 2), *range(60, 80, 2)]
    _, excerpt = cleaned(write_sheet(tmp_path / "sheet.csv", [code, "", "", "62 to 70; 76 to end"]))
    assert list(excerpt.epochs[0]) == [*range(0, 10, 2), 60, 70, 72, 74]


@pytest.mark.slow
def test_cleaning_again_for_robustness_keeps_the_review(options, tmp_path, no_report):
    codes = codes_of(ingested(options, tmp_path).recordings)
    sheet = write_sheet(tmp_path / "sheet.csv", [codes.p01, "x"], [codes.p02, "", "O1", "0 to 8"])
    analysis = Robustness(variants=dict.fromkeys(STANDARD) | {"stricter": {"min_epochs": 7}})
    study = eegdx.fit("starter/trees", options, TREES, {"data.review": sheet, "analyses.robustness": analysis})
    assert list(study.table("analyses/robustness/robustness").subjects) == [9, 8]


def test_rows_are_checked_against_their_recordings(options, tmp_path):
    codes = codes_of(ingested(options, tmp_path).recordings)

    def applied(*rows, **settings):
        sheet = write_sheet(tmp_path / "sheet.csv", *rows)
        return ingested(options, tmp_path, review=sheet, **settings).recordings.set_index("subject")

    assert applied([codes.p01, "", "O2"], [codes.p01, "", "fp1"]).interpolated.p01 == "Fp1 O2"
    assert applied([codes.p01, "", "O2"], channels=EIGHT[:6]).review.p01 == "Nothing is marked."
    assert applied([codes.p01, "x"], select={"subject": "!=p01"}).status.value_counts().used == 9
    for rows, cause in [
        ([[codes.p01, "", "01"]], "'01' in row 2 .* no channel of that recording"),
        ([[codes.p01, "", "", "1500 to 2500"]], "that file ends at 20 s"),
        ([[codes.p01, "x"], [codes.p01, "no"]], "excluded in row 2 .* kept in row 3"),
        ([["BBBBB-BBBBB", "x"]], "No recording of the cohort has the code BBBBB-BBBBB"),
        ([["BBBBB-BBBBB"]], "lists no recording of this cohort"),
    ]:
        with pytest.raises(UserError, match=cause):
            applied(*rows)
    with pytest.raises(UserError, match="the channels are pairs"):
        applied([codes.p01, "", "O1"], channels=("Fp1-F7", "P3-O1"))
    assert "(P3-O1)" in applied([codes.p01, "", "p3-o1"], channels=("Fp1-F7", "P3-O1")).reason.p01


def test_an_excluded_file_that_has_changed_does_not_return_in_silence(options, tmp_path):
    codes = codes_of(ingested(options, tmp_path).recordings)
    sheet = write_sheet(tmp_path / "sheet.csv", *([code, "x" if code == codes.p01 else ""] for code in codes))
    with (tmp_path / "cohort/p01_eyes_closed.edf").open("r+b") as file:
        file.seek(8)
        file.write(b"anonymous")
    with pytest.raises(UserError, match="A code changes with the file's content"):
        ingested(options, tmp_path, review=sheet)
