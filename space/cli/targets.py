"""The server that `space conformance` or `space bench` tests. This module loads on any system."""

import contextlib
import functools
import importlib.util
import io
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from conformance.runner import session
from conformance.runner.errors import CannotRun
from conformance.runner.target import Target

_EXTRA = "e2b e2b_code_interpreter e2b_desktop httpx jinja2 pytest pytest_asyncio pytest_timeout"
_CANNOT_RUN, _INTERRUPTED = 2, 130
_option = functools.partial(typer.Option, rich_help_panel="The server")
_URL = "Its API, with a key in E2B_API_KEY. Default: a temporary server, which takes root."

Url = Annotated[str | None, _option("--url", metavar="URL", help=_URL)]
SandboxUrl = Annotated[str | None, _option(metavar="URL", help="One address for all sandboxes.")]
Domain = Annotated[str | None, _option(metavar="NAME", help="They are at {port}-{id}.NAME.")]
Runtime = Annotated[str | None, _option(metavar="NAME", help="The temporary server's runtime.")]


@contextlib.contextmanager
def server_under_test(
    url: str | None, sandbox_url: str | None, domain: str | None, runtime: str | None
) -> Iterator[Target]:
    """Yields the server that the options name, or else a temporary one."""
    if url is not None:
        if runtime:
            raise CannotRun("--runtime is for the temporary server, so it cannot go with --url.")
        yield Target.from_options(url, os.environ, sandbox_url, domain)
        return
    if sandbox_url or domain:
        raise CannotRun("--sandbox-url and --domain need --url.")
    if sys.platform != "linux":
        raise CannotRun("A temporary server needs Linux. Name a running one with --url.")
    from core.model.errors import SpaceError
    from space.cli import options
    from space.cli.temporary import temporary_server

    try:
        config = Path(text) if (text := os.getenv("SPACE_CONFIG")) else None
        chosen = options.load(config, runtime=runtime or None)
        with temporary_server(chosen) as server:
            yield Target.from_variables(server.variables)
    except SpaceError as error:
        raise CannotRun(f"{error}\nTo test a server that is running, give its --url.") from None


def as_the_user() -> contextlib.AbstractContextManager[None]:
    """Under sudo, gives up root's rights for the block."""
    if sys.platform != "linux":
        return contextlib.nullcontext()
    from space.cli.invoker import Invoker

    return Invoker.find().acting()


def require_extra() -> None:
    if missing := [name for name in _EXTRA.split() if not importlib.util.find_spec(name)]:
        raise CannotRun(
            f"This needs the `conformance` extra, for {', '.join(missing)}. Install it with\n"
            f'  {sys.executable} -m pip install "space-sandbox[conformance] @ WHEEL_OR_GIT_URL"'
        )


@contextlib.contextmanager
def advice_on_failure() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows code page lacks most characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with session.on_interrupt(signal.default_int_handler):
            yield
    except (CannotRun, OSError) as error:
        print(f"space: {error}", file=sys.stderr)
        raise typer.Exit(_CANNOT_RUN) from None
    except KeyboardInterrupt:
        raise typer.Exit(_INTERRUPTED) from None
