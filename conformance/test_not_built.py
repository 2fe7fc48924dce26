"""MCP, the desktop, workload identity and systemd: each is refused in plain words."""

import pytest
from e2b import (
    AsyncSecret,
    BuildException,
    Sandbox,
    SandboxException,
    SandboxQuery,
    Secret,
    Template,
)

pytestmark = pytest.mark.extension


@pytest.fixture
def refused(create, label):
    """Tries a create, which must fail with these words and leave no sandbox."""

    def refused(words, *template, **options):
        with pytest.raises(SandboxException, match=words):
            create(*template, allow_internet_access=False, **options)
        assert Sandbox.list(SandboxQuery(metadata=label)).next_items() == []

    return refused


def test_the_mcp_option(refused):
    refused(r"^400: .*no MCP gateway.*as a command", mcp={"duckduckgo": {}})


def test_the_mcp_template(refused):
    refused(r"^404: .*mcp-gateway.*not built", "mcp-gateway")


def test_adding_an_mcp_server_to_a_template(name):
    # It names no server, so that where the template exists, nothing is downloaded.
    template = Template().from_template("mcp-gateway").add_mcp_server([])
    with pytest.raises(BuildException, match=r"mcp-gateway.*not built"):
        Template.build(template, name)


def test_the_desktop(refused):
    refused(r"^404: .*desktop.*not built", "desktop")


@pytest.mark.parametrize("secrets", [Secret, AsyncSecret], ids=["sync", "async"])
def test_a_workload_token(refused, secrets):
    token = secrets.iam_token(audience="https://example.com", token_type="JWT-SVID")
    refused(r"^400: .*iam.*no workload tokens.*secret", iam={"tokens": {"cloud": token}})


def test_a_workload_tokens_placeholder(refused):
    headers = {"Authorization": "Bearer ${e2b.identity.tokens.cloud}"}
    rules = {"api.example.com": [{"transform": {"headers": headers}}]}
    refused(r"^400: .*placeholder.*Use a secret", network={"rules": rules})
