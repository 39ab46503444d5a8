import pytest

from eegdx.data.layouts import read_cohort
from eegdx.data.settings import DataSettings


@pytest.fixture
def read(tmp_path):
    return lambda path, **settings: read_cohort(DataSettings(path=path, **settings), tmp_path / "cache")


@pytest.fixture
def touch(tmp_path):
    """Makes empty files, which is enough: reading a cohort reads no signal."""

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return tmp_path

    return make


@pytest.fixture
def columns(tmp_path, touch, read):
    """Reads a table with these columns. Unless they say otherwise, each row is a subject with a file of their own."""

    def make(table, **settings):
        n = len(next(iter(table.values())))
        table = {"subject": [f"s{i:02}" for i in range(n)], "path": [f"files/{i}.edf" for i in range(n)]} | table
        touch(*(f"files/{i}.edf" for i in range(n)))
        rows = [table, *zip(*table.values(), strict=True)]
        (tmp_path / "t.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
        return read(tmp_path / "t.tsv", **settings)

    return make
