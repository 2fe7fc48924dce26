"""Clients that send no token, as those generated from E2B's specifications do."""

import httpx
from e2b import ConnectionConfig, Sandbox
from packaging.version import Version

from e2b_compat.control.messages import ENVD_VERSION
from tests.harness.native import ok


def create_v1(api, **body):
    return ok(api.post("/sandboxes", json={"templateID": "base", "timeout": 900, **body}))


class Stranger:
    """Knows a sandbox's id, and nothing else."""

    def __init__(self, endpoint, sandbox_id):
        self.id, self._url = sandbox_id, endpoint.url
        self._named = {"E2b-Sandbox-Id": sandbox_id}
        self.sdk = Sandbox(
            sandbox_id=sandbox_id,
            sandbox_domain=None,
            envd_version=Version(ENVD_VERSION),
            envd_access_token=None,
            traffic_access_token=None,
            connection_config=ConnectionConfig(
                api_url=self._url, sandbox_url=self._url, extra_sandbox_headers=self._named
            ),
        )

    def get(self, path, headers=None):
        return httpx.get(self._url + path, headers=self._named | (headers or {}), timeout=60)
