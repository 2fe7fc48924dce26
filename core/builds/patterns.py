"""Cuts and replaces the parts of a text that match a shell's pattern, such as `*.tar` or `[0-9]`.

Patterns come from teams and are matched on the host, so no match may backtrack over a `*`.
"""

import fnmatch
import re

from core.model.errors import InvalidRequest

MAX_PATTERN, MAX_TEXT = 100, 4096

_ATOM = re.compile(r"\\.|\[[!^]?+.[^]]*\]|.", re.DOTALL)


def without_prefix(text: str, pattern: str, *, longest: bool) -> str:
    return _after(text, _atoms(pattern, text), longest)


def without_suffix(text: str, pattern: str, *, longest: bool) -> str:
    return _after(text[::-1], _atoms(pattern, text)[::-1], longest)[::-1]


def around(text: str, pattern: str, *, every: bool) -> list[str]:
    """Splits the text at the pattern's first match, or at each. Matches are as long as possible."""
    first, rest = _compile(_atoms(pattern, text), longest=True)
    search = re.compile(f"(?>(?P<before>.*?){first}){rest}", re.DOTALL)
    pieces, start = list[str](), 0
    while pattern and (match := search.match(text, start)):
        pieces.append(match["before"])
        start = match.end()
        if not every or start == len(text):
            break
    return [*pieces, text[start:]]


def _after(text: str, atoms: list[str], longest: bool) -> str:
    match = re.match("".join(_compile(atoms, longest=longest)), text, re.DOTALL)
    return text[match.end() :] if match else text


def _atoms(pattern: str, text: str) -> list[str]:
    """Splits a pattern into stars, and parts that each match one character."""
    if len(pattern) > MAX_PATTERN or len(text) > MAX_TEXT:
        raise InvalidRequest(
            f"a pattern may have {MAX_PATTERN} characters, and its variable {MAX_TEXT}"
        )
    return _ATOM.findall(pattern)


def _compile(atoms: list[str], *, longest: bool) -> tuple[str, str]:
    """Returns regular expressions for what comes before the first star, and for the rest."""
    runs = [""]
    for atom in atoms:
        if atom == "*":
            runs.append("")
        elif atom.startswith("\\"):
            runs[-1] += re.escape(atom[-1])
        else:  # `translate` ends with an anchor of two characters.
            runs[-1] += fnmatch.translate(re.sub(r"^\[\^", "[!", atom))[:-2]
    first, *others = runs
    if not others:
        return first, ""
    middle = "".join(f"(?>.*?{run})" for run in others[:-1])
    return first, middle + (".*" if longest else ".*?") + others[-1]
