"""Public templates are built at their first use, once, and are shared through the cache."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import SandboxException, Template

from tests.harness import native
from tests.harness.hosts import ThisMachine
from tests.harness.internet import PRIVATE, A
from tests.harness.public_templates import with_small_catalogue
from tests.harness.servers import eventually, serving


@pytest.fixture(scope="module")
def small(internet):
    with (
        with_small_catalogue(ThisMachine()) as (host, flags),
        serving(host, "container", *flags, "--busy-timeout", "3s") as server,
    ):
        server.give_back_spare_disk()
        yield server


def post(server, name):
    return server.api.post("/v2/sandboxes", json={"templateID": name})


def settled(server, name):
    """The first answer to a create that is not a request to wait."""
    return eventually(lambda: (r := post(server, name)).status_code != 503 and r, 1200)


def builds_of(server, name):
    with native.operator(server) as operator:
        found = operator.get(f"/v1/templates/{name}", headers={"Space-Team": "shared"})
    return [build["status"] for build in native.ok(found)["builds"]]


def statuses(server):
    listed = json.loads(server.space("templates", "catalogue", "--json"))
    return {each["name"]: each["status"] for each in listed}


def read(server, name, path):
    sandbox = server.connect(native.ok(settled(server, name))["sandboxID"])
    with sandbox:
        return sandbox.files.read(path)


def test_twenty_creates_start_one_build_and_are_told_how_far_it_is(small, internet):
    internet.reset()
    assert Template.exists("gated", **small.options)
    with ThreadPoolExecutor(20) as threads:
        replies = list(threads.map(post, [small] * 20, ["gated"] * 20))
    assert {(each.status_code, each.headers["retry-after"]) for each in replies} == {(503, "10")}
    eventually(lambda: "at step 2 of 2 is 'first'" in post(small, "gated").json()["message"], 120)
    assert statuses(small).items() >= {"gated": "building", "desktop": None}.items()

    internet.released.set()
    assert read(small, "gated", "/fetched") == "first\nsecond\n"
    assert (builds_of(small, "gated"), len(internet.requests())) == (["ready"], 1)


def test_a_failed_build_names_the_host_and_the_step_and_the_next_use_tries_again(
    small, internet, monkeypatch
):
    def failure():
        reply = settled(small, "needy")
        assert reply.status_code == 404
        return reply.json()["message"]

    assert "step 2 of 2: packages.test was not reached (the name does not resolve)" in failure()
    monkeypatch.setitem(internet.names, "packages.test", PRIVATE)
    message = failure()
    assert "packages.test was not reached (closed range" in message
    assert "--egress-private-allow" in message

    monkeypatch.setitem(internet.names, "packages.test", A)
    assert "packages.test" in read(small, "needy", "/fetched")


def test_a_build_waits_for_its_parent_and_a_teams_own_template_wins_for_that_team(small):
    own = Template().from_template("parent").run_cmd("echo own >> /who", user="root")
    Template.build(own, "parent", **small.options)  # With one place for builds, which both need.
    assert read(small, "parent", "/who") == "parent\nown\n"
    assert read(small, "shared/parent", "/who") == "parent\n"
    with native.team(small, "other") as other, native.box(other, template="parent") as box:
        assert box.run("cat /who") == "parent\n"


def test_other_names_and_tags_start_no_build(small):
    with pytest.raises(SandboxException, match=r"404.*base, code-interpreter-v1, .*small"):
        small.create(template="smal")
    for name in ("small:v2", "default/small"):
        assert post(small, name).status_code == 404
    assert statuses(small)["small"] is None
    status, output = small.host.run(small.command("serve", "--prebuild", "smal"))
    assert (status, "'smal' is not a public template" in output) == (1, True)


@pytest.mark.slow
def test_the_next_server_on_the_machine_copies_the_disk_from_the_cache(request, runtime, internet):
    def stamp(*more):
        with serving(host, runtime, *flags, *more) as server:
            if more:
                eventually(lambda: statuses(server)["small"] == "ready", 1200)
            trust = read(server, "small", "/etc/ssl/certs/ca-certificates.crt")
            authorities.append(read(server, "small", "/usr/local/share/ca-certificates/space.crt"))
            assert [each for each in authorities if each.strip() in trust] == authorities[-1:]
            return read(server, "small", "/stamp")

    authorities = []
    machine = (
        ThisMachine() if runtime == "container" else request.getfixturevalue("firecracker_host")
    )
    with with_small_catalogue(machine) as (host, flags):
        first = stamp()
        assert stamp("--prebuild", "small") == first
        if runtime == "container":
            host.sh(f"truncate -s -100 {flags[1]}/template-small/*/disk.pack")
            assert first != stamp() == stamp()
