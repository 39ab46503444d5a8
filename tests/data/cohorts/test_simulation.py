import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import mne_bids
import numpy as np
import pytest
from scipy.signal import welch
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

from eegdx.core.errors import UserError
from eegdx.data.layouts import read_cohort
from eegdx.data.settings import DataSettings
from eegdx.data.simulation import Simulation, signals, simulate
from eegdx.data.simulation.people import draw_people
from tests.layouts import HEADSET

TINY = Simulation(subjects=4, seconds=4, sfreq=128, channels=HEADSET)
MANY = replace(TINY, subjects=120, seconds=20)
BANDS = ((1, 4), (4, 8), (8, 10), (10, 13), (13, 30), (30, 45))


def log_power(simulation, condition="eyes_closed", bands=BANDS):
    """As (subjects, channels, bands)."""
    eeg = np.array([signals.record(person, condition, simulation) for person in draw_people(simulation)])
    freqs, power = welch(eeg, simulation.sfreq, nperseg=2 * simulation.sfreq)
    return np.log(np.stack([power[..., (freqs >= low) & (freqs < high)].mean(-1) for low, high in bands], -1))


def trait(simulation, name):
    return np.array([getattr(person, name) for person in draw_people(simulation)])


def predicted(power, values):
    return cross_val_predict(RidgeCV(), power.reshape(len(power), -1), values)


def content(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_effect_is_where_it_was_planted_and_the_score_follows_it():
    simulation = replace(MANY, effect_channels=("P3",), effect_band=(13, 30))
    power, patient = log_power(simulation), trait(simulation, "group") == 1
    difference = (power[patient].mean(0) - power[~patient].mean(0)) / power.std(0)
    assert np.argwhere(np.abs(difference) > 0.8).tolist() == [[HEADSET.index("P3"), BANDS.index((13, 30))]]
    assert r2_score(trait(simulation, "score"), predicted(power, trait(simulation, "score"))) > 0.3


def test_each_diagnosis_has_its_own_band():
    simulation = replace(MANY, classes=("control", "a", "b"), shares=(2, 1, 1), effect_band=(14, 20), effect=4)
    power, group = log_power(simulation, bands=((14, 20), (20, 26)))[:, 0], trait(simulation, "group")
    assert np.bincount(group).tolist() == pytest.approx([60, 30, 30], abs=1)
    assert [(power[group == each].mean(0) - power[group == 0].mean(0) > 0.8).tolist() for each in (1, 2)] == [
        [True, False],
        [False, True],
    ]


def test_without_an_effect_the_eeg_tells_age_and_nothing_of_the_diagnosis():
    simulation = replace(MANY, effect=0)
    power, group, age = log_power(simulation), trait(simulation, "group"), trait(simulation, "age")
    assert 0.3 < roc_auc_score(group, predicted(power, group)) < 0.67
    assert r2_score(age, predicted(power, age)) > 0.75
    slow, fast = power[:, -1, 2], power[:, -1, 3]
    assert np.corrcoef(age, slow - fast)[0, 1] > 0.7


@pytest.mark.parametrize(("confound", "strata"), [({"age_confound": 2}, "age"), ({"site_confound": 0.7}, "site")])
def test_a_confound_alone_separates_the_groups_and_leaves_some_to_match(confound, strata):
    simulation = replace(MANY, effect=0, **confound)
    group, values = trait(simulation, "group"), trait(simulation, strata)
    assert roc_auc_score(group, predicted(log_power(simulation), group)) > 0.72
    values = values // 5 if strata == "age" else values
    assert sum(np.bincount(group[values == value], minlength=2).min() for value in set(values)) >= 10


def test_alpha_blinks_and_mains_are_where_a_scalp_has_them():
    simulation = replace(MANY, subjects=10, mains=60, blinks=20)
    bands = ((1, 3), (8, 12), (30, 40), (49, 51), (59, 61))
    closed, opened = (log_power(simulation, eyes, bands).mean(0) for eyes in ("eyes_closed", "eyes_open"))
    front, back = HEADSET.index("Fp1"), HEADSET.index("O1")
    assert closed[back, 1] > max(closed[front, 1], opened[back, 1]) + 0.8
    assert opened[front, 0] > max(closed[front, 0], opened[back, 0]) + 0.8
    assert closed[back, 0] > closed[back, 2] + 2
    assert closed[back, 4] > closed[back, 3] + 1


def test_the_folder_is_bids_and_says_that_it_is_simulated(tmp_path, read):
    folder = simulate(tmp_path / "sim", TINY)
    path = mne_bids.BIDSPath(subject="001", task="eyesOpen", datatype="eeg", root=folder)
    raw = mne_bids.read_raw_bids(path, verbose="error")
    np.testing.assert_allclose(raw.get_data() * 1e6, signals.record(draw_people(TINY)[0], "eyes_open", TINY), atol=0.01)
    assert (raw.info["line_freq"], raw.ch_names) == (50, list(HEADSET))
    assert "Simulated" in (folder / "dataset_description.json").read_text()
    cohort = read(folder)
    assert (list(cohort.labels), cohort.simulated) == (list(trait(TINY, "group")), True)

    for name, recording in zip("ab", cohort.recordings, strict=False):
        shutil.copy(recording.path, tmp_path / f"{name}.edf")
    (tmp_path / "t.csv").write_text("subject,path,diagnosis\na,a.edf,HC\nb,b.edf,MDD\n")
    assert read(tmp_path / "t.csv").simulated


def test_a_stopped_run_is_no_cohort_and_the_next_finishes_it(tmp_path, monkeypatch, read):
    record = signals.record

    def until_the_third(person, *arguments):
        if person.number == 3:
            raise KeyboardInterrupt
        return record(person, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(signals, "record", until_the_third)
        simulate(tmp_path / "a", TINY)
    with pytest.raises(UserError, match=r"no participants\.tsv"):
        read(tmp_path / "a")
    assert content(simulate(tmp_path / "a", TINY)) == content(simulate(tmp_path / "b", TINY))


def test_nothing_is_overwritten(tmp_path):
    before = content(simulate(tmp_path / "sim", TINY))
    with pytest.raises(UserError, match="other settings"):
        simulate(tmp_path / "sim", replace(TINY, seed=1))
    with pytest.raises(UserError, match="other files"):
        simulate(tmp_path, TINY)
    assert (content(tmp_path / "sim"), [path.name for path in tmp_path.iterdir()]) == (before, ["sim"])


def test_a_config_simulates_once_into_the_cache(tmp_path, monkeypatch):
    calls, record = [], signals.record
    monkeypatch.setattr(signals, "record", lambda *arguments: calls.append(1) or record(*arguments))
    with ThreadPoolExecutor(3) as pool:
        cohorts = list(pool.map(lambda _: read_cohort(DataSettings(simulate=TINY), tmp_path), range(4)))
    assert (len(calls), len({cohort.recordings for cohort in cohorts})) == (8, 1)
    assert read_cohort(DataSettings(simulate=replace(TINY, seed=1)), tmp_path).recordings != cohorts[0].recordings


@pytest.mark.parametrize(
    "settings",
    [
        {"subjects": 1},
        {"classes": ("a", "A")},
        {"site_confound": 2},
        {"effect_channels": ("X",)},
        {"effect_band": (8, 4)},
    ],
)
def test_impossible_settings_are_named(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        Simulation(**settings)


def test_an_unknown_electrode_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(UserError, match="Qz cannot be simulated"):
        simulate(tmp_path / "sim", replace(TINY, channels=("Cz", "Qz")))
    assert not (tmp_path / "sim").exists()
