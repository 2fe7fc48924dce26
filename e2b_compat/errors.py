"""Maps the engine's errors to E2B's statuses and wording. The SDKs depend on both."""

import functools
import logging
from typing import NamedTuple

from starlette.responses import Response

from core.model import errors
from core.web.http import json_response, with_retry_hint
from e2b_compat.bodies import present

log = logging.getLogger(__name__)


class UnservedForm(errors.InvalidRequest):
    """An RPC's content type is none that its method takes."""

    def __init__(self, served: list[str]) -> None:
        super().__init__(
            f"this method speaks the Connect protocol, as {' or '.join(served)}. "
            "gRPC and gRPC-Web are not served"
        )
        self.served = served


class Failure(NamedTuple):
    status: int
    rpc_status: int
    rpc_code: str
    message: str = "{}"
    error_code: str | None = None


_exhausted = functools.partial(Failure, 429, 429, "resource_exhausted")
_bad_gateway = functools.partial(Failure, 502, 502, "unavailable")

# The nearest class in an error's ancestry wins.
_TABLE: dict[type[BaseException], Failure] = {
    errors.InvalidRequest: Failure(400, 400, "invalid_argument"),
    errors.TooLarge: Failure(413, 400, "invalid_argument"),
    UnservedForm: Failure(415, 415, "unimplemented"),
    errors.NotBuilt: Failure(501, 501, "unimplemented"),
    errors.Unauthorized: Failure(401, 401, "unauthenticated"),
    errors.Forbidden: Failure(403, 403, "permission_denied"),
    errors.NotFound: Failure(404, 404, "not_found"),
    errors.AlreadyExists: Failure(409, 409, "already_exists"),
    errors.Conflict: Failure(409, 400, "failed_precondition"),
    errors.SavedUnresponsive: Failure(
        409, 400, "failed_precondition", error_code="sandbox_snapshot_guest_agent_unresponsive"
    ),
    errors.Busy: Failure(503, 503, "unavailable", "{}. Try again"),
    errors.OverQuota: _exhausted("{}. Remove some, or ask the operator for a higher quota"),
    errors.TeamFull: _exhausted(
        "you have reached the maximum number of concurrent sandboxes: {}. Kill some, or wait"
    ),
    errors.NotReady: Failure(500, 500, "internal", "the template did not start: {}"),
    errors.Exhausted: _exhausted(),
    errors.HostFull: _exhausted(
        "this server has reached the maximum number of concurrent sandboxes: {}. "
        "Kill some, or try again later"
    ),
    errors.DiskFull: Failure(507, 429, "resource_exhausted", "not enough disk space: {}"),
    errors.DeadlineExceeded: Failure(504, 504, "deadline_exceeded"),
    # This is not a 404, which the SDKs would take for a missing file or process.
    errors.SandboxGone: _bad_gateway("The sandbox was not found"),
    errors.PortClosed: _bad_gateway("The sandbox is running but port is not open"),
    errors.GuestError: Failure(500, 500, "internal"),
    errors.GuestUnreachable: _bad_gateway(),
}
_UNEXPECTED = Failure(500, 500, "internal", "the server failed; its log has the cause")


def classify(error: BaseException) -> Failure:
    for kind in type(error).__mro__:
        if failure := _TABLE.get(kind):
            return failure._replace(message=failure.message.format(error))
    log.error("A request failed.", exc_info=error)
    return _UNEXPECTED


def error_response(error: Exception, **extra: object) -> Response:
    failure = classify(error)
    return with_retry_hint(json_response({**error_body(failure), **extra}, failure.status), error)


def error_body(failure: Failure) -> dict[str, object]:
    return present(code=failure.status, message=failure.message, error_code=failure.error_code)
