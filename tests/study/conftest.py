import shutil

import pytest

from tests.datasets import EIGHT
from tests.layouts import write_table
from tests.running import succeed


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    return write_table(folder, subjects=18, effect=6.0, channels=EIGHT, conditions=("eyes_closed",))


@pytest.fixture(scope="session")
def small(cohort, tmp_path_factory):
    """Options for a quick study in this process."""
    cache = tmp_path_factory.mktemp("cache")
    return ["--data.path", cohort, "--cache", cache, "--workers", 1, "--split.folds", 3, "--analyses.confounds", "null"]


@pytest.fixture(scope="session")
def trees(small):
    return ["--config", "starter/trees", *small, "--features.preset", "band_power"]


@pytest.fixture(scope="session")
def network(small):
    return ["--config", "starter/eegnet", *small, "--trainer.max_epochs", 6, "--models.eegnet.batch_size", 16]


@pytest.fixture(scope="session")
def finished(trees, tmp_path_factory):
    """A study of trees, which no test may change."""
    folder = tmp_path_factory.mktemp("finished") / "study"
    succeed("fit", *trees, "--out", folder)
    return folder


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


@pytest.fixture
def own_cohort(cohort, tmp_path):
    return shutil.copytree(cohort.parent, tmp_path / "cohort") / cohort.name
