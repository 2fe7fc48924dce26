"""The MCP gateway: `template` is its recipe, and `guest` is what runs in the sandbox."""
