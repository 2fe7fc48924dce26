"""The keyring, and what is written while a cluster still has a node of the first release."""

import io

import pytest
from cryptography.exceptions import InvalidTag
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from core.model import tokens
from core.model.errors import HostError
from core.model.sandbox import new_id
from core.model.tokens import Grant, TokenKeys
from core.sandboxes.cluster.members import Members
from core.sandboxes.records import Records
from core.storage import cipher
from core.storage.schema import sandboxes
from core.teams.keyring import Purpose
from tests.harness.records import new_keyring, new_node, new_team, sandbox

KEY = bytes(range(32))


@given(st.sampled_from([0, 1, 2**14, 2**20 + 1]), st.data())
def test_a_stream_comes_back_whole_or_not_at_all(size, data):
    encrypting = cipher.Encrypting(KEY, sink := io.BytesIO())
    encrypting.write(bytes(size))
    encrypting.finish()
    sealed = sink.getvalue()
    assert cipher.decrypting(KEY, io.BytesIO(sealed)).read() == bytes(size)
    with pytest.raises(InvalidTag):
        cipher.decrypting(
            KEY, io.BytesIO(sealed[: data.draw(st.integers(0, len(sealed) - 1))])
        ).read()


@given(st.data())
def test_no_part_of_a_token_can_be_changed(data):
    keys, sandbox_id = TokenKeys({1: KEY, 2: KEY[::-1]}), "i" + "a" * 20
    token = keys.sign("access", sandbox_id, Grant("key_0123456789ab", 1))
    assert (tokens.sandbox_in(token), keys.is_signed("access", sandbox_id, token)) == (
        sandbox_id,
        True,
    )
    at, letter = data.draw(st.integers(0, len(token) - 1)), data.draw(st.sampled_from("02b-é"))
    changed = token[:at] + letter + token[at + 1 :]
    assert keys.is_signed("access", sandbox_id, changed) == (changed == token)
    assert not keys.is_signed("traffic", sandbox_id, token)
    assert not keys.is_signed("access", new_id(), token)


async def test_only_an_accepted_master_key_opens_the_keyring(database, keyring):
    sealed = await keyring.seal("team", b"plain")
    with pytest.raises(HostError, match="the wrong key"):
        await new_keyring(database, KEY)
    await keyring.accept(KEY, b"links")
    await (successor := await new_keyring(database, KEY)).renew_root(lambda _: KEY)
    assert await successor.open(*sealed) == b"plain"
    with pytest.raises(HostError, match="the wrong key"):
        await keyring.reload()


async def test_a_data_key_that_is_in_use_cannot_be_removed(database, keyring):
    await Records(database, keyring).add(sandbox(team := await new_team(database)))
    with pytest.raises(IntegrityError):
        await keyring.remove(keyring.series(Purpose.DATA, team))


async def test_variables_stay_readable_for_an_old_node_until_it_has_left(database, keyring):
    async def plain():
        return await database.read(lambda db: db.scalar(select(sandboxes.c.env)))

    old = await new_node(database, cluster_key=None)
    await keyring.reload()
    await (records := Records(database, keyring)).add(made := sandbox(await new_team(database)))
    assert await plain() == made.env

    await Members(database).leave(old.id)
    await keyring.reload()
    assert [await records.seal_the_plain() for _ in range(2)] == [1, 0]
    assert await plain() == {}
    assert await records.get(made.id) == made
