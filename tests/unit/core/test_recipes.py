import os
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from core.builds.recipe import Recipe, Step, plan, registry_reference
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
        | st.builds("${{{}{}{}}}".format, names, st.sampled_from([":-", ":+", "-", "+"]), inner)
    ),
    max_leaves=6,
)


@given(values)
def test_variables_expand_as_in_a_shell(text):
    env = {**ENV, "PATH": os.defpath}
    shell = subprocess.run(["sh", "-c", f'printf %s "{text}"'], env=env, capture_output=True)
    assert expand(text, ENV) == shell.stdout.decode()


wildcards = st.lists(
    st.sampled_from(["a", "b", ".", "*", "?", "[ab]", "[!a]", "[^.]", "[a-c]", r"\*", r"\/"]),
    max_size=5,
).map("".join)


@settings(max_examples=500)
@given(st.text("ab./*", max_size=8), st.sampled_from(["#", "##", "%", "%%", "/", "//"]), wildcards)
@example("3.12.1", "%", ".*")
@example("3.12.1", "//", ".")
@example("a/b/c", "##", "*/")
@example("a\\b", "/", "\\\\")
def test_patterns_match_as_in_bash(value, operator, pattern):
    text = f"${{V{operator}{pattern}{'/<$A>' if '/' in operator and pattern else ''}}}"
    env = {**ENV, "V": value, "PATH": os.defpath}
    shell = subprocess.run(["bash", "-c", f'printf %s "{text}"'], env=env, capture_output=True)
    assert expand(text, env) == shell.stdout.decode()


@pytest.mark.parametrize("operator", ["#", "##", "%", "%%", "/", "//"])
def test_a_pattern_of_many_stars_comes_to_an_end(operator):
    value = "a" * 4096
    assert expand(f"${{V{operator}{'a*' * 24}b{'*a' * 24}}}", {"V": value}) == value


def test_a_build_has_a_limit_on_patterns_that_leaves_out_its_commands():
    steps = [Step("ENV", ["A", "${A%b}" * 100]), Step("RUN", ["echo ${A%b}"])]
    assert Recipe(parent="base", steps=steps).steps == steps
    with pytest.raises(InvalidRequest, match="100 patterns"):
        Recipe(parent="base", steps=[*steps, Step("WORKDIR", ["${A%b}"])])


def test_a_variable_can_be_required():
    assert expand("${A:?} ${EMPTY?}.", ENV) == "one ."
    for text in ("${EMPTY:?name a release}", "${UNSET?name a release}"):
        with pytest.raises(InvalidRequest, match="needs a value: name a release"):
            expand(text, ENV)


def test_a_step_expands_the_values_from_before_it():
    _, after = plan(Step("ENV", ["A", "new", "OLD", "$A"]), Defaults(build_env={"A": "old"}))
    assert after.build_env == {"A": "new", "OLD": "old"}


def test_nothing_is_run():
    assert expand(r"$(id) `id` \$A $ }", ENV) == "$(id) `id` $A $ }"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["A", "${a:-" * 100_000], "nested"),
        (["A", "${a:-"], "never closed"),
        (["B", "$LONG$LONG"], "128 KiB"),
        ([part for n in range(99) for part in (f"K{n}", "$LONG")], "1 MiB"),
        (["A=B", "c"], "cannot be the name"),
        (["B", "${HOME//?/$LONG}"], "128 KiB"),
        (["B", "${LONG%x}"], "its variable 4096"),
        (["B", "${HOME%" + "x" * 101 + "}"], "a pattern may have 100"),
    ],
    ids=["deep", "open", "long", "many", "name", "replaced", "long text", "long pattern"],
)
def test_variables_have_limits(args, words):
    with pytest.raises(InvalidRequest, match=words):
        plan(Step("ENV", args), Defaults(build_env={"LONG": "x" * 100_000}))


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
