"""The root file system of a machine: Debian, containerd, a kubelet and kube-proxy."""

import hashlib
import io
import json
import shutil
import tarfile

from core.host import debian
from tests.harness import conda, unsealed
from tests.harness.cache import CACHE

PAUSE = "localhost/pause:latest"

_KUBERNETES = "kubernetes-node=1.34"
_PACKAGES = (
    *("containerd", "containernetworking-plugins", "catatonit"),
    *("iproute2", "mount", "nftables"),
)


def obtain(outside):
    """Returns the cache's entry, which has the tree in `root`."""
    programs = conda.programs(outside, _KUBERNETES)
    unsealed.call(outside, _entry, programs)
    return _entry(programs)


def _entry(programs):
    def build(directory):
        debian.bootstrap(root := directory / "root", "essential", _PACKAGES, lambda line: None)
        for name in ("kubelet", "kube-proxy"):
            shutil.copy(f"{programs}/{name}", root / "usr/local/bin")
        (root / "pause.tar").write_bytes(_pause_image((root / "usr/bin/catatonit").read_bytes()))

    return CACHE.entry("machine", [debian.SUITE, _KUBERNETES, *_PACKAGES], build)


def _pause_image(catatonit):
    """The image that holds a pod's namespaces, in the format of `docker save`."""
    layer = _tar({"pause": catatonit})
    config = {
        "os": "linux",
        "architecture": "amd64",
        "config": {"Entrypoint": ["/pause", "-P"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [PAUSE], "Layers": ["layer.tar"]}]
    documents = {"config.json": config, "manifest.json": manifest}
    return _tar({"layer.tar": layer} | {k: json.dumps(v).encode() for k, v in documents.items()})


def _tar(files):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
