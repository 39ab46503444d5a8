"""The terminal's summary fits one screen, leads with the conclusion, and keeps what limits the result."""

import html

import pytest

import eegdx
from eegdx.core.findings import Finding, Verdict
from eegdx.data.variables import variable_name
from eegdx.report.screen import Passage, one_screen
from eegdx.report.summary import further_tests
from tests.running import screen_rows, succeed


def test_what_fits_is_given_in_full():
    assert one_screen([Passage(["grade"]), Passage(["one", "two"], ["both"])]) == ["grade", "one", "two"]


def test_later_passages_are_shortened_first_and_wrapped_lines_count():
    long = "word " * 230
    passages = [Passage(["grade"]), Passage([long], ["first"]), Passage([long], ["second"]), Passage(["a", "b"], [])]
    assert screen_rows(long) == 12
    assert one_screen(passages) == ["grade", long, "second", "a", "b"]


def test_a_passage_without_a_brief_form_is_never_cut():
    warnings = [f"warning {number}" for number in range(40)]
    assert one_screen([Passage(warnings), Passage(["one", "two"], ["both"])]) == [*warnings, "both"]


def test_briefly_the_further_tests_name_every_confound_that_failed_and_keep_other_limits():
    standings = {"age": "failed", "sex": "passed", "recording_date": "failed"}
    verdicts = [
        Finding(test="confound", standing=standing, names=(name,)).worded(f"Much about {name}.")
        for name, standing in standings.items()
    ]
    verdicts.append(Verdict("The interval reaches down to chance under one cleaning."))
    limit, confounds = further_tests(verdicts, limits=verdicts).brief
    assert limit == verdicts[-1].text and confounds.endswith("warn of age and recording date.")


@pytest.mark.slow
def test_the_summary_of_the_real_mumtaz_cohort_fits_one_screen(real_data, tmp_path):
    """Its audit flags most of the set-up, so it has more to say than most cohorts."""
    options = ["--data.path", real_data / "mumtaz", "--cache", tmp_path / "cache", "--workers", 1]
    options += ["--out", tmp_path / "study"]
    check_mumtaz(succeed("fit", "--config", "starter/quick", *options).out, tmp_path / "study")
    others = ("strict_rejection", "no_rejection", "band_bottom", "band_top", "epoch_length", "ica", "equal_duration")
    for variant in others:
        options += [f"--analyses.robustness.variants.{variant}", "null"]  # One other cleaning takes as many rows.
    printed = succeed("fit", "--config", "starter/paper", *options).out
    check_mumtaz(printed, tmp_path / "study")
    assert "Under 1 other cleaning" in printed


def check_mumtaz(printed, folder):
    summary = printed.partition("Report: ")[0]
    study = eegdx.load(folder)
    assert screen_rows(summary) < 24 and summary.startswith(f"{study.conclusion.text}\n")
    audit = next(line for line in summary.splitlines() if line.startswith("Audit:"))
    flagged = study.table("audit").query("flagged").variable
    assert len(flagged) > 5 and all(variable_name(name) in audit for name in flagged)
    for limit in ("recordings are excluded", "same signal as another subject", "interference in", "warn of recording"):
        assert limit in summary
    page = html.unescape(study.report().read_text())
    for cut in ("Predicting diagnosis from recording date alone", "A model may be using that", "<th>tangent"):
        assert cut in page
