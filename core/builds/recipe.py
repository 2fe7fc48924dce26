"""What a team asks to have built, and how each step becomes an action. This does no I/O."""

import dataclasses
import posixpath
import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from core.builds.variables import count_patterns, expand
from core.guest.model import check_environment
from core.model.errors import InvalidRequest
from core.model.template import Defaults

MAX_STEPS = MAX_VARIABLES = 1000
MAX_PATTERNS = 100
DIGEST = r"[A-Za-z0-9_-]{1,128}"
DEFAULT_READY = "sleep 20"

_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_IMAGE = re.compile(
    rf"(?P<path>(?:[a-zA-Z0-9][a-zA-Z0-9.-]*(?::[0-9]{{1,5}})?/)?{_COMPONENT}(?:/{_COMPONENT})*)"
    r"(?P<tag>:\w[\w.-]{0,127})?(?P<digest>@sha256:[0-9a-f]{64})?",
    re.ASCII,
)
_ACCOUNT = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
_ARGUMENTS = {"RUN": range(1, 3), "COPY": range(2, 5), "WORKDIR": range(1, 2), "USER": range(1, 3)}


class Login(Struct, frozen=True):
    username: str
    password: str

    def __repr__(self) -> str:
        return "Login(...)"


class Step(Struct, frozen=True):
    kind: Literal["RUN", "COPY", "ENV", "WORKDIR", "USER"]
    args: list[str]
    upload: str | None = None  # The client's hash of the files to copy.
    force: bool = False  # Neither this step nor any later one comes from the cache.

    def __post_init__(self) -> None:
        pairs = range(2, 2 * MAX_VARIABLES + 1, 2)
        if len(self.args) not in _ARGUMENTS.get(self.kind, pairs) or not self.args[0]:
            raise InvalidRequest(f"a {self.kind} step cannot have those arguments")
        if any("\0" in argument for argument in self.args):
            raise InvalidRequest(f"a {self.kind} step contains a NUL character")
        if self.kind == "COPY" and not re.fullmatch(DIGEST, self.upload or ""):
            raise InvalidRequest("a COPY step needs the hash of its files")

    def __str__(self) -> str:
        shown = self.args[::2] if self.kind == "ENV" else self.args[: 2 if self.upload else 1]
        return " ".join([self.kind, *shown])


class Recipe(Struct, frozen=True):
    image: str | None = None
    login: Login | None = None
    stand_in: bool = False  # Whether to use `base` instead if the image cannot be pulled.
    parent: str | None = None  # The template to start from, if there is no image.
    steps: list[Step] = []
    start: str | None = None
    ready: str | None = None
    force: bool = False

    def __post_init__(self) -> None:
        if (self.image is None) == (self.parent is None):
            raise InvalidRequest("a build starts from either an image or a template")
        if self.image is not None:
            registry_reference(self.image)
        if len(self.steps) > MAX_STEPS:
            raise InvalidRequest(f"a build may have {MAX_STEPS} steps")
        expanded = (text for step in self.steps if step.kind != "RUN" for text in step.args)
        if sum(map(count_patterns, expanded)) > MAX_PATTERNS:
            raise InvalidRequest(f"a build may match variables against {MAX_PATTERNS} patterns")


@dataclasses.dataclass(frozen=True)
class Action:
    """A step's change to the disk. Equal actions on the same layer have the same result."""

    script: str  # The name of a file in `scripts/`, or "run" for the team's own command.
    args: tuple[str, ...]
    user: str = "root"
    cwd: str | None = None
    env: Mapping[str, str] = dataclasses.field(default_factory=dict)
    upload: str | None = None


def registry_reference(image: str) -> str:
    """Checks an image's name, and returns it in a form that makes skopeo use only a registry."""
    if len(image) > 512 or not (match := _IMAGE.fullmatch(image)):
        raise InvalidRequest(f"{image[:300]!r} is not an image's name, such as python:3.13-slim")
    return f"docker://{match['path']}{match['digest'] or match['tag'] or ''}"


def plan(step: Step, before: Defaults) -> tuple[Action | None, Defaults]:
    """Returns the step's change to the disk, if any, and the defaults for the steps after it."""
    first, *rest = step.args
    second, third, fourth = (*rest, "", "", "")[:3]
    known = _known(before)
    match step.kind:
        case "RUN":
            user = second or before.user
            return Action("run", (first,), user, before.cwd, before.build_env), before
        case "ENV":
            return None, dataclasses.replace(before, build_env=_with_variables(before, step.args))
        case "WORKDIR":
            path = posixpath.normpath(posixpath.join(before.cwd or "/", expand(first, known)))
            return Action("workdir", (path, before.user)), dataclasses.replace(before, cwd=path)
        case "USER":
            name = expand(first, known).partition(":")[0]
            _require(_ACCOUNT, name := "root" if name == "0" else name, "a user")
            return Action("account", (name,)), dataclasses.replace(before, user=name)
        case "COPY":
            owner = expand(third, known) or before.user
            _require(rf"{_ACCOUNT}(:{_ACCOUNT})?", owner, "an owner")
            mode = _require("([0-7]{3,4})?", fourth, "an octal mode")
            target = expand(second, known)
            args = (_before_glob(first), target, owner, mode, before.user, before.cwd or "")
            return Action("copy", args, upload=step.upload), before


def _with_variables(before: Defaults, pairs: list[str]) -> dict[str, str]:
    """As in Docker and on E2B, a value does not see the others that the same step sets."""
    env = dict(before.build_env)
    known, size = _known(before), sum(map(len, (*env, *env.values())))
    for name, value in zip(pairs[::2], pairs[1::2], strict=True):
        env[name] = expand(value, known)
        check_environment({name: env[name]})
        if (size := size + len(name) + len(env[name])) > 2**20 or len(env) > MAX_VARIABLES:
            raise InvalidRequest(f"a build may set {MAX_VARIABLES} variables, of 1 MiB in all")
    return env


def _known(defaults: Defaults) -> dict[str, str]:
    home = "/root" if defaults.user == "root" else f"/home/{defaults.user}"
    return {"HOME": home, "USER": defaults.user, **defaults.env, **defaults.build_env}


def _before_glob(source: str) -> str:
    parts = posixpath.normpath(source).split("/")
    if source.startswith("/") or ".." in parts:
        raise InvalidRequest(f"{source[:300]!r} is outside the files that were uploaded")
    globs = [index for index, part in enumerate(parts) if re.search(r"[*?\[{]", part)]
    return "/".join(parts[: min(globs, default=len(parts))]) or "."


def _require(pattern: str, text: str, what: str) -> str:
    if not re.fullmatch(pattern, text):
        raise InvalidRequest(f"{text[:100]!r} cannot be {what}")
    return text
