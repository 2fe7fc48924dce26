"""An origin can verify a sandbox's token from the discovery document. The guest never has it."""

import shlex
from pathlib import Path

import httpx
import jwt
import pytest
from e2b import Secret

from tests.harness import native
from tests.harness.guests import curl, header_rule, run
from tests.harness.marks import slow_on_firecracker
from tests.harness.servers import eventually

AUDIENCE = "sts.a.test"
IAM = {"tokens": {"Cloud": Secret.iam_token(audience=AUDIENCE, token_type="JWT-SVID")}}
BEARER = "Bearer ${e2b.identity.tokens.Cloud}"
NETWORK = {"rules": header_rule("x.a.test", Authorization=BEARER)}


def sent_by(sandbox, internet):
    """The token that the origin gets, which it also echoes to the guest."""
    internet.reset()
    reply = curl(sandbox, "-i -H 'Authorization: mine' https://x.a.test/ | tee -a /root/replies")
    (request,) = internet.requests()
    token = request.headers["authorization"].removeprefix("Bearer ")
    assert reply.count("Bearer " + "*" * len(token)) == 2
    return token


def verified(token, issuer, audience=AUDIENCE):
    """What a relying party does, which knows only the issuer's URL."""
    document = httpx.get(f"{issuer}/.well-known/openid-configuration").json()
    key = jwt.PyJWKClient(document["jwks_uri"]).get_signing_key_from_jwt(token)
    algorithms = document["id_token_signing_alg_values_supported"]
    return jwt.decode(token, key, algorithms, audience=audience, issuer=issuer, leeway=60)


@slow_on_firecracker
def test_a_token_is_verified_at_the_origin_and_is_nowhere_in_the_guest(server, create, internet):
    box = create(server, iam=IAM, network=NETWORK)
    claims = verified(token := sent_by(box, internet), server.url)
    (team,) = server.api.get("/teams").json()
    path = f"{team['teamID']}/{box.sandbox_id}/{claims['execution_id']}"
    assert claims["sub"] == f"spiffe://{server.host.address}/{path}"
    assert (claims["template_id"], claims["exp"] - claims["iat"]) == ("base", 900)
    assert sent_by(box, internet) == token
    with pytest.raises(jwt.InvalidAudienceError):
        verified(token, server.url, "another")

    # A value that the guest does hold shows that each search can find one.
    signature, decoy = token.rpartition(".")[2], f"decoy-{box.sandbox_id}"
    box.files.write("/root/decoy", decoy)
    holder = box.commands.run(f"x={decoy}; echo; read y", background=True, stdin=True, timeout=0)
    next(iter(holder))
    run(box, "sync")
    disk = f"{server.data_dir}/store/sandboxes/{box.sandbox_id}/disk.ext4"
    search = shlex.quote(Path(__file__).parents[1].joinpath("harness/search.py").read_text())
    for what in (f"file {disk}", f"memory {' '.join(map(str, server.pids(box)))}"):
        assert server.host.sh(f"python3 -c {search} {decoy},{signature} {what}").split() == [decoy]

    box.kill()
    audit = server.api.get("/v1/audit", params={"sandbox": box.sandbox_id})
    assert ["identity.tokens.Cloud"] in [each["secrets"] for each in audit.json()["items"]]
    assert signature not in audit.text + server.log()


@slow_on_firecracker
def test_a_fork_has_its_own_identity_and_a_resume_its_own_execution(server, create, internet):
    box = create(server, iam=IAM, network=NETWORK)
    first = verified(sent_by(box, internet), server.url)
    box.pause()
    resumed = verified(sent_by(box := server.connect(box.sandbox_id), internet), server.url)
    assert resumed["sandbox_id"] == first["sandbox_id"]
    assert resumed["execution_id"] != first["execution_id"]

    (fork,) = box.fork()
    with fork:
        claims = verified(sent_by(fork, internet), server.url)
    assert claims["sandbox_id"] == fork.sandbox_id != box.sandbox_id


def test_a_sandbox_gets_only_the_tokens_that_it_was_created_with(container, create, internet):
    source = create(container, iam=IAM, network=NETWORK)
    snapshot = source.create_snapshot().snapshot_id
    copy, plain = create(container, template=snapshot), create(container)
    container.api.delete(f"/templates/{snapshot}").raise_for_status()
    plain.update_network(NETWORK)
    internet.reset()
    for box in (copy, plain):
        assert "created with no identity token 'Cloud'" in curl(box, "https://x.a.test/")
    assert internet.requests() == []


def test_a_new_key_is_published_before_it_signs(container, internet):
    body = {"identity_tokens": {"Cloud": AUDIENCE}}
    body["network"] = {"headers": {"x.a.test": {"Authorization": BEARER}}}
    with native.box(container.api, **body) as made:
        old = sent_by(box := container.connect(made.sandbox_id), internet)
        container.space("keys", "rotate", "identity")
        eventually(lambda: len(published(container)) == 2)
        assert sent_by(box, internet) == old
        container.space("keys", "retire", "identity")
        eventually(lambda: len(published(container)) == 1)
        assert verified(sent_by(box, internet), container.url)["sandbox_id"] == box.sandbox_id
    with pytest.raises(jwt.PyJWKClientError):
        verified(old, container.url)


def published(server):
    return httpx.get(f"{server.url}/.well-known/jwks.json").json()["keys"]
