"""A deployment's keys: files in a data directory, or all derived from a cluster's one secret."""

import dataclasses
import hmac

from core.model.settings import Settings, required
from core.model.tokens import TokenKeys
from core.network.authority import Authority
from core.secrets.vault import Vault
from core.storage import keyring
from core.storage.data_dir import DataDir
from core.teams.store import new_key

_GATEWAY = "SPACE gateway"


@dataclasses.dataclass(frozen=True)
class Keys:
    tokens: TokenKeys
    vault: Vault
    gateway: Authority

    @classmethod
    def of(cls, settings: Settings) -> "Keys":
        """Blocks."""
        if settings.database_url:
            tokens, secrets = ({1: derive(settings, use)} for use in ("tokens", "secrets"))
            gateway = Authority(derive(settings, "gateway"), _GATEWAY)
        else:
            data = DataDir(settings.data_dir)
            tokens, secrets = map(keyring.load, (data.token_keys, data.secret_keys))
            gateway = Authority(data.egress_ca, _GATEWAY)
        return cls(TokenKeys(tokens), Vault(secrets), gateway)


def operator_key(settings: Settings, tokens: TokenKeys) -> str:
    return settings.operator_key or f"space_{tokens.derive('operator')[:40]}"


def derive(settings: Settings, use: str) -> bytes:
    return hmac.digest(required(settings, "cluster_key").encode(), use.encode(), "sha256")


def first_api_key(settings: Settings) -> str:
    """A cluster's."""
    return new_key(derive(settings, "first API key"))
