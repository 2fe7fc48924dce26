"""Turns settings into a command's flags, so that each is declared once."""

import inspect
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from core.host import logs
from core.model.settings import FIELDS, Settings, flag_name
from space import settings

_Command = Callable[..., None]
_Config = Annotated[
    Path | None,
    typer.Option(envvar="SPACE_CONFIG", metavar="FILE", help="A TOML file of settings."),
]


def with_settings(*names: str) -> Callable[[_Command], _Command]:
    """Gives a command a flag for each of `names`, and `Settings` as its first argument."""

    def decorate(command: _Command) -> _Command:
        def run(config: Path | None, **arguments: Any) -> None:
            flags = {name: value for name in names if (value := arguments.pop(name)) is not None}
            given = {
                n: ",".join(v) if settings.is_list(n) else v for n, v in flags.items() if v != []
            }
            command(load(given, config), **arguments)

        own = list(inspect.signature(command).parameters.values())[1:]
        added = {**{name: _flag(name) for name in names}, "config": _Config}
        parameters = own + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in added.items()
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        return run

    return decorate


def load(flags: Mapping[str, str], config: Path | None) -> Settings:
    """Also sets logging up."""
    loaded = settings.load(flags, os.environ, config)
    _set_up_logging(loaded.log_level, loaded.log_format)
    for warning in settings.misspelt_variables(os.environ):
        logging.getLogger(__name__).warning("%s", warning)
    return loaded


def _flag(name: str) -> object:
    about = FIELDS[name].metadata
    option = typer.Option(
        flag_name(name),
        metavar="VALUE",
        help=about["summary"],
        show_default=about["default"] or False,
    )
    return Annotated[list[str] | None if settings.is_list(name) else str | None, option]


def _set_up_logging(level: str, form: str) -> None:
    logs.set_up(form)
    for package in ("space", "e2b_compat", "core"):
        logging.getLogger(package).setLevel(level.upper())
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # The client gets the error.
