"""Marks that decide which variants of a test are left out of `make test`."""

import pytest

# For a test that takes `runtime` or `server`, and that takes the lab minutes.
slow_on_firecracker = pytest.mark.parametrize(
    "runtime", ["container", pytest.param("firecracker", marks=pytest.mark.slow)]
)

# The same for a test of isolation, which must also hold in containers that may nest.
NESTED = pytest.param("nested", marks=pytest.mark.slow)
slow_unless_plain = pytest.mark.parametrize(
    "runtime", ["container", NESTED, pytest.param("firecracker", marks=pytest.mark.slow)]
)


def slow_except(values, *quick):
    """Parameters for a test, of which `make test` runs only `quick`."""
    assert set(quick) <= set(values)
    return [pytest.param(each, marks=() if each in quick else pytest.mark.slow) for each in values]
