"""How a header rule names a secret. The syntax is the one that the SDKs write."""

import re
import secrets
from collections.abc import Mapping

RANDOMISED = "v2."

_PLACEHOLDER = re.compile(r"\$\{e2b\.secrets\.([^{}]+)\}")


def placeholder(reference: str) -> str:
    return f"${{e2b.secrets.{reference}}}"


def new_random_reference() -> str:
    return RANDOMISED + secrets.token_hex(20)


def references(text: str) -> list[str]:
    """Returns what the placeholders refer to: secrets' names, or randomised references."""
    return [reference.lower() for reference in _PLACEHOLDER.findall(text)]


def has_randomised(text: str) -> bool:
    return any(reference.startswith(RANDOMISED) for reference in references(text))


def showable(headers: Mapping[str, str]) -> dict[str, str]:
    """A randomised placeholder is itself a credential, so its header is left out."""
    return {name: text for name, text in headers.items() if not has_randomised(text)}


def has_unknown(text: str) -> bool:
    return "${e2b." in _PLACEHOLDER.sub("", text)


def fill(text: str, values: Mapping[str, str]) -> str:
    """Makes a single pass, so that a value which looks like a placeholder stays as it is."""
    return _PLACEHOLDER.sub(lambda match: values[match[1].lower()], text).strip(" \t")


def fits_in_header(text: str) -> bool:
    return not re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text)
