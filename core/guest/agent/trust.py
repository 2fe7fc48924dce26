"""Makes the guest's programs trust the egress gateway's certificate authority."""

import contextlib
import json
import os

from .channel import Channel

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_SOURCE = "/usr/local/share/ca-certificates/space.crt"  # update-ca-certificates reads it.
_LARGEST_BUNDLE = 4 * 1024 * 1024
_BROWSER_POLICIES = ("/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing")

# For programs that carry a trust store of their own.
ENV = {
    **dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"), BUNDLE),
    "NODE_EXTRA_CA_CERTS": _SOURCE,
}


def trust(_: Channel, certificate: str) -> None:
    _write(_SOURCE, certificate, "w")
    _write(BUNDLE, "\n" + certificate, "a")
    policy = json.dumps({"CACertificates": ["".join(certificate.splitlines()[1:-1])]})
    for directory in _BROWSER_POLICIES:
        _write(f"{directory}/policies/managed/space.json", policy, "w")


def _write(path: str, text: str, mode: str) -> None:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as existing:
        if text.strip().encode() in existing.read(_LARGEST_BUNDLE):  # It is already there.
            return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, mode) as file:
        file.write(text)
