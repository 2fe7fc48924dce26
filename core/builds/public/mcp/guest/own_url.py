"""Makes `get_mcp_url()` work inside the sandbox too, where E2B's examples hand it to an agent.

For a server on loopback, that URL's name is under `localhost`, which in here is the sandbox itself.
So the gateway listens on the server's port as well, with a certificate for that one name.
"""

import datetime
import os
import socket
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

IDENTITY = Path("/etc/mcp-gateway/tls.pem")
_BUNDLE, _HOSTS = Path("/etc/ssl/certs/ca-certificates.crt"), Path("/etc/hosts")
_PEM = serialization.Encoding.PEM


def listen(usual_port: int) -> socket.socket | None:
    """Returns the socket to serve with `IDENTITY`, or None if the URL leads out of the sandbox."""
    domain, _, port = os.getenv("SPACE_MCP_DOMAIN", "").partition(":")
    if domain != "localhost" or port == str(usual_port):
        return None
    name = f"{usual_port}-{os.environ['E2B_SANDBOX_ID']}.{domain}"
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = _self_signed(name, key).public_bytes(_PEM)
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    IDENTITY.write_bytes(key.private_bytes(_PEM, *plain) + certificate)
    for file, addition in ((_BUNDLE, certificate), (_HOSTS, f"127.0.0.1 {name}\n".encode())):
        with file.open("ab") as end:
            end.write(b"\n" + addition)
    return socket.create_server(("127.0.0.1", int(port or 443)))


def _self_signed(name: str, key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), now - day, now + 3650 * day
    )
    names = x509.SubjectAlternativeName([x509.DNSName(name)])
    return builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
