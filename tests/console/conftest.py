import pytest

from tests.console.browsers import Browsers
from tests.harness.environments import Environments


@pytest.fixture(scope="session")
def browsers(outside, tmp_path_factory):
    return Browsers(Environments(outside), tmp_path_factory.mktemp("console"))
