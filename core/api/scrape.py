"""The page that Prometheus reads from a single machine or a node."""

import asyncio

from starlette.responses import Response

from core.admin.nodes import NodeStatus
from core.host import telemetry


async def of_node(status: NodeStatus) -> Response:
    return await page(await status.gauges())


async def page(reading: telemetry.Reading) -> Response:
    return Response(await asyncio.to_thread(reading.render), media_type=telemetry.CONTENT_TYPE)
