"""Has Claude Code do a task in a sandbox that never holds its API key.

ANTHROPIC_API_KEY=... python claude.py "Write a haiku to haiku.txt"
"""

import os
import sys
import uuid

from e2b import ALL_TRAFFIC, Sandbox, Secret

API = "api.anthropic.com"

secret = Secret.create(f"anthropic-{uuid.uuid4().hex}", os.environ["ANTHROPIC_API_KEY"])
try:
    with Sandbox.create(
        "claude",
        timeout=1800,
        # Claude Code wants a key before it starts. The gateway replaces this one on the way out.
        envs={"ANTHROPIC_API_KEY": "held-by-the-gateway", "TASK": sys.argv[1]},
        network={
            "allow_out": [API],
            "deny_out": [ALL_TRAFFIC],
            "rules": {API: [{"transform": {"headers": {"x-api-key": Secret.fill(secret)}}}]},
        },
    ) as sandbox:
        command = 'printf %s "$TASK" | claude --print --dangerously-skip-permissions'
        print(sandbox.commands.run(command, timeout=0).stdout, end="")
finally:
    Secret.destroy(secret.name)
