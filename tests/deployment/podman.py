"""A container engine that keeps all it has in one directory and one cgroup.

It is Podman with buildah, which need no daemon and change none of the machine's settings.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from core.host import linux, programs
from core.host.cgroups import Cgroup
from tests.harness import conda
from tests.harness.servers import eventually


class Engine:
    def __init__(self, outside, home):
        self.home = home
        self.cgroup = Cgroup(home.name)
        # What is mounted out there ends with the command.
        self.outside = [*outside, "unshare", "--mount"]
        tools = conda.programs(outside, "buildah", "podman", "docker-compose")
        self._policy = f"--signature-policy={tools.parent}/etc/containers/policy.json"
        (home / "storage.conf").write_text(
            f'[storage]\ndriver = "overlay"\ngraphroot = "{home}/images"\nrunroot = "{home}/run"'
        )
        # Its own default limits are above what a machine without CAP_SYS_RESOURCE can give.
        (home / "containers.conf").write_text(f"""
            [containers]
            default_ulimits = ["nofile=16384:16384", "nproc=16384:16384"]
            log_driver = "k8s-file"
            [network]
            network_config_dir = "{home}/networks"
            [engine]
            cgroup_manager = "cgroupfs"
            events_logger = "file"
            lock_type = "file"
            runtime = "runc"
            tmp_dir = "{home}/engine"
            conmon_path = ["{tools}/conmon"]
            helper_binaries_dir = ["{tools.parent}/lib/podman"]
            [engine.runtimes]
            runc = ["{tools}/runc"]
        """)
        self._environment = {
            "PATH": f"{tools}:{os.environ['PATH']}",
            "HOME": str(home),
            "CONTAINERS_CONF": f"{home}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{home}/storage.conf",
            "PODMAN_IGNORE_CGROUPSV1_WARNING": "1",
        }

    def sh(self, *command):
        """Returns its standard output."""
        done = self._try(*command)
        assert done.returncode == 0, f"{command}:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
        return done.stdout

    def import_base(self, archive, name, variables):
        changes = (f"--change=ENV {each}" for each in variables)
        self.sh("unshare", "--mount", "podman", "import", self._policy, *changes, archive, name)

    @contextlib.contextmanager
    def saved(self, *names):
        """Yields a file with those images, as `docker save` writes it."""
        save = ("podman", "save", self._policy, "--multi-image-archive", *names)
        # Not in `home`, which is a mount of its own, so nothing could hard-link the file.
        with tempfile.TemporaryDirectory(prefix="space-images-", dir=self.home.parent) as beside:
            self.sh("unshare", "--mount", *save, f"--output={beside}/images.tar")
            yield Path(beside, "images.tar")

    def build(self, context, name, **arguments):
        """On the machine's network, since a build installs packages."""
        self.sh(
            *(*self.outside, "buildah", "build", self._policy, "--pull=never", "--network=host"),
            *(f"--build-arg={key}={value}" for key, value in arguments.items()),
            *(f"--cgroup-parent=/{self.cgroup.name}/build", f"--tag={name}", context),
        )

    def run(self, *arguments):
        return self.sh(
            "podman", "run", "--pull=never", f"--cgroup-parent=/{self.cgroup.name}", *arguments
        )

    def log(self, container):
        done = self._try("podman", "logs", container)
        return done.stdout + done.stderr

    def wait_until_healthy(self, container):
        """Without systemd, Podman runs a health check only when it is asked to."""

        def is_healthy():
            state = self.sh("podman", "inspect", "--format={{.State.Status}}", container).strip()
            assert state == "running", f"The container is {state}:\n{self.log(container)}"
            return self._try("podman", "healthcheck", "run", container).returncode == 0

        eventually(is_healthy, seconds=300)

    def _try(self, *command):
        return subprocess.run(
            command, env=self._environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )


@contextlib.contextmanager
def engine(outside):
    home = Path(tempfile.mkdtemp(prefix="space-engine-", dir="/var/tmp"))
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, home)
        # Shared, as systemd makes every mount of a real host.
        programs.run("mount", "--bind", "--make-shared", home, home)
        cleanup.callback(linux.unmount, home)
        made = Engine(outside, home)
        cleanup.callback(made.cgroup.destroy)
        yield made
