"""The two kernels that are not our own: their results, variables, errors and interrupts."""

import base64

import pytest
from e2b import TimeoutException

from tests.harness.guests import only
from tests.system.interpreter.cells import printed

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

SHOW = {
    "r": 'cat(Sys.getenv("COLOUR", "unset"))',
    "java": 'System.out.print(System.getProperty("COLOUR", "unset"));',
}
KEEP = {"r": "kept <- 42", "java": "var kept = 42;"}
WAIT = {"r": "Sys.sleep(900)", "java": "Thread.sleep(900_000);"}
FAIL = {"r": 'stop("no good")', "java": 'throw new IllegalStateException("no good");'}
CHILD = {
    "r": 'system("echo child")',
    "java": 'var status = new ProcessBuilder("echo", "child").inheritIO().start().waitFor();',
}
each_language = pytest.mark.parametrize("language", SHOW)


@each_language
def test_a_cells_variables_stay_text_and_last_for_that_cell(start, language):
    sandbox, awkward = start(envs={"COLOUR": "blue"}), "a=\"b\"; \\ '€' FILE\n" + "x" * 100_000
    runs = [sandbox.run_code(SHOW[language], language, envs=e) for e in ({"COLOUR": awkward}, {})]
    assert list(map(printed, runs)) == [awkward, "blue"]
    assert [each.logs.stderr for each in runs] == [[], []]
    assert runs[1].execution_count == runs[0].execution_count + 1

    (plain := start()).run_code("1", language, envs={"COLOUR": "red"})
    assert printed(plain.run_code(SHOW[language], language)) == "unset"


@each_language
def test_state_outlasts_an_error_and_an_interrupt(sandbox, language):
    sandbox.run_code(KEEP[language], language)
    error = sandbox.run_code(FAIL[language], language).error
    assert "no good" in error.value
    with pytest.raises(TimeoutException):
        sandbox.run_code(WAIT[language], language, timeout=3)
    assert sandbox.run_code("kept", language).results[0].text.endswith("42")
    assert printed(sandbox.run_code(CHILD[language], language)) == "child\n"


def test_r_gives_plots_and_tables(sandbox):
    plot, table = (sandbox.run_code(code, "r") for code in ("plot(1:3)", "data.frame(a = 1:2)"))
    assert base64.b64decode(plot.results[0].png).startswith(b"\x89PNG")
    assert "<table" in table.results[0].html


def test_java_gives_images_and_html(sandbox):
    image = sandbox.run_code("new java.awt.image.BufferedImage(2, 2, 1)", "java")
    assert base64.b64decode(image.results[0].png).startswith(b"\x89PNG")
    assert (
        sandbox.run_code('display("<b>a</b>", "text/html");', "java").results[0].html == "<b>a</b>"
    )


def test_java_trusts_this_servers_gateway_and_not_that_of_the_build(start):
    code = 'new String(java.net.URI.create("https://x.a.test").toURL().openStream().readAllBytes())'
    execution = start(network=only("x.a.test")).run_code(code, "java")
    assert "x.a.test" in (execution.text or ""), execution.error
