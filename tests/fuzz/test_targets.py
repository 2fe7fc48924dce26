"""Each fuzzer's target takes its seeds, and every input that has ever broken it."""

import pytest

from tests.fuzz import targets


@pytest.mark.parametrize("name", targets.ALL)
def test_no_known_input_breaks_a_parser(name):
    target, seeds = targets.ALL[name]
    for data in (*seeds, *(path.read_bytes() for path in targets.FOUND.glob(f"{name}-*"))):
        target(data)  # It makes the assertions.
