"""What the JSON of E2B's planes has in common."""

import msgspec
from starlette.responses import Response

from core.web.http import json_response, with_retry_hint
from e2b_compat.errors import Failure, classify


class Message(msgspec.Struct, rename="camel"):
    """E2B's JSON has camelCase keys. Keys that we do not know are ignored."""


def present(**fields: object) -> dict[str, object]:
    """A message without its unset fields."""
    return {name: value for name, value in fields.items() if value is not None}


def error_response(error: Exception, **extra: object) -> Response:
    failure = classify(error)
    return with_retry_hint(json_response({**error_body(failure), **extra}, failure.status), error)


def error_body(failure: Failure) -> dict[str, object]:
    return present(code=failure.status, message=failure.message, error_code=failure.error_code)
