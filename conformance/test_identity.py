"""Workload identity: asking for tokens, and the documents from which they are verified."""

import pytest
from e2b import AsyncSecret, Secret

from conformance.wire import assert_error

PLACEHOLDER = "Bearer ${e2b.identity.tokens.cloud}"
TOKEN = {"audience": "https://example.com", "tokenType": "JWT-SVID"}


@pytest.mark.parametrize("secrets", [Secret, AsyncSecret], ids=["sync", "async"])
def test_a_sandbox_with_a_token_holds_only_its_placeholder(create, secrets):
    token = secrets.iam_token(audience=TOKEN["audience"], token_type="JWT-SVID")
    rules = {"api.example.com": [{"transform": {"headers": {"Authorization": PLACEHOLDER}}}]}
    sandbox = create(iam={"tokens": {"cloud": token}}, network={"rules": rules})
    assert sandbox.get_info().network["rules"] == rules
    assert "eyJ" not in sandbox.commands.run("env").stdout  # How every JWT begins.


@pytest.mark.parametrize(
    "tokens",
    [
        {str(n): TOKEN for n in range(6)},
        {"": TOKEN},
        {"cloud": TOKEN | {"audience": ""}},
        {"cloud": TOKEN | {"tokenType": "X509-SVID"}},
    ],
    ids=["six", "no name", "no audience", "another type"],
)
def test_a_bad_token_is_refused(api, label, tokens):
    body = {"templateID": "base", "metadata": label, "iam": {"tokens": tokens}}
    assert_error(api.post("/sandboxes", json=body), 400)


@pytest.mark.extension
def test_anyone_may_read_the_discovery_document_and_the_public_keys(api):
    del api.headers["X-API-Key"]
    document = api.get("/.well-known/openid-configuration").raise_for_status().json()
    keys = api.get(document["jwks_uri"].removeprefix(document["issuer"])).json()["keys"]
    assert {key["alg"] for key in keys} == set(document["id_token_signing_alg_values_supported"])
    assert not any("d" in key for key in keys)  # The private half.
