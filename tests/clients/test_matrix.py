"""Every client on every feature, and the page that reports it."""

import functools
import re

import pytest

from tests.clients import matrix
from tests.clients.clients import JAVASCRIPT_SDK, KINDS
from tests.harness.environments import run_as_client
from tests.harness.hosts import ThisMachine
from tests.harness.servers import serving

pytestmark = pytest.mark.timeout(3600)

CELLS = [
    pytest.param(
        kind,
        client,
        feature,
        id="-".join(re.findall(r"[\w.]+", f"{client.package} {client.title} {feature}".lower())),
        marks=() if client is JAVASCRIPT_SDK else pytest.mark.slow,
    )
    for kind in KINDS
    for client in kind.clients
    for feature in kind.features
]


class Trials:
    """Installs each client once and runs each scenario once, whichever test asks first."""

    def __init__(self, environments, new_directory, fixture):
        self._environments = environments
        self._new_directory = new_directory
        self._fixture = fixture
        self._install, self.run = functools.cache(self._install), functools.cache(self.run)

    def version(self, client):
        return self._install(client)[0].version

    def outcome(self, kind, client, feature):
        done = self.run(kind, client, feature)
        last_line = done.stdout.strip().rpartition("\n")[2]
        return last_line if done.returncode == 0 and last_line in ("pass", "n/a") else "**fail**"

    def run(self, kind, client, feature):
        installed, home = self._install(client)
        command = ("timeout", "600", *installed.command, feature)
        return run_as_client(self._fixture(kind.server), home, *command, PATH=installed.path)

    def _install(self, client):
        home = self._new_directory("client")
        return client.install(self._environments, home), home


@pytest.fixture(scope="module")
def empty_server(internet):
    with serving(ThisMachine(), "container") as server:
        server.give_back_spare_disk()
        yield server


@pytest.fixture(scope="module")
def trials(request, environments, tmp_path_factory):
    return Trials(environments, tmp_path_factory.mktemp, request.getfixturevalue)


@pytest.mark.parametrize(("kind", "client", "feature"), CELLS)
def test_scenario(trials, kind, client, feature):
    done = trials.run(kind, client, feature)
    report = f"{client.package} {trials.version(client)} exited with {done.returncode}:\n"
    outcome = trials.outcome(kind, client, feature)
    assert outcome in ("pass", "n/a"), report + done.stdout + done.stderr


@pytest.mark.slow
def test_the_page_agrees_with_the_results(trials, request):
    tables = matrix.render(KINDS, trials.version, trials.outcome)
    if request.config.getoption("--write-matrix"):
        matrix.write(tables)
    remedy = "To rewrite the page, run `make clients-matrix`."
    assert matrix.outcomes(matrix.read()) == matrix.outcomes(tables), remedy
