"""Flags that several commands share. A setting's flag is made from its one declaration."""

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
Config = Annotated[
    Path | None,
    typer.Option(envvar="SPACE_CONFIG", metavar="FILE", help="A TOML file of settings."),
]

CLUSTER = ("database_url", "cluster_key")
RECORDS = ("data_dir", *CLUSTER)  # The settings that say where the records are.


def with_flags(
    flags: Mapping[str, object], make: Callable[..., object]
) -> Callable[[_Command], _Command]:
    """Adds `flags` to a command, whose first argument is then what `make` returns for them."""

    def decorate(command: _Command) -> _Command:
        def run(**arguments: Any) -> None:
            first = make(**{name: arguments.pop(name) for name in flags})
            command(first, **arguments)

        parameters = list(inspect.signature(command).parameters.values())[1:] + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in flags.items()
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        return run

    return decorate


def with_settings(*names: str) -> Callable[[_Command], _Command]:
    """Gives a command a flag for each of `names`, and `Settings` as its first argument."""
    return with_flags(flags_for(*names), load)


def flags_for(*names: str) -> dict[str, object]:
    return {name: _flag(name) for name in names} | {"config": Config}


def load(config: Path | None, **flags: str | list[str] | None) -> Settings:
    """Loads the settings, and sets logging up as they say."""
    given = {name: value for name, value in flags.items() if value is not None and value != []}
    texts = {name: ",".join(v) if isinstance(v, list) else v for name, v in given.items()}
    loaded = settings.load(texts, os.environ, config)
    logs.set_up(loaded.log_format)
    for package in ("space", "e2b_compat", "core"):
        logging.getLogger(package).setLevel(loaded.log_level.upper())
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # The client gets the error.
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
