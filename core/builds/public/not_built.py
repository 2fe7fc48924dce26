"""E2B's public templates that have no counterpart here, and what to do instead."""

TEMPLATES = {
    "desktop": (
        "The desktop is not built yet. Build a template named desktop that has Xvfb, XFCE, "
        "xdotool, x11vnc and noVNC, or use a headless browser"
    ),
    "mcp-gateway": "The MCP gateway is not built yet. Run the MCP server as a command",
}
