"""Getting a machine ready for a runtime, and removing a data directory's traces from it."""

import dataclasses

from core.admin import xterm
from core.attachments.volumes import ganesha
from core.host import checks, linux, localhost, packages, uids
from core.host.cache import Artifact, Cache, Entry
from core.machines import guest_kit
from core.machines.firecracker import boot_files
from core.machines.firecracker import release as firecracker_release
from core.model.errors import HostError
from core.model.settings import Settings
from core.storage.data_dir import DataDir
from core.templates.base import base_template
from core.templates.model import Template
from core.templates.puller import puller_template


@dataclasses.dataclass(frozen=True)
class Images:
    base: Template
    puller: Template
    tools: Artifact
    microvm: boot_files.BootFiles | None  # For the Firecracker runtime.
    file_server: Artifact | None  # Likewise.
    xterm: Entry  # For the console.


def choose_runtime(settings: Settings) -> tuple[str, str | None]:
    """Returns the runtime's name and, if `auto` had to settle for containers, the reason."""
    if settings.runtime != "auto":
        return settings.runtime, None
    recorded = DataDir(settings.data_dir).runtime()
    reason = checks.why_no_kvm()
    if recorded == "firecracker" or not (recorded or reason):
        return "firecracker", None
    return "container", reason or f"{settings.data_dir} was made for it"


def prepare(settings: Settings, *, refresh: bool) -> str:
    """Does all that a server's first start needs from the network. Returns the runtime's name."""
    checks.require_root()
    runtime, _ = choose_runtime(settings)
    install_programs(runtime)
    checks.require_all(settings, runtime)
    localhost.set_up()
    build_images(settings, runtime, refresh=refresh)
    return runtime


def install_programs(runtime: str) -> None:
    packages.install(packages.REQUIRED | packages.FOR_RUNTIME[runtime])


def build_images(settings: Settings, runtime: str, *, refresh: bool = False) -> Images:
    """Builds or downloads only the images that the cache does not have."""
    cache = Cache(settings.cache_dir, refresh=refresh)
    kit = guest_kit.GuestKit(cache)
    microvm = file_server = None
    if runtime == "firecracker":
        microvm = boot_files.gather(
            kit, firecracker_release.obtain(cache, settings.firecracker_dir)
        )
        file_server = ganesha.obtain(cache)
    templates = base_template(cache), puller_template(cache)
    return Images(*templates, kit.tools_disk(), microvm, file_server, xterm.obtain(cache))


def destroy(data: DataDir) -> None:
    """Needs only the path, so it also cleans up after a directory that was deleted by hand."""
    if not data.is_ours() and data.path.exists() and data.has_other_files():
        raise HostError(f"{data.path} is not a SPACE data directory, so it was left alone.")
    with data.locked():
        release(data)
        data.erase()


def release(data: DataDir) -> None:
    """Kills the directory's sandboxes and frees its cgroups, user ids and mounts. Files stay."""
    data.fence_cgroup.destroy()
    data.lease.unlink(missing_ok=True)
    data.guard_cgroup.destroy()
    data.cgroup.destroy()
    uids.release(data.path)
    linux.unmount_below(data.path)
    data.client_ca_bundle.unlink(missing_ok=True)
