"""The console's files, served from memory. They hold nothing private, so they take no key."""

from collections.abc import Mapping
from pathlib import Path

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from core.admin import xterm
from core.host.cache import Entry
from core.model.errors import NotFound
from core.web.http import WrongMethod, path_of
from core.web.routing import Routes, To, Who

HOME = "/console"
STATIC = Path(__file__).with_name("static")

routes = Routes()

_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self' 'unsafe-inline'",  # xterm.js writes its own style elements.
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
}


class Console:
    def __init__(self, responses: Mapping[str, Response]) -> None:
        self.responses = responses  # By path.

    @classmethod
    def load(cls, terminal: Entry) -> "Console":
        """Reads the files, so it blocks. `terminal` is the result of `xterm.obtain`."""
        own = (file for file in STATIC.rglob("*") if file.suffix in _TYPES)
        files = {f"{HOME}/{file.relative_to(STATIC)}": file for file in own}
        files |= {f"{HOME}/xterm/{name}": terminal.path / name for name in xterm.FILES}
        files[HOME] = files.pop(f"{HOME}/index.html")
        responses = {
            path: Response(file.read_bytes(), headers=_HEADERS, media_type=_TYPES[file.suffix])
            for path, file in files.items()
        }
        return cls(responses | dict.fromkeys(("/", f"{HOME}/"), RedirectResponse(HOME)))


@routes("* /", To.ANY_NODE, who=Who.ANYONE)
@routes(f"* {HOME}", To.ANY_NODE, who=Who.ANYONE)
@routes(f"* {HOME}/{{file:path}}", To.ANY_NODE, who=Who.ANYONE)
async def serve_file(console: Console, request: Request) -> Response:
    if (response := console.responses.get(path_of(request))) is None:
        raise NotFound(f"the console has no such file. It starts at {HOME}")
    if request.method not in ("GET", "HEAD"):
        raise WrongMethod(["GET", "HEAD"])
    return response
