import json
import logging

from hypothesis import given
from hypothesis import strategies as st

from core.host import logs

SANDBOX = "i" + "0" * 20


def lines(message):
    record = logging.makeLogRecord({"msg": "%s", "args": (message,), "levelname": "INFO"})
    return logs._Text().format(record), logs._Json().format(record)


@given(st.text(st.characters(exclude_categories=())), st.text())
def test_no_text_forges_a_line_or_steers_a_terminal(message, request_id):
    with logs.tracing(request_id, "") as trace:
        text, as_json = lines(message)
    assert text.isprintable()
    assert as_json.isprintable()
    assert json.loads(as_json)["request_id"] == trace.id


def test_work_that_outlasts_a_request_is_not_blamed_on_it():
    with logs.tracing("first", f"/v1/sandboxes/{SANDBOX}/pause"):
        assert json.loads(lines("during")[1])["sandbox_id"] == SANDBOX
    assert json.loads(lines("after")[1]).keys() == {"time", "level", "logger", "message"}


@given(st.text(st.characters(exclude_categories=())))
def test_nor_does_an_errors_message_in_a_traceback(message):
    error = ValueError(f"a\n12:00:00 forged\x1b{message}")
    record = logging.makeLogRecord({"msg": "Failed.", "exc_info": (ValueError, error, None)})
    _, _, *rest = logs._Text().format(record).split("\n")
    assert rest
    assert all(line.isprintable() and line.startswith("  ") for line in rest)
    assert logs._Json().format(record).isprintable()
