"""The refusals of E2B's proxy, which stands before envd and a sandbox's ports.

A program gets JSON. A person who has opened a sandbox's address in a browser gets a page.
"""

import html
import re

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from core.model.errors import Forbidden, NotFound, PortClosed, SandboxGone
from core.web.http import with_retry_hint
from e2b_compat.errors import classify, error_response

TRAFFIC_TOKEN = "e2b-traffic-access-token"

_SECURED = "Sandbox is secured with traffic access token"
_BROWSER = re.compile("mozilla|chrome|safari|firefox|edge|opera|msie", re.IGNORECASE)
_PAGE = (
    '<html lang="en"><head><meta name="viewport" content="width=device-width">'
    '<meta name="color-scheme" content="light dark"><title>{title}</title></head>'
    '<body style="font: 1rem/1.5 system-ui; max-width: 36rem; margin: 20vh auto; padding: 1rem">'
    "<h1>{title}</h1><p>{advice}</p><p>Sandbox: <code>{sandbox}</code></p></body></html>"
)


class MissingTrafficToken(Forbidden):
    def __init__(self) -> None:
        super().__init__(f"{_SECURED}. Token header '{TRAFFIC_TOKEN}' is missing")


class WrongTrafficToken(Forbidden):
    def __init__(self) -> None:
        super().__init__(f"{_SECURED}. Provided token in header '{TRAFFIC_TOKEN}' is invalid")


class InternalRoute(NotFound):
    def __init__(self) -> None:
        super().__init__("this route is reserved for the E2B control plane, and is not served")


# A page's title and advice.
_PAGES: dict[type[Exception], tuple[str, str]] = {
    SandboxGone: ("Sandbox Not Found", "It is paused, or was killed, or has reached its deadline."),
    PortClosed: ("Closed Port", "The sandbox is up, but has no service running on port {port}."),
    MissingTrafficToken: (
        "Missing Traffic Access Token",
        f"This sandbox's ports are private. Send its token in the header {TRAFFIC_TOKEN}.",
    ),
    WrongTrafficToken: (
        "Invalid Traffic Access Token",
        f"The header {TRAFFIC_TOKEN} does not have a token of this sandbox.",
    ),
}


def proxy_response(
    request: Request, error: Exception, sandbox_id: str | None, port: int | None = None
) -> Response:
    if not _is_navigation(request):
        response = error_response(error, sandboxId=sandbox_id, **({"port": port} if port else {}))
        response.headers["content-type"] = "application/json; charset=utf-8"
        return response
    failure = classify(error)
    title, advice = _PAGES.get(type(error), (f"Error {failure.status}", "{message}"))
    advice = advice.format(port=port, message=failure.message)
    parts = {"title": title, "advice": advice, "sandbox": sandbox_id or "none"}
    page = _PAGE.format_map({name: html.escape(text) for name, text in parts.items()})
    return with_retry_hint(HTMLResponse(page, failure.status), error)


def _is_navigation(request: Request) -> bool:
    """A page's script has the browser's user agent too, but it expects JSON."""
    headers = request.headers
    accepted = headers.get("accept", "").lower()
    if "application/json" in accepted and "text/html" not in accepted:
        return False
    mode = headers.get("sec-fetch-mode", "script" if "x-requested-with" in headers else "navigate")
    return mode == "navigate" and bool(_BROWSER.search(headers.get("user-agent", "")))
