"""Creates the sandboxes of one benchmark run, and removes them afterwards."""

import contextlib
import uuid
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import quote

import httpx
from e2b import Sandbox, SandboxQuery

from conformance.waiting import PATIENCE

LIFETIME = 1800

Source = Literal["pool hit", "pool miss", "pool unknown"]
_TOLD_BY: dict[Source, str] = {
    "pool hit": "It came from the warm pool.",
    "pool miss": "The warm pool had none ready.",
}


class Client:
    def __init__(self, options: Mapping[str, Any], template: str = "base") -> None:
        """`options` point the SDK at the server: `api_url`, `api_key` and so on."""
        self._options = {"request_timeout": PATIENCE, **options}
        self._template = template
        self._label = {"bench": uuid.uuid4().hex}
        key = {"X-API-Key": options["api_key"]}
        self._api = httpx.Client(base_url=options["api_url"], headers=key, timeout=PATIENCE)

    def create(self, **more: Any) -> Sandbox:
        return Sandbox.create(self._template, LIFETIME, self._label, **self._options, **more)

    def ready(self, **more: Any) -> Sandbox:
        """Creates a sandbox and waits for its first command to finish."""
        sandbox = self.create(**more)
        sandbox.commands.run("true", timeout=PATIENCE)
        return sandbox

    def source(self, sandbox: Sandbox) -> Source:
        """Reads from the sandbox's log whether it came from the warm pool. Only SPACE logs that."""
        with contextlib.suppress(httpx.HTTPError):
            log = self._api.get(f"/v2/sandboxes/{quote(sandbox.sandbox_id)}/logs").text
            for source, words in _TOLD_BY.items():
                if words in log:
                    return source
        return "pool unknown"

    def clear(self) -> None:
        """Kills every sandbox with this run's label, even one whose create got no response."""
        pages, found = Sandbox.list(SandboxQuery(metadata=self._label), **self._options), []
        while pages.has_next:
            found += pages.next_items()
        for each in found:
            # Check the label again, so that a server that ignores the filter loses no sandboxes.
            if each.metadata.get("bench") == self._label["bench"]:
                Sandbox.kill(each.sandbox_id, **self._options)
