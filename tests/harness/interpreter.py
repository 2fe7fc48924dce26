"""Servers that have `code-interpreter-v1`.

The lab reaches no package host, and would take hours over the install. So the recipe's steps always
run in a container. A Firecracker server gets the files that they left as its `base`, and builds the
rest of the recipe on that: the start and ready commands, and the memory snapshot. So does a
cluster, whose nodes cannot leave the sealed network without losing their stores.
"""

import contextlib
import shutil
import subprocess

from e2b import Template

from core.builds.public.interpreter import template
from core.host import ext4
from core.templates.base import base_template
from tests.harness import cluster as clusters
from tests.harness import package_hosts
from tests.harness.cache import CACHE, CACHE_DIR
from tests.harness.hosts import ThisMachine
from tests.harness.servers import serving
from tests.lab.vm import Lab


@contextlib.contextmanager
def on_containers(outside):
    hosts = package_hosts.PIP + package_hosts.of_npm()
    with serving(ThisMachine(), "container") as server:
        with package_hosts.reached_by(server, outside, hosts) as run:
            run(server.command("templates", "build", template.NAME))
        server.give_back_spare_disk()
        yield server


@contextlib.contextmanager
def on_firecracker(host, root):
    """`root` is from `installed_root`, and the host's cache has it."""
    flags = ("--disk", "256MiB", "--max-template-size", "256MiB", "--pause-grace", "15s")
    flags += ("--ready-timeout", "30m")
    with (
        _cache_with_base(host, root) as cache,
        serving(host, "firecracker", "--cache-dir", cache, *flags) as server,
    ):
        _build_the_rest(server, cpu_count=1, memory_mb=512)  # The lab is slow to save more.
        yield server


@contextlib.contextmanager
def on_a_cluster(outside, root):
    """`root` is from `installed_root`."""
    with (
        _cache_with_base(ThisMachine(), root) as cache,
        clusters.running(outside, "container", "--cache-dir", cache) as cluster,
    ):
        _build_the_rest(cluster)
        yield cluster


def installed_root(containers):
    """A cache entry like that of `base`, with the files of a sandbox of the template.

    `containers()` gives a server that has the template. It is called only to build the entry.
    """

    def build(directory):
        (root := directory / "root").mkdir()
        exact = ["--numeric-owner", "--xattrs", "--xattrs-include=*"]
        pack = f"tar -cf /root.tar -C / --one-file-system --exclude=./root.tar {' '.join(exact)} ."
        with (
            containers().create(template=template.NAME) as sandbox,
            subprocess.Popen(["tar", "-xC", root, *exact], stdin=subprocess.PIPE) as unpack,
        ):
            # Status 1 says that a directory changed, as / does by gaining the archive.
            sandbox.commands.run(f"{pack} || [ $? = 1 ]", user="root", timeout=900)
            unpack.stdin.writelines(sandbox.files.read("/root.tar", "stream", user="root"))
        assert unpack.returncode == 0
        ext4.create(directory / "root.ext4", root)
        shutil.rmtree(root)

    made_from = [base_template(CACHE).image.digest, repr(_recipe().steps)]
    return CACHE.entry("interpreter-root", made_from, build)


@contextlib.contextmanager
def _cache_with_base(host, entry):
    """A cache directory on the host that is its usual one, except that `entry` is `base`."""
    key = base_template(CACHE).image.path.parent.name
    usual = host.cache_dir if isinstance(host, Lab) else CACHE_DIR
    own = host.sh(f"mktemp -d {host.scratch}/space-cache-XXXXXX")
    try:
        host.sh(f"ln -s {usual}/* {own} && rm {own}/base && mkdir {own}/base")
        host.sh(f"ln -s {usual}/{entry.path.relative_to(CACHE_DIR)} {own}/base/{key}")
        yield own
    finally:
        host.sh(f"rm -r {own}")


def _build_the_rest(server, **size):
    recipe = _recipe()
    rest = Template().from_template(recipe.parent).set_start_cmd(recipe.start, recipe.ready)
    Template.build(rest, template.NAME, on_build_logs=print, **size, **server.options)


def _recipe():
    return template.recipe(template.archive()[0], force=False)
