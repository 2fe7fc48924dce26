"""Finding things: by a part of a name, in a volume's directories, and among all teams."""

import pytest

from tests.harness import native
from tests.harness.native import ok, refusal


@pytest.fixture(scope="module")
def team(container):
    return native.team(container, "finder")


def names(client, path, /, **params):
    return sorted(each["name"] for each in ok(client.get(path, params=params))["items"])


def test_a_search_takes_its_text_literally_and_ignores_case(team):
    with native.box(team) as box:
        for name in ("one_a", "onexa"):
            ok(team.put(f"/v1/secrets/{name}", json={"value": "v"}))
            ok(team.post("/v1/volumes", json={"name": name, "size_mb": 64}))
            taken = ok(box("POST /snapshots", json={"name": name}))
    assert ok(team.get("/v1/snapshots", params={"search": "xa:def"}))["items"] == [taken]
    assert len(names(team, "/v1/snapshots", search=box.sandbox_id)) == 2
    for path in ("/v1/secrets", "/v1/volumes", "/v1/snapshots"):
        assert [each[:5] for each in names(team, path, search="E_A")] == ["one_a"]
        assert names(team, path, search="%") == []
    for name in ("one_a", "onexa"):
        for kind in ("secrets", "volumes", "templates"):
            ok(team.delete(f"/v1/{kind}/{name}"))


def test_a_volumes_directories(team):
    ok(team.post("/v1/volumes", json={"name": "tree", "size_mb": 64}))
    listing, inner = "/v1/volumes/tree/directories", {"path": "/a/b"}
    assert ok(team.post(listing, params=inner))["type"] == "directory"
    ok(team.put("/v1/volumes/tree/content", params={"path": "/a/c"}, content=b"123"))
    found = ok(team.get(listing, params={"path": "/a"}))["items"]
    assert [(each["path"], each["type"]) for each in found] == [
        ("/a/b", "directory"),
        ("/a/c", "file"),
    ]
    assert ok(team.get("/v1/volumes/tree/files", params={"path": "/a/c"})) == found[1]
    assert names(team, listing, path="/a", limit=1) == ["b"]
    ok(team.delete("/v1/volumes/tree/files", params={"path": "/a"}))
    assert refusal(team.get(listing, params=inner)) == (404, "not_found")
    ok(team.delete("/v1/volumes/tree"))


def test_the_operator_finds_a_sandboxs_team_even_after_its_end(container, team):
    operator = native.operator(container)
    with native.box(team) as box:
        assert ok(operator.get(f"/v1/owners/{box.sandbox_id}")) == {"team": "finder"}
    assert ok(operator.get(f"/v1/owners/{box.sandbox_id}")) == {"team": "finder"}
    assert refusal(operator.get("/v1/owners/nothing")) == (404, "not_found")
