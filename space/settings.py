"""Loading the settings from flags, `SPACE_*` variables and a TOML file."""

import difflib
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from core.model.errors import HostError
from core.model.settings import FIELDS, Settings, flag_name

T = TypeVar("T")

_NEVER_SHOWN = ("cluster_key", "operator_key", "database_url")


def load(flags: Mapping[str, str], environ: Mapping[str, str], file: Path | None) -> Settings:
    """A flag overrides a variable, and a variable overrides the file."""
    given = {name: (field.metadata["default"], "The default") for name, field in FIELDS.items()}
    if file:
        given |= {name: (text, f"{name} in {file}") for name, text in _read_file(file).items()}
    for name in FIELDS:
        if text := environ.get(variable := f"SPACE_{name.upper()}"):
            given[name] = (text, variable)
    given |= {name: (text, flag_name(name)) for name, text in flags.items()}

    values: dict[str, Any] = {}
    for name, (text, source) in given.items():
        try:
            value = FIELDS[name].metadata["parse"](text.strip())
            values[name] = value.expanduser().resolve() if isinstance(value, Path) else value
        except ValueError as error:
            shown = re.sub(r"(?s)^(\w+://)?.*@", r"\1...@", text)  # A URL may hold a password.
            shown = "..." if name in _NEVER_SHOWN else shown
            raise HostError(f"{source} cannot be {shown!r}: {error}.") from None
    return Settings(**values)


def parse_flag(flag: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    """Parses one of a command's own flags, such as a size or a duration, as a setting would be."""
    try:
        return None if text is None else parse(text.strip())
    except ValueError as error:
        raise HostError(f"{flag} cannot be {text!r}: {error}.") from None


def is_list(name: str) -> bool:
    return FIELDS[name].default == ()


def misspelt_variables(environ: Mapping[str, str]) -> list[str]:
    """These are only warnings, because Kubernetes sets `SPACE_*` variables of its own."""
    known = [f"SPACE_{name.upper()}" for name in (*FIELDS, "config")]
    ours = (name for name in environ if name.upper().startswith("SPACE_") and name not in known)
    return [
        f"{name} is not a setting, and has no effect. Did you mean {nearest}?"
        for name in ours
        for nearest in difflib.get_close_matches(name.upper(), known, n=1, cutoff=0.85)
    ]


def _read_file(file: Path) -> dict[str, str]:
    try:
        table = tomllib.loads(file.read_text("utf-8-sig"))  # Notepad may add a byte order mark.
    except (OSError, ValueError) as error:
        raise HostError(f"Cannot read the settings in {file} as UTF-8 TOML: {error}.") from None

    texts = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name not in FIELDS:
            (nearest,) = difflib.get_close_matches(name, FIELDS, n=1, cutoff=0)
            raise HostError(f"{file} has an unknown key {key!r}. Did you mean {nearest!r}?")
        if name in texts:
            raise HostError(f"{file} sets {name} twice. Keep one.")
        if is_list(name) and isinstance(value, list):
            value = ",".join(map(str, value))
        if type(value) not in (str, int, float, bool):
            raise HostError(f"{key} in {file} must be a string, a number or a boolean.")
        texts[name] = str(value)
    return texts
