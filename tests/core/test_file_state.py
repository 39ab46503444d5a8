"""Changes to a file are noticed on Windows too, where `st_ctime` is the file's birth and never moves."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from eegdx.core.io import cache, durable, ledger


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    def stat(path, **options):
        status = os.stat(path, **options)  # noqa: PTH116
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_ctime_ns": 1})

    monkeypatch.setattr(Path, "stat", stat)
    monkeypatch.setattr(durable, "sys", SimpleNamespace(platform="win32"))


def copy_over(path, content):
    """As a copying tool does, with a file from the same archive."""
    before = path.stat().st_mtime_ns
    path.write_bytes(content)
    os.utime(path, ns=(before, before))


@pytest.mark.parametrize("size", [10, 100_000, 300_000])
def test_another_file_of_the_same_size_and_time_has_another_state(size, tmp_path):
    (path := tmp_path / "a.edf").write_bytes(bytes(size))
    states = [durable.file_state(path)]
    for content in (bytes(size), b"1" + bytes(size - 1), bytes(size - 1) + b"1"):
        copy_over(path, content)
        states.append(durable.file_state(path))
    assert states[0] == states[1] and len(set(states)) == 3


def test_a_large_cached_file_that_was_copied_over_counts_as_absent(tmp_path):
    with cache.caching(path := tmp_path / "epochs.npy") as partial:
        partial.write_bytes(bytes(2**20))
    assert cache.is_cached(path)
    copy_over(path, b"1" * 2**20)
    assert not cache.is_cached(path)


def test_a_file_that_a_users_learner_writes_again_is_recorded_again(tmp_path):
    (tmp_path / ledger.LEDGER).mkdir()
    for content in ("first", "again"):
        with ledger.claiming(tmp_path):
            (tmp_path / "model.txt").write_text(content)
    assert ledger.is_ours(tmp_path / "model.txt")
    assert not ledger.is_changed(tmp_path / "model.txt")
