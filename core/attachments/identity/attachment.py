"""Knows each running sandbox's audiences, and gives the gateway its tokens."""

import dataclasses
import uuid
from collections.abc import Collection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from core.attachments.attachment import Attachment, Heir
from core.attachments.identity import tokens
from core.attachments.identity.issuer import Issuer
from core.machines.machine import Machine
from core.model.clock import Clock
from core.model.errors import NotFound
from core.model.sandbox import Sandbox

LIFETIME = 900
_REUSE = 600  # So a token that is sent has five minutes left, at least.


class _Token(NamedTuple):
    text: str
    issued_at: int
    key_id: str | None


@dataclasses.dataclass
class _Subject:
    team_id: str
    template_id: str
    audiences: tokens.Audiences
    execution_id: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)
    issued: dict[str, _Token] = dataclasses.field(default_factory=dict, repr=False)


class Identity(Attachment):
    name = tokens.ATTACHMENT

    def __init__(self, issuer: Issuer, clock: Clock) -> None:
        self._issuer, self._clock = issuer, clock
        self._subjects: dict[str, _Subject] = {}

    async def reserve(
        self, team_id: str, requested: tokens.Audiences | None, inherited: Any
    ) -> Any:
        tokens.check(requested or {})
        return dict(requested or {})

    def inherit(self, kept: Any, heir: Heir) -> Any:
        """A fork gets tokens for the same audiences, which name the fork."""
        return kept if heir == "fork" else {}

    async def attach(self, sandbox: Sandbox, machine: Machine) -> None:
        if audiences := sandbox.attachments.get(self.name):
            self._subjects[sandbox.id] = _Subject(sandbox.team_id, sandbox.template_id, audiences)

    async def flush(self, sandbox_id: str) -> None:
        """What follows a pause is a new execution, with new tokens."""
        if subject := self._subjects.get(sandbox_id):
            self._subjects[sandbox_id] = _Subject(
                subject.team_id, subject.template_id, subject.audiences
            )

    async def detach(self, sandbox_id: str) -> None:
        self._subjects.pop(sandbox_id, None)

    async def issue(self, sandbox_id: str, names: Collection[str]) -> dict[str, str]:
        return {name: await self._token(sandbox_id, name) for name in names}

    async def _token(self, sandbox_id: str, name: str) -> str:
        if not (subject := self._subjects.get(sandbox_id)) or name not in subject.audiences:
            raise NotFound(f"the sandbox was created with no identity token {name!a}")
        now, key_id = self._clock.now() // 1000, self._issuer.key_id
        last = subject.issued.get(name)
        if not (last and last.key_id == key_id and 0 <= now - last.issued_at < _REUSE):
            text = await self._issuer.sign(self._claims(sandbox_id, subject, name, now))
            last = subject.issued[name] = _Token(text, now, key_id or self._issuer.key_id)
        return last.text

    def _claims(self, sandbox_id: str, subject: _Subject, name: str, now: int) -> dict[str, object]:
        domain = urlsplit(self._issuer.url).hostname
        return {
            "sub": f"spiffe://{domain}/{subject.team_id}/{sandbox_id}/{subject.execution_id}",
            "aud": [subject.audiences[name]],
            "iat": now,
            "nbf": now,
            "exp": now + LIFETIME,
            "project_id": subject.team_id,
            "sandbox_id": sandbox_id,
            "execution_id": str(subject.execution_id),
            "template_id": subject.template_id,
        }
