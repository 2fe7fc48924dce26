"""The entry point of the `space` command.

Users run `space` in their own projects, where `PYTHONPATH` or another installed project may offer a
package called `core`, `space` or `conformance`. This module has the distribution's name, which no
other project has, and it makes Python find SPACE's packages first.
"""

import os
import sys


def main() -> None:
    # The variable itself stays as it is, because the command of `space run` inherits it.
    variable = os.getenv("PYTHONPATH")
    users = set(map(os.path.abspath, variable.split(os.pathsep))) if variable else set()
    standard_library, ours = os.path.dirname(os.__file__), os.path.dirname(__file__)
    sys.path[:] = [standard_library, ours, *sorted(sys.path, key=lambda entry: entry in users)]

    from space import cli

    cli.main()
