import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import roc_auc_score

from eegdx.core.tasks import run_here
from eegdx.data.audit import audit
from eegdx.data.cleaning import Cleaning
from eegdx.data.ingest import ingest
from eegdx.data.layouts import read_cohort
from eegdx.data.settings import DataSettings
from eegdx.data.target import Target
from eegdx.data.variables import MEASURED
from tests.layouts import HEADSET, small
from tests.recordings import copies

BINARY = Target("diagnosis", "classification", ("a", "b"))
THREE = Target("diagnosis", "classification", ("a", "b", "c"))
SCORE = Target("score", "regression")


def draw(target, n, rng):
    return rng.lognormal(size=n) if target.is_regression else rng.permutation(n) % len(target.classes)


def noise(n, rng):
    return {
        "date": rng.integers(0, 6, n) * 100.0 + rng.integers(0, 5, n),
        "skewed": rng.lognormal(0, 3, n),
        "gappy": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
        "rare": (rng.random(n) < 0.05) * 1.0,
        "site": rng.choice(list("abcd"), n),
    }


def run(variables, labels, target):
    return audit(pd.DataFrame(variables), pd.Series(labels), target, 0).set_index("variable")


@pytest.mark.parametrize("target", [BINARY, THREE, SCORE])
def test_noise_is_flagged_in_about_one_cohort_of_twenty(target):
    rng = np.random.default_rng(0)
    reports = [run(noise(40, rng), draw(target, 40, rng), target) for _ in range(40)]
    assert sum(report["flagged"].any() for report in reports) <= 7
    low, high = (-0.25, 0.02) if target.is_regression else (0.42, 0.55)
    assert low < np.mean([report["value"] for report in reports]) < high


@pytest.mark.parametrize("target", [BINARY, THREE, SCORE])
def test_batches_of_dates_are_found_though_they_have_no_trend(target):
    rng = np.random.default_rng(1)
    pattern = np.array([0, 1, 2, 0, 1, 2, 2, 1, 0, 2, 1, 0]) % (len(target.classes) or 3)
    batch = np.arange(60) % 12
    dates = 18000 + 30.0 * batch + rng.uniform(0, 25, 60)
    labels = pattern[batch] + rng.normal(0, 0.3, 60) if target.is_regression else pattern[batch]
    assert abs(np.corrcoef(dates, labels)[0, 1]) < 0.1
    found = run(noise(60, rng) | {"recording_date": dates}, labels, target).loc["recording_date"]
    assert found["flagged"]
    assert (found["metric"], found["value"] > (0.4 if target.is_regression else 0.8)) == (
        "r2" if target.is_regression else "auc",
        True,
    )


def test_the_value_is_near_the_known_one_in_a_large_cohort():
    rng = np.random.default_rng(2)
    labels = draw(BINARY, 2600, rng)
    age = rng.normal(size=2600) + labels
    report = run({"age": age, "id": [f"p{i}" for i in rng.permutation(2600)]}, labels, BINARY)
    assert report["value"]["age"] == pytest.approx(roc_auc_score(labels, age), abs=0.01)
    assert list(report["flagged"]) == [True, False]
    assert run({"x": age}, age + rng.normal(0, age.std(), 2600), SCORE)["value"]["x"] == pytest.approx(0.5, abs=0.04)


def test_the_p_value_is_near_the_exact_one_and_is_corrected_for_real_tests_only():
    labels, site = np.repeat([0, 1], 200), np.repeat(list("abab"), [112, 88, 88, 112])
    exact = chi2_contingency(pd.crosstab(labels, site)).pvalue
    alone = run({"site": site, "sfreq": 256.0, "never": np.nan}, labels, BINARY)
    assert alone["p_value"]["site"] == pytest.approx(exact, abs=0.012)
    assert alone.loc[["sfreq", "never"], ["value", "p_value"]].to_numpy().tolist() == [[0.5, 1]] * 2
    several = run({"site": site, "a": np.arange(400) % 2, "b": np.arange(400) % 4}, labels, BINARY)
    assert several["p_value"]["site"] == pytest.approx(3 * alone["p_value"]["site"])


def test_a_value_that_is_missing_in_one_class_is_a_leak():
    labels = np.arange(40) % 2
    assert run({"date": np.where(labels, np.nan, 18000.0)}, labels, BINARY).loc["date", "flagged"]


def test_subjects_are_matched_by_id_in_any_order():
    rng = np.random.default_rng(3)
    variables, labels = pd.DataFrame(noise(30, rng)), pd.Series(draw(BINARY, 30, rng))[:25]
    report = audit(variables, labels, BINARY, 0)
    assert list(report) == ["variable", "metric", "value", "p_value", "flagged"]
    pd.testing.assert_frame_equal(report, audit(variables[::-1], labels.sample(frac=1, random_state=0), BINARY, 0))
    assert list(audit(variables[[]], labels, BINARY, 0)) == list(report)


@pytest.mark.parametrize("target", [BINARY, SCORE])
def test_two_subjects_give_finite_numbers(target):
    report = run({"x": [1.0, 2.0], "y": ["a", None], "z": [np.nan, 1]}, [0, 1], target)
    assert np.isfinite(report[["value", "p_value"]].to_numpy()).all()
    assert not report["flagged"].any()


def audited(simulation, cache):
    settings = DataSettings(simulate=simulation)
    cohort = read_cohort(settings, cache)
    result = ingest(cohort, settings, Cleaning(), cache, run_here)
    variables = result.data.covariates[[*MEASURED, "age", "sex", "site"]]
    report = audit(variables, result.data.labels, cohort.target, 0)
    return set(report["variable"][report["flagged"]]), copies(result)


def test_a_site_confound_is_flagged_through_its_mains_too(tmp_path):
    simulation = small(subjects=30, seconds=10, channels=HEADSET, conditions=("eyes_closed",), site_confound=0.9)
    assert audited(simulation, tmp_path)[0] >= {"site", "mains_power"}


@pytest.mark.slow
def test_clean_simulated_cohorts_are_rarely_flagged_and_hold_no_duplicate(tmp_path):
    results = [audited(small(subjects=30, conditions=("eyes_closed",), seed=seed), tmp_path) for seed in range(20)]
    print("flagged:", [flagged for flagged, _ in results if flagged])
    assert sum(bool(flagged) for flagged, _ in results) <= 3
    assert not any(duplicates for _, duplicates in results)
