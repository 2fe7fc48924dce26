"""A private certificate authority."""

import datetime
import hashlib
import ipaddress
import os
import ssl
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from core.host import files

LEAF_DAYS = 30
_AUTHORITY_DAYS = 7300
_SEEDED_SINCE = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, source: Path | bytes, title: str, only_for: Sequence[str] = ()) -> None:
        """Loads the CA's key and certificate from a file, creating the file if needed. Blocks.

        If `source` is bytes, it is a seed from which every process derives the same CA. With
        `only_for`, clients accept the CA's certificates only for those names and addresses.
        """
        if isinstance(source, bytes):
            pem = _new_authority(title, only_for, source, _SEEDED_SINCE)
        else:
            if not source.exists():
                files.write(source, _new_authority(title, only_for, os.urandom(32), _now()))
            pem = source.read_bytes()
        key = serialization.load_pem_private_key(pem, password=None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key
        self._certificate = x509.load_pem_x509_certificate(pem)
        self.certificate = self._certificate.public_bytes(_PEM).decode()

    def issue(self, host: str, days: int = LEAF_DAYS, *, client: bool = False) -> bytes:
        """Returns a new key and its certificate for `host`, as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        use = x509.OID_CLIENT_AUTH if client else x509.OID_SERVER_AUTH
        certificate = (
            _builder(key, _name("SPACE"), self._certificate.subject, _now(), days)
            .serial_number(x509.random_serial_number())
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([_general_name(host)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([use]), critical=False)
            .add_extension(issuer, critical=False)
        )
        return _pem(key, certificate.sign(self._key, hashes.SHA256()))


def server_context(pem: bytes) -> ssl.SSLContext:
    load_identity(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), pem)
    return context


def load_identity(context: ssl.SSLContext, pem: bytes) -> None:
    with open(os.memfd_create("certificate"), "wb", buffering=0) as file:  # ssl takes only a path.
        file.write(pem)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")


def _new_authority(
    title: str, only_for: Sequence[str], seed: bytes, since: datetime.datetime
) -> bytes:
    key = ec.derive_private_key(int.from_bytes(seed) // 2 + 1, ec.SECP256R1())  # Below its order.
    label = hashlib.sha256(seed).digest()[:16]
    name = _name(f"{title} {label[:4].hex()}")
    others = ("digital_signature", "content_commitment", "key_encipherment", "data_encipherment")
    unused = dict.fromkeys((*others, "key_agreement", "encipher_only", "decipher_only"), False)
    builder = (
        _builder(key, name, name, since, _AUTHORITY_DAYS)
        .serial_number(int.from_bytes(label))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(key_cert_sign=True, crl_sign=True, **unused), critical=True)
    )
    if only_for:
        permitted = [_general_name(host, as_range=True) for host in only_for]
        builder = builder.add_extension(x509.NameConstraints(permitted, None), critical=True)
    return _pem(key, builder.sign(key, hashes.SHA256(), ecdsa_deterministic=True))


def _builder(
    key: ec.EllipticCurvePrivateKey,
    subject: x509.Name,
    issuer: x509.Name,
    since: datetime.datetime,
    days: int,
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        not_valid_before=since - datetime.timedelta(days=1),
        not_valid_after=since + datetime.timedelta(days=days),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


def _name(organisation: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, organisation)])


def _general_name(host: str, *, as_range: bool = False) -> x509.GeneralName:
    try:
        return x509.IPAddress(
            ipaddress.ip_network(host) if as_range else ipaddress.ip_address(host)
        )
    except ValueError:
        return x509.DNSName(host)


def _pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> bytes:
    plain = serialization.NoEncryption()
    private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain)
    return private + certificate.public_bytes(_PEM)
