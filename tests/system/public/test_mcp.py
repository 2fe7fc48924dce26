"""The MCP gateway, with the official client."""

import contextlib
import json
import shlex
import ssl
from pathlib import Path

import httpx2
import pytest
from e2b import SandboxException, Template
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from core.builds.public.mcp.guest.config import LISTED
from core.storage.data_dir import DataDir
from tests.harness import package_hosts
from tests.harness.suite import assert_passes

pytestmark = pytest.mark.timeout(1800)

OURS = "github/team/ours"
SETTINGS = {
    "install_cmd": "echo installed-once >> installed",
    "run_cmd": "/opt/mcp-gateway/venv/bin/python server.py",
    "envs": {"COLOUR": "teal"},
}
REPOSITORY = """
    git config --system url./srv/.insteadOf https://github.com/
    cd /srv/team/ours && git init -q && git add .
    git -c user.name=test -c user.email=test@a.test commit -qm Start
"""


@pytest.fixture(scope="module")
def gateways(server_with):
    return server_with("mcp-gateway")


@pytest.fixture(scope="module")
def with_repository(gateways):
    """A template in which git finds that repository on the disk, since the tests have no GitHub."""
    template = Template(file_context_path=Path(__file__).parent).from_template("mcp-gateway")
    template = template.copy("repository_server.py", "/srv/team/ours/server.py", user="root")
    Template.build(template.run_cmd(REPOSITORY, user="root"), "repository", **gateways.options)
    return "repository"


@contextlib.asynccontextmanager
async def client_of(server, sandbox, token=None, **options):
    headers = {"Authorization": f"Bearer {token or sandbox.get_mcp_token()}"}
    trust = ssl.create_default_context(cafile=DataDir(Path(server.data_dir)).client_ca_bundle)
    async with (
        httpx2.AsyncClient(headers=headers, verify=trust, timeout=120) as http,
        Client(streamable_http_client(sandbox.get_mcp_url(), http_client=http), **options) as mcp,
    ):
        yield mcp


async def text_of(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.content[0].text


async def names(client):
    return {tool.name for tool in (await client.list_tools()).tools}


def test_the_conformance_cases(gateways):
    assert_passes(gateways, "test_mcp.py")


async def test_the_official_client_calls_two_servers_but_only_with_the_token(gateways, create):
    sandbox = create(gateways, mcp={"time": {}, "filesystem": {"paths": ["/home/user"]}})
    for mode in ("auto", "legacy"):
        async with client_of(gateways, sandbox, mode=mode) as client:
            assert await names(client) >= {"get_current_time", "write_file"}
            assert "+09:00" in await text_of(client, "get_current_time", timezone="Asia/Tokyo")
            await text_of(client, "write_file", path="/home/user/note", content=mode)
        assert sandbox.files.read("/home/user/note") == mode
    with pytest.RaisesGroup(MCPError, flatten_subgroups=True, allow_unwrapped=True):
        async with client_of(gateways, sandbox, token="wrong") as client:
            await names(client)


def test_an_agent_in_the_sandbox_reaches_the_url_that_the_sdk_gives(gateways, create):
    sandbox = create(gateways, mcp={"time": {}})
    url, header = sandbox.get_mcp_url(), f"Authorization: Bearer {sandbox.get_mcp_token()}"
    sandbox.commands.run(f"claude mcp add --transport http ours {url} --header '{header}'")
    assert "Connected" in sandbox.commands.run("claude mcp list", timeout=300).stdout
    assert sandbox.commands.run(f"curl -so /dev/null -w '%{{http_code}}' {url}").stdout == "401"


@pytest.mark.slow
async def test_a_repositorys_server_beside_one_of_the_catalogue(gateways, create, with_repository):
    sandbox = create(gateways, template=with_repository, mcp={OURS: SETTINGS, "time": {}})
    progress = []

    async def note(done, total, message):
        progress.append((done, total))

    async with client_of(gateways, sandbox) as client:
        assert await names(client) >= {"ours-get_current_time", "time-get_current_time", "describe"}
        assert await text_of(client, "ours-get_current_time") == "teatime"
        with pytest.raises(MCPError, match="ours-get_current_time or time-get_current_time"):
            await client.call_tool("get_current_time")
        described = await client.call_tool("describe", progress_callback=note)
        assert (described.content[0].text, progress) == ("installed-once teal None", [(1, 2)])
        prompt = await client.get_prompt("greet", {"name": "Ada"})
        assert prompt.messages[0].content.text == "Hello, Ada"
        assert (await client.read_resource("notes://plan")).contents[0].text == "PLAN"

        with pytest.raises(MCPError, match=f"{OURS} has ended"):
            await client.call_tool("crash")
        assert await text_of(client, "describe") == "installed-once teal None"
    assert "last words" in sandbox.files.read("/var/log/mcp-gateway/gateway.log", user="root")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("servers", "cause"),
    [
        ({OURS: {}}, "takes runCmd"),
        ({"github/../x": SETTINGS}, "github/OWNER/REPO"),
        ({"github/team/absent": SETTINGS}, "(?s)could not be installed.*absent"),
        ({OURS: SETTINGS | {"install_cmd": "echo no compiler; false"}}, "no compiler"),
        ({OURS: {"run_cmd": "echo no key >&2"}}, "(?s)ended as it started.*no key"),
        ({OURS: {"run_cmd": "sleep 900"}}, "did not answer in time"),
        ({"time": {"zone": "UTC"}}, "time has no setting 'zone'"),
        ({"memory": {}}, "(?s)memory could not be installed.*getaddrinfo"),
    ],
)
def test_a_create_fails_with_the_cause(gateways, create, with_repository, servers, cause):
    with pytest.raises(SandboxException, match=cause):
        create(gateways, template=with_repository, mcp=servers)


@pytest.mark.slow
async def test_an_install_may_outlast_the_create(gateways, create, with_repository):
    gated = f"until [ -e /tmp/go ]; do sleep 0.2; done; {SETTINGS['install_cmd']}"
    servers = {OURS: SETTINGS | {"install_cmd": gated}}
    sandbox = create(gateways, template=with_repository, mcp=servers)
    sandbox.files.write("/tmp/go", "")
    async with client_of(gateways, sandbox) as client:
        assert await text_of(client, "describe") == "installed-once teal None"


@pytest.mark.slow
async def test_a_second_start_replaces_the_first_and_a_pause_changes_nothing(gateways, create):
    sandbox = create(gateways, mcp={})
    again = f"mcp-gateway --config {shlex.quote(json.dumps({'time': {}}))}"
    sandbox.commands.run(again, user="root", envs={"GATEWAY_ACCESS_TOKEN": "second"})
    sandbox.pause()
    sandbox = gateways.connect(sandbox.sandbox_id)
    assert sandbox.get_mcp_token() == "second"
    async with client_of(gateways, sandbox) as client:
        assert "convert_time" in await names(client)


@pytest.mark.slow
@pytest.mark.timeout(2400)
async def test_every_server_of_the_catalogue_starts_and_has_tools(gateways, outside, create):
    """They are installed into a template, and then run where there is no network to call."""
    build = f"""
from e2b import Template
template = Template().from_template("mcp-gateway")
for name in {list(LISTED)}:
    template = template.add_mcp_server(name)
Template.build(template, "every-server")
"""
    with package_hosts.reached_by(gateways, outside, package_hosts.everything()) as run:
        run(f"{gateways.host.python} -c {shlex.quote(build)}")
    values = {"paths": ["/tmp"], "url": "https://a.test"}
    extra = {"atlassian": {"jiraUrl": "https://a.test", "jiraPersonalToken": "x"}}
    without_tools = {}
    for name, entry in LISTED.items():
        settings = {key: values.get(key, "made-up") for key in entry.required} | extra.get(name, {})
        try:
            with gateways.create(template="every-server", mcp={name: settings}) as sandbox:
                async with client_of(gateways, sandbox) as client:
                    assert await names(client)
        except (SandboxException, ExceptionGroup) as error:
            without_tools[name] = repr(error)
    assert without_tools == {}, json.dumps(without_tools, indent=1)
