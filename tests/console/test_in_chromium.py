"""The console in a real browser. The steps and the checks are in `scenarios/`."""

import shutil
from pathlib import Path

import pytest

from tests.clients import clients
from tests.harness.environments import Environments, run_as_client
from tests.harness.marks import slow_except

pytestmark = pytest.mark.timeout(1800)

SCENARIOS = Path(__file__).with_name("scenarios")
NAMES = sorted(path.stem for path in SCENARIOS.glob("*.mjs") if path.stem != "harness")


@pytest.fixture(scope="module")
def browse(outside, container, tmp_path_factory):
    environments, home = Environments(outside), tmp_path_factory.mktemp("console")
    shutil.copytree(SCENARIOS, home, dirs_exist_ok=True)
    shutil.copy(clients.SCENARIOS / "chromium.mjs", home)
    (home / "node_modules").symlink_to(environments.node_modules("npm-console", "playwright-core"))
    node, chromium = environments.node_bin / "node", environments.program("chromium")
    operator_key = container.space("keys", "operator")

    def browse(script, team):
        keys = {"E2B_API_KEY": container.space("keys", "create", "--team", team)}
        keys |= {"TEAM": team, "OPERATOR_KEY": operator_key}
        return run_as_client(container, home, node, script, CHROMIUM=chromium, **keys)

    return browse


@pytest.mark.parametrize("name", slow_except(NAMES, "first_visit", "sandbox_page"))
def test_scenario(browse, name):
    done = browse(f"{name}.mjs", team=f"console-{name}".replace("_", "-"))
    assert done.returncode == 0, done.stdout + done.stderr
