"""Replacing the server's own keys and teams' data keys. These routes take the operator's key."""

from typing import Annotated

from msgspec import Meta, Struct

from core.admin.rotation import Rotation
from core.api.routes.admin import Operator, Team
from core.model.errors import NotFound
from core.teams.credentials import Credentials
from core.teams.keyring import Purpose
from core.teams.store import Teams
from core.web.routing import Routes, Strict, To, Who

routes = Routes("Administration")


class NewServerKey(Strict):
    key: Annotated[str, Meta(max_length=1000, description="For `cluster`: the new key.")] = ""


class Rotated(Struct, omit_defaults=True):
    key: Annotated[str | None, Meta(description="A new operator's key, or key for metrics.")] = None
    skipped: Annotated[list[str], Meta(description="Teams whose KMS keys are withdrawn.")] = []


class DataKey(Strict):
    kms_key: Annotated[str | None, Meta(description="An ARN, or null for the server to hold it.")]


@routes("POST /v1/server-keys/{kind}/rotate", To.ANY_NODE, who=Who.OPERATOR)
async def rotate_key(
    rotation: Rotation, credentials: Credentials, operator: Operator, kind: str, body: NewServerKey
) -> Rotated:
    """Make a new key. `kind` is tokens, identity, encryption, cluster, operator or metrics."""
    skipped = []
    match kind:
        case "tokens" | "identity":
            await rotation.add_signing_key(Purpose(kind))
        case "encryption":
            skipped = await rotation.replace_encryption_keys()
        case "cluster":
            await rotation.add_cluster_key(body.key)
        case "operator" | "metrics":
            await rotation.replace(Purpose(kind))
        case _:
            raise NotFound(
                "The kinds are tokens, identity, encryption, cluster, operator and metrics."
            )
    await operator.note(f"Rotated the {kind} key.")
    return await _outcome(credentials, kind, skipped)


@routes("POST /v1/server-keys/{kind}/retire", To.ANY_NODE, who=Who.OPERATOR)
async def retire_keys(
    rotation: Rotation, credentials: Credentials, operator: Operator, kind: str
) -> Rotated:
    """Stop accepting the keys from before a rotation. `kind` is tokens, identity or cluster."""
    skipped = []
    match kind:
        case "tokens" | "identity":
            await rotation.retire_signing_keys(Purpose(kind))
        case "cluster":
            skipped = await rotation.retire_cluster_keys()
        case _:
            raise NotFound("Only tokens, identity and cluster keep old keys after a rotation.")
    await operator.note(f"Retired the old {kind} keys.")
    return await _outcome(credentials, "operator" if kind == "cluster" else kind, skipped)


@routes("PUT /v1/teams/{team}/data-key", To.ANY_NODE, who=Who.OPERATOR)
async def set_data_key(
    rotation: Rotation, teams: Teams, operator: Operator, team: str, body: DataKey
) -> Team:
    """Move a team's data under a new key, which the team may hold in AWS KMS."""
    await rotation.replace_data_key(await teams.id_of(team), body.kms_key)
    await operator.note(f"Gave {team} a new data key, held by {body.kms_key or 'the server'}.")
    return Team(team, kms_key=body.kms_key)


async def _outcome(credentials: Credentials, kind: str, skipped: list[str]) -> Rotated:
    await credentials.refresh()
    shown = {"operator": credentials.operator_key, "metrics": credentials.metrics_key}
    return Rotated(shown.get(kind), [credentials.teams[each].name for each in skipped])
