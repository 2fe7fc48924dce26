"""Addresses, keys and selections as people type them."""

import pytest
from e2b import ConnectionConfig
from e2b.volume.connection_config import VolumeConnectionConfig
from typer.testing import CliRunner

from conformance.runner.errors import CannotRun
from conformance.runner.selection import features_named
from conformance.runner.target import Target
from space.cli.conformance import app

KEY = {"E2B_API_KEY": "e2b_0123456789"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("http://a.test:7700/", "http://a.test:7700"),
        (" HTTPS://A.Test/e2b//\r\n", "https://a.test/e2b"),
        ("a.test", "https://a.test"),
        ("10.0.0.5:7700", "https://10.0.0.5:7700"),
        ("localhost:7700", "http://localhost:7700"),
        ("127.0.0.1:7700/", "http://127.0.0.1:7700"),
        ("[::1]:7700", "http://[::1]:7700"),
        ("bücher.test", "https://xn--bcher-kva.test"),
    ],
)
def test_an_address(typed, meant):
    assert Target.from_options(typed, KEY).url == meant


@pytest.mark.parametrize(
    "typed",
    [
        *("", "http://", "ftp://a.test", "a.test:port", "a.test:99999", "a b", "[::1", "a..test"),
        *("http:/a.test", "http//a.test", "https://me:hunter2@a.test", "a.test/?key=hunter2"),
    ],
)
def test_what_is_no_address(typed):
    with pytest.raises(CannotRun, match="--url") as failure:
        Target.from_options(typed, KEY)
    assert "hunter2" not in str(failure.value)


def test_the_key_is_trimmed_and_never_printed():
    target = Target.from_options("a.test", {"E2B_API_KEY": " e2b_0123456789\r\n"})
    assert target.api_key == "e2b_0123456789"
    assert target.api_key not in repr(target)


@pytest.mark.parametrize("key", ["", " ", "Bearer e2b_1", "e2b_\u200b1"])
def test_what_is_no_key(key):
    with pytest.raises(CannotRun, match="E2B_API_KEY"):
        Target.from_options("a.test", {"E2B_API_KEY": key})


@pytest.mark.parametrize(
    ("options", "sandbox_url"),
    [
        ({}, "https://49983-id.a.test"),
        ({"domain": "*.B.test:8443"}, "https://49983-id.b.test:8443"),
        ({"sandbox_url": "b.test/"}, "https://b.test"),
    ],
)
def test_the_sdk_goes_where_the_options_say_and_nowhere_else(monkeypatch, options, sandbox_url):
    stale = {"E2B_SANDBOX_URL": "https://old.test", "E2B_DOMAIN": "e2b.app", "E2B_DEBUG": "true"}
    for name, value in Target.from_options("api.a.test", KEY, **options).environment(stale).items():
        monkeypatch.setenv(name, value)
    config = ConnectionConfig()
    assert config.api_url == VolumeConnectionConfig().api_url == "https://api.a.test"
    assert config.get_sandbox_url("id", None) == sandbox_url
    assert "e2b" not in config.domain


def test_features_are_named_loosely():
    assert features_named(["Commands, file-access", "commands"]) == ("commands", "file_access")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--url a.test", "Set E2B_API_KEY"),
        ("--feature comands", "Did you mean commands?"),
        ("--url a.test --runtime container", "cannot go with --url"),
        ("--domain a.test", "need --url"),
        ("--url a.test --output /etc/passwd/reports", "Change --output"),
    ],
)
def test_mistakes_get_advice(arguments, advice):
    done = CliRunner().invoke(app, arguments)
    assert done.exit_code == 2
    assert advice in done.output
