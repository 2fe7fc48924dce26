"""The commands that read a cluster's database."""

import msgspec

from core.admin.nodes import in_cluster
from core.model.settings import Settings, required
from core.sandboxes.cluster.members import Members
from space.cli.options import with_settings
from space.cli.printing import AsJson
from space.cli.records import CLUSTER, RECORDS, with_database
from space.cli.remote import connecting
from space.cli.remote import nodes as remote_nodes


@with_settings(*CLUSTER)
def migrate(settings: Settings) -> None:
    """Make or migrate a cluster's tables. Each server also does so when it starts."""
    required(settings, "database_url")
    with_database(settings, lambda database: Members(database).all())
    print("The database is up to date.")


@with_settings(*RECORDS, "operator_key")
def nodes(settings: Settings, url: connecting.Url = None, as_json: AsJson = False) -> None:
    """List the machines and their warm pools. With a URL, it takes SPACE_OPERATOR_KEY."""
    if settings.database_url and url is None:  # Which works even when no node does.
        found = msgspec.to_builtins(with_database(settings, in_cluster))
    else:
        named = None if settings.data_dir == Settings().data_dir else settings.data_dir
        found = connecting.connect(url, None, named, lambda: settings).call("GET", "/nodes")[
            "items"
        ]
    remote_nodes.show(found, as_json=as_json)
