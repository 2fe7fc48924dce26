"""Expands $NAME, ${NAME} and the forms with an operator, such as ${NAME%.*}, as Docker does."""

import re
from collections.abc import Iterator, Mapping

from core.builds import patterns
from core.guest.model import MAX_ARGUMENT
from core.model.errors import InvalidRequest

MAX_DEPTH = 16

_WITH_PATTERN = re.compile(r"\$\{\w+[#%/]", re.ASCII)
_TOKEN = re.compile(
    r"\\(?P<escaped>\$)|\$(?P<bare>\w+)|\$\{(?P<braced>\w+)(?P<operator>\}|:?[-+?]|##?|%%?|//?)"
    r"|\\\\(?=/)|\\/|[^\\$}/]+|.",
    re.ASCII | re.DOTALL,
)

_Tokens = Iterator[re.Match[str]]


def expand(text: str, env: Mapping[str, str]) -> str:
    return _until((), _TOKEN.finditer(text), env, depth=0)[0]


def count_patterns(text: str) -> int:
    return len(_WITH_PATTERN.findall(text))


def _until(
    ends: tuple[str, ...], tokens: _Tokens, env: Mapping[str, str], depth: int
) -> tuple[str, str]:
    """Expands the tokens before the first of `ends`. Returns the result, and which end it was."""
    if depth > MAX_DEPTH:
        raise InvalidRequest(f"variables may be nested {MAX_DEPTH} deep")
    pieces, size = list[str](), 0
    for token in tokens:
        if token[0] in ends:
            return "".join(pieces), token[0]
        name = token["bare"] or token["braced"]
        if token["operator"] in (None, "}"):
            piece = env.get(name, "") if name else token["escaped"] or token[0]
        else:
            piece = _operate(name, token["operator"], tokens, env, depth + 1)
        _check_size(size := size + len(piece))
        pieces.append(piece)
    if ends:
        raise InvalidRequest("a value has a ${ that is never closed")
    return "".join(pieces), ""


def _operate(name: str, operator: str, tokens: _Tokens, env: Mapping[str, str], depth: int) -> str:
    word, end = _until(("}", "/") if "/" in operator else ("}",), tokens, env, depth)
    value = env.get(name, "")
    is_set = bool(value) if ":" in operator else name in env
    match operator[-1]:
        case "-":
            return value if is_set else word
        case "+":
            return word if is_set else ""
        case "?":
            if not is_set:
                raise InvalidRequest(f"{name[:100]} needs a value: {word[:300] or 'set it first'}")
            return value
        case "#":
            return patterns.without_prefix(value, word, longest=operator == "##")
        case "%":
            return patterns.without_suffix(value, word, longest=operator == "%%")
    new = _until(("}",), tokens, env, depth)[0].replace("\\/", "/") if end == "/" else ""
    kept = patterns.around(value, word, every=operator == "//")
    _check_size(len(new) * (len(kept) - 1))
    return new.join(kept) if name in env else ""


def _check_size(size: int) -> None:
    if size > MAX_ARGUMENT:
        raise InvalidRequest("a value expands to more than 128 KiB")
