"""The server of a single machine."""

import asyncio
import contextlib
from collections.abc import Callable
from urllib.parse import urlsplit

import uvloop
from starlette.types import ASGIApp

from core.builds.uploads import Uploads
from core.host import files
from core.machines.checkpoints.store import CheckpointStore
from core.model.errors import HostError
from core.model.settings import Settings
from core.sandboxes.engine import Engine
from core.sandboxes.restored import restart_clocks
from core.storage.data_dir import DataDir
from core.storage.database import Database
from core.storage.sqlite import Sqlite
from e2b_compat import environment
from space import port, tls, wiring

Announce = Callable[[dict[str, str]], None]
# Gives the application to serve, and is left once clients are gone but the engine still works.
Around = Callable[[ASGIApp, Engine], contextlib.AbstractAsyncContextManager[ASGIApp]]


def serve(
    settings: Settings,
    announce: Announce,
    around: Around = lambda app, _: contextlib.nullcontext(app),
) -> None:
    """Serves until interrupted. `announce` gets the clients' variables once they will work."""
    if settings.database_url:
        raise HostError("--database-url is for a cluster. Add --role api or --role node.")
    with (
        wiring.prepared(settings) as machine,
        contextlib.closing(Sqlite(machine.data.database)) as database,
    ):
        uvloop.run(_run(machine, database, announce, around))


async def _run(
    machine: wiring.Machine, database: Database, announce: Announce, around: Around
) -> None:
    settings, data = machine.settings, machine.data
    uploads = Uploads(machine.store, settings.max_template_size)
    parts = await wiring.connect(machine, database, CheckpointStore(machine.store), uploads)
    await parts.teams.make_first_key(data.first_api_key)
    url = port.client_url(settings, machine.listener.getsockname()[:2])
    domain = environment.domain(url)
    hosts = (urlsplit(each).hostname or "" for each in (url, f"//{domain}"))
    accept = tls.acceptor(await asyncio.to_thread(tls.context_for, settings, data, *hosts))
    await asyncio.to_thread(_note_url, data, url)
    if await asyncio.to_thread(data.restored.exists):
        await restart_clocks(parts.engine.transitions.records)
        await asyncio.to_thread(data.restored.unlink)

    async with parts.running():
        key = await parts.teams.first_key(data.first_api_key)
        async with around(parts.app(domain), parts.engine) as app:
            signals = port.Signals()
            async with port.serving(app, machine.listener, accept):
                announce(environment.for_client(url, key, data.client_ca_bundle))
                await signals.next()


def _note_url(data: DataDir, url: str) -> None:
    """Writes nothing unless it has changed, so that a full disk does not stop a restart."""
    if not data.url.exists() or data.url.read_text() != url:
        files.write(data.url, url.encode())
