"""What port 49999 refuses."""

import pytest
from e2b import SandboxException

from core.builds.public.interpreter.guest import limits

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def test_bad_input(sandbox, port):
    with pytest.raises(SandboxException, match=r"400.*'cobol'.*Use python"):
        sandbox.run_code("1", language="cobol")
    for path, body, complaint in [
        ("/execute", {}, "`code`"),
        ("/execute", [], "Expected `object`"),
        ("/execute", {"code": 1}, "Expected `str`"),
        ("/execute", {"code": "", "language": "js", "context_id": "c"}, "not both"),
        ("/execute", {"code": "", "env_vars": {"A=B": ""}}, "without ="),
        ("/execute", {"code": "", "env_vars": {"A": "\0"}}, "NUL"),
        ("/execute", {"code": "", "env_vars": {"A": "x" * 2**17}}, "128 KiB"),
        ("/contexts", {"language": "cobol"}, "no kernel"),
        ("/contexts", {"cwd": "/absent"}, "not a directory"),
        ("/contexts", {"cwd": "\0"}, "not a directory"),
    ]:
        response = port.post(path, json=body)
        assert response.status_code == 400
        assert complaint in response.text
    assert port.post("/execute", content=b"\xff{").status_code == 400
    assert port.post("/execute", json={"code": "#" * limits.REQUEST_BYTES}).status_code == 413
    assert sandbox.run_code("1").execution_count == 1


def test_the_port_refuses_a_request_without_a_token(sandbox, port):
    assert port.get("/contexts").status_code == 200
    del port.headers["E2B-Traffic-Access-Token"]
    for wrong in ({}, {"E2B-Traffic-Access-Token": "wrong", "X-Access-Token": "wrong"}):
        for path in ("/execute", "/contexts"):
            response = port.post(path, json={"code": "open('ran', 'w')"}, headers=wrong)
            assert response.status_code in (401, 403)
    assert not sandbox.files.exists("ran")
