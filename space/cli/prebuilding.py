"""Building public templates on a temporary server, for `space setup` and `space run`."""

import dataclasses
import logging

from core.builds.disk_cache import DiskCache
from core.builds.public import catalogue
from core.builds.public.desktop.template import DESKTOP
from core.builds.public.interpreter.template import INTERPRETER
from core.builds.public.mcp.template import MCP_GATEWAY
from core.host import progress
from core.host.cache import Cache
from core.model.errors import SpaceError
from core.model.settings import Settings
from core.templates.base import base_template
from space.cli.remote import connecting, templates
from space.cli.temporary import temporary_server

log = logging.getLogger(__name__)

# E2B's first examples use these, and each can take longer to build than an SDK will wait.
_BY_DEFAULT = INTERPRETER.name, DESKTOP.name, MCP_GATEWAY.name


def build(server: Settings, name: str) -> None:
    with progress.step(f"Building the template {name}") as report:
        templates.build_public(connecting.connect(None, server), name, report)


def fill_the_cache(settings: Settings, runtime: str) -> None:
    """A failure is only a warning, because a server works without these templates."""
    disks = DiskCache(settings, runtime, base_template(Cache(settings.cache_dir)).image)
    wanted = map(catalogue.named, dict.fromkeys(settings.prebuild or _BY_DEFAULT))
    missing = [each.name for each in wanted if not disks.find(each.name, each.recipe()[0].steps)]
    settings = dataclasses.replace(settings, runtime=runtime, prebuild=(), max_pool_size=0)
    for name in missing:
        try:
            with temporary_server(settings) as server:
                build(server.settings, name)
        except SpaceError as error:
            log.warning("%s. Its first use will try again.", str(error).rstrip("."))
