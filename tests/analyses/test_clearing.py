from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import welch

from benchmarks.validity import recordings
from benchmarks.validity.recordings import Take
from eegdx.analyses.clearing import levelled, without_setup
from eegdx.analyses.models import out_of_fold
from eegdx.evaluation.grading.conclusion import Removal
from eegdx.evaluation.grading.grades import grade_study
from eegdx.evaluation.metrics import headline
from eegdx.features import FeatureSet
from eegdx.learning.folds import fit_fold
from eegdx.tabular import LinearLearner
from tests.confounded import MemoryStudy

LINEAR = LinearLearner(features=FeatureSet(preset="band_power"))
ONE_AMPLIFIER = Take(amplifier="A")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("recordings")


def study_of(cache, learner=LINEAR, **patients):
    data = recordings.cohort(0, cache, replace(ONE_AMPLIFIER, **patients), ONE_AMPLIFIER, n=40)
    return MemoryStudy(data, {"model": learner})


def epochs(data):
    return np.array([data.recordings[subject][0].epochs() for subject in data.subjects])


def test_the_gain_leaves_no_trace(cache):
    plain, louder = (levelled(study_of(cache, gain=gain).data, Removal()) for gain in (1.0, 1.5))
    np.testing.assert_allclose(epochs(louder), epochs(plain), atol=1e-3)


def test_nothing_is_left_above_the_band(cache):
    frequencies, power = welch(epochs(levelled(study_of(cache).data, Removal(top_hz=20.0))), 128, nperseg=256)
    power = power.mean(axis=(0, 1, 2))
    assert power[frequencies >= 23].max() < 1e-4 * power[frequencies == 18]


@pytest.mark.parametrize(
    ("patients", "sign", "grade"),
    [
        ({"gain": 1.5}, "overall_amplitude", "doubtful"),
        ({"gain": 1.5, "effect": 4}, "overall_amplitude", "supported"),
        ({"low_pass": 35}, "rolloff_in_band", "doubtful"),
        ({"low_pass": 35, "effect": 4}, "rolloff_in_band", "supported"),
    ],
)
def test_illness_is_told_from_equipment(cache, patients, sign, grade):
    study = study_of(cache, **patients)
    conclusion = grade_study(
        "model", out_of_fold(study, "model"), study.data, (), [sign], lambda r: without_setup(study, "model", r)
    )
    assert conclusion.grade == grade
    assert not study.children


def test_a_model_that_needs_the_upper_band_cannot_be_cleared(cache):
    gamma = LinearLearner(features=FeatureSet(preset="band_power", keep={"band": ("gamma",)}))
    assert without_setup(study_of(cache, gamma), "model", Removal(top_hz=20.0)) is None


@dataclass(frozen=True, kw_only=True)
class Network(LinearLearner):
    trains_network = True

    def fit(self, train, validation, context):
        raise AssertionError("A network must not be trained again.")


class Stored(MemoryStudy):
    def stored(self, model):
        models = [fit_fold(LINEAR, self.data, fold, self.context) for fold in self.folds]
        return [SimpleNamespace(fold=f, model=lambda m=m: m) for f, m in zip(self.folds, models, strict=True)]


@pytest.mark.parametrize(("patients", "least", "most"), [({"gain": 1.5}, 0.2, 0.75), ({"effect": 4}, 0.85, 1)])
def test_a_network_scores_the_altered_signals_and_is_not_trained(cache, patients, least, most):
    study = Stored(study_of(cache, **patients).data, {"model": Network()})
    assert least <= headline(without_setup(study, "model", Removal()), study.data.labels, study.data.target) <= most
