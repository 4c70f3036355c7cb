import os
from pathlib import Path

import pytest
from hypothesis import settings

# Processes outnumber the cores, so threads that spin while they wait take half of the time.
os.environ |= {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def unavailable(reason):
    """Skip a test whose outside part is missing. CI has every part, so there it fails."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        unavailable("needs the full data sets in ../shared/data")
    return folder
