import pytest

from tests.support.audits import home_on
from tests.support.chains import chain, provider  # noqa: F401


@pytest.fixture
def author(chain, tmp_path):  # noqa: F811
    return home_on(chain, tmp_path / "author")
