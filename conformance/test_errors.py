"""The class and the words of each error, since programs match on both."""

import uuid

import e2b_code_interpreter
import pytest
from e2b import (
    AuthenticationException,
    FileNotFoundException,
    InvalidArgumentException,
    NotFoundException,
    SandboxException,
    SandboxNotFoundException,
    TimeoutException,
)

from conformance.waiting import PATIENCE
from conformance.wire import assert_error


def test_a_wrong_key(sandbox):
    with pytest.raises(AuthenticationException, match=r"^401: Unauthorized.* - \w"):
        sandbox.get_info(api_key="e2b_" + "0" * 40)


async def test_an_unknown_sandbox(sdk):
    unknown = "i" + "0" * 20
    with pytest.raises(SandboxNotFoundException, match=f"{unknown} not found"):
        await sdk.get_metrics(unknown)


def test_an_unknown_template(create, name):
    with pytest.raises(SandboxException, match=f"^404: template '{name}' not found") as refusal:
        create(name)
    assert refusal.value.status_code == 404


def test_an_unknown_user(sandbox):
    with pytest.raises(AuthenticationException, match="invalid username: 'no-such-user'"):
        sandbox.commands.run("true", user="no-such-user")


def test_an_unknown_process(sandbox):
    with pytest.raises(NotFoundException, match="process with pid 4194305 not found"):
        sandbox.commands.connect(4194305)


def test_a_missing_file(sandbox, folder):
    with pytest.raises(FileNotFoundException, match=f"path '{folder}/missing' does not exist"):
        sandbox.files.read(f"{folder}/missing")


def test_a_missing_working_directory(sandbox, folder):
    with pytest.raises(InvalidArgumentException, match=f"cwd '{folder}/missing' does not exist"):
        sandbox.commands.run("true", cwd=f"{folder}/missing")


def test_a_directory_in_place_of_a_file(sandbox, folder):
    with pytest.raises(InvalidArgumentException, match=f"path '{folder}' is a directory"):
        sandbox.files.read(folder)


async def test_a_command_that_outlasts_its_timeout(box):
    with pytest.raises(TimeoutException, match="exceeding 'timeout'"):
        await box.commands.run("exec sleep 900", timeout=4)


def test_running_code_where_there_is_no_interpreter(sandbox):
    plain = e2b_code_interpreter.Sandbox.connect(sandbox.sandbox_id)
    with pytest.raises(TimeoutException, match="port is not open"):
        plain.run_code("1", timeout=PATIENCE)


@pytest.mark.parametrize("route", ["/templates", "/v2/templates"])
def test_listing_templates_for_another_team(api, route):
    assert_error(api.get(route, params={"teamID": str(uuid.UUID(int=0))}), 400)


@pytest.mark.extension
def test_building_a_template_for_another_team(api, name):
    assert_error(
        api.post("/v3/templates", json={"name": name, "teamID": str(uuid.UUID(int=0))}), 400
    )


def test_a_malformed_build_id(api):
    assert_error(api.get("/templates/any/builds/not-an-id/status"), 400)


def test_envds_internal_routes_are_out_of_reach(envd):
    assert_error(envd.post("/init", json={}), 404)
