"""Reports: what they count, how they show a server's text, and how two are compared."""

import base64
import hashlib
import html.parser
import json
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from conformance.runner import junit, page
from conformance.runner.text import plain, without_credentials
from space.cli.conformance import app
from tests.harness.runs import CONTROLS, HOSTILE, case, report

KEY = "e2b_" + "abcdefghij" * 4
TOKEN = hashlib.sha256(b"token").hexdigest()
GOOD = report(case("a/one", "passed"), case("a/two", "passed", "failed"))


class Parsed(html.parser.HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def saying(text):
    cases = case("a/one", "failed", reason=text), case("a/two", "not_run", reason=text)
    cases[0].variants[0].trace = cases[0].variants[0].name = text
    made = report(*cases, stopped=text)
    made.server_url = text
    return made


@pytest.mark.parametrize(
    ("made", "succeeded"),
    [
        (report(case("a/one", "passed"), case("a/two", "not_run")), True),
        (report(case("a/one", "passed", "not_run")), False),
        (report(case("a/one", "passed"), stopped="Interrupted."), False),
        (report(case("a/one", "passed"), case("a/two", "failed", extension=True)), False),
    ],
)
def test_success_takes_a_pass_no_failure_and_a_whole_run(made, succeeded):
    assert made.succeeded is succeeded


def test_extensions_are_counted_apart():
    made = report(
        case("a/one", "passed", "not_run"),
        case("a/two", "passed"),
        case("a/ours", "failed", extension=True),
        stopped="Interrupted.",
    )
    assert [str(group.tally) for group in made.groups] == [
        "1 of 2 passed, 0 failed, 1 not run",
        "0 of 1 passed, 1 failed, 0 not run",
    ]
    counts = ("name", "tests", "failures", "skipped", "errors")
    assert [list(map(each.get, counts)) for each in ElementTree.fromstring(junit.render(made))] == [
        ["e2b.a", "3", "0", "1", "0"],
        ["extensions.a", "1", "1", "0", "0"],
        ["run", "1", "0", "0", "1"],
    ]
    assert re.search(
        r"(?s)E2B's behaviour\s+1 of 2 passed.*extensions\s+0 of 1 passed",
        Parsed(page.render(made)).text,
    )


def test_markup_adds_no_element_to_the_page():
    parsed = Parsed(page.render(saying(HOSTILE + CONTROLS)))
    assert parsed.tags == Parsed(page.render(saying("Harmless."))).tags
    assert HOSTILE in parsed.text
    assert parsed.text.replace("\n", "").isprintable()


def test_the_page_may_load_its_own_style_and_nothing_else():
    markup = page.render(GOOD)
    tags = [attributes for _, attributes in Parsed(markup).tags]
    (policy,) = (each["content"] for each in tags if "http-equiv" in each)
    style = re.search(rb"(?s)<style>(.*)</style>", markup)[1]
    digest = base64.b64encode(hashlib.sha256(style).digest()).decode()
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")
    assert all(each.get("href", "#").startswith("#") and "src" not in each for each in tags)


@given(st.text(st.characters(), min_size=1) | st.just(HOSTILE + CONTROLS + "\ud800"))
def test_any_text_leaves_the_xml_well_formed(text):
    failure = ElementTree.fromstring(junit.render(saying(text))).find(".//failure")
    assert plain(text).strip() in (failure.text or "")


@given(st.text(st.characters()), st.integers(10, 50))
def test_plain_text_is_printable_and_bounded(text, limit):
    shown = plain(text, limit)
    assert shown.replace("\n", "").isprintable()
    assert len(shown) <= limit
    assert plain(shown, limit) == shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"no such key as {KEY}.", "no such key as [hidden]."),
        (f"assert '{KEY[:12]}...{KEY[-13:]}' == ''", "assert '[hidden]' == ''"),
        (f"assert '{TOKEN}' is None", "assert '[hidden]' is None"),
        (f"assert '{TOKEN[:12]}...{TOKEN[-13:]}'", "assert '[hidden]'"),
        ("{'envdAccessToken': 'secret-1'}", "{'envdAccessToken': '[hidden]'}"),
        ('{"trafficAccessToken":"swordfish"}', '{"trafficAccessToken":"[hidden]"}'),
        ("/files?signature=v1_a%2Bb/cD&path=f", "/files?signature=[hidden]&path=f"),
        ("Authorization: Bearer abc.DEF.ghi", "Authorization: Bearer [hidden]"),
    ],
)
def test_credentials_are_hidden(text, shown):
    assert without_credentials(text, KEY) == shown


def test_ordinary_words_are_not_hidden():
    text = "SandboxNotRunningException in test_a_bad_value_is_400: token: mismatched, latest"
    assert without_credentials(text, KEY) == without_credentials(text, "st") == text


@pytest.fixture
def diff(tmp_path):
    def diff(*contents):
        paths = [tmp_path / "a.json", tmp_path / "b.json"]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.to_json())
        done = CliRunner().invoke(app, ["diff", *map(str, paths)])
        return done.exit_code, done.output

    return diff


def test_diff_shows_each_difference(diff):
    a = report(
        *(case("f/same", "failed"), case("f/idle", "not_run"), case("f/broke", "passed")),
        *(case("f/gone", "passed"), case("f/swapped", "passed", "failed")),
        case("f/ours", "passed", extension=True),
    )
    b = report(
        *(case("f/same", "failed", reason="In other words."), case("f/idle", "not_run")),
        *(case("f/broke", "failed", reason="[red]500[/]\x1b[2J"), case("f/new", "passed")),
        *(case("f/swapped", "failed", "passed"), case("f/ours", "not_run", extension=True)),
    )
    status, printed = diff(a, b)
    assert status == 1
    assert [line.strip() for line in printed.splitlines()[2:] if line] == [
        "E2B's behaviour",
        *("f/broke", "A: passed", r"B: failed [v0]: [red]500[/]\x1b[2J"),
        *("f/gone", "A: passed", "B: not in this report"),
        *("f/new", "A: not in this report", "B: passed"),
        *("f/swapped", "A: failed [v1]: Because.", "B: failed [v0]: Because."),
        "SPACE's extensions",
        *("f/ours", "A: passed", "B: not run [v0]: Because."),
        "Cases that differ: 5 of 7.",
        "Cases that ran on neither, and so show nothing: 1.",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_diff_reads_a_report_that_windows_saved(diff, encoding):
    saved = GOOD.to_json().decode().replace("\n", "\r\n").encode(encoding)
    status, printed = diff(GOOD, saved)
    assert (status, printed.splitlines()[-1]) == (0, "Cases that differ: 0 of 2.")


def changed(**fields):
    return json.dumps(json.loads(GOOD.to_json()) | fields).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (GOOD.to_json()[:-20], "not JSON"),
        (junit.render(GOOD), "not JSON"),
        (b"\xff\x00\xfe", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[]", "its format_version"),
        (changed(format_version=2), "is in format 2"),
        (changed(cases=[{}]), "$.cases[0]"),
        (changed(server_url=7), "$.server_url"),
        (GOOD.to_json().replace(b'"two"', b'"one"'), "a/one 2 times"),
        (GOOD.to_json().replace(b'"failed"', b'"passed"', 1), "does not follow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_diff_names_a_bad_file_and_its_fault(diff, content, cause):
    status, printed = diff(GOOD, content)
    assert status == 2
    assert "b.json" in printed
    assert cause in printed


def test_diff_names_a_missing_file(tmp_path):
    done = CliRunner().invoke(app, ["diff", str(tmp_path), str(tmp_path)])
    assert done.exit_code == 2
    assert f"Cannot read {tmp_path}/report.json" in done.output
