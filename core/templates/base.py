"""The `base` template, built from Debian's packages."""

import shlex
import shutil
from pathlib import Path

from core.guest import TRUST_SCRIPT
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
    *("python3", "python-is-python3", "python3-dev", "python3-venv", "node-corepack", "gh"),
    *("apt-utils", "p11-kit-modules", "autoconf", "automake", "libtool"),
    *("systemd", "systemd-sysv", "dbus", "fuse3", "iptables", "nftables", "kmod"),
    *(f"lib{name}-dev" for name in ("ssl", "ffi", "bz2", "lzma", "readline", "sqlite3", "yaml")),
    *(f"lib{name}-dev" for name in ("xml2", "xslt1", "curl4-openssl", "pq", "mariadb", "krb5")),
    *(f"lib{name}-dev" for name in ("jpeg", "png", "webp", "freetype", "gmp")),
)
_SLIM = [
    f"--dpkgopt=path-exclude=/usr/share/{pattern}"
    for pattern in ("doc/*", "man/*", "info/*", "locale/*")
] + ["--dpkgopt=path-include=/usr/share/doc/*/copyright"]
_HERE = Path(__file__).parent
_SCRIPTS = _HERE / "own_python.sh", TRUST_SCRIPT, _HERE / "base.sh"
_ENV = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}


def base_template(cache: Cache) -> Template:
    variables = [f"hostname={link.HOSTNAME}", f"nameserver={link.HOST_ADDRESS}"]
    shell = shlex.join(["/usr/bin/env", "-i", *map("=".join, _ENV.items()), *variables, "sh"])
    recipe = [debian.SUITE, *_PACKAGES, *_SLIM, *map(Path.read_text, _SCRIPTS), shell]

    def build(directory: Path) -> None:
        root = directory / "root"
        hooks = [f'--customize-hook=chroot "$1" {shell} < {shlex.quote(str(s))}' for s in _SCRIPTS]
        with progress.step("Building the base template (a few minutes, once)") as report:
            debian.bootstrap(root, "minbase", _PACKAGES, report, *_SLIM, *hooks)
            report("writing the disk image")
            ext4.create(directory / "root.ext4", root)
            shutil.rmtree(root)

    image = cache.entry("base", recipe, build).artifact("root.ext4")
    return Template(BASE, image, Defaults("user", env=_ENV))
