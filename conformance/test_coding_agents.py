"""The templates that have a coding agent installed."""

from conformance import public

pytestmark = public.MARKS


def test_claude_code_is_on_the_users_path(create):
    sandbox = public.when_built(create, "claude", allow_internet_access=False)
    assert "Claude Code" in sandbox.commands.run("claude --version", timeout=0).stdout
