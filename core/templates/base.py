"""The `base` template, built from Debian's packages."""

import shlex
import shutil
from pathlib import Path

from core.host import debian, ext4, progress
from core.host.cache import Cache
from core.model.template import Defaults
from core.network import link
from core.templates.model import Template

BASE = "base"

_PACKAGES = (
    *("bash", "sudo", "procps", "psmisc", "iproute2", "netbase", "ca-certificates", "tzdata"),
    *("curl", "wget", "git", "openssh-client", "jq", "socat", "less", "file"),
    *("unzip", "zip", "xz-utils", "build-essential", "pkgconf", "nodejs", "npm"),
    *("python3", "python-is-python3", "python3-dev", "python3-pip", "python3-venv"),
)
_SLIM = [
    f"--dpkgopt=path-exclude=/usr/share/{pattern}"
    for pattern in ("doc/*", "man/*", "info/*", "locale/*")
] + ["--dpkgopt=path-include=/usr/share/doc/*/copyright"]
_CUSTOMISE = Path(__file__).with_name("base.sh")
_ENV = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}


def base_template(cache: Cache) -> Template:
    arguments = [link.HOSTNAME, link.HOST_ADDRESS]
    recipe = [debian.SUITE, *_PACKAGES, *_SLIM, _CUSTOMISE.read_text(), *arguments]

    def build(directory: Path) -> None:
        root = directory / "root"
        customise = f'chroot "$1" sh -s {shlex.join(arguments)} < {shlex.quote(str(_CUSTOMISE))}'
        with progress.step("Building the base template (a few minutes, once)") as report:
            debian.bootstrap(
                root, "minbase", _PACKAGES, report, *_SLIM, f"--customize-hook={customise}"
            )
            report("writing the disk image")
            ext4.create(directory / "root.ext4", root)
            shutil.rmtree(root)

    image = cache.entry("base", recipe, build).artifact("root.ext4")
    return Template(BASE, image, Defaults("user", env=_ENV))
