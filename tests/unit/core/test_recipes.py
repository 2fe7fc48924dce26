import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.builds.recipe import Step, plan, registry_reference
from core.builds.variables import expand
from core.model.errors import InvalidRequest
from core.model.template import Defaults

ENV = {"A": "one", "B": "t/w:o", "EMPTY": ""}
names = st.sampled_from([*ENV, "UNSET"])
plain = (
    st.sampled_from(["/x", ":", "-", " "]) | names.map("${}/".format) | names.map("${{{}}}".format)
)
values = st.recursive(
    plain,
    lambda inner: (
        st.lists(inner, max_size=3).map("".join)
        | st.builds("${{{}{}{}}}".format, names, st.sampled_from([":-", ":+"]), inner)
    ),
    max_leaves=6,
)


@given(values)
def test_variables_expand_as_in_a_shell(text):
    env = {**ENV, "PATH": os.defpath}
    shell = subprocess.run(["sh", "-c", f'printf %s "{text}"'], env=env, capture_output=True)
    assert expand(text, ENV) == shell.stdout.decode()


def test_nothing_is_run():
    assert expand(r"$(id) `id` \$A $ }", ENV) == "$(id) `id` $A $ }"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["A", "${a:-" * 100_000], "nested"),
        (["A", "${a:-"], "never closed"),
        (["A", "x" * 100_000, "B", "$A$A"], "128 KiB"),
        (["A", "x" * 100_000, *(part for n in range(99) for part in (f"K{n}", "$A"))], "1 MiB"),
        (["A=B", "c"], "cannot be the name"),
    ],
    ids=["deep", "open", "long", "many", "name"],
)
def test_variables_have_limits(args, words):
    with pytest.raises(InvalidRequest, match=words):
        plan(Step("ENV", args), Defaults())


def test_an_owner_can_be_a_variable():
    action, _ = plan(Step("COPY", ["a/*.b", "c", "${U}:$U"], "hash"), Defaults(env={"U": "app"}))
    assert action.args[:3] == ("a", "c", "app:app")


@pytest.mark.parametrize(
    "image", ["dir:/etc", "oci:/a:b", "docker://a", "-a", "a b", "a\n", "", "/a"]
)
def test_a_reference_names_a_registry_and_nothing_else(image):
    with pytest.raises(InvalidRequest):
        registry_reference(image)


def test_a_digest_beats_a_tag():
    digest = "@sha256:" + "0" * 64
    assert registry_reference(f"a.test:5000/b/c:d{digest}") == f"docker://a.test:5000/b/c{digest}"
