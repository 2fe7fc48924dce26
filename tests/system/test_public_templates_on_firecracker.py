"""The conformance cases of the MCP gateway, the coding agents and the desktop, in microVMs."""

import pytest
from e2b import Template

from tests.harness import public_templates
from tests.harness.suite import assert_passes

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2 * 3600)]


def test_mcp_and_claude_code(firecracker_host, mcp_root):
    with public_templates.on_firecracker(firecracker_host, "mcp-gateway", mcp_root) as server:
        same_files = Template().from_template("base")
        Template.build(same_files, "claude", cpu_count=1, memory_mb=512, **server.options)
        assert_passes(server, "test_mcp.py", "test_coding_agents.py")


def test_the_desktop(firecracker_host, desktop_root):
    with public_templates.on_firecracker(firecracker_host, "desktop", desktop_root) as server:
        assert_passes(server, "test_desktop.py")
