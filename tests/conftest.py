"""Fixtures that give a running server. Nothing here skips: what is missing fails."""

import asyncio
import contextlib
import functools
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import hypothesis
import pytest

from core.admin import setup
from core.host import checks, localhost, packages
from core.host.cache import Cache
from core.storage.postgres import Postgres
from core.storage.sqlite import Sqlite
from space import settings
from tests.harness import key_service, public_templates, registry, releases, stores, unsealed
from tests.harness.hosts import ThisMachine
from tests.harness.internet import running_internet
from tests.harness.ledger import NO_POOLS
from tests.harness.public_templates import INTERPRETER
from tests.harness.records import new_keyring
from tests.harness.seal import seal
from tests.harness.servers import serving
from tests.lab import binaries, images, vm

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

pytest_plugins = ["tests.parts"]

NEEDS_LAB, OUTSIDE, REGISTRY = (pytest.StashKey() for _ in range(3))


def pytest_sessionstart(session):
    """Installs what every test needs, and then takes the network away."""
    checks.require_root()
    # A background job inherits these as ignored, and would pass that on to what tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("core").setLevel(logging.INFO)
    defaults = settings.load({}, os.environ, None)
    cache = Cache(defaults.cache_dir)
    setup.install_programs("container")
    packages.install({"curl": "curl", "git": "git", "jq": "jq", "ps": "procps", "xz": "xz-utils"})
    localhost.set_up()
    setup.build_images(defaults, "container")
    session.config.stash[NEEDS_LAB] = bool(checks.why_no_kvm() or not binaries.trusted(cache))
    session.config.stash[REGISTRY] = registry.program(cache)
    session.config.stash[OUTSIDE] = seal()


def pytest_collection_modifyitems(items):
    """Marks what needs Firecracker, which decides the part that a test is in."""
    for item in items:
        runtime = getattr(item, "callspec", None) and item.callspec.params.get("runtime")
        if runtime == "firecracker" or "firecracker_host" in item.fixturenames:
            item.add_marker(pytest.mark.firecracker)
            if not item.get_closest_marker("timeout"):
                item.add_marker(pytest.mark.timeout(1800))


@pytest.fixture(scope="session")
def outside(request):
    """Put this before a command that installs packages, to run it on the machine's network."""
    return request.config.stash[OUTSIDE]


@pytest.fixture(scope="session")
def registry_program(request):
    return request.config.stash[REGISTRY]


@pytest.fixture(scope="session")
def released_bases(outside):
    """Puts each release's own `base` in the cache, since its server cannot build it in the seal."""
    for commit in releases.RELEASES:
        unsealed.call(outside, releases.base_of, commit)
    return list(map(releases.base_of, releases.RELEASES))


@pytest.fixture(scope="session")
def internet():
    """The tests' own DNS server, origins and proxies: all that a sandbox can ever reach."""
    with running_internet() as running:
        running.connect(ThisMachine())
        yield running


@pytest.fixture(scope="session")
def firecracker_host(request, outside, internet):
    """This machine where KVM works, and the lab otherwise."""
    if request.config.stash[NEEDS_LAB]:
        lab_images = images.obtain(outside)
        in_the_lab = [x for x in request.session.items if x.get_closest_marker("firecracker")]
        # The running lab would take many minutes to receive 2 GiB, so it boots with them.
        for root in ("interpreter_root", "mcp_root", "desktop_root"):
            if any(root in item.fixturenames for item in in_the_lab):
                lab_images = lab_images.with_entry(request.getfixturevalue(root))
        if any("released_bases" in item.fixturenames for item in in_the_lab):
            for entry in request.getfixturevalue("released_bases"):
                lab_images = lab_images.with_entry(entry)
        with vm.running(lab_images) as lab:
            internet.connect(lab)
            yield lab
    else:
        yield binaries.this_machine()


@pytest.fixture(scope="session")
def firecracker(firecracker_host):
    """A running Firecracker server."""
    flags = ("--disk", "256MiB", "--max-processes", "200", "--pause-grace", "15s")
    flags += ("--max-template-size", "256MiB", *NO_POOLS)
    with serving(firecracker_host, "firecracker", *flags) as server:
        yield server


@pytest.fixture(scope="session")
def container(internet):
    """A running container server, with the default settings."""
    with serving(ThisMachine(), "container") as server:
        server.give_back_spare_disk()
        yield server


@pytest.fixture(scope="session")
def nested(internet):
    """A running container server whose sandboxes may mount and make namespaces."""
    with serving(ThisMachine(), "container", "--container-nesting", "on") as server:
        server.give_back_spare_disk()
        yield server


@pytest.fixture(scope="session")
def unpooled(internet):
    """A running container server on whose host a test can account for everything."""
    with serving(ThisMachine(), "container", *NO_POOLS) as server:
        server.give_back_spare_disk()
        yield server


@pytest.fixture(scope="session")
def server_with(outside, internet):
    """Gives a shared container server that has the public template of that name."""
    with contextlib.ExitStack() as running:

        @functools.cache
        def server():
            return running.enter_context(serving(ThisMachine(), "container"))

        @functools.cache
        def server_with(name):
            public_templates.fill_the_cache(outside, name)  # The first time, this takes minutes.
            server().space("templates", "build", name)
            server().give_back_spare_disk()
            return server()

        yield server_with


@pytest.fixture(scope="session")
def interpreters(server_with):
    return server_with(INTERPRETER)


@pytest.fixture(scope="session")
def interpreter_root(server_with):
    return public_templates.installed_root(INTERPRETER, server_with)


@pytest.fixture(scope="session")
def mcp_root(server_with):
    return public_templates.installed_root("mcp-gateway", server_with)


@pytest.fixture(scope="session")
def desktop_root(server_with):
    return public_templates.installed_root("desktop", server_with)


@pytest.fixture(scope="module")
def firecracker_interpreters(firecracker_host, interpreter_root):
    """A running Firecracker server that has `code-interpreter-v1`."""
    with public_templates.on_firecracker(firecracker_host, INTERPRETER, interpreter_root) as server:
        yield server


@pytest.fixture(params=["container", "firecracker"])
def runtime(request):
    return request.param


@pytest.fixture
def server(request, runtime):
    """Each runtime's server in turn."""
    return request.getfixturevalue(runtime)


@pytest.fixture(scope="session")
def postgres(outside):
    with stores.postgres(outside) as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def open_database(request, tmp_path):
    """Opens the same new database at each call. It is of each kind in turn."""
    if request.param == "sqlite":
        return functools.partial(Sqlite, tmp_path / "db")
    return functools.partial(Postgres, request.getfixturevalue("postgres").new_database())


@pytest.fixture
def database(open_database):
    with contextlib.closing(open_database()) as opened:
        yield opened


@pytest.fixture
def keyring(database):
    with ThreadPoolExecutor(1) as thread:  # The test may have an event loop of its own, or none.
        return thread.submit(asyncio.run, new_keyring(database)).result()


@pytest.fixture(scope="session")
def kms(outside):
    with key_service.running(outside) as running:
        yield running


@pytest.fixture
def create():
    """Creates a sandbox on a server, and kills it after the test."""
    with contextlib.ExitStack() as sandboxes:
        yield lambda server, **arguments: sandboxes.enter_context(server.create(**arguments))
