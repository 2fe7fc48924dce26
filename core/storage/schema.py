"""The tables as they are now. Any change here needs a migration in `migrations/versions`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
    true,
)

tables = MetaData()
_SERIAL = BigInteger().with_variant(Integer, "sqlite")  # SQLite numbers only an INTEGER key itself.

_IS_SEALED = text("key_id IS NOT NULL")

# All times are milliseconds since the epoch.

teams = Table(
    "teams",
    tables,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("quota", JSON, nullable=False, server_default="{}"),
    # Whether the tokens of the first release, which name no API key, still work.
    Column("shared_tokens", Boolean, nullable=False, server_default=true()),
    Column("is_deleted", Boolean, nullable=False, server_default=false()),  # Until nothing is left.
)

api_keys = Table(
    "api_keys",
    tables,
    Column("id", Text, primary_key=True),
    Column("team_id", ForeignKey("teams.id"), nullable=False),
    Column("sha256", Text, nullable=False, unique=True),
    Column("hint", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("label", Text, nullable=False, server_default=""),
    Column("read_only", Boolean, nullable=False, server_default=false()),
    Column("expires_at", BigInteger),
    Column("last_used_at", BigInteger),
)

server_keys = Table(
    "server_keys",
    tables,
    Column("id", Text, primary_key=True),
    Column("purpose", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("wrapped", LargeBinary, nullable=False),
    Column("kms_key", Text),
    Column("created_at", BigInteger, nullable=False),
    Index("server_keys_by_owner", "purpose", "owner", "number", unique=True),
)

admin_log = Table(
    "admin_log",
    tables,
    Column("id", _SERIAL, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("actor", Text, nullable=False),
    Column("message", Text, nullable=False),
)

usage = Table(
    "usage",
    tables,
    Column("digest", Text, primary_key=True),  # Of the labels. It is empty in a day's total.
    Column("team_id", ForeignKey("teams.id"), primary_key=True),
    Column("day", Integer, primary_key=True, autoincrement=False),  # Since the epoch, in UTC.
    Column("labels", Text, nullable=False),
    Column("sandbox_seconds", Double, nullable=False),
    Column("cpu_seconds", Double, nullable=False),
    Column("memory_gib_seconds", Double, nullable=False),
    Column("stored_gib_seconds", Double, nullable=False),
    Column("sent_bytes", Double, nullable=False),
    Column("received_bytes", Double, nullable=False),
    Index("usage_by_day", "team_id", "day", "digest"),
)

sandboxes = Table(
    "sandboxes",
    tables,
    Column("id", Text, primary_key=True),
    Column("team_id", ForeignKey("teams.id"), nullable=False),
    Column("state", Text, nullable=False),
    Column("template_id", Text, nullable=False),
    Column("alias", Text, nullable=False),
    Column("build_id", Text, nullable=False, server_default=""),
    Column("cpus", Integer, nullable=False),
    Column("memory_mb", Integer, nullable=False),
    Column("disk_mb", Integer, nullable=False),
    Column("defaults", JSON, nullable=False),
    Column("env", JSON, nullable=False),
    Column("egress", JSON, nullable=False),
    Column("volumes", JSON(none_as_null=True), info={"is_plain": True}),
    Column("identity", JSON(none_as_null=True)),
    Column("ingress", JSON, nullable=False),
    Column("opened_by", Text),  # An API key's id, which stays here after the key has gone.
    Column("lifecycle", JSON, nullable=False),
    Column("token_key", Integer, nullable=False),  # Only the first release reads this.
    Column("started_at", BigInteger, nullable=False),
    Column("ends_at", BigInteger, nullable=False),
    Column("pause", JSON(none_as_null=True)),
    Column("expires_at", BigInteger),
    Column("request_key", Text),
    Column("request_digest", Text),
    Column("node_id", ForeignKey("nodes.id")),
    Column("stored", ForeignKey("objects.key")),
    Column("version", BigInteger, nullable=False, server_default="0"),
    Column("generation", Integer, nullable=False, server_default="0"),
    Column("record_bytes", Integer, nullable=False, server_default="0"),  # With all its parts.
    Index("sandboxes_by_node", "node_id", "state", "expires_at"),
    Index("sandboxes_by_stored", "stored"),
    Index("sandboxes_by_team", "team_id", "started_at", "id"),
    Index("sandboxes_by_state", "team_id", "state"),
    Index("sandboxes_by_request", "team_id", "request_key", unique=True),
)

sandbox_metadata = Table(
    "sandbox_metadata",
    tables,
    Column("sandbox_id", ForeignKey("sandboxes.id", ondelete="CASCADE"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# A column named `sealed` is encrypted under the key that `key_id` names. This one has a sandbox's
# `defaults`, `env` and attachments. Their columns in `sandboxes` are left blank unless `is_plain`.
sandbox_variables = Table(
    "sandbox_variables",
    tables,
    Column("id", ForeignKey("sandboxes.id", ondelete="CASCADE"), primary_key=True),
    Column("key_id", ForeignKey("server_keys.id"), nullable=False, index=True),
    Column("sealed", LargeBinary, nullable=False),
)

sandbox_logs = Table(
    "sandbox_logs",
    tables,
    Column("id", _SERIAL, primary_key=True),
    Column("time", BigInteger, nullable=False, index=True),
    Column("team_id", ForeignKey("teams.id"), nullable=False),
    Column("sandbox_id", Text, nullable=False),
    Column("level", Integer, nullable=False),
    Column("message", Text, nullable=False),
    Column("kind", Text),
    Column("amount", BigInteger),
    Column("key_id", ForeignKey("server_keys.id")),
    Column("sealed", LargeBinary),  # The command that failed.
    Index("sandbox_logs_by_key", "key_id", sqlite_where=_IS_SEALED, postgresql_where=_IS_SEALED),
    Index("sandbox_logs_by_team", "team_id", "id"),
    Index("sandbox_logs_by_sandbox", "sandbox_id", "team_id", "id"),
)

sandbox_events = Table(
    "sandbox_events",
    tables,
    Column("team_id", ForeignKey("teams.id"), primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("time", BigInteger, nullable=False),
    Column("sandbox_id", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("previous", Text),
    Column("incident", Text),
)

new_events = Table(
    "new_events",
    tables,
    Column("id", _SERIAL, primary_key=True),
    Column("team_id", ForeignKey("teams.id"), nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("sandbox_id", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("previous", Text),
    Column("incident", Text),
)

lifecycle_events = Table(
    "lifecycle_events",
    tables,
    Column("id", _SERIAL, primary_key=True),
    Column("team_id", ForeignKey("teams.id"), nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("sandbox_id", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("running_change", Integer, nullable=False),
    Column("content", Text, nullable=False),  # The whole event, as JSON.
    Index("lifecycle_events_by_team", "team_id", "time", "id"),
    Index("lifecycle_events_by_sandbox", "sandbox_id", "team_id", "time", "id"),
    sqlite_autoincrement=True,  # A reader's cursor must stay valid when rows are deleted.
)

webhooks = Table(
    "webhooks",
    tables,
    Column("id", Text, primary_key=True),
    Column("team_id", ForeignKey("teams.id"), nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("kinds", JSON, nullable=False),
    Column("enabled", Boolean, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("key_id", ForeignKey("server_keys.id"), nullable=False),
    Column("sealed", LargeBinary, nullable=False),  # Its URL and its secret.
)

# The events that a webhook has yet to accept.
webhook_deliveries = Table(
    "webhook_deliveries",
    tables,
    Column("event_id", ForeignKey("lifecycle_events.id", ondelete="CASCADE"), primary_key=True),
    Column("webhook_id", ForeignKey("webhooks.id", ondelete="CASCADE"), primary_key=True),
    Column("due_at", BigInteger, nullable=False),
    Column("failures", Integer, nullable=False),
    Index("webhook_deliveries_by_time", "webhook_id", "due_at", "event_id"),
)

webhook_attempts = Table(
    "webhook_attempts",
    tables,
    Column("id", _SERIAL, primary_key=True),
    Column(
        "event_id",
        ForeignKey("lifecycle_events.id", ondelete="CASCADE"),
        nullable=False,
        index=True,
    ),
    Column("webhook_id", ForeignKey("webhooks.id", ondelete="CASCADE"), nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("duration_ms", Integer, nullable=False),
    Column("failed", Boolean, nullable=False),
    Column("key_id", ForeignKey("server_keys.id"), nullable=False, index=True),
    Column("sealed", LargeBinary, nullable=False),  # The request and its answer.
    Index("webhook_attempts_by_webhook", "webhook_id", "event_id"),
)

templates = Table(
    "templates",
    tables,
    Column("id", Text, primary_key=True),
    Column("team_id", ForeignKey("teams.id"), nullable=False),
    Column("name", Text),
    Column("public", Boolean, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("spawn_count", BigInteger, nullable=False),
    Column("last_spawned_at", BigInteger),
    Index("templates_by_name", "name", "team_id", unique=True),
    Index("templates_by_team", "team_id", "created_at"),
)

builds = Table(
    "builds",
    tables,
    Column("id", Text, primary_key=True),
    Column("template_id", ForeignKey("templates.id"), nullable=False, index=True),
    Column("status", Text, nullable=False, index=True),
    Column("size", JSON, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("finished_at", BigInteger),
    Column("failure", JSON(none_as_null=True)),
    Column("defaults", JSON, nullable=False),
    Column("has_memory", Boolean, nullable=False),
    Column("sandbox_id", Text),
    Column("inheritance", JSON(none_as_null=True)),
    Column("node_id", Text),
)

# The same for a build's `defaults` and `inheritance`.
build_variables = Table(
    "build_variables",
    tables,
    Column("id", ForeignKey("builds.id", ondelete="CASCADE"), primary_key=True),
    Column("key_id", ForeignKey("server_keys.id"), nullable=False, index=True),
    Column("sealed", LargeBinary, nullable=False),
)

tags = Table(
    "tags",
    tables,
    Column("id", _SERIAL, primary_key=True),
    Column("template_id", Text, nullable=False, index=True),
    Column("build_id", ForeignKey("builds.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("tag", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    sqlite_autoincrement=True,  # The highest is the newest.
)

build_logs = Table(
    "build_logs",
    tables,
    Column("id", _SERIAL, primary_key=True),
    Column("build_id", ForeignKey("builds.id", ondelete="CASCADE"), nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("level", Integer, nullable=False),
    Column("step", Text),
    Column("message", Text, nullable=False),
    Index("build_logs_by_build", "build_id", "id"),
)

build_layers = Table(
    "build_layers",
    tables,
    Column("id", Text, primary_key=True),
    Column("team_id", ForeignKey("teams.id"), nullable=False),
    Column("key", Text, nullable=False),
    Column("env", JSON, nullable=False),
    Column("warning", Text),
    Column("created_at", BigInteger, nullable=False),
    Column("used_at", BigInteger, nullable=False),
    Index("build_layers_by_key", "team_id", "key"),
)

# Nothing uses this table any more, but a node of the first release polls it while it drains.
build_orders = Table(
    "build_orders",
    tables,
    Column("build_id", Text, primary_key=True),
    Column("order", JSON, nullable=False),
)

secrets = Table(
    "secrets",
    tables,
    Column("id", Text, primary_key=True),
    Column("scope", Text, nullable=False),
    Column("sandbox_id", ForeignKey("sandboxes.id", ondelete="CASCADE"), index=True),
    Column("name", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("sealed", LargeBinary),
    Column("file", Text),
    Column("random_reference", Text),
    Column("hosts", JSON, nullable=False),
    Column("headers", JSON, nullable=False),
    Column("metadata", JSON, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("key_id", ForeignKey("server_keys.id"), index=True),
    Index("secrets_by_name", "scope", "name", unique=True),
)

volumes = Table(
    "volumes",
    tables,
    Column("id", Text, primary_key=True),
    Column("team_id", ForeignKey("teams.id"), nullable=False),
    Column("name", Text),
    Column("size_mb", Integer, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("is_snapshot", Boolean, nullable=False),
    Column("used_bytes", BigInteger, nullable=False),
    Column("revision", Text),
    Column("sole_user", Text),
    Column("stored", ForeignKey("objects.key"), index=True),
    Column("node_id", ForeignKey("nodes.id", ondelete="SET NULL"), index=True),
    Column("home_id", Text),
    Index("volumes_by_name", "name", "team_id", unique=True),
    Index("volumes_by_team", "team_id", "name"),
)

egress_audit = Table(
    "egress_audit",
    tables,
    Column("id", _SERIAL, primary_key=True),
    Column("time", BigInteger, nullable=False, index=True),
    Column("team_id", ForeignKey("teams.id"), nullable=False),
    Column("sandbox_id", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("rule", Text, nullable=False),
    Column("name", Text),
    Column("address", Text),
    Column("port", Integer),
    Column("sent", BigInteger, nullable=False),
    Column("received", BigInteger, nullable=False),
    Column("secrets", JSON, nullable=False),
    Index("egress_audit_by_team", "team_id", "id"),
    Index("egress_audit_by_sandbox", "sandbox_id", "id"),
    sqlite_autoincrement=True,  # A reader's cursor must stay valid when old rows are deleted.
)

# The remaining tables are for clusters, but a single server uses `cluster_facts` and `receipts`.

cluster_facts = Table(
    "cluster_facts",
    tables,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

nodes = Table(
    "nodes",
    tables,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("host", Text, nullable=False),
    Column("port", Integer, nullable=False),
    Column("cpu_model", Text, nullable=False),
    Column("lease", Integer, nullable=False),
    Column("beat", BigInteger, nullable=False),
    Column("phase", Text, nullable=False),
    Column("vacancies", Integer, nullable=False),
    Column("load", Float, nullable=False),
    Column("promised", Integer, nullable=False),
    Column("warm", JSON, nullable=False),
    Column("cached", JSON, nullable=False),
    Column("cluster_key", Text),  # Its fingerprint. A node of the first release gives none.
)

objects = Table(
    "objects",
    tables,
    Column("key", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("manifest", JSON(none_as_null=True)),
    Column("sha256", Text),  # This is set when the upload is complete.
    Column("created_at", BigInteger, nullable=False),
    Column("held_until", BigInteger, nullable=False),
    Column("location", Text),  # Where it is in the bucket, if not at its key.
    Column("team_id", Text),  # The server's own files, such as `base`, have none.
    Column("size", BigInteger, nullable=False, server_default="0"),
    Column("key_id", ForeignKey("server_keys.id"), index=True),
    Column("sealed", LargeBinary),  # The key that this one object is encrypted with.
    Index("objects_by_name", "kind", "name"),
)

object_needs = Table(
    "object_needs",
    tables,
    Column("key", ForeignKey("objects.key", ondelete="CASCADE"), primary_key=True),
    Column("needs", ForeignKey("objects.key"), primary_key=True, index=True),
)

doomed_objects = Table(
    "doomed_objects",
    tables,
    Column("key", Text, primary_key=True),
    Column("not_before", BigInteger, nullable=False, server_default="0"),
)

receipts = Table(
    "receipts",
    tables,
    Column("writer", Text, primary_key=True),
    Column("last_write", Text, nullable=False),
    Column("time", BigInteger, nullable=False),
)
