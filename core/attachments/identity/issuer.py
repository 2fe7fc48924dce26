"""Signs tokens, and describes its keys as OpenID Connect Discovery does."""

import functools
import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from core.teams.keyring import Keyring, Purpose

DISCOVERY, KEY_SET = "/.well-known/openid-configuration", "/.well-known/jwks.json"

_ALGORITHM, _CURVE = "ES256", ec.SECP256R1()
_CLAIMS = "iss sub aud iat nbf exp project_id sandbox_id execution_id template_id"


class _Key(NamedTuple):
    private: ec.EllipticCurvePrivateKey
    public: dict[str, Any]  # As a JWK.


class Issuer:
    def __init__(self, url: str, keyring: Keyring) -> None:
        self.url, self._keyring = url, keyring

    @property
    def key_id(self) -> str | None:
        """Changes when the key that signs does."""
        return next((key.id for key in self._keyring.series(Purpose.IDENTITY)), None)

    def discovery(self) -> dict[str, object]:
        return {
            "issuer": self.url,
            "jwks_uri": self.url + KEY_SET,
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": [_ALGORITHM],
            "claims_supported": _CLAIMS.split(),
        }

    async def key_set(self) -> dict[str, object]:
        return {"keys": [key.public for key in await self._keys()]}

    async def sign(self, claims: Mapping[str, object]) -> str:
        """A new key signs nothing until the old is retired, so verifiers can learn of it first."""
        oldest, *_ = await self._keys()
        header = {"kid": oldest.public["kid"]}
        return jwt.encode({"iss": self.url, **claims}, oldest.private, _ALGORITHM, header)

    async def _keys(self) -> list[_Key]:
        if not self._keyring.series(Purpose.IDENTITY):
            await self._keyring.add(Purpose.IDENTITY, only_first=True)
        return list(map(_key_from, self._keyring.numbered(Purpose.IDENTITY).values()))


@functools.lru_cache(8)
def _key_from(secret: bytes) -> _Key:
    private = ec.derive_private_key(int.from_bytes(secret) % (_CURVE.group_order - 1) + 1, _CURVE)
    public = ECAlgorithm.to_jwk(private.public_key(), as_dict=True)
    key_id = hashlib.sha256(public["x"].encode()).hexdigest()[:16]
    return _Key(private, {**public, "kid": key_id, "use": "sig", "alg": _ALGORITHM})
