import importlib
import sys
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.features import BandPower, Connectivity, Feature, FeatureSet, FixedFamily
from eegdx.features.presets import PRESETS
from tests.datasets import make_dataset, make_signal
from tests.features.signals import SIGNAL, at, cohort, dense_signal, measured, noise

RESTING_PRESETS = [name for name in PRESETS if not name.startswith("erp")]
BOTH = ("eyes_closed", "eyes_open")
TDBRAIN = "Fp1 Fp2 F7 F3 Fz F4 F8 FC3 FCz FC4 T7 C3 Cz C4 T8 CP3 CPz CP4 P7 P3 Pz P4 P8 O1 Oz O2"


def table(features, data):
    return features.fit(data, 0).table(data)


def single(folder, epochs, signal=SIGNAL):
    return cohort(folder, [[("eyes_closed", epochs)]], signal)


def test_gsts_has_the_papers_counts():
    features, signal = FeatureSet(preset="gsts"), dense_signal()
    index = features.index(signal)
    assert len(index) == 10_572
    assert index.groupby("granularity").feature.nunique().to_dict() == {"global": 28, "region": 400, "channel": 3096}
    assert index.learned.sum() == 28 * 3
    assert features.absences(signal).empty


def test_emdd_has_96_biomarkers_with_labels_and_units(tmp_path):
    features, data = FeatureSet(preset="emdd"), single(tmp_path, noise())
    index = features.epoch_index(SIGNAL)
    assert index.label.nunique() == len(index) == 96
    assert (index.unit != "").all()
    values = features.epoch_values(data.recordings["s0"][0], SIGNAL)
    assert values.shape == (6, 96)
    assert_allclose(values.mean(axis=0), table(features, data).iloc[0], atol=1e-6)


@pytest.mark.parametrize(
    ("preset", "signal", "count", "key"),
    [
        ("general", SIGNAL, 360, "776aca612913db659c3e"),
        ("band_power", SIGNAL, 95, "9d46c99b7c4894572a18"),
        ("confound", make_signal(TDBRAIN.split(), conditions=BOTH), 2718, "4b15d69812f559c49026"),
        ("marker", make_signal(), 1490, "0baa85e855391ac27144"),
        ("marker_regions", make_signal(), 1850, "ee3ee4a69777cc074573"),
        ("marker3", make_signal(), 3, "f3bceb92bff36f4803cf"),
        ("gsts", SIGNAL, 2652, "22c659ee7fc4f7597fbd"),
        ("emdd", SIGNAL, 96, "4a6a0b93580dfe1fa8a2"),
    ],
)
def test_presets_keep_the_columns_that_stored_models_have(preset, signal, count, key):
    features = FeatureSet(preset=preset)
    index = features.index(signal)
    assert len(index) == index.label.nunique() == count
    assert features._plan(signal).columns_key == key
    spelled_out = FeatureSet(**vars(PRESETS[preset]))
    assert parse(FeatureSet, describe(spelled_out)) == spelled_out


def test_the_marker_is_three_columns_of_the_whole_set(tmp_path):
    data = make_dataset(tmp_path, n_subjects=2)
    marker = table(FeatureSet(preset="marker3"), data)
    assert list(marker) == [
        "coherence_spread.beta.frontal-posterior.eyes_closed.pooled",
        "coherence_spread.gamma.frontal-posterior.eyes_closed.pooled",
        "asymmetry.beta.F8-F7.eyes_closed.iqr",
    ]
    assert_frame_equal(marker, table(FeatureSet(preset="marker"), data)[list(marker)])


def test_the_region_summaries_add_the_means_of_the_frontal_and_posterior_channels(tmp_path):
    data = make_dataset(tmp_path, n_subjects=1, n_epochs=3)
    plain, whole = (table(FeatureSet(preset=name), data) for name in ("marker", "marker_regions"))
    assert_frame_equal(whole[list(plain)], plain)
    name = "relative_power.alpha.{}.eyes_closed.mean"
    posterior = plain[[name.format(channel) for channel in ("P3", "P4", "O1", "O2")]]
    assert_allclose(whole[name.format("posterior")], posterior.mean(axis=1), rtol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preset", RESTING_PRESETS)
@pytest.mark.slow
def test_exactly_the_stated_absences_are_missing(tmp_path, preset):
    """Eight channels leave two lobes empty, 64 Hz cannot hold gamma, and there is one condition."""
    signal = make_signal(sfreq=64.0, n_times=128)
    data, features = make_dataset(tmp_path, n_subjects=1, n_epochs=15, signal=signal), FeatureSet(preset=preset)
    row, absences = table(features, data).iloc[0], features.absences(signal)
    assert list(row.index) == list(features.index(signal).name)
    assert row[absences.name].isna().all()
    assert np.isfinite(row.drop(absences.name).filter(regex="^(?!alpha_peak)")).all()
    if preset == "shape":  # It ends below the Nyquist frequency.
        assert not absences.reason.str.contains("Nyquist").any()
    else:
        assert "Nyquist frequency (32 Hz)" in absences.reason[absences.name.str.contains(".gamma.|32-33Hz")].iloc[0]


@pytest.mark.parametrize(
    ("features", "signal", "name", "reason"),
    [
        (FeatureSet(), replace(SIGNAL, band=(2.0, 45.0)), "log_power.delta.O1", "outside the filter (2 to 45 Hz)"),
        (FeatureSet(), make_signal(), "log_power.alpha.central", "the central region has no electrode"),
        (FeatureSet(), make_signal(("Fz", "Cz", "Pz")), "asymmetry.alpha.frontal", "left and right"),
        (FeatureSet(segment=0.2), SIGNAL, "log_power.delta.O1", "holds no frequency"),
        (FeatureSet(bands={"alpha": (8, 12)}), SIGNAL, "log_ratio.alpha/beta.frontal", "no band named beta"),
        (FeatureSet(preset="confound"), SIGNAL, "dfa.O1.eyes_open-eyes_closed", "no eyes_open condition"),
        (FeatureSet(preset="marker"), make_signal(("Fp1", "Fp2", "O1")), "asymmetry.beta.F8-F7", "at F8, F7"),
    ],
)
def test_absences_give_their_reason(features, signal, name, reason):
    absences = features.absences(signal)
    assert reason in absences.reason[absences.name.str.startswith(name)].iloc[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preset", RESTING_PRESETS)
def test_a_flat_channel_is_missing_and_its_region_goes_on(tmp_path, preset):
    features, epochs = FeatureSet(preset=preset, contrast=()), noise(n_epochs=15)
    epochs[:, at("F3")] = 3 + 1e-6 * epochs[:, at("F3")]
    row, index = table(features, single(tmp_path, epochs)).iloc[0], features.index(SIGNAL)
    flat = index.name[index.channel.str.contains("F3")]
    assert row[flat].isna().all()
    assert np.isfinite(row.drop([*flat, *features.absences(SIGNAL).name]).filter(regex="^(?!alpha_peak)")).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preset", RESTING_PRESETS)
def test_a_flat_recording_is_missing_and_one_epoch_is_enough(tmp_path, preset):
    data = cohort(tmp_path, [[("eyes_closed", np.zeros((3, 19, 256)))], [("eyes_closed", noise(n_epochs=1))]])
    values = table(FeatureSet(preset=preset), data)
    assert values.iloc[0].isna().all()
    assert not np.isinf(values).any(axis=None)


def test_visits_are_pooled(tmp_path):
    first, second = noise(n_epochs=4), 2 * noise(n_epochs=8, seed=1)
    first[0, at("O1")] = 0
    features = FeatureSet(families=(BandPower(), Connectivity()), statistics=("mean", "median", "sd", "iqr"))
    row = table(features, cohort(tmp_path, [[("eyes_closed", first), ("eyes_closed", second)]])).iloc[0]
    for channel in ("O1", "O2"):
        power = measured(BandPower(), np.vstack([first, second]))[f"log_power.alpha.{channel}"].dropna()
        expected = [power.mean(), power.median(), power.std(), stats.iqr(power)]
        assert_allclose(row.filter(like=f"log_power.alpha.{channel}"), expected, rtol=1e-5)
    visits = [measured(Connectivity(), epochs).iloc[0] for epochs in (first, second)]
    assert_allclose(row.filter(like="dwpli"), np.average(visits, axis=0, weights=[4, 8]), atol=1e-6)


def test_reactivity_is_eyes_open_against_eyes_closed(tmp_path):
    signal, closed = replace(SIGNAL, conditions=BOTH), noise()
    data = cohort(tmp_path, [[("eyes_open", closed / 2), ("eyes_closed", closed)]], signal)
    features = FeatureSet(preset="confound", families=(BandPower(scales=("absolute", "log")),))
    row = table(features, data).iloc[0]
    assert_allclose(row.filter(like="eyes_open/eyes_closed"), np.full(6 * 19, 0.25), rtol=1e-6)
    assert_allclose(row.filter(regex="log_power.*open-eyes"), np.full(6 * 19, np.log10(0.25)), rtol=1e-5)
    reactivity = table(replace(features, keep={"view": ("reactivity",)}), data).iloc[0]
    assert reactivity.equals(row.filter(regex="eyes_open[-/]"))

    closed_only = cohort(tmp_path, [[("eyes_closed", closed)]], signal)
    with pytest.raises(UserError, match="no eyes_open recording"):
        table(features, closed_only)
    assert table(replace(features, keep={"condition": ("eyes_closed",)}), closed_only).notna().all(axis=None)


def test_restricting_picks_columns_and_skips_the_work_for_others(tmp_path):
    data, whole = single(tmp_path, noise()), FeatureSet(preset="gsts")
    part = replace(whole, drop={"family": ("connectivity",), "statistic": ("sd",)}, keep={"granularity": ("region",)})
    values = table(part, data)
    recording = data.recordings["s0"][0]
    assert len(list(recording.folder.glob("f*.npy"))) == 3
    assert values.shape[1] == 2 * 250
    assert_frame_equal(values, table(whole, data)[values.columns])
    chosen = whole.epoch_index(SIGNAL).name.isin(part.epoch_index(SIGNAL).name)
    assert_allclose(part.epoch_values(recording, SIGNAL), whole.epoch_values(recording, SIGNAL)[:, chosen])


def test_a_family_with_nothing_to_pair_adds_no_column(tmp_path):
    features = FeatureSet(regions={"motor": ("C3", "C4")})
    assert table(features, single(tmp_path, noise())).notna().all(axis=None)
    assert "connectivity" not in set(features.index(SIGNAL).family)


def test_own_bands_and_regions_in_any_order(tmp_path):
    bands, regions = {"mu": (9.0, 11.0), "slow": (1.0, 7.0)}, {"motor": ("C3", "C4"), "left": ()}
    features = FeatureSet(families=(BandPower(granularity=("channel", "region")),), bands=bands, regions=regions)
    features = replace(features, statistics=("mean",))
    row = table(features, single(tmp_path, noise())).iloc[0]
    assert_allclose(row.filter(like="log_power.mu.motor"), row.filter(regex="log_power.mu.C[34]").mean(), rtol=1e-6)
    turned = replace(features, bands=dict(reversed(bands.items())), regions=dict(reversed(regions.items())))
    assert_frame_equal(turned.index(SIGNAL), features.index(SIGNAL))


@pytest.mark.parametrize(
    "change",
    [
        {"segment": 1.0},
        {"bands": PRESETS["marker"].bands},
        {"regions": dict(PRESETS["general"].regions, frontal=("Fz",))},
    ],
)
def test_changed_settings_are_not_served_from_the_cache(tmp_path, change):
    data = single(tmp_path, noise())
    name = "relative_power.alpha.frontal.eyes_closed.median"
    assert table(FeatureSet(), data)[name].item() != table(FeatureSet(**change), data)[name].item()


def test_prepared_values_come_from_disk_and_then_from_memory(tmp_path, monkeypatch):
    data, features = make_dataset(tmp_path, n_subjects=3), FeatureSet(preset="band_power")
    for (recording,) in data.recordings.values():
        features.prepare(recording, data.signal)
    monkeypatch.setattr(BandPower, "measure", None)
    expected, changed = table(features, data), table(features, data)
    changed.iloc[:] = 0
    for path in tmp_path.glob("*/*.npy"):
        path.unlink()
    assert_frame_equal(table(replace(features), data.select(["s002", "s000"])), expected.loc[["s002", "s000"]])


def test_a_fitted_set_refuses_another_montage(tmp_path):
    FeatureSet().fit(single(tmp_path, noise()), 0).save(tmp_path)
    with pytest.raises(UserError, match="other channels"):
        FeatureSet().load(tmp_path).table(make_dataset(tmp_path, n_subjects=1))


OWN_FAMILY = """
from dataclasses import dataclass
from eegdx.features import ChannelFamily, Feature

@dataclass(frozen=True, kw_only=True)
class Extreme(ChannelFamily):
    name = "extreme"

    def measures(self, layout):
        return [Feature("extreme", "extreme value", "uV")]

    def measure(self, epochs):
        return epochs.map(lambda signals: signals.%s(axis=-1))
"""


def test_a_users_family_joins_by_class_path_and_follows_its_edits(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    epochs = noise()
    data = single(tmp_path, epochs)
    for function in ("max", "mean"):
        (tmp_path / "own_family.py").write_text(OWN_FAMILY % function)
        sys.modules.pop("own_family", None)
        importlib.invalidate_caches()
        config = {"extra_families": [{"class_path": "own_family.Extreme", "init_args": {"granularity": ["region"]}}]}
        row = table(parse(FeatureSet, config), data).iloc[0]
        expected = np.median(getattr(epochs, function)(axis=-1)[:, at("O1", "O2")].mean(axis=1))
        assert row["extreme.occipital.eyes_closed.median"] == pytest.approx(expected, rel=1e-4)
        assert len(row) == 360 + 5


@dataclass(frozen=True)
class Constant(FixedFamily):
    name: ClassVar[str] = "constant"
    value: float = 0.0
    n_columns: int = 1

    def features(self, layout):
        return [Feature("constant", "a constant")]

    def compute(self, epochs):
        return np.full((len(epochs), self.n_columns), self.value)


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e300])
def test_a_users_infinity_becomes_missing(tmp_path, value):
    assert table(FeatureSet(families=(Constant(value),)), single(tmp_path, noise())).isna().all(axis=None)


def test_a_users_wrong_shape_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Constant returned values of shape \(6, 2\)"):
        table(FeatureSet(families=(Constant(n_columns=2),)), single(tmp_path, noise()))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "gst"}, "gsts"),
        ({"bands": {"alpha": [13, 8]}}, "alpha as 13 to 8"),
        ({"bands": {"ripple": [80, 250]}, "preset": "band_power"}, "No feature.*Nyquist"),
        ({"regions": {"motor": []}}, "no electrode for 'motor'"),
        ({"regions": {"motor": ["C3", "C44"]}}, "no electrode at C44"),
        ({"statistics": []}, "statistics is empty"),
        ({"statistics": ["mean", "mean"]}, "Two features are named"),
        ({"segment": 0}, "segment is 0"),
        ({"contrast": ["eyes_open"]}, "two conditions"),
        ({"keep": {"colour": ["red"]}}, "cannot use 'colour'"),
        ({"keep": {"view": ["spectral"]}}, "spectral_power"),
        ({"keep": {"family": ["ratio"], "granularity": ["channel"]}}, "No feature is left"),
        ({"families": [{"class_path": "eegdx.features.PowerRatio", "init_args": {"ratios": ["theta"]}}]}, "slash"),
        ({"families": [{"class_path": "eegdx.features.BandPower", "init_args": {"scales": []}}]}, "give no feature"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        parse(FeatureSet, settings).check(SIGNAL)
