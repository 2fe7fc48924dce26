"""Filling the cache from inside the seal, at the moment that a test first needs an entry."""

import subprocess
import sys
from pathlib import Path

_PROJECT = Path(__file__).parents[2]


def call(outside, function, *words):
    """Calls a module's function with strings, in a new process on the machine's network."""
    program = f"import sys, {function.__module__} as m; m.{function.__name__}(*sys.argv[1:])"
    command = ["env", "--chdir", _PROJECT, sys.executable, "-c", program, *words]
    subprocess.run([*outside, *command], check=True, umask=0o022)
