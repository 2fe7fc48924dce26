"""Makes the guest's programs trust the egress gateway's certificate authority."""

import binascii
import contextlib
import hashlib
import json
import os
import re

from .channel import Channel

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_SOURCE = "/usr/local/share/ca-certificates/space.crt"  # update-ca-certificates reads it.
_LARGEST_BUNDLE = 4 * 1024 * 1024
_BROWSER_POLICIES = ("/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing")

# For programs that carry a trust store of their own. `trust.sh` lets them through sudo.
ENV = dict.fromkeys(
    (
        *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
        *("NODE_EXTRA_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "DENO_CERT"),
    ),
    BUNDLE,
)


def trust(_: Channel, certificate: str) -> None:
    """Does what update-ca-certificates would, which takes a second."""
    encoded = "".join(certificate.splitlines()[1:-1])
    _write(_SOURCE, certificate, "w")
    _write(BUNDLE, "\n" + certificate, "a")
    # Debian's Java imports the first when it is installed. OpenSSL looks for the second.
    for name in ("space.pem", f"{_name_hash(binascii.a2b_base64(encoded)):08x}.0"):
        with contextlib.suppress(FileExistsError):
            os.symlink(_SOURCE, os.path.join(os.path.dirname(BUNDLE), name))
    policy = json.dumps({"CACertificates": [encoded]})
    for directory in _BROWSER_POLICIES:
        _write(f"{directory}/policies/managed/space.json", policy, "w")


def _name_hash(der: bytes) -> int:
    """OpenSSL's hash of the authority's name, which has an organisation and nothing else."""
    header = re.search(rb"\x31.\x30.\x06\x03\x55\x04\x0a\x0c(.)", der, re.DOTALL)
    assert header
    organisation = der[header.end() : header.end() + ord(header[1])]
    return int.from_bytes(hashlib.sha1(header[0] + organisation.lower()).digest()[:4], "little")


def _write(path: str, text: str, mode: str) -> None:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as existing:
        if text.strip().encode() in existing.read(_LARGEST_BUNDLE):  # It is already there.
            return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, mode) as file:
        file.write(text)
