"""The Dockerfile's image: built with buildah, and run as compose.yaml says."""

import re
from pathlib import Path

import pytest
from e2b import Sandbox

from core.admin import setup
from core.host import linux, packages
from core.storage.data_dir import DataDir
from tests.deployment import compose, image, podman
from tests.deployment.image import IMAGE
from tests.harness.servers import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

PROJECT = Path(__file__).parents[2]
SERVER = "space"
ONCE = ("--rm", "--network=host")
AS_THE_API = ("--user=65532:65532", "--read-only", "--read-only-tmpfs=false", "--cap-drop=all")
LISTEN = "127.0.0.1:7690"


@pytest.fixture(scope="module")
def engine(outside):
    """A container engine that has built the project's image, guest images and all."""
    with podman.engine(outside) as made:
        image.build(made, outside)
        yield made


@pytest.fixture
def data(engine):
    return DataDir(engine.home / "data")


@pytest.fixture
def as_composed(engine, data):
    variables = {"SPACE_DATA_DIR": data.path, "SPACE_CACHE_DIR": "/from/an/older/env"}
    variables |= {"SPACE_LISTEN": LISTEN, "SPACE_RUNTIME": "container"}
    yield compose.run_arguments(compose.service(engine, PROJECT / "compose.yaml", variables))
    log = engine.log(SERVER)
    engine.sh("podman", "rm", "--force", "--ignore", SERVER)
    setup.destroy(data)
    assert "Traceback" not in log, log


@pytest.fixture
def up(engine, as_composed, monkeypatch):
    """Starts the container, or a new one, and points the SDK at it. Returns the variables."""

    def up():
        if engine.sh("podman", "ps", "--all", "--quiet", f"--filter=name={SERVER}"):
            engine.sh("podman", "start", SERVER)
        else:
            engine.run("--detach", f"--name={SERVER}", *as_composed)
        engine.wait_until_healthy(SERVER)
        exports = engine.sh("podman", "exec", SERVER, "space", "env")
        variables = dict(re.findall(r"^export (\w+)=(.*)$", exports, re.MULTILINE))
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return variables

    return up


def test_it_has_the_host_programs_of_both_runtimes(engine):
    needs = [*packages.REQUIRED, *(need for n in packages.FOR_RUNTIME.values() for need in n)]
    script = 'for need; do command -v "$need" > /dev/null || test -e "$need" || echo "$need"; done'
    absent = engine.run(
        *ONCE, "--entrypoint=sh", IMAGE, "-c", script, "sh", *needs, "no-such-program"
    )
    assert absent.split() == ["no-such-program"]


def test_it_has_every_image_that_a_server_needs(engine):
    runtime = "firecracker" if image.firecracker() else "container"
    setup = ("setup", "--images-only", f"--runtime={runtime}")
    assert engine.run("--rm", "--network=none", IMAGE, *setup) == ""


def test_compose_asks_for_nothing_that_needs_docker_engine_25(engine):
    assert (
        "start_interval" not in compose.service(engine, PROJECT / "compose.yaml", {})["healthcheck"]
    )


def test_its_python_packages_are_the_locked_ones(engine):
    program = (
        "from importlib.metadata import distributions\n"
        "for each in distributions(): print(f'{each.name}=={each.version}')"
    )
    listed = engine.run(*ONCE, "--entrypoint=/opt/space/bin/python", IMAGE, "-c", program)
    installed = set(listed.lower().replace("_", "-").split())
    locked = set(re.findall(r"^\S+==\S+", (PROJECT / "requirements.lock").read_text(), re.M))
    assert [pin.partition("=")[0] for pin in installed - locked] == ["space-sandbox"]
    assert not any(pin.startswith(("ruff=", "mypy=", "uv=")) for pin in installed)


def test_it_serves_the_conformance_suite_that_it_runs_without_privilege(engine, up):
    variables = [f"--env={name}={value}" for name, value in up().items()]
    printed = engine.run(
        *(*ONCE, *AS_THE_API, "--tmpfs=/tmp:mode=1777", *variables, IMAGE),
        *("conformance", f"--url=http://{LISTEN}", "--essential", "--output=/tmp/report"),
    )
    assert re.search(r"\b([1-9]\d*) of \1 passed", printed), printed


@pytest.mark.parametrize("ending", ["kill", "stop rm"])
def test_a_sandbox_outlives_the_container(engine, up, data, ending):
    up()
    sandbox = Sandbox.create(timeout=900)
    sandbox.commands.run("echo written before > note && sync")
    process = sandbox.commands.run("sleep 900", background=True)
    process.disconnect()
    mounts = [point for point in linux.mount_points() if point == data.store]

    for verb in ending.split():
        engine.sh("podman", verb, SERVER)
    eventually(lambda: not data.is_served())
    up()

    assert [point for point in linux.mount_points() if point == data.store] == mounts
    assert sandbox.commands.run(f"cat /proc/{process.pid}/comm").stdout == "sleep\n"
    assert sandbox.files.read("note") == "written before\n"
    with Sandbox.create() as another:
        assert another.commands.run("echo new").stdout == "new\n"


def test_destroy_leaves_nothing_on_the_machine(engine, as_composed, up, data):
    up()
    sandbox = Sandbox.create(timeout=900)
    engine.sh("podman", "stop", SERVER)
    assert sandbox.sandbox_id in data.cgroup.children()

    engine.run("--rm", *as_composed, "destroy", "--yes")

    assert not data.cgroup.children()
    assert not any(data.path.iterdir())
    assert not [point for point in linux.mount_points() if data.path in point.parents]
