"""The page that Prometheus reads from a single machine or a node."""

import asyncio
import contextlib

from starlette.responses import Response

from core.host import telemetry
from core.model.errors import Unavailable
from core.sandboxes.engine import Engine


async def of_node(engine: Engine) -> Response:
    reading, (vacancies, load) = telemetry.Reading(), await engine.node.capacity()
    reading.add("space_vacancies", "How many more sandboxes it would take.", vacancies)
    reading.add("space_load", "How full it is, from 0 to 1.", load)
    reading.add("space_pool_ready", "Warm machines.", sum(engine.pool.stock().values()))
    with contextlib.suppress(Unavailable):  # The rest matters most in an outage.
        census = await engine.transitions.records.census()
        reading.add_each("space_sandboxes", "Its sandboxes.", "state", census)
    return await page(reading)


async def page(reading: telemetry.Reading) -> Response:
    return Response(await asyncio.to_thread(reading.render), media_type=telemetry.CONTENT_TYPE)
