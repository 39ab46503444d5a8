import atexit
import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run in several processes at once, and must reach no outside service.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")

# Libraries make folders in the home directory as they are imported. So each process gets one of its own.
os.environ["HOME"] = os.environ["USERPROFILE"] = tempfile.mkdtemp(prefix="eegdx-home-")
atexit.register(shutil.rmtree, os.environ["HOME"], ignore_errors=True)
for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
    os.environ.pop(name, None)

# A study flushes hundreds of files. No test cuts the power, and the one that checks the flushes sees the calls.
os.fsync = lambda descriptor: None
# The libraries hold millions of objects, and searching them for garbage took a tenth of the time.
gc.set_threshold(20_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def no_report(monkeypatch):
    """For tests that run many studies and never open their reports. `Study.report` still writes one."""
    for module in ("commands", "deploy.sources"):
        monkeypatch.setattr(f"eegdx.study.{module}.write_report", lambda *_: None)


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds mumtaz/, formats/, hbn/ and pearl/."""
    if "EEGDX_TEST_DATA" not in os.environ:
        pytest.skip("EEGDX_TEST_DATA is not set")
    return Path(os.environ["EEGDX_TEST_DATA"])
