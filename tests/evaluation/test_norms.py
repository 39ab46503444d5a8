"""Norms, flags and percentiles, against regression's own formulas and against planted truths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.validity.norms import MEASURES, PLANTED, Pool, any_flag, found, sizes
from eegdx.data.grouping import Grouping
from eegdx.data.target import Target
from eegdx.screening.measures import Measures
from eegdx.screening.norms import Norms, ages_of, flag_limit
from eegdx.screening.standing import ScoreDistribution
from eegdx.study.steps.origin import Origin
from tests.datasets import make_dataset, make_signal, store


def fitted(values, ages=None, earlier=None):
    ages = np.full(len(values), np.nan) if ages is None else ages
    return Norms.fit(values, ages, np.full(len(values), 30.0), earlier)


def ageing(rng, count, offset=0.0, spread=2.0, mean_age=45):
    """34 independent measures that each rise by 0.2 a year."""
    ages = rng.normal(mean_age, 10, count)
    return offset + 0.2 * ages[:, None] + rng.normal(0, spread, (count, 34)), ages


def test_the_range_is_the_prediction_interval_of_a_regression_on_age():
    values, ages = ageing(np.random.default_rng(0), 25)
    values[:4, 0] = np.nan
    line = stats.linregress(ages[4:], values[4:, 0])
    residual = np.sum((values[4:, 0] - line.intercept - line.slope * ages[4:]) ** 2) / 19
    error = np.sqrt(residual * (1 + 1 / 21) + (line.stderr * (70 - ages[4:].mean())) ** 2)
    low, high = stats.t.interval(0.95, 19, line.intercept + 70 * line.slope, error)

    expectation = fitted(values, ages).expected(70)

    assert [bound[0] for bound in expectation.range()] == pytest.approx([low, high])
    assert expectation.z(np.full(34, high))[0] == pytest.approx(1.96, abs=0.001)


@pytest.mark.parametrize(("controls", "is_moved"), [(5, False), (15, False), (40, False), (10, True)])
def test_one_healthy_person_in_twenty_has_a_flag_however_few_the_controls(controls, is_moved):
    """Independent measures are the worst case. The other lab has another level, and thrice the spread."""
    rng, flagged = np.random.default_rng(controls), []
    for _ in range(300):
        home = fitted(*ageing(rng, 30)) if is_moved else None
        values, ages = ageing(rng, controls + 5, *((7, 6) if is_moved else ()))
        norms = fitted(values[5:], ages[5:], home)
        for person, age in zip(values[:5], ages, strict=False):
            z = norms.expected(age).z(person)
            flagged.append((np.abs(z) > flag_limit(z)).any())
    assert 0.025 < np.mean(flagged) < 0.075


def test_moved_norms_borrow_the_slope_in_age_only_from_people_of_a_like_age():
    rng = np.random.default_rng(0)
    home = fitted(*ageing(rng, 200))
    alike, children = fitted(*ageing(rng, 10, 7), home), fitted(*ageing(rng, 10, 7, mean_age=12), home)
    assert alike.expected(65).mean.mean() == pytest.approx(7 + 0.2 * 65, abs=0.5)
    assert alike.adjusts(65) and not children.adjusts(12)
    assert not fitted(*ageing(rng, 19)).adjusts(65)


def test_a_recording_too_short_to_show_its_noise_is_given_the_most_that_it_could_have():
    norms = fitted(*ageing(np.random.default_rng(0), 30))
    assert norms.expected(45, epochs=3).variance == pytest.approx(10 * norms.expected(45, epochs=30).variance)
    assert norms.expected(45, epochs=300).variance == pytest.approx(norms.expected(45, epochs=30).variance)


def test_an_age_far_from_the_controls_is_not_covered_and_an_unknown_one_is():
    norms = fitted(*ageing(np.random.default_rng(0), 30))
    assert [norms.covers(age) for age in (45, 70, np.nan, 540, 1)] == [True, True, True, False, False]


def test_the_stored_means_do_not_give_away_the_one_person_who_has_no_age(tmp_path):
    values, ages = ageing(np.random.default_rng(0), 25)
    ages[0] = np.nan
    fitted(values, ages).save(tmp_path / "first.npz")
    values[0] += 100
    fitted(values, ages).save(tmp_path / "second.npz")
    with np.load(tmp_path / "first.npz") as first, np.load(tmp_path / "second.npz") as second:
        assert all(np.array_equal(first[name], second[name]) for name in first)
    loaded = Norms.load(tmp_path / "first.npz")
    assert np.array_equal(loaded.expected(60).variance, fitted(values, ages).expected(60).variance)


def test_people_are_counted_and_not_their_recordings(tmp_path):
    data = make_dataset(tmp_path, 24)

    def of_people(count):
        table = pd.DataFrame({"subject": np.arange(24) % count, "session": np.arange(24)}, data.labels.index)
        return Norms.of(replace(data, grouping=Grouping(table.astype(str))))

    assert of_people(4) is None
    assert of_people(6).people == 6


def test_text_and_negative_codes_are_no_ages(tmp_path):
    data = make_dataset(tmp_path, 4)
    covariates = pd.DataFrame({"Age (years)": ["31", "-9", "unknown", None]}, data.labels.index)
    assert ages_of(replace(data, covariates=covariates)).fillna(0).tolist() == [31, 0, 0, 0]


def test_a_code_for_an_unknown_age_stays_out_of_a_models_range(tmp_path):
    data = make_dataset(tmp_path, 8)
    covariates = pd.DataFrame({"age": np.nan, "Age (years)": [-1, 999, 22, 30, 35, 41, 47, 58]}, data.labels.index)
    setups = {subject: [] for subject in data.subjects}
    assert Origin.of(replace(data, covariates=covariates), setups, []).ages == (20, 60)

    of_age = replace(
        data, labels=covariates["Age (years)"], covariates=covariates[[]], target=Target("age", "regression")
    )
    assert Origin.of(of_age, setups, []).ages == (20, 60)


def test_the_measures_of_a_known_spectrum(tmp_path):
    """It falls by 10 dB a decade, with a peak at 9.3 Hz, and the right side has 6 dB more."""
    signal, rng = make_signal(), np.random.default_rng(0)
    signal = replace(signal, reference="native")
    lines = np.fft.rfftfreq(signal.n_times, 1 / signal.sfreq).clip(min=0.5)
    data = make_dataset(tmp_path, 2, signal=signal)
    sides = np.array([[2 if int(name[-1]) % 2 == 0 else 1] for name in signal.ch_names])
    recordings = {}
    for subject, height in zip(data.subjects, (10, 0), strict=True):
        density = (1 + height * np.exp(-0.5 * ((lines - 9.3) / 0.7) ** 2)) / lines
        spectra = np.fft.rfft(rng.normal(size=(150, signal.n_chans, signal.n_times))) * np.sqrt(density)
        recordings[subject] = (store(tmp_path, sides * np.fft.irfft(spectra)),)
    measures = Measures(signal)
    values = measures.parts(measures.of(replace(data, recordings=recordings))).measures[:, 0]
    peaked, plain = pd.DataFrame(values, columns=[measure.name for measure in measures.listed]).iloc

    assert peaked.alpha_peak == pytest.approx(9.3, abs=0.15) and np.isnan(plain.alpha_peak)
    assert [peaked.slope, plain.slope] == pytest.approx([-10, -10], abs=0.6)
    assert [peaked.beta_asymmetry, peaked.frontal_alpha_asymmetry] == pytest.approx([6, 6], abs=0.6)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return Pool(tmp_path_factory.mktemp("home"), 70, 1, seconds=30, site="A")


def test_few_simulated_healthy_people_are_flagged_at_home_or_after_a_move(home, tmp_path):
    away = Pool(tmp_path, 40, 2, seconds=30, site="B")
    assert any_flag(sizes(home, 15, 20)) <= 0.1 and any_flag(sizes(home, 40, 20)) <= 0.1
    assert any_flag(sizes(home, 30, 5, newcomers=away)) > 0.9
    assert any_flag(sizes(away, 10, 20, home=home)) <= 0.1


def test_a_short_recording_is_not_flagged_for_its_noise(home, tmp_path):
    short = Pool(tmp_path, 40, 3, seconds=12, site="A", with_noise=True)
    assert any_flag(sizes(home, 30, 20, newcomers=short)) <= 0.1


def test_a_planted_deviation_is_flagged_in_its_band_and_region(home, tmp_path):
    feature = "frontal_theta_power"
    planted = Pool(tmp_path, 15, 4, seconds=30, site="A", effect=6.0, **PLANTED[feature])
    shares = found(sizes(home, 30, 10, newcomers=planted), feature)
    assert len(MEASURES.listed) == 34
    assert shares["flagged"] >= 0.9 and shares["strongest"] >= 0.9 and shares["another band"] <= 0.1


@pytest.mark.parametrize("count", [10, 30, 300])
def test_a_new_persons_percentile_is_uniform(count):
    rng, percentiles = np.random.default_rng(0), []
    for _ in range(200):
        scores = rng.beta(1, 4, count + 10)
        percentiles += list(ScoreDistribution.fit(scores[10:], True).percentiles(scores[:10]))
    shares = [np.mean(np.array(percentiles) < level) for level in (10, 50, 90)]
    assert shares == pytest.approx([0.1, 0.5, 0.9], abs=0.06)


@pytest.mark.parametrize("count", [5, 14, 15, 200])
def test_a_distribution_holds_nobodys_score(count):
    scores = np.random.default_rng(0).normal(size=count)
    distribution = ScoreDistribution.fit(scores, False)
    assert not np.isclose(scores[:, None], distribution.scores, rtol=0, atol=1e-7).any()
    assert len(distribution.scores) <= max(2, count // 5)
    assert distribution.percentiles(distribution.quantiles([0.05, 0.5, 0.9])) == pytest.approx([5, 50, 90])


def test_scores_that_all_tie_and_too_few_people():
    assert ScoreDistribution.fit([0.0] * 20, True).percentiles([0, 1]) == pytest.approx([50, 100], abs=0.1)
    assert ScoreDistribution.fit([0.1, 0.2, 0.3, 0.4], True) is None
