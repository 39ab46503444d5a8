from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from benchmarks.validity.differences import NULLS, RATING, THREE, Pool, significant
from eegdx.analyses.differences import Differences
from eegdx.analyses.differences.clusters import spectra_of
from eegdx.analyses.differences.contrasts import contrasts
from eegdx.core.errors import UserError
from eegdx.core.findings import Plot, Table, Text
from eegdx.data.grouping import Grouping
from eegdx.features import FeatureSet
from eegdx.learning import FitContext
from tests.datasets import make_dataset, make_signal


def run(data, folder, keys=None, **settings):
    def compute(tasks, description):
        if keys is not None:
            keys.update(tasks)
        return {key: task() for key, task in tasks.items()}

    study = SimpleNamespace(data=data, confounds=(), context=FitContext(seed=0), compute=compute)
    analysis = Differences(**{"permutations": 199} | settings)
    analysis.check(data, {}, ())
    section = analysis.run(study, folder)
    tables = [block.data for block in section.blocks if isinstance(block, Table)]
    return section, tables[0] if tables else None


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("differences"), n_subjects=30)


def test_a_planted_rhythm_is_found_in_its_band_and_channels_with_its_size(data, tmp_path):
    section, clusters = run(data, tmp_path, covariates=("site",))
    [found] = clusters[clusters.significant].itertuples()
    assert (found.direction, found.comparison) == ("higher", "patient against control")
    assert 8 <= found.low_hz <= 9 and 11 <= found.high_hz <= 12
    assert {"O1", "O2"} <= set(found.channels.split()) and found.peak_channel in ("O1", "O2")
    assert section.blocks[0].text.startswith("In patient against control, power is higher at about")
    assert f"clearest at {found.peak_channel}," in section.blocks[0].text
    assert "edges" in section.blocks[1].text and "adjusted for site" in section.methods

    maps = next(block.data for block in section.blocks if isinstance(block, Plot) and block.name == "scalp_maps")
    [spectra] = spectra_of(data, FeatureSet(preset="spectrum"))
    band = (spectra.steps[:, 0] >= found.low_hz) & (spectra.steps[:, 1] <= found.high_hz)
    design = sm.add_constant(np.column_stack([data.labels, data.covariates.site == "a"]))
    reference = sm.OLS(spectra.decibels[:, band, data.signal.ch_names.index("O1")].mean(axis=1), design).fit()
    assert maps.set_index("channel").difference_db["O1"] == pytest.approx(reference.params[1])


def test_a_corrected_covariate_is_tested_anew_though_the_classes_stay_matched(data, tmp_path):
    keys, place = set(), data.labels.groupby(data.labels).cumcount()
    for smokes in (place % 2 == 0, place < 8):
        matched = replace(data, covariates=data.covariates.assign(smokes=np.where(smokes, "yes", "no")))
        run(matched, tmp_path, keys, covariates=("smokes",), permutations=19)
    assert len(keys) == 2


def test_the_direction_is_that_of_the_positive_class(data, tmp_path):
    clusters = run(data.relabelled(1 - data.labels), tmp_path)[1]
    assert clusters.direction[0] == "lower" and clusters.effect_size[0] < -2


def test_each_pair_of_classes_in_each_condition_is_tested_and_corrected_for(tmp_path):
    signal = make_signal(("O1", "O2", "Fz"), conditions=("eyes_closed", "eyes_open"))
    clusters = run(make_dataset(tmp_path, 36, target=THREE, signal=signal), tmp_path, band=(6, 14), covariates=())[1]
    found = clusters[clusters.significant]
    assert sorted(found.comparison) == sorted(["b against a", "c against a", "c against b"] * 2)
    assert found.p_value.min() == pytest.approx(6 / 200)


def test_a_rating_is_tested_within_diagnoses(tmp_path):
    data = make_dataset(tmp_path, 40, target=RATING)
    found = run(data, tmp_path)[1].iloc[0]
    assert (found.significant, found.direction, found.effect_measure) == (True, "higher", "partial r")

    ill = make_dataset(tmp_path, 40)
    diagnosis = ill.labels.map({0: "control", 1: "depression"})
    ratings = 20 * ill.labels + np.random.default_rng(0).normal(0, 3, 40)
    rated = replace(ill.relabelled(ratings, RATING), covariates=diagnosis.to_frame("diagnosis"))
    at_the_rhythm = "significant and low_hz <= 10 < high_hz"
    assert run(rated, tmp_path)[1].query(at_the_rhythm).empty
    assert len(run(rated, tmp_path, covariates=())[1].query(at_the_rhythm)) == 1


def test_visits_are_compared_within_people_as_by_a_paired_t_test(data, tmp_path):
    visits = pd.DataFrame({"subject": np.arange(30) // 2, "session": data.labels})
    paired = replace(data, grouping=Grouping(visits))
    [contrast] = contrasts(paired, ())
    values = np.random.default_rng(0).normal(size=30) + np.repeat(np.arange(15), 2) + data.labels.to_numpy()
    reference = stats.ttest_rel(values[1::2], values[::2]).statistic
    assert stats.ttest_1samp(contrast.contributions(values[:, None])[:, 0], 0).statistic == pytest.approx(reference)
    assert contrast.effect_size(values, False) == ("Cohen's dz", pytest.approx(reference / np.sqrt(15)))
    section, clusters = run(paired, tmp_path, covariates=())
    assert (clusters.significant[0], clusters.people[0]) == (True, 15) and "within people" in section.methods


def test_a_label_that_a_covariate_gives_away_is_not_tested(data, tmp_path):
    sites = replace(data, covariates=data.labels.map({0: "a", 1: "b"}).to_frame("site"))
    section, clusters = run(sites, tmp_path)
    assert clusters.empty and "cannot be told from the covariates" in section.blocks[0].text


def test_a_class_of_four_is_not_shown(data, tmp_path):
    few = data.select([*data.subjects[::2], *data.subjects[1:9:2]])
    [block] = run(few, tmp_path)[0].blocks
    assert isinstance(block, Text) and "withheld" in block.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"band": (60, 80)}, "outside the filter"), ({"covariates": ("dose",)}, "adjust for dose")],
)
def test_impossible_settings_are_refused(data, tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        run(data, tmp_path, **settings)


@pytest.mark.slow
def test_age_and_families_give_no_more_false_clusters_than_chance(tmp_path):
    pool, rng = Pool(tmp_path, 300), np.random.default_rng(0)
    designs = [NULLS["age differs by 1.3 SD"], NULLS["30 families of two alike"]]
    false = [bool(significant(*pool.draw(rng, **design), seed)) for design in designs for seed in range(60)]
    assert sum(false) <= 13
    assert sum(bool(significant(*pool.draw(rng, age=1.5), seed, ())) for seed in range(10)) >= 5
