import pytest


@pytest.fixture(scope="module")
def sandbox(container):
    """One sandbox for all the tests of a file."""
    with container.create() as created:
        yield created


@pytest.fixture(scope="module")
def envd(container, sandbox):
    """A plain HTTP client with that sandbox's credentials."""
    with container.envd(sandbox) as client:
        yield client
