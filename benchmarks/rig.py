"""What the benchmarks share: servers, the image, and the floor of an SDK call."""

import concurrent.futures
import contextlib
import functools
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from conformance.bench.client import Client
from core.admin import setup
from core.host import checks, linux
from core.host.cache import Cache
from space import settings
from tests.harness.environments import Environments
from tests.harness.hosts import ThisMachine
from tests.harness.internet import running_internet
from tests.harness.seal import seal
from tests.harness.servers import eventually, serving
from tests.lab import binaries, images

PROGRAMS = Path(__file__).with_name("programs")
LOGIN_SHELL = ["/bin/bash", "-l", "-c", "true"]  # What the SDK makes of `commands.run("true")`.
LOGIN = {"HOME": "/home/user", "PATH": os.defpath, "LANG": "C.UTF-8"}
_IDLE_PORT = 7690
_CLONE_FS = 0x200


class Rig:
    def __init__(
        self, owner: contextlib.ExitStack, envd: Path | None, baseline: str, *, lab: bool
    ) -> None:
        """Does all that needs the network, and then takes the network away."""
        checks.require_root()
        defaults = settings.load({}, os.environ, None)
        cache = Cache(defaults.cache_dir)
        setup.install_programs("container")
        self._image = setup.build_images(defaults, "container").base.image.path
        is_native = lab and checks.why_no_kvm() is None and binaries.trusted(cache)
        self.lab_images = images.build(cache) if lab and not is_native else None
        self.envd, self.baseline, self._owner = envd, baseline, owner
        self.outside = seal()
        self.environments = Environments(self.outside)
        self.scratch = Path(owner.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        owner.callback(linux.unmount_below, self.scratch)
        self.internet = owner.enter_context(running_internet())
        self.internet.connect(ThisMachine())

    @contextlib.contextmanager
    def server(self, *flags: str) -> Iterator[tuple[Any, Client]]:
        (host := ThisMachine()).enter = ("setsid",)  # The kernel may share out CPUs by session.
        with serving(host, "container", *flags) as server:
            yield server, Client(server.options)

    @functools.cached_property
    def idle_server(self) -> Client:
        """A client of the server that does nothing."""
        return self.client_of(_IDLE_PORT)

    def client_of(self, envd_port: int) -> Client:
        """Its creates go to the server that does nothing."""
        api, envd = (f"http://127.0.0.1:{port}" for port in (self._idle_port, envd_port))
        return Client({"api_url": api, "sandbox_url": envd, "api_key": "e2b_" + "0" * 40})

    @functools.cached_property
    def _idle_port(self) -> int:
        self._owner.enter_context(running(sys.executable, PROGRAMS / "idle_server.py", _IDLE_PORT))
        wait_for("127.0.0.1", _IDLE_PORT)
        return _IDLE_PORT

    @functools.cached_property
    def root(self) -> Path:
        """A writable view of the `base` image."""
        lower, upper, work, root = (self.scratch / n for n in ("lower", "upper", "work", "root"))
        for directory in (lower, upper, work, root):
            directory.mkdir()
        linux.mount_image(self._image, lower, "ext4", linux.MS_RDONLY)
        layers = f"lowerdir={lower},upperdir={upper},workdir={work}"
        linux.mount("overlay", root, "overlay", options=layers)
        return root

    def bare_shell(self) -> None:
        """Runs the login shell in the image, with nothing around it."""
        self._in_the_image.submit(_spawn_and_wait).result()

    @functools.cached_property
    def _in_the_image(self) -> concurrent.futures.Executor:
        def enter(root: Path) -> None:
            linux.unshare(_CLONE_FS)
            os.chroot(root)
            os.chdir("/")

        thread = concurrent.futures.ThreadPoolExecutor(1, initializer=enter, initargs=(self.root,))
        return self._owner.enter_context(thread)


def _spawn_and_wait() -> None:
    if os.waitpid(os.posix_spawn(LOGIN_SHELL[0], LOGIN_SHELL, LOGIN), 0)[1]:
        raise RuntimeError("the bare shell failed")


@contextlib.contextmanager
def running(
    *command: object, stdout: int = subprocess.DEVNULL
) -> Iterator[subprocess.Popen[bytes]]:
    """A program that must last as long as the block."""
    with subprocess.Popen(list(map(str, command)), stdout=stdout) as process:
        try:
            yield process
            if process.poll() is not None:
                raise RuntimeError(f"{command} ended early")
        finally:
            process.kill()


def wait_for(address: str, port: int) -> None:
    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((address, port)) == 0

    eventually(is_listening)


def own_processes(server: Any) -> list[int]:
    """The pids of the server and its workers."""
    return [server.pid, *server.gateway_pids(), *server.data_worker_pids()]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
