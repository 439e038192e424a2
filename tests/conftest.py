from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture
def shared():
    """The folder of outside test data, which is not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("the outside test data is absent")
    return SHARED
