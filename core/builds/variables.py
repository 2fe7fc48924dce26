"""Expands $NAME, ${NAME}, ${NAME:-default} and ${NAME:+other} as a Dockerfile does."""

import re
from collections.abc import Iterator, Mapping

from core.guest.model import MAX_ARGUMENT
from core.model.errors import InvalidRequest

MAX_DEPTH = 16

_TOKEN = re.compile(
    r"\\(?P<escaped>\$)|\$(?P<bare>\w+)|\$\{(?P<braced>\w+)(?P<then>\}|:-|:\+)|[^\\$}]+|.",
    re.ASCII | re.DOTALL,
)


def expand(text: str, env: Mapping[str, str]) -> str:
    return _until_brace(_TOKEN.finditer(text), env, depth=0)


def _until_brace(tokens: Iterator[re.Match[str]], env: Mapping[str, str], depth: int) -> str:
    if depth > MAX_DEPTH:
        raise InvalidRequest(f"variables may be nested {MAX_DEPTH} deep")
    pieces, size = list[str](), 0
    for token in tokens:
        if depth and token[0] == "}":
            return "".join(pieces)
        name = token["bare"] or token["braced"]
        piece = env.get(name, "") if name else token["escaped"] or token[0]
        if token["then"] in (":-", ":+"):
            word = _until_brace(tokens, env, depth + 1)
            piece = (piece or word) if token["then"] == ":-" else (piece and word)
        if (size := size + len(piece)) > MAX_ARGUMENT:
            raise InvalidRequest("a value expands to more than 128 KiB")
        pieces.append(piece)
    if depth:
        raise InvalidRequest("a value has a ${ that is never closed")
    return "".join(pieces)
