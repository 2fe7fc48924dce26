"""The control plane's JSON: requests as engine types, and sandboxes as replies."""

from typing import Annotated, Any

from msgspec import Meta, field

from core.attachments.egress import policy
from core.attachments.volumes import model as volumes
from core.model import clock
from core.model import sandbox as model
from core.model.sandbox import Lifecycle, Sandbox
from core.model.states import RUNNING_TO_CLIENTS
from core.model.tokens import Tokens
from core.sandboxes.requests import NewSandbox, Resume
from e2b_compat.bodies import Message, present
from e2b_compat.control.identity import Iam
from e2b_compat.control.network import Network
from e2b_compat.control.network import render as render_network

ENVD_VERSION = "0.6.13"  # The SDKs decide from this which features to use.
_CLIENT_ID = "space"


class AutoResume(Message):
    enabled: bool = False


class VolumeMount(Message):
    name: str
    path: str


class Create(Message):
    template_id: Annotated[str, Meta(max_length=512)] = field(name="templateID")
    timeout: int | None = None
    cpu_count: int | None = None
    memory_mb: int | None = field(default=None, name="memoryMB")
    metadata: dict[str, str] | None = None
    env_vars: dict[str, str] | None = None
    allow_internet_access: bool | None = field(default=None, name="allow_internet_access")
    network: Network | None = None
    auto_pause: bool | None = None
    auto_pause_memory: bool | None = None
    auto_resume: AutoResume | None = None
    paused_retention_seconds: int | None = None
    volume_mounts: list[VolumeMount] | None = None
    mcp: dict[str, Any] | None = None  # The SDK itself starts the gateway, with a command.
    iam: Iam | None = None

    def for_engine(self, default_timeout: int, domain: str) -> NewSandbox:
        identity = (self.iam or Iam()).attachments()
        network = self.network or Network()
        names_egress = self.allow_internet_access is not None or network.names_egress()
        egress = network.policy(self.allow_internet_access) if names_egress else None
        lifecycle = Lifecycle(
            timeout=default_timeout if self.timeout is None else self.timeout,
            on_timeout="pause" if self.auto_pause else "kill",
            keep_memory=self.auto_pause_memory is not False,
            auto_resume=bool(self.auto_resume and self.auto_resume.enabled),
            retention=self.paused_retention_seconds,
        )
        mounts = [volumes.Wanted(each.name, each.path) for each in self.volume_mounts or ()]
        for_mcp = {} if self.mcp is None else {"SPACE_MCP_DOMAIN": domain}
        return NewSandbox(
            template=self.template_id,
            lifecycle=lifecycle,
            cpus=self.cpu_count,
            memory_mb=self.memory_mb,
            env=for_mcp | (self.env_vars or {}),
            metadata=self.metadata or {},
            attachments={policy.ATTACHMENT: egress, **volumes.as_attachment(mounts), **identity},
            ingress=network.ingress() if network.names_ingress() else None,
        )


class OldCreate(Create):
    secure: bool | None = None


class Connect(Message):
    timeout: int | None = None
    memory: bool | None = None
    cpu_count: int | None = None
    memory_mb: int | None = field(default=None, name="memoryMB")

    def for_engine(self, default_timeout: int) -> Resume:
        timeout = default_timeout if self.timeout is None else self.timeout
        memory = self.memory is not False
        return Resume(timeout, memory, self.cpu_count, self.memory_mb)


class OldResume(Connect):
    auto_pause: bool | None = None


class Pause(Message):
    memory: bool | None = None
    require_healthy_guest: bool | None = None


class Retention(Message):
    paused_retention_seconds: int | None


class Timeout(Message):
    timeout: int


class Refresh(Message):
    duration: Annotated[int, Meta(ge=0, le=3600)] = 0


def _pause(sandbox: Sandbox) -> model.Pause | None:
    return None if sandbox.state in RUNNING_TO_CLIENTS else sandbox.pause


def _basics(sandbox: Sandbox) -> dict[str, object]:
    return {
        "sandboxID": sandbox.id,
        "templateID": sandbox.template_id,
        "alias": sandbox.alias,
        "clientID": _CLIENT_ID,
        "envdVersion": ENVD_VERSION,
        "cpuCount": sandbox.size.cpus,
        "memoryMB": sandbox.size.memory_mb,
    }


def connection(sandbox: Sandbox, tokens: Tokens | None, domain: str) -> dict[str, object]:
    # Public ports get a traffic token too, because the code interpreter's port is never public.
    both = dict(zip(("envdAccessToken", "trafficAccessToken"), tokens or (), strict=False))
    return {**_basics(sandbox), **both, "domain": domain}


def listed(sandbox: Sandbox) -> dict[str, object]:
    pause = _pause(sandbox)
    return {
        **_basics(sandbox),
        "state": "running" if sandbox.state in RUNNING_TO_CLIENTS else "paused",
        "startedAt": clock.as_datetime(sandbox.started_at),
        "endAt": clock.as_datetime(sandbox.ends_at),
        "diskSizeMB": sandbox.size.disk_mb,
        "metadata": sandbox.metadata,
        "volumeMounts": [
            VolumeMount(m.name, m.path) for m in volumes.mounts_in(sandbox.attachments)
        ],
        "pausedRetentionSeconds": sandbox.lifecycle.retention,
        "expiresAt": clock.as_datetime(sandbox.expires_at) if sandbox.expires_at else None,
        **present(envdUnresponsiveAtPause=pause and pause.unresponsive),
    }


def detail(sandbox: Sandbox, tokens: Tokens | None, domain: str) -> dict[str, object]:
    lifecycle, pause = sandbox.lifecycle, _pause(sandbox)
    return {
        **listed(sandbox),
        **connection(sandbox, tokens, domain),
        "network": render_network(policy.of(sandbox).shown(read_only=not tokens), sandbox.ingress),
        "allowInternetAccess": policy.of(sandbox).internet,
        "lifecycle": {"onTimeout": lifecycle.on_timeout, "autoResume": lifecycle.auto_resume},
        **present(pauseMode=pause and ("full" if pause.memory else "filesystem")),
    }
