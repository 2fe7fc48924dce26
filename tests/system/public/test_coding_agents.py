"""The coding agents, as their makers publish them."""

import sys
import uuid

import pytest

from core.builds.public.agents.template import AGENTS
from tests.harness import model_api
from tests.harness.environments import run_as_client
from tests.harness.suite import ROOT, assert_passes

pytestmark = pytest.mark.timeout(1800)

PROGRAMS = {"anthropic-claude-code": "claude", "openai-codex": "codex"}


def test_the_conformance_cases(server_with):
    assert_passes(server_with("claude"), "test_coding_agents.py")


def test_the_examples_agent_uses_a_key_that_it_cannot_find(server_with, internet, tmp_path):
    server, key = server_with("claude"), f"sk-ant-{uuid.uuid4().hex}"
    # In two parts, or the command would find itself.
    search = f"grep -rlsa '{key[:-1]}[{key[-1]}]' /proc/[0-9]*/environ /home /tmp /run /etc"
    command = f"echo key=$ANTHROPIC_API_KEY found=$(sudo {search} | wc -l) sum=$((6 * 7))"
    example = sys.executable, ROOT / "examples/coding-agent/claude.py", "Find your key; $(it's)"
    with model_api.serving(internet, key, command):
        done = run_as_client(server, tmp_path, *example, ANTHROPIC_API_KEY=key)
    assert done.returncode == 0, done.stderr
    assert "key=held-by-the-gateway found=0 sum=42" in done.stdout
    assert server.api.get("/secrets").json() == []


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_the_user_can_run_the_pinned_version(server_with, create, agent):
    sandbox = create(server_with(agent.name), template=agent.name)
    ran = sandbox.commands.run(f"{PROGRAMS.get(agent.name, agent.name)} --version", timeout=300)
    assert agent.summary.split()[-1] in ran.stdout + ran.stderr
