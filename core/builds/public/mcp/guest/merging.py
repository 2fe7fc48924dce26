"""Presents the tools, prompts and resources of several servers as those of one.

A tool or prompt keeps its own name, unless two servers have that name. Each is then listed as
SERVER-NAME, a form that is always accepted.
"""

import asyncio
import collections
import logging
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from mcp import Client, MCPError, types
from mcp.server import Server

from .upstream import Upstream

log = logging.getLogger(__name__)

_MAX_PAGES = 100
_LIST_SECONDS = 30


class _Offer(NamedTuple):
    upstream: Upstream
    item: Any

    @property
    def full_name(self) -> str:
        server = re.sub("[^A-Za-z0-9_-]", "_", self.upstream.name.rpartition("/")[2])
        return f"{server}-{self.item.name}"


class _Offers:
    """What the servers offer of one kind, such as "tools"."""

    def __init__(self, upstreams: Sequence[Upstream], kind: str, capability: str) -> None:
        self._upstreams, self._kind, self._capability = upstreams, kind, capability
        self._known: dict[Upstream, list[Any]] = {each: [] for each in upstreams}

    async def all(self) -> list[_Offer]:
        await asyncio.gather(*map(self._refresh, self._upstreams))
        return self._offers()

    async def renamed(self) -> list[Any]:
        offers = await self.all()
        uses = collections.Counter(offer.item.name for offer in offers)
        return [
            each.item.model_copy(update={"name": each.full_name})
            if uses[each.item.name] > 1
            else each.item
            for each in offers
        ]

    async def find(self, name: str) -> _Offer:
        def matches(offers: list[_Offer]) -> list[_Offer]:
            return [each for each in offers if name in (each.item.name, each.full_name)]

        found = matches(self._offers()) or matches(await self.all())
        if len(found) == 1:
            return found[0]
        choices = " or ".join(each.full_name for each in found)
        advice = f"Several servers have it: ask for {choices}" if found else "No server has it"
        raise MCPError(types.INVALID_PARAMS, f"Unknown name {name!r:.200}. {advice}.")

    def _offers(self) -> list[_Offer]:
        return [_Offer(each, item) for each, items in self._known.items() for item in items]

    async def _refresh(self, upstream: Upstream) -> None:
        """One server's trouble must not hide the others, so it keeps what it last offered."""
        try:
            self._known[upstream] = await upstream.ask(
                lambda client: asyncio.wait_for(self._every_page(client), _LIST_SECONDS)
            )
        except (MCPError, TimeoutError, ValueError) as error:
            log.warning("%s did not list its %s: %r", upstream.name, self._kind, error)

    async def _every_page(self, client: Client) -> list[Any]:
        items, cursor = [], None
        for _ in range(_MAX_PAGES if getattr(client.server_capabilities, self._capability) else 0):
            page = await getattr(client, f"list_{self._kind}")(cursor=cursor)
            items += getattr(page, self._kind)
            if not (cursor := page.next_cursor):
                break
        return items


def merged(upstreams: Sequence[Upstream]) -> Server[Any]:
    tools, prompts, resources = (
        _Offers(upstreams, k, k) for k in ("tools", "prompts", "resources")
    )
    templates = _Offers(upstreams, "resource_templates", "resources")

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=await tools.renamed())

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        upstream, tool = await tools.find(call.name)
        progress = context.session.report_progress
        return await upstream.ask(
            lambda client: client.call_tool(tool.name, call.arguments, progress_callback=progress)
        )

    async def list_prompts(*_: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=await prompts.renamed())

    async def get_prompt(_: object, call: types.GetPromptRequestParams) -> types.GetPromptResult:
        upstream, prompt = await prompts.find(call.name)
        return await upstream.ask(lambda client: client.get_prompt(prompt.name, call.arguments))

    async def list_resources(*_: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[each.item for each in await resources.all()])

    async def list_templates(*_: object) -> types.ListResourceTemplatesResult:
        found = [each.item for each in await templates.all()]
        return types.ListResourceTemplatesResult(resource_templates=found)

    async def read(_: object, call: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        owners = [each.upstream for each in await resources.all() if each.item.uri == call.uri]
        for upstream, template in [] if owners else await templates.all():
            if call.uri.startswith(template.uri_template.partition("{")[0]):
                owners.append(upstream)
        if not owners:
            raise MCPError(types.INVALID_PARAMS, f"No server has the resource {call.uri!r:.200}.")
        return await owners[0].ask(lambda client: client.read_resource(call.uri))

    return Server(
        "mcp-gateway",
        version="1",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read,
    )
