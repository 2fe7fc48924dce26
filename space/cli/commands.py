"""The list of commands. Only the one that is run is imported, since all would take seconds."""

import pkgutil
from collections.abc import Iterable

import typer

COMMANDS = {
    "serve": "serve:serve",
    "env": "env:env",
    "run": "run:run",
    "setup": "host:setup",
    "doctor": "host:doctor",
    "destroy": "host:destroy",
    "unit": "systemd:unit",
    "migrate": "data:migrate",
    "backup": "data:backup",
    "restore": "data:restore",
    "teams": "remote.teams:teams_app",
    "keys": "remote.keys:app",
    "quotas": "remote.teams:quotas_app",
    "usage": "remote.teams:usage",
    "changes": "remote.teams:changes",
    "secrets": "secrets:app",
    "audit": "audit:audit",
    "sandboxes": "remote.sandboxes:app",
    "templates": "remote.templates:app",
    "volumes": "remote.volumes:app",
    "nodes": "remote.nodes:nodes",
    "conformance": "conformance:app",
    "bench": "bench:bench",
}
CLIENTS = (  # They work without Linux.
    *("conformance", "bench", "sandboxes", "templates", "volumes", "nodes"),
    *("teams", "keys", "quotas", "usage", "changes"),
)


def app_with(names: Iterable[str]) -> typer.Typer:
    app = typer.Typer(
        help="A self-hosted sandbox server for the E2B SDKs.",
        callback=lambda: None,  # Without one, a lone command would not expect its own name.
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for name in names:
        command = pkgutil.resolve_name(f"space.cli.{COMMANDS[name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            # In `space run pytest -x`, the flag belongs to pytest even without `--`.
            app.command(name, context_settings={"allow_interspersed_args": name != "run"})(command)
    return app
