"""The server's own log, as text or as JSON. A line names the request and sandbox that caused it."""

import contextlib
import contextvars
import dataclasses
import logging
import re
import secrets
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from core.model import clock

log = logging.getLogger(__name__)

REQUEST_ID = "x-request-id"
_USABLE_ID = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_SANDBOX_ID = re.compile(r"\bi[a-z0-9]{20}\b")


@dataclasses.dataclass
class Trace:
    """One request."""

    id: str
    sandbox_id: str | None
    began: float = dataclasses.field(default_factory=time.monotonic)
    is_over: bool = False  # Tasks that the request started may outlive it.

    def answered(self, method: str, route: str, status: int) -> None:
        """Logs the response. `route` is a pattern, because a URL can hold a credential."""
        ms = round(1000 * (time.monotonic() - self.began), 1)
        fields = {"method": method, "route": route, "status": status, "ms": ms}
        log.debug("%s %s: %d in %s ms", *fields.values(), extra={"fields": fields})


_trace: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)


@contextlib.contextmanager
def tracing(wanted_id: str, about: str) -> Iterator[Trace]:
    """Tags the block's log lines with a request id, and with any sandbox id found in `about`."""
    request_id = wanted_id if _USABLE_ID.fullmatch(wanted_id) else secrets.token_hex(8)
    _trace.set(trace := Trace(request_id, _sandbox_in(about)))
    try:
        yield trace
    finally:
        trace.is_over = True


def printable(text: object) -> str:
    """Escapes control characters, so that untrusted text cannot forge lines or drive terminals."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


class _Formatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        """Indents the traceback, because a guest may have put line breaks in the message."""
        first, *rest = map(printable, super().formatException(ei).split("\n"))
        return "\n  ".join([first, *rest])


class _Text(_Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        request_id = _current().get("request_id")
        line = f"{self.formatTime(record, '%X')} {printable(record.message)}"
        return f"{line} [{request_id}]" if request_id else line


class _Json(_Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": clock.as_datetime(int(record.created * 1000)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": printable(message := record.getMessage()),
            **_current(),
            **getattr(record, "fields", {}),
        }
        if sandbox_id := _sandbox_in(message):
            fields["sandbox_id"] = sandbox_id
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        return msgspec.json.encode(fields).decode()


def set_up(form: str) -> None:
    """`form` is text or json."""
    (handler := logging.StreamHandler()).setFormatter(_Json() if form == "json" else _Text())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])


def form_in_use() -> str:
    is_json = any(isinstance(each.formatter, _Json) for each in logging.root.handlers)
    return "json" if is_json else "text"


def _current() -> dict[str, str]:
    if (trace := _trace.get()) is None or trace.is_over:
        return {}
    return {"request_id": trace.id} | ({"sandbox_id": trace.sandbox_id} if trace.sandbox_id else {})


def _sandbox_in(text: str) -> str | None:
    return match[0] if (match := _SANDBOX_ID.search(text)) else None
