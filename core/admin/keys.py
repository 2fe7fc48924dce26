"""Opens a deployment's keyring, with a file on one machine and with the cluster key in a cluster.

A new keyring starts with the keys that the first release had, so what was made with them works.
"""

import functools
import hmac

from sqlalchemy import Connection

from core.model.clock import Clock
from core.model.settings import Settings, required
from core.network.authority import Authority
from core.sandboxes.cluster import members
from core.storage import cipher
from core.storage.data_dir import DataDir, load_keys
from core.storage.database import Database
from core.teams.credentials import Credentials
from core.teams.keyring import SERVER, Keyring, Purpose, Seeds, fingerprint
from core.teams.store import Teams, new_key

_GATEWAY = "SPACE gateway"
_WRONG_CLUSTER_KEY = "--cluster-key must be the cluster's, and that is another."


async def open_credentials(settings: Settings, database: Database, clock: Clock) -> Credentials:
    if settings.database_url:
        master = master_of(cluster_key := required(settings, "cluster_key"))
        keyring = Keyring(database, lambda: [master], _WRONG_CLUSTER_KEY)
        await keyring.set_up(functools.partial(_derived, cluster_key))
        await Teams(database).add_first_key(first_api_key(keyring))
    else:
        file = (data := DataDir(settings.data_dir)).secret_keys
        lack = f"{file} does not open the records. Put back the one that belongs with them."
        keyring = Keyring(database, lambda: list(load_keys(file).values()), lack)
        await keyring.set_up(lambda _: _from_files(data))
    await (credentials := Credentials(database, keyring, clock, settings.operator_key)).refresh()
    return credentials


def gateway_authority(settings: Settings, keyring: Keyring) -> Authority:
    """Blocks."""
    if settings.database_url:
        return Authority(keyring.current(Purpose.GATEWAY), _GATEWAY)
    return Authority(DataDir(settings.data_dir).egress_ca, _GATEWAY)


def first_api_key(keyring: Keyring) -> str:
    """Returns a cluster's first key, which every process knows, so no file has to hold it."""
    return new_key(keyring.current(Purpose.FIRST_API_KEY))


def derive(cluster_key: str, use: str) -> bytes:
    return hmac.digest(cluster_key.encode(), use.encode(), "sha256")


def master_of(cluster_key: str) -> bytes:
    return derive(cluster_key, "master")


def fingerprint_of(settings: Settings) -> str:
    return fingerprint(master_of(required(settings, "cluster_key")))


def _derived(cluster_key: str, db: Connection) -> Seeds:
    members.agree(db, {"--cluster-key": derive(cluster_key, "fingerprint").hex()})
    return {
        **_common(derive(cluster_key, "tokens"), derive(cluster_key, "secrets")),
        (Purpose.LINKS, fingerprint(master_of(cluster_key))): derive(cluster_key, "links"),
        (Purpose.GATEWAY, SERVER): derive(cluster_key, "gateway"),
        (Purpose.FIRST_API_KEY, SERVER): derive(cluster_key, "first API key"),
    }


def _from_files(data: DataDir) -> Seeds:
    tokens = load_keys(data.token_keys)[1] if data.token_keys.exists() else cipher.new_key()
    return _common(tokens, load_keys(data.secret_keys)[1])


def _common(tokens: bytes, secrets: bytes) -> Seeds:
    return {
        (Purpose.TOKENS, SERVER): tokens,
        (Purpose.OPERATOR, SERVER): hmac.digest(tokens, b"key:operator", "sha256"),
        (Purpose.METRICS, SERVER): cipher.new_key(),
        (Purpose.OLD_SECRETS, SERVER): secrets,
    }
