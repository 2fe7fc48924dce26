"""`space bench`. With --url it runs on any system."""

import contextlib
import os
import platform
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Annotated

import typer
from rich.console import Console

from conformance.bench.figures import Failure, Results
from conformance.runner.target import Target
from conformance.runner.text import line, without_credentials
from space.cli import targets


def bench(
    url: targets.Url = None,
    sandbox_url: targets.SandboxUrl = None,
    domain: targets.Domain = None,
    runtime: targets.Runtime = None,
    template: Annotated[str, typer.Option(metavar="NAME", help="What to start from.")] = "base",
    samples: Annotated[
        int, typer.Option(min=1, max=10_000, help="Creates and pauses. The rest scale with it.")
    ] = 100,
    at_once: Annotated[int, typer.Option(min=1, max=1000, help="Creates in a burst.")] = 50,
    mebibytes: Annotated[int, typer.Option(min=1, max=1024, help="Size of a transfer.")] = 64,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Time an E2B-compatible server through the official SDK."""
    with targets.advice_on_failure():
        targets.require_extra()
        from conformance.runner import preflight

        with targets.server_under_test(url, sandbox_url, domain, runtime) as target:
            results = _measure(preflight.check(target), template, samples, at_once, mebibytes)
            results.machine = None if url else _this_machine(target)
        if as_json:
            print(results.to_json())
        else:
            Console(markup=False, highlight=False).print(results.to_table())
    raise typer.Exit(1 if results.failures else 0)


def _this_machine(target: Target) -> str:
    """All that a reader needs to place the figures, and nothing that names the machine."""
    import httpx

    from core.host import cgroups, linux

    me = httpx.get(f"{target.url}/v1/me", headers={"X-API-Key": target.api_key}, trust_env=False)
    cpu = linux.cpuinfo()
    kind = "virtual" if "hypervisor" in cpu["flags"].split() else "bare-metal"
    return (
        f"SPACE {version('space-sandbox')}, {me.json()['runtime']} runtime, on a {kind} machine "
        f"with {os.cpu_count()} cores ({cpu['model name']}), Linux {platform.release()} and "
        f"cgroup v{1 + cgroups.is_v2()}"
    )


def _measure(target: Target, template: str, *amounts: int) -> Results:
    from conformance.bench.client import Client
    from conformance.bench.measures import Measures

    variables = target.environment(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    results = Results(
        server_url=target.url,
        sdk_version=version("e2b"),
        template=template,
        started_at=datetime.now(UTC).replace(microsecond=0),
    )
    client = Client({"api_url": target.url, "api_key": target.api_key}, template)
    for name, measure in Measures(client, *amounts).all().items():
        print(f"Timing {name}...", file=sys.stderr)
        try:
            with contextlib.ExitStack() as afterwards:
                afterwards.callback(client.clear)
                results.figures.extend(measure())
        except Exception as error:  # The SDK lets its libraries' errors through.
            reason = line(without_credentials(f"{type(error).__name__}: {error}", target.api_key))
            results.failures.append(Failure(name, reason))
            print(f"  It failed: {reason}", file=sys.stderr)
    return results
