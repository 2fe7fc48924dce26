"""The console in Chromium, against one server on containers."""

import pytest

from tests.console.browsers import NAMES
from tests.harness.marks import slow_except

pytestmark = pytest.mark.timeout(1800)

QUICK = ("first_visit", "sandbox_page", "windows", "second_thoughts", "secrets")


@pytest.mark.parametrize("name", slow_except(NAMES, *QUICK))
def test_scenario(browsers, container, name):
    browsers.check(container, name)
