import pytest


@pytest.fixture
def cluster(running):
    """The module's own cluster, `running`, whole and empty again for each test."""
    running.restore()
    yield running
    running.kill_sandboxes()
