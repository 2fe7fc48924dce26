"""The `E2B_*` variables: those that point a client at this server, and those in a sandbox."""

from pathlib import Path
from urllib.parse import urlsplit

from core.model.sandbox import Sandbox
from core.model.settings import Address

TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def domain(url: str) -> str:
    """What the SDK puts after `{port}-{id}.`. Names under localhost need no DNS."""
    parts = urlsplit(url)
    if Address(parts.hostname or "", 0).is_loopback:
        return f"localhost:{parts.port}" if parts.port else "localhost"
    return parts.netloc


def for_client(url: str, api_key: str | None, ca_bundle: Path) -> dict[str, str]:
    """Without any one of these, a part of the SDK's traffic would go to E2B's own domain."""
    urls = dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"), url)
    key = {"E2B_API_KEY": api_key} if api_key else {}
    trust = TRUST_VARIABLES if ca_bundle.exists() else ()
    return {**dict.fromkeys(trust, str(ca_bundle)), **urls, "E2B_DOMAIN": domain(url), **key}


def for_sandbox(sandbox: Sandbox) -> dict[str, str]:
    return {
        "E2B_SANDBOX": "true",
        "E2B_SANDBOX_ID": sandbox.id,
        "E2B_TEMPLATE_ID": sandbox.template_id,
    }
