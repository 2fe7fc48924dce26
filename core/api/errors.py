"""Maps the engine's errors to this API's statuses and codes."""

import logging
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from core.model import errors
from core.templates.catalog import Untagged
from core.web.http import WrongMethod, json_response, with_retry_hint

log = logging.getLogger(__name__)


class Error(Struct):
    code: str
    message: str
    retry: Annotated[bool, Meta(description="Whether the same request may succeed later.")]


# The nearest class in an error's ancestry wins.
TABLE: dict[type[BaseException], tuple[int, str, bool]] = {
    errors.InvalidRequest: (400, "invalid_request", False),
    errors.Unauthorized: (401, "unauthorized", False),
    errors.Forbidden: (403, "forbidden", False),
    errors.KeyWithdrawn: (403, "key_withdrawn", False),
    errors.NotFound: (404, "not_found", False),
    WrongMethod: (405, "wrong_method", False),
    errors.AlreadyExists: (409, "already_exists", False),
    errors.Conflict: (409, "wrong_state", False),
    errors.SandboxGone: (409, "not_running", False),
    errors.Unrestorable: (409, "unrestorable", False),
    errors.TooLarge: (413, "too_large", False),
    errors.GuestError: (422, "guest_refused", False),
    errors.NotReady: (422, "template_not_ready", False),
    errors.OverQuota: (429, "over_quota", True),
    errors.RateLimited: (429, "rate_limited", True),
    errors.HostFull: (429, "host_full", True),
    errors.Exhausted: (429, "limit_reached", True),
    BaseException: (500, "internal", False),
    errors.GuestUnreachable: (502, "guest_unreachable", True),
    errors.Busy: (503, "busy", True),
    errors.DeadlineExceeded: (504, "timed_out", True),
    errors.DiskFull: (507, "disk_full", False),
}


def describe(error: BaseException) -> tuple[int, Error]:
    status, code, retry = next(TABLE[kind] for kind in type(error).__mro__ if kind in TABLE)
    message = str(error)
    if isinstance(error, errors.SandboxGone):
        message = "the sandbox is not running: it has been paused, suspended or killed"
    elif isinstance(error, Untagged):
        message = error.reason
    elif status == 500:
        log.error("A request failed.", exc_info=error)
        message = "the server failed; its log has the cause"
    return status, Error(code, message, retry)


def error_response(error: Exception) -> Response:
    status, body = describe(error)
    response = with_retry_hint(json_response(body, status), error)
    if isinstance(error, WrongMethod):
        response.headers["allow"] = ", ".join(error.allowed)
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response
