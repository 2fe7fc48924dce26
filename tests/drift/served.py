"""Whether the server serves a line of an SDK.

Routes, RPCs and the fields of requests' bodies are declared, so those are compared exactly. A
query's parameters and a reply's keys are not. One of those counts as served if the route's handler
names it, or anything in `e2b_compat` that the handler uses.
"""

import enum
import fnmatch
import functools
import re
import tomllib
import types
import typing
from pathlib import Path

import msgspec.inspect

from core.web.routing import ANY_METHOD, find
from e2b_compat.control.plane import ROUTES
from e2b_compat.envd import plane, schema
from tests.drift import sdks

UNSERVED = Path(__file__).with_name("unserved.toml")

_OF_ENVD = {*plane.ROUTES, ("GET", "/health"), ("GET", "/metrics")}
_RPCS = {
    line
    for path, messages in schema.METHODS.items()
    for line in sdks.of_messages(path, *(each.DESCRIPTOR for each in messages))
}


def unaccounted(lines):
    """The lines that are neither served nor listed, less those below another such line."""
    reasons = tomllib.loads(UNSERVED.read_text())["unserved"]
    patterns = [pattern for each in reasons for pattern in each["lines"]]
    missing = {line for line in lines if not is_served(line)}
    first = (line for line in missing if not missing.intersection(_parents(line)))
    return sorted(line for line in first if not any(fnmatch.fnmatch(line, p) for p in patterns))


def is_served(line):
    method, path, *rest = line.split()
    if method == "RPC":
        return line in _RPCS
    names, _, value = "".join(rest).partition("=")
    place, *keys = names.split(".")
    words = {*keys, *filter(None, [value])}
    if (method, path) in _OF_ENVD:
        return words <= _names_in(plane.EnvdPlane)
    match = find(ROUTES, method, path.replace("{}", "x"))
    if not match or match.route.method == ANY_METHOD:  # Such a route refuses what is not built.
        return False
    if re.sub("{.*?}", "{}", match.route.path) != path:  # A new word must not pass for an id.
        return False
    body = match.route.types.get("body") if place == "body" else None
    if body and not _has_field(msgspec.inspect.type_info(body), keys):
        return False
    return words <= _names_in(match.route.handler)


def _parents(line):
    return [line[: cut.start()] for cut in re.finditer("[ .=]", line)]


def _has_field(kind, keys):
    match kind:
        case _ if not keys:
            return True
        case msgspec.inspect.StructType(fields=fields):
            return any(f.encode_name == keys[0] and _has_field(f.type, keys[1:]) for f in fields)
        case msgspec.inspect.UnionType(types=options):
            return any(_has_field(each, keys) for each in options)
        case (
            msgspec.inspect.DictType(value_type=inner)
            | msgspec.inspect.CollectionType(item_type=inner)
        ):
            return _has_field(inner, keys)
    return False


@functools.cache
def _names_in(start):
    """Every string in what can be reached from `start`."""
    seen, waiting = {}, [start]
    while waiting:
        if id(each := waiting.pop()) not in seen:
            seen[id(each)] = each
            waiting += _parts_of(each)
    return {str(each) for each in seen.values() if isinstance(each, str)}


def _parts_of(thing):
    if isinstance(thing, dict):
        return [*thing, *thing.values()]
    if isinstance(thing, tuple | list | set | frozenset | enum.EnumType):
        return list(thing)
    if isinstance(thing, types.CodeType):
        return list(thing.co_consts)
    if isinstance(thing, property):
        return [thing.fget]
    if arguments := typing.get_args(thing):
        return list(arguments)
    if not str(getattr(thing, "__module__", "")).startswith("e2b_compat."):
        return []
    if isinstance(thing, type):
        keys = getattr(thing, "__struct_encode_fields__", ())
        return [keys, thing.__bases__, typing.get_type_hints(thing), *vars(thing).values()]
    if isinstance(thing, types.FunctionType):
        return [thing.__code__, *thing.__annotations__.values(), *_globals_used(thing)]
    return []


def _globals_used(function):
    def names(code):
        inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
        return set(code.co_names).union(*map(names, inner))

    used = names(function.__code__)
    found = [value for name, value in function.__globals__.items() if name in used]
    modules = [each for each in found if isinstance(each, types.ModuleType)]
    ours = (vars(each) for each in modules if each.__name__.startswith("e2b_compat."))
    return found + [value for each in ours for name, value in each.items() if name in used]
