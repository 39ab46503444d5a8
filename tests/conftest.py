import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run in several processes at once, and must reach no outside service.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds mumtaz/, formats/, hbn/ and pearl/."""
    if "EEGDX_TEST_DATA" not in os.environ:
        pytest.skip("EEGDX_TEST_DATA is not set")
    return Path(os.environ["EEGDX_TEST_DATA"])
