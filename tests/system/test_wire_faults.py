"""The conformance suite can fail: its essential cases catch each of these faults on the wire."""

import base64

import pytest

from conformance.runner import session
from conformance.runner.report import Outcome
from conformance.runner.selection import Selection
from conformance.runner.target import Target
from conformance.runner.terminal import Terminal
from tests.harness.faulty_proxy import Fault, Proxy, in_json
from tests.harness.marks import slow_except

START, DOWNLOAD = "POST /process.Process/Start", "GET /files"
DETAIL, LIST = r"GET /sandboxes/\w+", "GET /v2/sandboxes"


def status(right, wrong):
    def spoil(reply):
        if reply.status == right:
            reply.status = wrong

    return spoil


def without_header(name):
    return lambda request_or_reply: request_or_reply.headers.pop(name, None)


def swap_stdout_and_stderr(message):
    if data := message.get("event", {}).get("data"):
        other = {"stdout": "stderr", "stderr": "stdout"}
        message["event"]["data"] = {other.get(name, name): text for name, text in data.items()}


def lose_the_unfinished_line(message):
    data = message.get("event", {}).get("data", {})
    if "stdout" in data:
        lines, newline, _ = base64.b64decode(data["stdout"]).rpartition(b"\n")
        data["stdout"] = base64.b64encode(lines + newline).decode()


def exit_as_a_shell_reports_it(message):
    end = message.get("event", {}).get("end", {})
    if end.get("exitCode") == -1:
        end["exitCode"] = 137


def lose_the_last_chunk(reply):
    if len(reply.body) > 65536:
        reply.body = reply.body[: len(reply.body) // 65536 * 65536]


def flip_one_bit(reply):
    if len(reply.body) > 1000:
        reply.body = reply.body[:1000] + bytes([reply.body[1000] ^ 1]) + reply.body[1001:]


def ignore_the_filter(request):
    request.url = request.url.copy_remove_param("metadata")


def ignore_the_key():
    """Takes every key for the first that it saw, which is the right one."""
    first = {}

    def spoil(request):
        request.headers["X-API-Key"] = first.setdefault("key", request.headers["X-API-Key"])

    return spoil


def call_links_files(content):
    if content["entry"].pop("symlinkTarget", None):
        content["entry"]["type"] = "FILE_TYPE_FILE"


def ignore_the_user(request):
    request.headers["Authorization"] = f"Basic {base64.b64encode(b'user:').decode()}"


def shift_the_end(content):
    content["endAt"] = content["endAt"].replace("Z", "+01:00")


# Each fault, and the case that is the first of its feature to fail.
FAULTS = {
    "wrong status": (
        Fault(r"DELETE /sandboxes/\w+", reply=status(404, 204)),
        "lifecycle/a_sandbox_from_create_to_kill",
    ),
    "dropped field": (
        Fault(DETAIL, reply=in_json(lambda detail: detail.pop("metadata"))),
        "lifecycle/a_sandbox_from_create_to_kill",
    ),
    "wrong time zone": (
        Fault(DETAIL, reply=in_json(shift_the_end)),
        "lifecycle/a_sandbox_from_create_to_kill",
    ),
    "ignored key": (
        Fault(r"\w+ /(v2/)?sandboxes.*", request=ignore_the_key()),
        "lifecycle/a_wrong_key_can_do_nothing",
    ),
    "ignored filter": (Fault(LIST, request=ignore_the_filter), "listing/paging"),
    "dropped header": (Fault(LIST, reply=without_header("X-Next-Token")), "listing/paging"),
    "wrong order": (Fault(LIST, reply=in_json(list.reverse)), "listing/paging"),
    "swapped stdout and stderr": (
        Fault(START, message=swap_stdout_and_stderr),
        "commands/output_arrives_in_the_result_and_in_callbacks",
    ),
    "lost end of output": (
        Fault(START, message=lose_the_unfinished_line),
        "commands/output_arrives_in_the_result_and_in_callbacks",
    ),
    "ignored user": (
        Fault(START, request=ignore_the_user),
        "commands/the_user_sets_identity_and_home",
    ),
    "wrong exit code": (
        Fault(START, message=exit_as_a_shell_reports_it),
        "processes/list_and_kill",
    ),
    "lost last chunk": (
        Fault(DOWNLOAD, reply=lose_the_last_chunk),
        "transfers/chunks_up_compressed_and_down_as_a_stream",
    ),
    "corrupted byte": (
        Fault(DOWNLOAD, reply=flip_one_bit),
        "transfers/chunks_up_compressed_and_down_as_a_stream",
    ),
    "ignored range": (Fault(DOWNLOAD, request=without_header("Range")), "file_access/ranges"),
    "wrong file type": (
        Fault("POST /filesystem.Filesystem/Stat", reply=in_json(call_links_files)),
        "filesystem/a_link_describes_its_final_target",
    ),
}


def run_behind(fault, server, features):
    with Proxy(server.url, fault) as proxy:
        target = Target(proxy.url, server.env["E2B_API_KEY"], sandbox_url=proxy.url)
        selection = Selection(essential=True, features=tuple(features))
        return session.run(target, selection, Terminal(), fail_fast=True)


@pytest.mark.slow
def test_without_a_fault_the_same_cases_pass(container):
    catchers = {case_id for _, case_id in FAULTS.values()}
    report = run_behind(None, container, {case_id.split("/")[0] for case_id in catchers})
    assert report.succeeded
    assert catchers <= {case.id for case in report.cases if case.outcome is Outcome.PASSED}


@pytest.mark.timeout(150)  # Less than the suite's patience: no fault may be caught by waiting.
@pytest.mark.parametrize("name", slow_except(FAULTS, "wrong exit code"))
def test_a_fault_is_caught_and_harms_no_bystander(container, create, name):
    bystander = create(container)
    fault, catcher = FAULTS[name]
    report = run_behind(fault, container, [catcher.split("/")[0]])
    (failed,) = (case for case in report.cases if case.outcome is Outcome.FAILED)
    assert failed.id == catcher
    assert not failed.reason.startswith(("In setup", "In teardown"))
    assert not report.succeeded
    assert bystander.is_running()
