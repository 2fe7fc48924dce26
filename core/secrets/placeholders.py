"""How a header rule names a secret or an identity token, in the syntax that the SDKs write."""

import re
import secrets
from collections.abc import Mapping

RANDOMISED = "v2."

_PLACEHOLDER = re.compile(r"\$\{e2b\.(?:secrets\.([^{}]+)|identity\.tokens\.([^{}]+))\}")


def placeholder(reference: str) -> str:
    return f"${{e2b.secrets.{reference}}}"


def new_random_reference() -> str:
    return RANDOMISED + secrets.token_hex(20)


def references(text: str) -> list[str]:
    """Returns the secrets' names, or randomised references, that the text has."""
    return [reference.lower() for reference, _ in _PLACEHOLDER.findall(text) if reference]


def token_names(text: str) -> list[str]:
    return [name for _, name in _PLACEHOLDER.findall(text) if name]


def count(text: str) -> int:
    return len(_PLACEHOLDER.findall(text))


def has_randomised(text: str) -> bool:
    return any(reference.startswith(RANDOMISED) for reference in references(text))


def showable(headers: Mapping[str, str]) -> dict[str, str]:
    """A randomised placeholder is itself a credential, so its header is left out."""
    return {name: text for name, text in headers.items() if not has_randomised(text)}


def has_unknown(text: str) -> bool:
    return "${e2b." in _PLACEHOLDER.sub("", text)


def fill(text: str, values: Mapping[str, str], tokens: Mapping[str, str]) -> str:
    """Makes a single pass, so that a value which looks like a placeholder stays as it is."""

    def value_of(match: re.Match[str]) -> str:
        return values[match[1].lower()] if match[1] else tokens[match[2]]

    return _PLACEHOLDER.sub(value_of, text).strip(" \t")


def fits_in_header(text: str) -> bool:
    return not re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text)
