"""The operator's settings: each one's type, default, help text and parser.

`space/settings.py` loads them. A parser takes the text that the operator wrote, and raises a
`ValueError` that says what to write instead.
"""

import contextlib
import dataclasses
import ipaddress
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

from core.model.errors import HostError
from core.model.hostnames import Targets, name_pattern

T = TypeVar("T")

MIN_MEMORY_MB = 128
MAX_CPUS = 32  # Firecracker's own limit.
MIN_CLUSTER_KEY = 32
MAX_GATEWAY_WORKERS = 64

_NEEDED_BY = {
    "api": ("database_url", "cluster_key"),
    "node": ("database_url", "cluster_key", "bucket"),
}
_ON, _OFF = ("on", "true", "yes", "1"), ("off", "false", "no", "0")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


def _address(text: str) -> Address:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise ValueError("write HOST:PORT, such as 127.0.0.1:7700")
    return Address(match[1] or match[2], int(match[3]))


def _url(text: str) -> str:
    url = urlsplit(text)
    origin = f"{url.scheme}://{url.netloc}"
    if not re.fullmatch(r"https?://[\w.:\[\]-]+", origin) or text[len(origin) :].strip("/"):
        raise ValueError("write a URL with no path, such as https://sandboxes.example.com")
    return origin


def _path(text: str) -> Path:
    if not text:
        raise ValueError("name a path")
    return Path(text)


def _targets(text: str) -> tuple[str, ...]:
    entries = tuple(text.replace(",", " ").split())
    Targets(entries)
    return entries


def _names(text: str) -> tuple[str, ...]:
    return tuple(map(name_pattern, text.replace(",", " ").split()))


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.lower().replace(",", " ").split())


def _proxy_url(text: str) -> str:
    with contextlib.suppress(ValueError):  # The library's message could quote the password.
        url = urlsplit(text)
        if url.scheme == "http" and url.hostname and url.port != 0 and not url.path.strip("/"):
            return text
    raise ValueError("write http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT")


def _matching(pattern: str, advice: str) -> Callable[[str], str]:
    """Makes a parser whose value is the pattern's first group."""

    def parse(text: str) -> str:
        if not (match := re.fullmatch(pattern, text, re.DOTALL)):
            raise ValueError(advice)
        return match[1]

    return parse


def _choice(values: Mapping[str, T], advice: str) -> Callable[[str], T]:
    def parse(text: str) -> T:
        if text.lower() not in values:
            raise ValueError(advice)
        return values[text.lower()]

    return parse


def _one_of(*choices: str) -> Callable[[str], str]:
    return _choice({each: each for each in choices}, f"choose from {', '.join(choices)}")


def _quantity(units: Mapping[str, int], low: int, high: int, example: str) -> Callable[[str], int]:
    def parse(text: str) -> int:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", text.lower())
        value = float(match[1]) * units.get(match[2], -1) if match else -1.0
        if not (low <= value <= high and value.is_integer()):
            raise ValueError(example)
        return int(value)

    return parse


def count(low: int, high: int) -> Callable[[str], int]:
    return _quantity({"": 1}, low, high, f"write a whole number from {low} to {high}")


def mebibytes(low: int, most_tebibytes: int = 4) -> Callable[[str], int]:
    scales = {"m": 1, "g": 1024, "t": 1024**2}
    units = {unit + end: n for unit, n in scales.items() for end in ("", "b", "i", "ib")}
    example = f"write a size from {low}MiB to {most_tebibytes}TiB, such as 512MiB or 2GiB"
    return _quantity({"": 1, **units}, low, most_tebibytes * 1024**2, example)


def _duration(low: int) -> Callable[[str], int]:
    units = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
    example = f"write a duration from {low}s to 3650d, such as 90s, 30m, 24h or 90d"
    return _quantity(units, low, 3650 * 86400, example)


seconds = _duration(1)
_switch = _choice(dict.fromkeys(_ON, True) | dict.fromkeys(_OFF, False), "write on or off")
_tls = _choice(
    {"auto": "auto"} | dict.fromkeys(("local", *_ON), "local") | dict.fromkeys(_OFF, "off"),
    "choose from auto, local, off",
)
_base_url = _matching(
    r"(https?://[\w.-]+(:\d{1,5})?(/[\w.-]+)*)/?", "write a URL, such as https://host.example.com"
)
_database_url = _matching(
    r"(postgres(ql)?://\S+)", "write postgresql://USER:PASSWORD@HOST/DATABASE"
)
_bucket_url = _matching(
    r"(s3://[a-z0-9][a-z0-9.-]{1,62}(/[\w.-]+)*)/?", "write s3://BUCKET, or s3://BUCKET/PREFIX"
)
_long_key = _matching(
    f"(.{{{MIN_CLUSTER_KEY},}})",
    f"it takes {MIN_CLUSTER_KEY} characters: try `openssl rand -hex 32`",
)


def _setting(default: str, parse: Callable[[str], T], summary: str) -> T:
    metadata = {"default": default, "parse": parse, "summary": summary}
    return dataclasses.field(default=parse(default), metadata=metadata)


def _optional(parse: Callable[[str], T], summary: str) -> T | None:
    return _setting("", lambda text: parse(text) if text else None, summary)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Sizes are in MiB and durations in seconds."""

    listen: Address = _setting("127.0.0.1:7700", _address, "Address to serve on.")
    public_url: str | None = _optional(_url, "URL that clients use, if not that address.")
    data_dir: Path = _setting("/var/lib/space", _path, "Keys, records and sandbox disks.")
    dedicated_disk: bool = _setting(
        "off", _switch, "on if nothing else writes to the data directory's btrfs or XFS."
    )
    cache_dir: Path = _setting("/var/cache/space", _path, "Downloads and built images.")
    runtime: str = _setting(
        "auto", _one_of("auto", "firecracker", "container"), "auto, firecracker or container."
    )
    container_nesting: bool = _setting(
        "off", _switch, "on lets containers mount and run Docker, which exposes more of the kernel."
    )
    firecracker_dir: Path | None = _optional(
        _path, "Directory with your own firecracker and jailer."
    )
    cpus: int = _setting("2", count(1, MAX_CPUS), "CPUs of a sandbox that names none.")
    memory: int = _setting("1GiB", mebibytes(MIN_MEMORY_MB), "Memory of a sandbox that names none.")
    disk: int = _setting("10GiB", mebibytes(64), "Free disk in a new sandbox.")
    max_cpus: int = _setting("8", count(1, MAX_CPUS), "Most CPUs that a sandbox may ask for.")
    max_memory: int = _setting(
        "8GiB", mebibytes(MIN_MEMORY_MB), "Most memory that a sandbox may ask for."
    )
    max_processes: int = _setting("4096", count(16, 30000), "Processes and threads in a sandbox.")
    max_lifetime: int = _setting("24h", seconds, "Longest timeout that a request may set.")
    max_sandboxes: int = _setting("1000", count(1, 4000), "Sandboxes on this host at once.")
    pool_size: int = _setting("2", count(0, 1000), "Sandboxes of base that are always ready.")
    max_pool_size: int = _setting(
        "32", count(0, 1000), "Most sandboxes kept ready, of all templates. 0 turns pools off."
    )
    reserved_memory: int = _setting("512MiB", mebibytes(0), "Host memory kept from sandboxes.")
    start_timeout: int = _setting("50s", seconds, "Time that a sandbox gets to boot or restore.")
    busy_timeout: int = _setting(
        "50s", seconds, "Time that a request waits for room, a public template or another change."
    )
    pause_grace: int = _setting(
        "60s", _duration(0), "Time that a paused microVM stays in memory before it is suspended."
    )
    registry_mirror: str | None = _optional(_base_url, "A registry to try before Docker Hub.")
    max_template_size: int = _setting(
        "10GiB", mebibytes(16), "Disk for a template's own files, and the largest upload."
    )
    volume_size: int = _setting("20GiB", mebibytes(64), "Size limit of a volume that names none.")
    max_volume_size: int = _setting(
        "1TiB", mebibytes(64), "Largest size that a volume may ask for."
    )
    prebuild: tuple[str, ...] = _setting(
        "", _words, "Public templates to build at the start, and not at their first use."
    )
    max_builds: int = _setting("4", count(1, 1000), "Templates being built at once.")
    build_timeout: int = _setting("2h", seconds, "Time that a build gets.")
    ready_timeout: int = _setting("10m", seconds, "Time that its ready command gets.")
    tls: str = _setting("auto", _tls, "local for a generated CA, off, or auto: local on loopback.")
    tls_cert: Path | None = _optional(_path, "Your own certificate chain, as PEM.")
    tls_key: Path | None = _optional(_path, "Its key, if in another file.")
    egress_private_allow: tuple[str, ...] = _setting(
        "", _targets, "Private names and ranges that sandboxes may reach."
    )
    egress_ceiling: tuple[str, ...] = _setting(
        "", _targets, "The only names and ranges that any sandbox may reach."
    )
    egress_tls_exempt: tuple[str, ...] = _setting(
        "", _names, "Names whose TLS the gateway does not terminate."
    )
    egress_proxy: str | None = _optional(_proxy_url, "An HTTP proxy for all outbound traffic.")
    egress_max_connections: int = _setting(
        "1024", count(1, 100_000), "Outbound connections of one sandbox at once."
    )
    gateway_workers: int | None = _optional(
        count(1, MAX_GATEWAY_WORKERS), "Most processes of the gateway, if not one for two cores."
    )
    data_workers: int | None = _optional(
        count(0, 64), "Processes for commands, files and ports, if not one for four cores."
    )
    identity_issuer: str | None = _optional(
        _base_url, "The issuer that identity tokens name, if not the server's own URL."
    )
    audit_retention: int = _setting("30d", seconds, "How long egress decisions are kept.")
    audit_max_records: int = _setting(
        "1000000", count(1, 10**9), "Egress decisions kept for each team."
    )
    role: str = _setting(
        "all", _one_of("all", "api", "node"), "all on one machine; api or node in a cluster."
    )
    database_url: str | None = _optional(_database_url, "A cluster's PostgreSQL.")
    bucket: str | None = _optional(_bucket_url, "A cluster's S3 bucket, as s3://NAME/PREFIX.")
    s3_endpoint: str | None = _optional(_url, "The URL of an S3 server other than Amazon's.")
    cluster_key: str | None = _optional(
        _long_key, "The secret from which all of a cluster's keys derive."
    )
    advertise: str = _setting("", str, "The host at which API replicas reach this node.")
    node_name: str = _setting("", str, "What people call this node, if not its host name.")
    # A node cannot renew its lease while the database fails over, which may take three minutes.
    node_lease: int = _setting("4m", _duration(5), "Silence after which a node counts as lost.")
    drain_timeout: int = _setting(
        "10m", _duration(0), "Time to move a node's sandboxes, or end an API replica's streams."
    )
    status_listen: Address | None = _optional(
        _address, "A second address, for a cluster's probes and autoscaler."
    )
    operator_key: str | None = _optional(
        _long_key, "The key for the operator's routes, in place of the generated one."
    )
    open_sandboxes: bool = _setting(
        "off", _switch, "on lets anyone who knows its id into a sandbox made without secure: true."
    )
    log_format: str = _setting("text", _one_of("text", "json"), "text or json.")
    log_level: str = _setting(
        "info", _one_of("debug", "info", "warning", "error"), "debug, info, warning or error."
    )

    def __post_init__(self) -> None:
        for name in ("cpus", "memory"):
            if getattr(self, name) > getattr(self, f"max_{name}"):
                raise HostError(f"--{name} is above --max-{name}. Lower one or raise the other.")
        if self.tls_cert and self.tls == "local":
            raise HostError("Use either --tls local or --tls-cert, not both.")
        if self.tls_key and not self.tls_cert:
            raise HostError("--tls-key needs --tls-cert.")
        for name in _NEEDED_BY.get(self.role, ()):
            required(self, name)


FIELDS = {field.name: field for field in dataclasses.fields(Settings)}
CLUSTER_ONLY = (
    *("role", "database_url", "bucket", "s3_endpoint", "cluster_key", "advertise", "node_name"),
    *("node_lease", "drain_timeout", "status_listen"),
)


def required(settings: Settings, name: str) -> str:
    """Returns a setting that is optional on one machine, and that a cluster cannot do without."""
    if not (value := getattr(settings, name)):
        raise HostError(f"A cluster needs {flag_name(name)}, or SPACE_{name.upper()}.")
    return str(value)


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")
