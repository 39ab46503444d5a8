import json

import numpy as np
import pytest
from scipy.signal import resample_poly

from eegdx.data.cleaning import Cleaning
from eegdx.data.cohort import Recording
from eegdx.data.duplicates import matching_pairs, search
from eegdx.data.duplicates.landmarks import Landmarks
from eegdx.data.ingest import clean_recording, ingest, matching_subjects
from eegdx.data.reading import Reading
from tests.datasets import EIGHT
from tests.recordings import brain, cohort_of, copies, write


def signatures(signals):
    def landmarks(data, sfreq=256):
        found = Landmarks(EIGHT, EIGHT, np.eye(8), sfreq)
        found.add(data)
        return found.encoded()

    return [
        {"content": str(n), "landmarks": landmarks(*s) if isinstance(s, tuple) else landmarks(s)}
        for n, s in enumerate(signals)
    ]


@pytest.mark.parametrize("seed", range(4))
def test_altered_copies_are_found(seed):
    data = brain(seed, seconds=90)
    start = np.random.default_rng(seed).integers(1, 60 * 256)
    copies = {
        "cropped": data[:, start : start + 20 * 256],
        "rescaled and inverted": -0.37 * data + 40,
        "coarse": np.round(data * 2) / 2,
        "re-referenced": data - data[3],
        "resampled": (resample_poly(data[:, start:], 25, 32, axis=1), 200),
    }
    for name, copy in copies.items():
        assert matching_pairs(signatures([data, copy])) == {(0, 1)}, name
    assert matching_pairs(signatures([data[:, : 60 * 256], data[:, 35 * 256 + 1 :]])) == {(0, 1)}


def test_different_people_are_not_merged_by_what_they_share():
    rng = np.random.default_rng(0)
    times = np.arange(60 * 256) / 256
    gains = np.arange(8)[:, None]
    shared = [
        40 * gains * np.sin(2 * np.pi * 10 * times),
        100 * gains * (times % 1.3 < 0.1),
        100 * gains * (times % 1 < 0.5) * (1 + times // 1 % 3),
        20 * gains * sum(np.exp(-(((times - at) / 0.1) ** 2)) for at in rng.uniform(0, 60, 60)),
    ]
    people = [brain(seed, 60) + shared[seed % 4] for seed in range(24)]
    assert not matching_pairs(signatures(people))


def test_a_few_shared_seconds_do_not_merge_two_long_recordings():
    test_signal = brain(9, 14)
    assert not matching_pairs(signatures([np.hstack([test_signal, brain(seed, 200)]) for seed in (0, 1)]))


def test_comparisons_grow_linearly_and_find_the_one_copy_in_thousands(monkeypatch):
    rng = np.random.default_rng(0)
    compared, same_run = [], search._same_run
    monkeypatch.setattr(search, "_same_run", lambda *runs: compared.append(len(runs[0])) or same_run(*runs))
    traces = [np.column_stack([200 + rng.gamma(2, 100, 150), rng.normal(0, 25, 150)]) for _ in range(5000)]
    many = [{"content": str(n), "landmarks": [search.encode(t)]} for n, t in enumerate([*traces, traces[7][50:]])]
    assert matching_pairs(many) == {(7, 5000)}
    assert sum(compared) < 150 * 5000


def test_equal_labels_count_once_and_different_labels_exclude_both(tmp_path):
    first, second = brain(1, 50), brain(2, 50)
    paths = [
        write(tmp_path / "a.vhdr", 3 * first[::-1, 1111:9000], EIGHT[::-1]),
        write(tmp_path / "b.edf", first),
        write(tmp_path / "c.edf", second),
        write(tmp_path / "d.set", second[1:, 777:], EIGHT[1:]),
        write(tmp_path / "e.edf", brain(3)),
        write(tmp_path / "f.bdf", first[:, 5120:]),
    ]
    result = ingest(cohort_of(paths, [0, 0, 0, 1, 1, 0]), Reading(), Cleaning(), tmp_path / "cache")
    assert result.data.subjects == list(result.signatures) == ["b", "e"]
    assert result.recordings["duplicate_of"].tolist() == ["b", "", "d", "c", "", "b"]
    assert result.recordings["reason"].str.contains("different label").tolist() == [0, 0, 1, 1, 0, 0]

    stored = json.loads(json.dumps(result.signatures))
    for path, expected in ((paths[0], ["b"]), (paths[2], []), (paths[4], ["e"])):
        new = clean_recording(Recording("", path, ""), Reading(), Cleaning(), result.data.signal, tmp_path / "other")
        assert matching_subjects(new.signature, stored) == expected


def test_copies_within_a_subject(tmp_path):
    files = [write(tmp_path / f"{seed}.edf", brain(seed, 30)) for seed in range(4)]
    again = [write(tmp_path / f"{seed}.set", brain(seed, 30)) for seed in (0, 2)]
    recordings = [
        Recording("twice", files[0], "closed"),
        Recording("twice", again[0], "closed"),
        Recording("twice", files[1], "open"),
        Recording("mislabelled", files[2], "closed"),
        Recording("mislabelled", again[1], "open"),
        Recording("overlapping", files[3], "closed", spans=((0, 25),)),
        Recording("overlapping", files[3], "open"),
    ]
    result = ingest(cohort_of(recordings), Reading(), Cleaning(), tmp_path / "cache")
    assert (result.recordings["status"] == "used").tolist() == [True, False, True, False, False, True, True]
    assert not copies(result)
