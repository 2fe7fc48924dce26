"""Servers that have the public templates.

`space setup` builds each into the cache, outside the seal and in a container. Sealed container
servers and clusters then copy it from there, as a user's server would.

The lab reaches no package host, and would take hours over the installs. So a Firecracker server
gets the files that they left as its `base`, and builds the rest of the recipe on that: the start
and ready commands, and the memory snapshot.
"""

import contextlib
import copy
import fcntl
import shlex
import shutil
import subprocess
from pathlib import Path

from e2b import Template

from core.builds.public.catalogue import CATALOGUE
from core.host import ext4
from core.templates.base import base_template
from tests.harness import package_hosts
from tests.harness.cache import CACHE, CACHE_DIR
from tests.harness.hosts import ThisMachine
from tests.harness.ledger import NO_POOLS
from tests.harness.servers import serving
from tests.lab.vm import Lab

INTERPRETER = "code-interpreter-v1"
_SMALL = Path(__file__).with_name("small_catalogue.py").read_text()
_SMALL_FLAGS = (*NO_POOLS, "--disk", "256MiB", "--max-template-size", "256MiB", "--max-builds", "1")


def fill_the_cache(outside, name):
    hosts = ",".join(package_hosts.everything())
    limits = f"SPACE_EGRESS_CEILING={hosts}", f"SPACE_EGRESS_PRIVATE_ALLOW={hosts}"
    setup = (ThisMachine.space, "setup", "--runtime=container", f"--prebuild={name}")
    with (CACHE_DIR / f"{name}.lock").open("w") as lock:  # Another part may want the same.
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run([*outside, "unshare", "--mount", "env", *limits, *setup], check=True)


@contextlib.contextmanager
def on_firecracker(host, name, root):
    """`root` is from `installed_root`, and the host's cache has it."""
    flags = ("--disk", "256MiB", "--max-template-size", "256MiB", "--pause-grace", "15s")
    flags += ("--ready-timeout", "30m", "--max-pool-size", "0")
    with (
        _cache_with_base(host, root) as cache,
        serving(host, "firecracker", "--cache-dir", cache, *flags) as server,
    ):
        rest, public = Template().from_template("base"), CATALOGUE[name]
        rest = rest.set_start_cmd(public.start, public.ready) if public.start else rest
        # Less memory than the real ones have is quicker to save. Five kernels need the gibibyte.
        size = {"cpu_count": 1, "memory_mb": 512 if name == "mcp-gateway" else 1024}
        Template.build(rest, name, on_build_logs=print, **size, **server.options)
        yield server


def installed_root(name, server_with):
    """A cache entry like that of `base`, with the files of a sandbox of the template."""

    def build(directory):
        (root := directory / "root").mkdir()
        exact = ["--numeric-owner", "--xattrs", "--xattrs-include=*"]
        pack = f"tar -cf /root.tar -C / --one-file-system --exclude=./root.tar {' '.join(exact)} ."
        with (
            server_with(name).create(template=name) as sandbox,
            subprocess.Popen(["tar", "-xC", root, *exact], stdin=subprocess.PIPE) as unpack,
        ):
            # Status 1 says that a directory changed, as / does by gaining the archive.
            sandbox.commands.run(f"{pack} || [ $? = 1 ]", user="root", timeout=900)
            unpack.stdin.writelines(sandbox.files.read("/root.tar", "stream", user="root"))
        assert unpack.returncode == 0
        ext4.create(directory / "root.ext4", root)
        shutil.rmtree(root)

    made_from = [base_template(CACHE).image.digest, repr(CATALOGUE[name].recipe()[0].steps)]
    return CACHE.entry(f"{name}-root", made_from, build)


@contextlib.contextmanager
def own_cache(host):
    """A cache directory with the usual one's images, but none of its public templates."""
    own = host.sh(f"mktemp -d {host.scratch}/space-cache-XXXXXX")
    try:
        host.sh(f"ln -s {_usual_cache(host)}/* {own} && rm -f {own}/template-*")
        yield own
    finally:
        host.sh(f"rm -r {own}")


@contextlib.contextmanager
def with_small_catalogue(host):
    """Yields a host whose `space` has that catalogue, and the flags for a cache of its own."""
    with own_cache(host := copy.copy(host)) as cache:
        host.space = f"{cache}/space"
        host.sh(f"printf %s {shlex.quote(f'#!{host.python}{chr(10)}{_SMALL}')} > {host.space}")
        host.sh(f"chmod +x {host.space}")
        yield host, ("--cache-dir", cache, *_SMALL_FLAGS)


@contextlib.contextmanager
def _cache_with_base(host, entry):
    key = base_template(CACHE).image.path.parent.name
    with own_cache(host) as own:
        host.sh(f"rm {own}/base && mkdir {own}/base")
        host.sh(f"ln -s {_usual_cache(host)}/{entry.path.relative_to(CACHE_DIR)} {own}/base/{key}")
        yield own


def _usual_cache(host):
    return host.cache_dir if isinstance(host, Lab) else CACHE_DIR
