"""Pulls an image from a registry, and replaces the files of the puller's sandbox with it.

skopeo and umoci run in that sandbox, so they cannot reach the addresses that the gateway closes.
"""

import asyncio
import base64
import contextlib
import json
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from core.builds.build_sandbox import BuildSandbox
from core.builds.recipe import Action, Login, registry_reference
from core.guest.client import one_chunk
from core.guest.model import check_environment
from core.model.errors import BuildFailed
from core.network import link

_MAX_CONFIG = 4 * 2**20


class _Settings(msgspec.Struct, rename="pascal"):
    env: list[str] | None = None


class _Config(msgspec.Struct):
    architecture: str = "amd64"
    config: _Settings | None = None


async def pull(
    sandbox: BuildSandbox, image: str, login: Login | None, mirror: str | None
) -> dict[str, str]:
    """Pulls and unpacks the image, and returns the environment variables that it sets."""
    settings = {
        "auth.json": _auth_file(image, login),
        "registries.conf": _registries_file(image, mirror),
        "authorities.pem": await asyncio.to_thread(_hosts_authorities),
    }
    for name, text in settings.items():
        await sandbox.guest.write("root", f"/run/pull/{name}", one_chunk(text.encode()), {})
    try:
        await sandbox.perform(Action("pull", (registry_reference(image),)))
    except BuildFailed as error:
        raise BuildFailed(f"failed to pull image '{image}': {error}") from None
    env = await _environment(sandbox)
    await sandbox.perform(Action("adopt", (link.HOSTNAME, link.HOST_ADDRESS)))
    return env


async def _environment(sandbox: BuildSandbox) -> dict[str, str]:
    _, chunks = await sandbox.guest.read("root", "/run/pull/config.json")
    text = b""
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            if len(text := text + chunk) > _MAX_CONFIG:
                raise BuildFailed("the image's configuration is over the limit of 4 MiB")
    try:
        image = msgspec.json.decode(text, type=_Config)
    except (ValueError, RecursionError) as error:
        raise BuildFailed(f"the image's configuration cannot be read: {error}") from None
    if image.architecture not in ("amd64", ""):
        raise BuildFailed(f"the image is for {image.architecture[:50]!r}: push one for linux/amd64")
    pairs = (line.partition("=") for line in (image.config and image.config.env) or ())
    env = {name: value for name, _, value in pairs}
    check_environment(env)
    return env


def _auth_file(image: str, login: Login | None) -> str:
    first, slash, _ = image.partition("/")
    names_a_host = slash and ("." in first or ":" in first or first == "localhost")
    auths = {}
    if login:
        secret = base64.b64encode(f"{login.username}:{login.password}".encode()).decode()
        auths[first if names_a_host else "docker.io"] = {"auth": secret}
    return json.dumps({"auths": auths})


def _registries_file(image: str, mirror: str | None) -> str:
    local = ""
    if (host := image.partition("/")[0]).partition(":")[0] == "localhost":  # Docker does the same.
        local = f"[[registry]]\nlocation = {json.dumps(host)}\ninsecure = true\n"
    if mirror is None:
        return local + "\n"
    url = urlsplit(mirror)
    return local + (
        '[[registry]]\nlocation = "docker.io"\n[[registry.mirror]]\n'
        f"location = {json.dumps(url.netloc + url.path)}\n"
        f"insecure = {json.dumps(url.scheme == 'http')}\n"
    )


def _hosts_authorities() -> str:
    """Returns the host's CA certificates, so that the pull trusts what the host trusts."""
    bundle = ssl.get_default_verify_paths().cafile
    return (Path(bundle).read_text(errors="replace") if bundle else "") + "\n"
