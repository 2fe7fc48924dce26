"""Each public member of the installed SDKs has a case in `conformance/`, or a row in the docs."""

import json
import subprocess
import sys

import e2b
import e2b_code_interpreter
import pytest
from e2b.sandbox_async.filesystem.filesystem import Filesystem as AsyncFilesystem
from e2b.template.main import TemplateBuilder

from tests.harness import sdk_claims, sdk_surface
from tests.harness.suite import PUBLIC_FILES

WITH_A_CASE = set().union(*map(sdk_claims.with_a_case, ["plain", *PUBLIC_FILES.values()]))
WITH_A_ROW = sdk_claims.with_a_row()

RECORDED = """
import pytest
from e2b import AsyncTemplate, BuildException, InvalidArgumentException, SandboxException, Template
from e2b import wait_for_port

@pytest.fixture
def tidy():
    yield
    Template().from_node_image()

def test_calls(tidy):
    Template.build  # Named, but not called.
    AsyncTemplate().from_python_image().skip_cache().set_ready_cmd(wait_for_port(1))

def test_errors():
    with pytest.raises(BuildException, match="mcp-gateway"):
        Template().from_base_image().add_mcp_server("any")
    with pytest.raises(InvalidArgumentException):
        Template().from_image("any", username="alone")
    with pytest.raises(SandboxException, match="password"):
        Template().from_image("any", username="alone")

def test_fails():
    assert not Template().from_bun_image()
"""


def neglected():
    twins = set(map(sdk_claims.async_twin, WITH_A_ROW))
    return sorted(sdk_surface.everything() - WITH_A_CASE - WITH_A_ROW - twins)


def test_every_member_has_a_case_or_a_row():
    assert not (names := neglected()), (
        f"Nothing covers {', '.join(names)}. Write a case and add the name to "
        f"{sdk_claims.USED.name}, or add a row under {sdk_claims.HEADING!r} in compatibility.md."
    )


def test_no_case_or_row_is_claimed_for_what_the_sdks_lack():
    assert (WITH_A_CASE | WITH_A_ROW) - sdk_surface.everything() == set()


def test_no_row_denies_a_case_that_exists():
    assert not WITH_A_CASE & WITH_A_ROW


@pytest.mark.parametrize(
    ("owner", "name", "reported"),
    [
        (e2b.Sandbox, "teleport", "Sandbox.teleport"),
        (AsyncFilesystem, "kill", "AsyncFilesystem.kill"),
        (TemplateBuilder, "list", "TemplateBuilder.list"),
        (e2b.Volume, "connect_all", "Volume.connect_all"),
        (e2b_code_interpreter.Sandbox, "run_file", "e2b_code_interpreter.Sandbox.run_file"),
    ],
)
def test_a_new_method_is_named_even_if_another_class_has_its_name(
    monkeypatch, owner, name, reported
):
    monkeypatch.setattr(owner, name, lambda self: None, raising=False)
    assert neglected() == [reported]


def test_a_new_error_class_is_named(monkeypatch):
    new = type("NewException", (e2b.SandboxException,), {"__module__": "e2b.exceptions"})
    monkeypatch.setattr(e2b, "NewException", new, raising=False)
    assert neglected() == ["NewException"]


def test_only_what_a_passing_test_itself_does_is_recorded(tmp_path):
    (tmp_path / "test_it.py").write_text(RECORDED)
    command = [sys.executable, "-m", "pytest", "-p", "tests.harness.sdk_recorder", tmp_path]
    command += [f"--rootdir={tmp_path}", f"--record={tmp_path}/record.json"]
    subprocess.run(command, cwd=sdk_claims.ROOT, capture_output=True)
    record = json.loads((tmp_path / "record.json").read_text())
    assert {name.partition("::")[2]: test["used"] for name, test in record.items()} == {
        "test_calls": [
            "TemplateBase.from_python_image",
            "TemplateBuilder.set_ready_cmd",
            "TemplateBuilder.skip_cache",
            "wait_for_port",
        ],
        "test_errors": [
            "BuildException",
            "TemplateBase.from_base_image",
            "TemplateBase.from_image",
            "TemplateBuilder.add_mcp_server",
        ],
        "test_fails": [],
    }
