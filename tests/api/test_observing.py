"""/metrics, and the server's own log."""

import json

from prometheus_client.parser import text_string_to_metric_families

from tests.harness import native
from tests.harness.hosts import ThisMachine
from tests.harness.native import ok
from tests.harness.servers import eventually, serving


def test_metrics_and_json_logs(internet):
    flags = ("--log-format", "json", "--log-level", "debug", "--operator-key", "k" * 32)
    with serving(ThisMachine(), "container", *flags, "--max-sandboxes", "9") as server:
        server.api.headers["X-API-Key"] = "k" * 32

        def metric(name, **labels):
            families = text_string_to_metric_families(server.api.get("/metrics").text)
            samples = (sample for family in families for sample in family.samples)
            return sum(s.value for s in samples if (s.name, s.labels) == (name, labels))

        assert 'space_pool_claims_total{result="miss"} 0.0' in server.api.get("/metrics").text
        eventually(lambda: metric("space_pool_ready") == 2, seconds=120)
        warm = server.create(allow_internet_access=False, envs={"TOKEN": "hush-variable"})
        warm.commands.run("curl -s https://b.test/; true hush-command")
        url = warm.download_url("/etc/hostname", use_signature_expiration=60)
        assert server.api.get(url).is_success
        with native.box(server.api, cpus=1) as cold:
            paused = cold("POST /pause", headers={"X-Request-Id": "mine-1"})
            ok(server.api.put("/v1/secrets/a", json={"value": "hush-secret"}))
            counts = [
                metric("space_sandboxes", state=s) for s in ("running", "paused", "suspended")
            ]
            assert (counts, metric("space_vacancies")) == ([1, 1, 0], 7)
        for result in ("hit", "miss"):
            assert metric("space_pool_claims_total", result=result) == 1
            assert metric("space_create_seconds_count", path=f"pool_{result}") == 1
            assert metric("space_create_seconds_sum", path=f"pool_{result}") > 0
        eventually(lambda: metric("space_egress_decisions_total", kind="dns", verdict="refused"))
        server.api.headers["X-API-Key"] = server.env["E2B_API_KEY"]
        token = server.envd(warm).headers["X-Access-Token"]
        # What is not JSON is the announcement, on standard output.
        printed = [line for line in server.log().splitlines() if line.startswith("{")]
        others = [line for line in server.log().splitlines() if line and line not in printed]

    assert all(line.startswith(("SPACE is ready", "export ", "[ ! -r ")) for line in others)
    assert paused.headers["x-request-id"] == "mine-1"
    own = [line for line in map(json.loads, printed) if line.get("request_id") == "mine-1"]
    assert [line["sandbox_id"] for line in own] == [cold.sandbox_id] * 2
    assert "Paused" in own[0]["message"]
    assert (own[1]["route"], own[1]["status"]) == ("/v1/sandboxes/{id}/pause", 200)
    for credential in ("k" * 32, server.env["E2B_API_KEY"], token, "hush-", "signature"):
        assert credential not in "".join(printed)
