"""Translates Jupyter's messages into the JSON lines that the SDKs read."""

import json
import time
from typing import Any

Event = dict[str, Any]

DATA_TYPE = "e2b/data"
CHART_TYPE = "e2b/chart"
_FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    DATA_TYPE: "data",
    CHART_TYPE: "chart",
}


def line(event: Event) -> bytes:
    # ASCII only: the Python SDK also splits lines at U+2028 and U+0085.
    return json.dumps(event, ensure_ascii=True).encode() + b"\n"


def output(stream: str, text: str) -> Event:
    return {"type": stream, "text": text, "timestamp": time.time_ns()}


def error(name: str, value: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def from_message(kind: str, content: dict[str, Any]) -> Event | None:
    match kind:
        case "stream":
            return output(content["name"], content["text"])
        case "execute_result" | "display_data" | "update_display_data":
            return _result(content["data"], is_main=kind == "execute_result")
        case "error":
            return error(content["ename"], content["evalue"], "\n".join(content["traceback"]))
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    return None


def _result(bundle: dict[str, Any], is_main: bool) -> Event:
    event: Event = {"type": "result", "is_main_result": is_main}
    for media_type, value in bundle.items():
        if field := _FIELDS.get(media_type):
            event[field] = value
        else:
            event.setdefault("extra", {})[media_type] = value
    text = event.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        event["text"] = text[1:-1]
    return event
