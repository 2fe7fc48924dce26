"""A pod's container as a process: the chart's command and variables, with this checkout for image.

A privileged one keeps the tests' mounts, so its paths are changed to those that stand for the
machine's. Any other gets mounts of its own, read-only if it asks, and its user.
"""

import contextlib
import functools
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from core.host import linux
from space import settings
from tests.harness.stores import READS_ALL

ENTRYPOINT = ["space"]
_IMAGE = {Path(__file__).parents[2], Path(sys.prefix), Path(sys.base_prefix)}
_REMOUNT = 32


class Container:
    def __init__(self, pod, read_secret, host, machine, hosts_file):
        """`host` has its network, and the directory `machine` stands for its machine's root."""
        (self._spec,) = pod["spec"]["containers"]
        self._host, self._machine, self._hosts_file = host, machine, hosts_file
        self._variables = _resolve(self._spec.get("env", ()), pod, read_secret)
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
        mounts = self._spec.get("volumeMounts", ())
        self._volumes = {mount["mountPath"]: volumes[mount["name"]] for mount in mounts}

    @contextlib.contextmanager
    def running(self, output, command=None):
        words = [*self._spec.get("command", ENTRYPOINT), *self._spec.get("args", ())]
        command = command or [_expand(word, self._variables) for word in words]
        # A thread of its own, which takes on the container's mounts and whose end would kill it.
        with (
            ThreadPoolExecutor(1) as thread,
            thread.submit(self._start, command, output).result() as process,
        ):
            try:
                yield process
            finally:
                process.kill()

    def _start(self, command, output):
        security, variables, identity = self._spec["securityContext"], self._variables, []
        if security.get("privileged"):
            moved = self._host_paths()
            variables = {name: moved.get(value, value) for name, value in variables.items()}
        else:
            self._mount(security.get("readOnlyRootFilesystem", False))
            identity = [f"--reuid={security['runAsUser']}", f"--regid={security['runAsGroup']}"]
            identity += ["--clear-groups", "--no-new-privs", *READS_ALL]
        return subprocess.Popen(
            [*self._host.enter, "setpriv", *identity, "--pdeathsig=KILL", *command],
            env=variables,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def _host_paths(self):
        paths = {volume["name"]: path for path, volume in self._volumes.items()}
        (data := self._machine / "data").mkdir(parents=True, exist_ok=True)
        full_cache = settings.load({}, os.environ, None).cache_dir
        return {paths["data"]: str(data), paths["cache"]: str(full_cache)}

    def _mount(self, is_read_only):
        linux.unshare_mounts()
        linux.mount(self._hosts_file, Path("/etc/hosts"), "", linux.MS_BIND)
        for point in linux.mount_points() if is_read_only else ():
            with contextlib.suppress(OSError):  # It is below another, or has just gone.
                linux.mount("none", point, "", _REMOUNT | linux.MS_BIND | linux.MS_RDONLY)
        assert os.access("/", os.W_OK) != is_read_only
        for path, volume in self._volumes.items():
            assert "emptyDir" in volume, volume
            _mount_empty(Path(path))


def _mount_empty(point):
    """Empty but for the checkout, if that is below it."""
    with linux.opened(point) as covered:
        linux.mount("scratch", point, "tmpfs")
        for path in sorted(each for each in _IMAGE if point in each.parents):
            path.mkdir(parents=True, exist_ok=True)
            source = f"/proc/thread-self/fd/{covered}/{path.relative_to(point)}"
            linux.mount(source, path, "", linux.MS_BIND)


def _resolve(variables, pod, read_secret):
    resolved = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}:/usr/sbin:/sbin"}
    for variable in variables:
        source = variable.get("valueFrom", {})
        if secret := source.get("secretKeyRef"):
            value = read_secret(secret["name"], secret["key"])
        elif field := source.get("fieldRef"):
            value = functools.reduce(dict.__getitem__, field["fieldPath"].split("."), pod)
        else:
            value = _expand(variable["value"], resolved)
        resolved[variable["name"]] = value
    return resolved


def _expand(text, variables):
    def value(match):
        return variables.get(match[1], match[0]) if match[1] else "$"

    return re.sub(r"\$\$|\$\((\w+)\)", value, text)
