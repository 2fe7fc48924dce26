"""xterm.js, the console's terminal, from Debian's package."""

import shutil
from pathlib import Path

from core.host import debian, progress
from core.host.cache import Cache, Entry

_PACKAGE = "node-xterm"
FILES = {
    "xterm.js": "usr/share/nodejs/xterm/lib/xterm.js",
    "xterm.css": "usr/share/nodejs/xterm/css/xterm.css",
    "fit.js": "usr/share/nodejs/xterm-addon-fit/lib/xterm-addon-fit.js",
    "copyright.txt": f"usr/share/doc/{_PACKAGE}/copyright",
}


def obtain(cache: Cache) -> Entry:
    """Returns a directory in the cache that holds `FILES`."""
    return cache.entry("xterm", [debian.SUITE, *FILES, *FILES.values()], _fetch)


def _fetch(directory: Path) -> None:
    root = directory / "root"
    with progress.step("Fetching the console's terminal") as report:
        debian.bootstrap(root, "extract", [_PACKAGE], report)
        for name, path in FILES.items():
            shutil.copyfile(root / path, directory / name)
        shutil.rmtree(root)
