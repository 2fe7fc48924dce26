import os
import uuid

import pytest
from e2b import AsyncSandbox, AsyncTemplate, Sandbox, Template

from conformance import binary, wire
from conformance.awaitable import Awaitable
from conformance.belongings import Belongings
from conformance.waiting import LIFETIME, PATIENCE

HOUR = 3600


def pytest_configure(config):
    if not os.getenv("E2B_API_KEY"):
        pytest.exit("Set E2B_API_KEY to a key of the server under test.", returncode=4)
    if not (os.getenv("E2B_API_URL") or os.getenv("E2B_DOMAIN")):
        pytest.exit(
            "Set E2B_API_URL or E2B_DOMAIN to the server under test: "
            "with neither, the SDK would call E2B's own domain.",
            returncode=4,
        )
    # pytest looks for pytest.ini before it resolves --pyargs, so an installed copy runs without.
    config.option.asyncio_mode = "auto"
    config.addinivalue_line("markers", "essential: a short subset that touches every capability")
    config.addinivalue_line(
        "markers", "extension: what SPACE adds to E2B, or decides where E2B is silent"
    )
    config.addinivalue_line("markers", "public_template: needs a public template other than base")


def pytest_itemcollected(item):
    is_limited = item.config.getini("timeout") or item.config.getoption("timeout")
    if not (is_limited or item.get_closest_marker("timeout")):
        item.add_marker(pytest.mark.timeout(LIFETIME))


@pytest.fixture(scope="session", autouse=True)
def connect_form():
    """CONFORMANCE_CONNECT=binary, or binary+gzip, has every case's RPCs sent in that form."""
    if (form := os.getenv("CONFORMANCE_CONNECT", "json")) not in binary.FORMS:
        pytest.exit(f"CONFORMANCE_CONNECT must be one of {', '.join(binary.FORMS)}.", returncode=4)
    with pytest.MonkeyPatch.context() as monkeypatch:
        binary.switch(monkeypatch, form)
        yield


@pytest.fixture
def mine():
    """Whatever is made through this is removed after the test."""
    with Belongings() as belongings:
        yield belongings


@pytest.fixture(scope="module")
def ours():
    """Whatever is made through this is removed after the module's last test."""
    with Belongings() as belongings:
        yield belongings


@pytest.fixture
def label(mine):
    """Unique metadata. Every sandbox that carries it is killed after the test."""
    return mine.label


@pytest.fixture(scope="module")
def module_label(ours):
    return ours.label


@pytest.fixture(scope="session")
def shared():
    """The shared sandbox, for fixtures that outlast a test. Tests take `sandbox`."""
    with Belongings() as belongings:
        envs = {"FROM_SANDBOX": "sandbox", "AWKWARD": "a b='c' \"$d\"\n€"}
        yield belongings.create(timeout=HOUR, envs=envs)


@pytest.fixture
def sandbox(shared):
    """The shared sandbox, through the sync SDK. Tests leave its lifetime alone."""
    shared.set_timeout(HOUR)  # On a slow server, a run outlasts any lifetime that plans allow.
    return shared


@pytest.fixture
def create(mine):
    """`Sandbox.create`, for sandboxes that last as long as this test."""
    return mine.create


@pytest.fixture
def fresh(create):
    """A sandbox for this test alone."""
    return create()


@pytest.fixture
def snapshot_of(mine):
    """Takes a snapshot and returns its id. It is deleted after the test."""
    return mine.snapshot_of


@pytest.fixture
def name(mine):
    """An unused name for a template or a snapshot. What bears it is deleted after the test."""
    return mine.template_name()


@pytest.fixture(params=["sync", "async"])
def sdk(request):
    """Each SDK's sandbox class in turn, with methods to await."""
    return AsyncSandbox if request.param == "async" else Awaitable(Sandbox)


@pytest.fixture
def templates(sdk):
    """Each SDK's template class in turn, with methods to await."""
    return AsyncTemplate if sdk is AsyncSandbox else Awaitable(Template)


@pytest.fixture
async def box(sdk, sandbox):
    """The shared sandbox through each SDK in turn, with methods to await."""
    return await sdk.connect(sandbox.sandbox_id, request_timeout=PATIENCE)


@pytest.fixture
async def async_sandbox(sandbox):
    """The shared sandbox, for calls that have another shape in the async SDK."""
    return await AsyncSandbox.connect(sandbox.sandbox_id, request_timeout=PATIENCE)


@pytest.fixture
def folder(sandbox):
    """An empty directory in the shared sandbox, directly under the default user's home."""
    path = f"/home/user/test-{uuid.uuid4().hex}"
    sandbox.files.make_dir(path)
    yield path
    sandbox.files.remove(path)


@pytest.fixture
def api():
    with wire.api_client() as client:
        yield client


@pytest.fixture
def envd(sandbox):
    with wire.envd_client(sandbox) as client:
        yield client
