"""Workload identity: a create's `iam`, and the documents from which anyone can verify a token."""

from typing import Literal

from core.attachments.identity.issuer import DISCOVERY, KEY_SET, Issuer
from core.attachments.identity.tokens import Audiences, as_attachment
from core.web.routing import Routes, To, Who
from e2b_compat.control.network import Strict

routes = Routes("workload identity")


class Token(Strict):
    audience: str
    token_type: Literal["JWT-SVID"]


class Iam(Strict):
    tokens: dict[str, Token] | None = None

    def attachments(self) -> dict[str, Audiences]:
        audiences = {name: token.audience for name, token in (self.tokens or {}).items()}
        return as_attachment(audiences)


@routes(f"GET {DISCOVERY}", To.ANY_NODE, who=Who.ANYONE)
async def discovery(issuer: Issuer) -> object:
    return issuer.discovery()


@routes(f"GET {KEY_SET}", To.ANY_NODE, who=Who.ANYONE)
async def key_set(issuer: Issuer) -> object:
    return await issuer.key_set()
