"""The parts of the code interpreter that need no kernel."""

import json

import pytest

from core.builds.public.interpreter.guest import events, languages, limits
from core.builds.public.interpreter.guest.cell import Cell
from core.builds.public.interpreter.guest.environment import CloneWatch


def test_variables_change_only_with_the_sandboxs_id(tmp_path):
    file = tmp_path / "environment.json"
    watch = CloneWatch(file)

    def changes_after(**variables):
        file.write_text(json.dumps(variables))
        return watch.changes()

    assert watch.changes() == {}
    assert changes_after(E2B_SANDBOX_ID="one", A="1") == {"E2B_SANDBOX_ID": "one", "A": "1"}
    assert changes_after(E2B_SANDBOX_ID="one", A="2") == {}
    file.write_text("{")
    assert watch.changes() == {}
    assert changes_after(E2B_SANDBOX_ID="one", A="1") == {}
    assert changes_after(E2B_SANDBOX_ID="two") == {"E2B_SANDBOX_ID": "two", "A": None}


@pytest.mark.parametrize(
    ("shown", "text"), [("'a'", "a"), ('"it\'s"', "it's"), ("''", ""), ("'", "'"), ("b'a'", "b'a'")]
)
def test_only_a_pair_of_outer_quotes_is_removed(shown, text):
    event = events.from_message("execute_result", {"data": {"text/plain": shown}})
    assert event == {"type": "result", "is_main_result": True, "text": text}


def test_an_event_is_one_line_for_any_reader():
    text = "\n\r\x85\u2028\ud800"
    (line,) = events.line(events.output("stdout", text)).decode().splitlines()
    assert json.loads(line)["text"] == text


async def test_output_is_cut_once_and_an_error_still_follows(monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 300)
    cell = Cell("", languages.PYTHON, {})
    for _ in range(5):
        cell.emit(events.output("stdout", "x" * 200))
    cell.emit(events.error("Late", ""))
    cell.end()
    lines = b"".join([batch async for batch in cell.lines()]).splitlines()
    types = [json.loads(line)["type"] for line in lines]
    assert types == ["stdout", "stderr", "error", "end_of_execution"]
