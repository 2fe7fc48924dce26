"""The forms of the Connect protocol that the official SDKs do not use: binary, and gzip."""

import gzip
import json
import struct

import pytest
from e2b import CommandExitException, FileNotFoundException, FileType, Sandbox
from e2b.envd.filesystem import filesystem_pb as files
from e2b.envd.process import process_pb as processes

from conformance import binary
from conformance.waiting import PATIENCE

STAT, START = "/filesystem.Filesystem/Stat", "/process.Process/Start"


def envelopes(content):
    while content:
        flags, length = struct.unpack_from(">BI", content)
        yield flags, content[5 : 5 + length]
        content = content[5 + length :]


@pytest.mark.parametrize("form", binary.FORMS[1:])
def test_commands_and_files_in_binary(monkeypatch, sandbox, folder, form):
    as_json = sandbox.files.get_info(folder)
    binary.switch(monkeypatch, form)
    box = Sandbox.connect(sandbox.sandbox_id, request_timeout=PATIENCE)
    assert box.files.get_info(folder) == as_json

    cat = box.commands.run("cat; echo $A >&2; exit 3", envs={"A": "€"}, stdin=True, background=True)
    assert cat.pid in [each.pid for each in box.commands.list()]
    box.commands.send_stdin(cat.pid, text := "line\n" * 100_000)
    box.commands.close_stdin(cat.pid)
    with pytest.raises(CommandExitException) as ended:
        cat.wait()
    assert (ended.value.stdout, ended.value.stderr, ended.value.exit_code) == (text, "€\n", 3)

    box.commands.run("touch $(seq 300)", cwd=folder)
    listed = box.files.list(folder)
    assert [each.name for each in listed] == sorted(map(str, range(1, 301)))
    assert {each.type for each in listed} == {FileType.FILE}
    with pytest.raises(FileNotFoundException):
        box.files.get_info(f"{folder}/missing")


def test_a_binary_reply_has_the_requests_content_type(envd):
    request = files.StatRequest(path="/etc").to_binary()
    reply = envd.post(STAT, content=request, headers={"Content-Type": "application/proto"})
    assert reply.headers["Content-Type"] == "application/proto"
    assert files.StatResponse.from_binary(reply.content).entry.path == "/etc"


def test_a_binary_stream_ends_in_json(envd):
    config = processes.ProcessConfig(cmd="true", cwd="/missing")
    request = processes.StartRequest(process=config).to_binary()
    reply = envd.post(
        START,
        content=struct.pack(">BI", 0, len(request)) + request,
        headers={"Content-Type": "application/connect+proto"},
    )
    assert reply.headers["Content-Type"] == "application/connect+proto"
    ((flags, payload),) = envelopes(reply.content)
    assert (flags, json.loads(payload)["error"]["code"]) == (2, "invalid_argument")


def test_a_compressed_stream_is_answered_in_kind(envd):
    command = {"process": {"cmd": "head", "args": ["-c", "1000000", "/dev/zero"]}}
    request = gzip.compress(json.dumps(command).encode())
    headers = {"Connect-Content-Encoding": "gzip", "Connect-Accept-Encoding": "gzip"}
    reply = envd.post(
        START,
        content=struct.pack(">BI", 1, len(request)) + request,
        headers={"Content-Type": "application/connect+json", **headers},
    )
    assert reply.headers["Connect-Content-Encoding"] == "gzip"
    unpacked = [
        gzip.decompress(each) if bits & 1 else each for bits, each in envelopes(reply.content)
    ]
    assert json.loads(unpacked[-2])["event"]["end"]["exited"]
    assert len(reply.content) < 100_000 < 1_000_000 < sum(map(len, unpacked))


def test_an_unknown_compression_is_unimplemented(envd):
    reply = envd.post(STAT, json={"path": "/"}, headers={"Content-Encoding": "snappy"})
    assert (reply.status_code, reply.json()["code"]) == (501, "unimplemented")
    assert "gzip" in reply.json()["message"]


@pytest.mark.extension
@pytest.mark.parametrize("kind", ["application/grpc", "application/grpc-web+proto", "text/plain"])
def test_another_form_gets_a_415_that_names_those_served(envd, kind):
    for method, family in ((STAT, "application/"), (START, "application/connect+")):
        reply = envd.post(method, content=bytes(5), headers={"Content-Type": kind})
        assert reply.status_code == 415
        assert reply.headers["Accept-Post"] == f"{family}json, {family}proto"
        assert f"{family}json or {family}proto" in reply.json()["message"]
