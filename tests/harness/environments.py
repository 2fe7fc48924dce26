"""Other people's programs as their users install them, each in an environment of its own.

They need different releases of the E2B SDKs, so none of them can share the project's. Installing
steps outside the seal, and what it makes is kept in the build cache. Running stays inside.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from core.host import packages
from tests.harness import conda, unsealed
from tests.harness.cache import CACHE

UV = Path(sys.executable).with_name("uv")
PYTHON = "3.12"  # The oldest that Harbor runs on.
NODE = "24"  # E2B's JavaScript SDK needs 22.19, and Debian 13 has 20.


class Environments:
    def __init__(self, outside):
        self._outside = outside

    def pin(self, requirement):
        """The newest release that meets `requirement`, and all that it needs, as requirements."""
        options = ("--python", self._python, "--refresh", "--no-annotate", "--no-header")
        return self._uv("pip", "compile", "-", *options, input=requirement)

    def python(self, name, requirements):
        """A virtual environment that has exactly `requirements`."""

        def build(directory):
            self._uv("venv", "--relocatable", "--python", self._python, directory / "venv")
            self._uv("pip", "sync", "--python", directory / "venv", "-", input=requirements)

        return CACHE.entry(name, [str(self._python), requirements], build).path / "venv"

    def node_modules(self, name, *names):
        """A `node_modules` that has the newest release of each package."""
        with tempfile.TemporaryDirectory() as scratch:
            (project := Path(scratch, name)).mkdir()
            self._npm(project, "install", "--package-lock-only", "--prefer-online", *names)

            def build(directory):
                shutil.copytree(project, directory, dirs_exist_ok=True)
                self._npm(directory, "ci", "--ignore-scripts")

            lock = (project / "package-lock.json").read_text()
            return CACHE.entry(name, [NODE, lock], build).path / "node_modules"

    @functools.cached_property
    def node_bin(self):
        """A directory that has `node` and `npm`."""
        return conda.programs(self._outside, f"nodejs={NODE}")

    def program(self, name):
        """The path of a program, from Debian's package of the same name if the machine lacks it."""
        if not shutil.which(name):
            unsealed.call(self._outside, _install_from_debian, name)
        return shutil.which(name)

    @functools.cached_property
    def _python(self):
        return conda.programs(self._outside, f"python={PYTHON}") / "python"

    def _uv(self, *arguments, input=None):
        return self._install(UV, "--quiet", *arguments, input=input)

    def _npm(self, project, *arguments):
        path = f"{self.node_bin}:{os.environ['PATH']}"
        self._install("npm", "--prefix", project, "--no-audit", *arguments, PATH=path)

    def _install(self, *command, input=None, **variables):
        env = os.environ | variables
        return subprocess.check_output([*self._outside, *command], input=input, env=env, text=True)


def _install_from_debian(name):
    packages.install({name: name})


def run_as_client(server, home, *command, **variables):
    """Runs a command that knows of nothing but the variables that `space env` prints."""
    env = {"PATH": os.defpath, "HOME": str(home), **server.env, **variables}
    return subprocess.run(
        command, env=env, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
