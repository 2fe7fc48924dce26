"""The recipe for `mcp-gateway`. It starts nothing: after a create, the SDK runs `mcp-gateway`."""

from pathlib import Path

from core.builds.public.agents.template import CLAUDE
from core.builds.public.template import Copy, PublicTemplate

_HOME = "/opt/mcp-gateway/space_mcp"

MCP_GATEWAY = PublicTemplate(
    "mcp-gateway",
    "The MCP gateway, for Sandbox.create(mcp=...)",
    [
        *CLAUDE.steps,  # E2B's examples run Claude Code in this template.
        Copy(Path(__file__).with_name("guest"), _HOME),
        f"bash {_HOME}/install.sh",
        "mcp-gateway pull filesystem time",  # Small, and of use in a sandbox with no network.
    ],
)
