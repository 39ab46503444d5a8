import numpy as np
import pandas as pd
import pytest
from scipy.signal import periodogram
from scipy.stats import binom

from eegdx.data.dataset import Dataset
from eegdx.screening.appearance import appearance, decibels, frequencies
from eegdx.screening.familiarity import OWN_SHARE, Familiarity, are_many, unfamiliarity
from tests.confounded import BINARY
from tests.datasets import EIGHT, make_signal, store

SIZES = {"level": 1, "spectrum": 40, "map": 8, "correlations": 28}


def people(rng, count):
    """Each view varies much along two axes and a little in all directions, around a clear pattern."""
    fixed, views = np.random.default_rng(0), {}
    for name, size in SIZES.items():
        mean, axes = 3 * fixed.normal(size=size), fixed.normal(size=(2, size))
        views[name] = mean + rng.normal(size=(count, 2)) @ axes + 0.3 * rng.normal(size=(count, size))
    return views


@pytest.mark.parametrize(("subjects", "least", "most"), [(10, 0, 0.12), (50, 0.04, 0.11), (400, 0.04, 0.10)])
def test_about_the_stated_share_of_a_cohorts_own_kind_is_withheld(subjects, least, most):
    rng = np.random.default_rng(1)
    references = [Familiarity.fit(people(rng, subjects)) for _ in range(20)]
    share = np.mean([bool(reason) for each in references for reason in unfamiliarity([each], people(rng, 100))])
    assert least <= share <= most


@pytest.mark.parametrize(
    ("view", "change", "words"),
    [
        ("level", lambda rows: rows + 20, "overall amplitude"),
        ("spectrum", lambda rows: rows + np.linspace(-1.5, 1.5, 40), "spectrum"),
        ("map", lambda rows: rows + 4 * np.eye(8)[3], "over the scalp"),
        ("correlations", lambda rows: np.roll(rows, 5, axis=1), "labels are right"),
    ],
)
def test_a_planted_difference_is_named_by_a_stored_reference(view, change, words, tmp_path):
    rng = np.random.default_rng(2)
    Familiarity.fit(people(rng, 60)).save(tmp_path / "0.npz")
    reference, others = Familiarity.load(tmp_path / "0.npz"), people(rng, 50)
    assert sum(words in reason for reason in unfamiliarity([reference], others)) <= 5
    assert sum(words in reason for reason in unfamiliarity([reference], others | {view: change(others[view])})) >= 48


def test_many_are_more_than_chance_would_give():
    assert not are_many(1, 1) and not are_many(0, 50) and not are_many(100, 1000)
    assert [are_many(k, 20) for k in range(21)] == list(binom.sf(np.arange(21) - 1, 20, OWN_SHARE) < 0.01)


@pytest.mark.parametrize("channels", [EIGHT, EIGHT[:1]])
def test_the_spectrum_is_scipys_and_one_channel_is_enough(channels, tmp_path):
    signal, rng = make_signal(channels, sfreq=128.0, n_times=256), np.random.default_rng(0)
    epochs = {f"s{n}": rng.normal(size=(20, len(channels), 256)).cumsum(axis=2).astype(np.float32) for n in range(8)}
    labels = pd.Series(0, list(epochs))
    recordings = {subject: (store(tmp_path, own),) for subject, own in epochs.items()}
    views = appearance(Dataset(labels, pd.DataFrame(index=labels.index), recordings, BINARY, signal))
    lines, power = periodogram(epochs["s0"], 128, np.hanning(256), detrend=False)
    steps = [np.median(power, axis=0)[:, abs(lines - middle) < 0.5].mean(axis=1) for middle in frequencies(signal)]
    assert decibels(views, signal)[0] == pytest.approx(10 * np.log10(steps).mean(axis=1), abs=1e-3)
    assert not any(unfamiliarity([Familiarity.fit(views)], views))
