"""A deployment's keys. One server stores them in files, and a cluster derives them from one key."""

import dataclasses
import hmac

from core.model.settings import Settings, required
from core.model.tokens import TokenKeys
from core.network.authority import Authority
from core.secrets.vault import Vault
from core.storage.data_dir import DataDir, load_keys
from core.teams.store import new_key

_GATEWAY = "SPACE gateway"


@dataclasses.dataclass(frozen=True)
class Keys:
    tokens: TokenKeys
    vault: Vault
    gateway: Authority

    @classmethod
    def stored_in(cls, data: DataDir) -> "Keys":
        """Reads the keys of a single server, and makes those that are missing. Blocks."""
        tokens, secrets = map(load_keys, (data.token_keys, data.secret_keys))
        return cls(TokenKeys(tokens), Vault(secrets), Authority(data.egress_ca, _GATEWAY))

    @classmethod
    def derived(cls, settings: Settings) -> "Keys":
        tokens, secrets = ({1: derive(settings, use)} for use in ("tokens", "secrets"))
        gateway = Authority(derive(settings, "gateway"), _GATEWAY)
        return cls(TokenKeys(tokens), Vault(secrets), gateway)


def operator_key(settings: Settings, tokens: TokenKeys) -> str:
    return settings.operator_key or f"space_{tokens.derive('operator')[:40]}"


def derive(settings: Settings, use: str) -> bytes:
    return hmac.digest(required(settings, "cluster_key").encode(), use.encode(), "sha256")


def first_api_key(settings: Settings) -> str:
    """Returns a cluster's first key, which every process can derive, so no file has to hold it."""
    return new_key(derive(settings, "first API key"))
