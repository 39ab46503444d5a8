"""Decisions rest on the fields of stored findings, and on none of their words."""

import pandas as pd
import pytest

from eegdx.analyses.confounds import ConfoundTest
from eegdx.assessment.assessment import Assessment
from eegdx.core.findings import Finding, Section, Text, Verdict
from eegdx.evaluation.predictions import Predictions
from eegdx.report.storage import load_section, save_section
from tests.confounded import MemoryStudy, confounded


def test_a_stored_finding_keeps_its_fields_whatever_its_words_and_tone(tmp_path):
    finding = Finding(test="control", standing="failed", names=("age",))
    blocks = [Text("A note."), Verdict("All is well.", "good", finding)]
    save_section(Section("Title", "confounds", blocks), tmp_path, simulated=False)
    [verdict] = load_section(tmp_path).verdicts
    assert verdict["finding"] == {"test": "control", "standing": "failed", "names": ["age"]}


@pytest.mark.parametrize(("effect", "standing"), [(0, "failed"), (3, "passed")])
def test_predictions_alone_give_the_confound_test_of_a_study_without_refitting(effect, standing):
    study = MemoryStudy(confounded(0, 120, age=1.2, effect=effect))
    assessment = Assessment(study.data, {"linear": Predictions.pooled(study.predictions["linear"])}, seed=0)
    tests = assessment.confound_tests(["age"])
    pd.testing.assert_frame_equal(tests.table, ConfoundTest(refit="never").tests(study).table)
    assert [(finding.names, finding.standing) for finding in tests.findings] == [(("age",), standing)]
