"""The server of a single machine."""

import asyncio
import contextlib
from collections.abc import Callable

import uvloop
from starlette.types import ASGIApp

from core.admin.keys import open_credentials
from core.host import files, scheduler
from core.model.clock import Clock
from core.model.errors import HostError
from core.model.settings import Settings
from core.sandboxes.reconciler import Reconciler
from core.storage.data_dir import DataDir
from core.storage.database import Database
from core.storage.sqlite import Sqlite
from core.teams.store import Teams
from e2b_compat import environment
from space import port, tls, wiring
from space.host import Host, prepared
from space.parts import Parts
from space.workers import supervisor

Announce = Callable[[dict[str, str], bool], None]  # Clients' variables, and whether the key is new.
# Gives the application to serve, and is left once clients are gone but the engine still works.
Around = Callable[[ASGIApp, Parts], contextlib.AbstractAsyncContextManager[ASGIApp]]


def serve(
    settings: Settings,
    announce: Announce,
    around: Around = lambda app, _: contextlib.nullcontext(app),
    clock: Clock | None = None,
) -> None:
    """Serves until interrupted. `announce` gets the clients' variables once they will work."""
    if settings.database_url:
        raise HostError("--database-url is for a cluster. Add --role api or --role node.")
    with prepared(settings) as host, contextlib.closing(Sqlite(host.data.database)) as database:
        uvloop.run(_run(host, database, clock or Clock(), announce, around))


async def _run(
    host: Host, database: Database, clock: Clock, announce: Announce, around: Around
) -> None:
    settings, data = host.settings, host.data
    scheduler.install()
    is_first = await Teams(database).make_first_key(data.first_api_key)
    credentials = await open_credentials(settings, database, clock)
    parts = await wiring.connect(host, database, clock, credentials, None)
    url = port.client_url(settings, host.listener.getsockname()[:2])
    domain = environment.domain(url)
    await asyncio.to_thread(tls.write_bundle, settings, url)
    greet = tls.greeter(await asyncio.to_thread(tls.context_for, settings, url))
    await asyncio.to_thread(_note_url, data, url)
    if await asyncio.to_thread(data.restored.exists):
        await parts(Reconciler).restart_clocks()
        await asyncio.to_thread(data.restored.unlink)

    async with wiring.running(parts):
        key = await parts(Teams).first_key(data.first_api_key)
        async with around(wiring.app(parts, domain), parts) as app:
            signals = port.Signals()
            async with supervisor.serving(app, parts, host.listener, greet, None):
                announce(environment.for_client(url, key, data.client_ca_bundle), is_first)
                await signals.next()


def _note_url(data: DataDir, url: str) -> None:
    """Writes nothing unless it has changed, so that a full disk does not stop a restart."""
    if not data.url.exists() or data.url.read_text() != url:
        files.write(data.url, url.encode())
