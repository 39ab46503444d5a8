"""What the audit tests unasked, and what a study says of it."""

import json
import re

import pandas as pd
import pytest

import eegdx
from benchmarks.validity.audits import FAULTS, audited, write_cohort
from eegdx.data.cleaning import Cleaning
from eegdx.data.ingest import ingest
from eegdx.data.layouts import read_cohort
from eegdx.data.settings import DataSettings
from eegdx.data.variables import MEASURED, audited_columns, role_of
from tests.layouts import HEADSET, write_bids
from tests.running import succeed
from tests.tables import BINARY

pytestmark = pytest.mark.slow

NAMES = {
    "age": [
        "age",
        "Age (years)",
        "AGE_YRS",
        "AgeAtScan",
        "age in months",
        "interview_age",
        "Age [y]",
        "Age at consent",
    ],
    "sex": ["Sex", "Gender", "gender (1=male)", "sex_at_birth", "Male", "Sex M/F"],
    "site": ["site", "centre", "Study Center", "device", "EEG system", "site_id", "Amplifier model", "dataset"],
    None: [
        "BDI",
        "age at onset",
        "Age (onset)",
        "stage",
        "dosage",
        "sexual side effects",
        "group",
        "age of father",
        "Months in hospital",
        "Lab test",
    ],
}


@pytest.mark.parametrize(("role", "names"), NAMES.items())
def test_usual_names(role, names):
    assert {name: role_of(name) for name in names} == dict.fromkeys(names, role)


def test_ages_that_are_no_numbers_are_not_claimed_as_tested():
    table = pd.DataFrame({"Age": [f"{n} y" for n in range(20)], "Sex": "F"} | dict.fromkeys(MEASURED, 1.0))
    chosen, scope = audited_columns(table, [], BINARY)
    assert (chosen[0], scope.untested) == ("Sex", ("Age",))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named(fault):
    assert any(audited(seed, fault)["named"] for seed in range(2))


def fit(cohort, *more):
    places = ["--data.path", cohort, "--out", cohort.parent / "study", "--cache", cohort.parent / "cache"]
    printed = succeed(
        "fit", "--config", "starter/trees", *places, "--features.preset", "band_power", "--workers", 1, *more
    )
    return printed.out, (cohort.parent / "study/report.html").read_text()


def test_finding_nothing_is_no_all_clear(tmp_path):
    printed, html = fit(write_cohort(tmp_path, 0))
    for text in (printed, html):
        assert re.search(r"Age \(years\), Gender, centre, .* were tested, and none was flagged", text)
        assert "little power" in text and "not tested: BDI" in text and "is not shown to do so beyond Age" in text
    assert "verdict good" not in html and "BDI" not in set(eegdx.load(tmp_path / "study").table("audit").variable)


def test_the_terminal_gives_the_cohort_and_the_audit_once(trees, tmp_path):
    printed = succeed("fit", *trees, "--out", tmp_path, "--studies.again.seed", 1)
    assert "Training on 18 of 18 recordings." in printed.err
    for words in (
        "18 subjects, whose diagnosis is “control” (n = 9) or “patient” (n = 9).",
        "columns that were not tested",
    ):
        assert (printed.out + printed.err).count(words) == 1


def test_another_amplifier_opens_the_results_and_its_name_is_kept_nowhere(tmp_path):
    cohort = write_cohort(tmp_path, 0, "a 35 Hz low-pass that no header states")
    printed, html = fit(cohort, "--analyses.confounds", "null")
    opening = printed.splitlines()[0]
    assert opening.startswith("Doubtful.") and "roll-off in the band" in opening and "can also be physiology" in printed
    assert "is not shown to survive below" in opening and "Untested" not in printed + html
    printed, html = fit(cohort)
    assert printed.splitlines()[0] == opening and "cannot show whether a model reads" in html
    assert "roll-off in the band" in printed.partition("which do not decide the grade, warn of")[2]
    assert html.index("<strong>Doubtful.") < html.index("How good is each model")
    kept = [path for name in ("study", "cache") for path in (tmp_path / name).rglob("*.*")]
    assert not any(re.search(rb"(?i)ward_a|case12", path.read_bytes()) for path in kept if path.is_file())


def test_bids_states_dates_and_equipment_beside_the_files(tmp_path):
    root = write_bids(tmp_path / "bids", subjects=4, seconds=12, channels=HEADSET, conditions=("eyes_closed",))
    for number, stamp in enumerate(["1970-01-11T09:30:00.000000Z", "1925-01-01T00:00:00", "n/a"], 1):
        stem = f"sub-00{number}_task-eyesClosed_eeg"
        rows = f"filename\tacq_time\nanat/sub-00{number}_T1w.nii\t2001-01-01T00:00:00\neeg/{stem}.edf\t{stamp}\n"
        (root / f"sub-00{number}/sub-00{number}_scans.tsv").write_text(rows)
        sidecar = {"Manufacturer": "Acme", "HardwareFilters": {"Lowpass": {"Hz": 70}}} if number < 3 else {}
        (root / f"sub-00{number}/eeg/{stem}.json").write_text(json.dumps(sidecar))
    settings = DataSettings(path=str(root))
    found = ingest(read_cohort(settings, tmp_path), settings, Cleaning(), tmp_path).data.covariates
    assert found.recording_date[:2].tolist() == [10, -16436] and (found.recording_date[2:] > 18000).all()
    for name in ("header_equipment", "header_prefilter"):
        assert pd.factorize(found[name], use_na_sentinel=False)[0].tolist() == [0, 0, 1, 1]
