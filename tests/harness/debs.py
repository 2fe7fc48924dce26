"""Debian's own packages for sandboxes that reach no package host, as in the lab."""

import shlex
import tarfile

from core.host import programs
from core.templates.base import base_template
from tests.harness import unsealed
from tests.harness.cache import CACHE

_DOWNLOAD = """set -e
    mkdir lower upper work root && mount -o loop,ro "$image" lower
    mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay root
    mount --bind /dev root/dev && mount --bind debs root/mnt && cp /etc/resolv.conf root/etc/
    chroot root apt-get update
    chroot root apt-get install --yes --download-only --no-install-recommends $packages
    chroot root sh -c 'cd /mnt && cp /var/cache/apt/archives/*.deb . &&
        apt-ftparchive packages . > Packages'
    umount --recursive root lower && rm -r lower upper work root
"""


def install(sandbox, outside, *packages):
    """Runs the real `apt-get install`, from a repository on the sandbox's disk."""
    unsealed.call(outside, _repository, *packages)
    with _repository(*packages).open("rb") as archive:
        sandbox.files.write("/var/tmp/debs.tar", archive, request_timeout=1800)
    script = f"""set -e
        cd /var/tmp && tar -xf debs.tar && rm debs.tar
        echo 'deb [trusted=yes] file:/var/tmp/debs ./' > /etc/apt/sources.list
        apt-get update && apt-get install --yes --no-install-recommends {shlex.join(packages)}
        rm -r debs
    """
    sandbox.commands.run(script, user="root", timeout=0, on_stdout=print, on_stderr=print)


def _repository(*packages):
    image = base_template(CACHE).image

    def build(directory):
        (directory / "debs").mkdir()
        variables = f"image={image.path}", f"packages={' '.join(packages)}"
        programs.run("env", *variables, "unshare", "--mount", "sh", "-c", _DOWNLOAD, cwd=directory)
        with tarfile.open(directory / "debs.tar", "w") as archive:
            archive.add(directory / "debs", "debs")
        programs.run("rm", "-r", directory / "debs")

    return CACHE.entry(f"debs-{packages[0]}", [image.digest, *packages], build).path / "debs.tar"
