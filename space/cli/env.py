"""`space env`."""

import shlex
import sys
from collections.abc import Mapping

from core.admin.keys import first_api_key
from core.model.errors import HostError
from core.model.settings import Settings, required
from core.storage.data_dir import DataDir
from core.storage.database import Database
from core.teams.credentials import Credentials
from core.teams.store import Teams
from e2b_compat import environment
from space.cli.options import RECORDS, with_settings
from space.records import with_credentials


@with_settings(*RECORDS, "public_url")
def env(settings: Settings) -> None:
    """Print the variables that point an E2B SDK at the server, for `eval`."""
    data = DataDir(settings.data_dir)

    async def first_key(database: Database, credentials: Credentials) -> str | None:
        source = first_api_key(credentials.keyring) if settings.database_url else data.first_api_key
        return await Teams(database).first_key(source)

    key = with_credentials(settings, first_key)
    if not (settings.database_url or data.url.exists()):
        raise HostError(f"The server on {data.path} is still starting. Try again once it is ready.")
    url = required(settings, "public_url") if settings.database_url else data.url.read_text()
    print_exports(environment.for_client(url, key, data.client_ca_bundle))


def print_exports(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        quoted = shlex.quote(value)
        # On a machine that lacks the bundle, naming it would break every program's TLS.
        condition = f"[ ! -r {quoted} ] || " if name in environment.TRUST_VARIABLES else ""
        print(f"{condition}export {name}={quoted}")
    if "E2B_API_KEY" not in variables:
        print("# The first key was revoked or deleted. Get E2B_API_KEY from `space keys create`.")
    sys.stdout.flush()
