"""Whole studies on what clinics and headsets export, and stored studies whose files now read differently."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import eegdx
from eegdx.core.io.files import digest
from eegdx.data.ingest import entries
from tests.datasets import EIGHT
from tests.recordings import brain, write
from tests.running import refusal, succeed

QUICK = ["--config", "starter/trees", "--features.preset", "band_power", "--split.folds", 2, "--workers", 1]


def cohort_options(folder, labels, suffix=".edf"):
    for seed in range(8):
        write(folder / f"{seed}{suffix}", np.resize(brain(seed, 12), (len(labels), 12 * 256)), labels)
    (folder / "t.csv").write_text("subject,path,diagnosis\n" + "".join(f"{n},{n}{suffix},{n % 2}\n" for n in range(8)))
    places = ["--data.path", folder / "t.csv", "--cache", folder / "cache", "--out", folder / "study"]
    return [*QUICK, *places, "--analyses.confounds", "null"]


def test_a_study_on_bipolar_tables_predicts_a_file_with_one_reference(tmp_path):
    pairs = ["Fp1-F7", "F7-P3", "P3-O1", "Fp2-F8", "F8-P4", "P4-O2"]
    succeed("fit", *cohort_options(tmp_path, pairs, ".csv"), "--data.units", "uV")
    assert "kept as bipolar pairs" in (tmp_path / "study/report.html").read_text()
    printed = succeed("predict", tmp_path / "study", write(tmp_path / "new.csv", brain(9, 12)), "--force").out
    assert pd.read_csv(io.StringIO(printed)).score.between(0, 1).tolist() == [True]


def test_the_audit_reports_mixed_references(tmp_path):
    labels = [f"{name}-A{1 + place % 2}" for place, name in enumerate(EIGHT)]
    printed = succeed("audit", *cohort_options(tmp_path, labels)).out
    assert "In 8 of 8 recordings, the channels have different references" in " ".join(printed.split())


@pytest.mark.usefixtures("no_report")
def test_a_rerun_is_refused_only_where_the_files_read_differently(tmp_path, monkeypatch):
    """The study is stored with the marks and the default reference of a release that made no corrections."""
    labels = [*(f"{name}-A{1 + place % 2}" for place, name in enumerate(EIGHT)), "A2-A1"]
    for name, channels in {"same": EIGHT, "ears": labels}.items():
        (folder := tmp_path / name).mkdir()
        options = cohort_options(folder, channels)
        with monkeypatch.context() as patch:
            patch.setattr(entries, "digest", lambda key: digest(key[:3] if key[-1] == "references" else key))
            succeed("fit", *options, "--cleaning.reference", "average")
        stored = json.loads((folder / "study/study.json").read_text())
        if name == "same":
            succeed("fit", *options)
            assert json.loads((folder / "study/study.json").read_text())["subjects"] == stored["subjects"]
        else:
            assert "other recordings (0, 1, 2" in refusal("fit", *options)
        assert len(eegdx.load(folder / "study").predict(folder / "0.edf")) == 1
