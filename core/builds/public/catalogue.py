"""The public templates, by name."""

from collections.abc import Iterable

from core.builds.public.agents.template import AGENTS
from core.builds.public.desktop.template import DESKTOP
from core.builds.public.interpreter.template import INTERPRETER
from core.builds.public.mcp.template import MCP_GATEWAY
from core.builds.public.template import PublicTemplate
from core.model.errors import NotFound

CATALOGUE = {each.name: each for each in (INTERPRETER, MCP_GATEWAY, DESKTOP, *AGENTS)}


def named(name: str) -> PublicTemplate:
    if found := CATALOGUE.get(name.lower()):
        return found
    raise NotFound(f"{name[:300]!r} is not a public template. There are: {', '.join(CATALOGUE)}.")


def check(names: Iterable[str]) -> None:
    for name in names:
        named(name)
