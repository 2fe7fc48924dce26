"""The recipes for the coding agents. Each installs its makers' package from npm."""

from pathlib import Path

from core.builds.public.template import Copy, PublicTemplate

NEWER_NODE = Copy(Path(__file__).with_name("node.sh"), "/opt"), "bash /opt/node.sh 24.16.0"
_NPM = "npm install --global --cache /tmp/npm --no-audit --no-fund --no-update-notifier"


def _agent(
    name: str, title: str, package: str, version: str, first: tuple[Copy | str, ...] = ()
) -> PublicTemplate:
    install = f"{_NPM} {package}@{version} && rm -r /tmp/npm"
    return PublicTemplate(name, f"{title} {version}", [*first, install])


CLAUDE = _agent("claude", "Claude Code", "@anthropic-ai/claude-code", "2.1.358")
_CODEX = _agent("codex", "Codex", "@openai/codex", "0.177.4")

AGENTS = [
    CLAUDE,
    _CODEX,
    _agent("opencode", "OpenCode", "opencode-ai", "1.19.5"),
    _agent("amp", "Amp", "@ampcode/cli", "0.0.1790142911-g7618fb"),
    _agent("copilot", "GitHub Copilot CLI", "@github/copilot", "1.0.102"),
    _agent("droid", "Factory's Droid", "droid", "0.215.0"),
    _agent("gemini", "Gemini CLI", "@google/gemini-cli", "0.72.0"),
    _agent("grok", "Grok Build", "@xai-official/grok", "1.0.41"),
    _agent("openclaw", "OpenClaw", "openclaw", "2026.9.6", NEWER_NODE),
    _agent("pi", "Pi", "@earendil-works/pi-coding-agent", "1.11.0", NEWER_NODE),
    # The names in E2B's cookbook.
    PublicTemplate("anthropic-claude-code", CLAUDE.summary, CLAUDE.steps),
    PublicTemplate("openai-codex", _CODEX.summary, _CODEX.steps),
]
