"""The tokens that a sandbox may ask for."""

import re
from collections.abc import Mapping

from core.model.errors import InvalidRequest

ATTACHMENT = "identity"
MAX_TOKENS = 5
MAX_AUDIENCE = 1024

Audiences = Mapping[str, str]  # By the token's name.


def as_attachment(audiences: Audiences) -> dict[str, Audiences]:
    """A request with none has no such part, so its digest is the same as in earlier releases."""
    return {ATTACHMENT: audiences} if audiences else {}


def check(audiences: Audiences) -> None:
    if len(audiences) > MAX_TOKENS:
        raise InvalidRequest(f"a sandbox may have {MAX_TOKENS} identity tokens at most")
    for name, audience in audiences.items():
        if not re.fullmatch(r"[^{}\x00-\x1f\x7f-\x9f]{1,256}", name):
            raise InvalidRequest(
                "a token's name is 1 to 256 characters, with no braces or controls"
            )
        if not 0 < len(audience) <= MAX_AUDIENCE or not audience.isprintable():
            raise InvalidRequest(
                f"the audience of token {name!a} must be one line of 1 to {MAX_AUDIENCE} characters"
            )
