"""The commands that check this machine, set it up and clear it."""

from typing import Annotated

import typer

from core.admin import setup as host_setup
from core.host import checks, localhost
from core.model.errors import HostError
from core.model.settings import Settings
from core.storage.data_dir import DataDir
from space.cli import prebuilding
from space.cli.options import with_settings

_HOST_SETTINGS = ("data_dir", "cache_dir", "runtime", "firecracker_dir")
_BUILD_SETTINGS = ("prebuild", "disk", "max_template_size", "egress_private_allow", "egress_proxy")


@with_settings(*_HOST_SETTINGS)
def doctor(settings: Settings) -> None:
    """Check this machine, and say how to mend what is wrong."""
    try:
        runtime, why_containers = host_setup.choose_runtime(settings)
    except HostError:  # Reading the data directory takes root, which is one of the checks.
        checks.require_root()
        raise
    print(f"Runtime: {runtime}" + (f", because {why_containers}" if why_containers else ""))
    results = list(checks.all_checks(settings, runtime))
    for check in results:
        print(
            f"ok    {check.subject}" if check.passed else f"FAIL  {check.subject}: {check.remedy}"
        )
    print(f"ok    {localhost.SUBJECT}" if localhost.resolves() else f"warn  {localhost.ADVICE}")
    if not all(check.passed for check in results):
        raise typer.Exit(1)


@with_settings(*_HOST_SETTINGS, *_BUILD_SETTINGS)
def setup(
    settings: Settings,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Rebuild the images from Debian's newest packages.")
    ] = False,
    images_only: Annotated[
        bool, typer.Option("--images-only", help="Build --runtime's images for another machine.")
    ] = False,
    templates: Annotated[
        bool, typer.Option(help="Build the templates of --prebuild, or else the three most used.")
    ] = True,
) -> None:
    """Install the host programs that are missing, and build the images."""
    if images_only:
        checks.require_root()
        host_setup.build_images(settings, host_setup.choose_runtime(settings)[0], refresh=refresh)
        return
    runtime = host_setup.prepare(settings, refresh=refresh)
    if templates:
        prebuilding.fill_the_cache(settings, runtime)
    print(f"This machine is ready for the {runtime} runtime.")


@with_settings("data_dir")
def destroy(
    settings: Settings, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False
) -> None:
    """Kill a data directory's sandboxes, and remove its mounts, cgroups, keys and files."""
    checks.require_root()
    if not yes:
        typer.confirm(f"Delete {settings.data_dir}, with every sandbox and key in it?", abort=True)
    host_setup.destroy(data := DataDir(settings.data_dir))
    kept = f", except for {data.backup_key}, which opens its backups"
    print(f"Removed {data.path}{kept if data.backup_key.exists() else ''}.")
