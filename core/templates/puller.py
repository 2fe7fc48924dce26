"""The image that pulls and unpacks an image from a registry, and is then replaced by it."""

import shutil
from pathlib import Path

from core.host import debian, ext4, progress
from core.host.cache import Cache
from core.model.template import Defaults
from core.network import link
from core.templates.model import Template

_PACKAGES = ("skopeo", "umoci", "bash-static", "ca-certificates")
_FILES = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/sh\n",
    "etc/group": "root:x:0:\n",
    # This sends `localhost` to the gateway, which connects to the host's if the operator allows.
    "etc/hosts": f"{link.HOST_ADDRESS} localhost\n",
    "etc/resolv.conf": f"nameserver {link.HOST_ADDRESS}\n",
}


def puller_template(cache: Cache) -> Template:
    recipe = [debian.SUITE, *_PACKAGES, *_FILES.values()]
    image = cache.entry("puller", recipe, _build).artifact("root.ext4")
    return Template("the image puller", image, Defaults(env={"PATH": "/usr/bin"}))


def _build(directory: Path) -> None:
    root = directory / "root"
    with progress.step("Fetching the tools that pull images") as report:
        debian.bootstrap(root, "extract", _PACKAGES, report)
        for name in ("bin", "lib", "lib64"):
            if not (root / name).exists():
                (root / name).symlink_to(f"usr/{name}")
        for name in ("root", "var/tmp", "etc/ssl/certs"):
            (root / name).mkdir(parents=True, exist_ok=True)
        authorities = sorted(root.glob("usr/share/ca-certificates/mozilla/*.crt"))
        bundle = "".join(file.read_text() for file in authorities)
        for name, text in {**_FILES, "etc/ssl/certs/ca-certificates.crt": bundle}.items():
            (root / name).unlink(missing_ok=True)
            (root / name).write_text(text)
        for unused in ("usr/share/man", "usr/share/locale"):
            shutil.rmtree(root / unused, ignore_errors=True)
        ext4.create(directory / "root.ext4", root)
        shutil.rmtree(root)
