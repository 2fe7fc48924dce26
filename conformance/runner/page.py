"""A report as one HTML page, which has no script and may fetch nothing."""

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from conformance.runner.report import Report, Tally
from conformance.runner.text import plain

_HERE = Path(__file__).parent


def render(report: Report) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else plain(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"sentence": _sentence, "prose": _prose, "duration": _duration}
    style = (_HERE / "page.css").read_text(encoding="utf-8")
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    page = templates.get_template("page.html").render(
        report=report, tally_of=Tally.of, style=Markup(style), style_hash=style_hash
    )
    return page.encode()


def _sentence(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def _prose(docstring: str) -> Markup:
    """Renders text between backticks as HTML code elements."""
    parts = enumerate(plain(docstring).split("`"))
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in parts)


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"
