"""Python cells: their state, packages, rich results and errors."""

import base64
import io
import zipfile

import pytest

from core.builds.public.interpreter.guest import limits

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

PLOT = """
import matplotlib.pyplot as plt
plt.bar(["a", "b"], [1, 2.5], label="sales")
plt.title("Takings")
plt.show()
"""


def test_state_lasts_between_cells(sandbox):
    first = sandbox.run_code("x = 20")
    second = sandbox.run_code("x + 22")
    assert (first.results, first.execution_count) == ([], 1)
    assert (second.text, second.execution_count) == ("42", 2)
    assert sandbox.run_code("'quoted'").text == "quoted"
    assert sandbox.run_code("import asyncio; await asyncio.sleep(0, 'awaited')").text == "awaited"


def test_a_users_files_can_be_imported_but_do_not_break_a_kernel(sandbox):
    sandbox.files.write("mine.py", "answer = 42")
    sandbox.files.write("random.py", "raise SystemExit")
    context = sandbox.create_code_context()
    assert sandbox.run_code("import mine; mine.answer", context=context).text == "42"


def test_a_figure_is_a_png_and_a_chart(sandbox):
    (result,) = sandbox.run_code(PLOT).results
    assert base64.b64decode(result.png).startswith(b"\x89PNG")
    assert (result.chart.type.value, result.chart.title) == ("bar", "Takings")
    assert [(bar.label, bar.value) for bar in result.chart.elements] == [("a", 1), ("b", 2.5)]
    assert not result.extra
    (boxes,) = sandbox.run_code("""
        plt.boxplot([[1, 2, 3], [2, 4, 6]], labels=["a", "b"], patch_artist=True)
        plt.show()
    """).results
    assert [(box.label, box.median) for box in boxes.chart.elements] == [("a", 2), ("b", 4)]


def test_images_html_and_unknown_types(sandbox):
    shown, saved, html, other = sandbox.run_code("""
        from IPython.display import HTML, display
        from PIL import Image
        Image.new("RGB", (4, 4)).show()
        Image.new("RGB", (4, 4)).save("saved.png")
        display(HTML("<b>bold</b>"))
        display({"text/csv": "a,b"}, raw=True)
    """).results
    assert all(base64.b64decode(image.png).startswith(b"\x89PNG") for image in (shown, saved))
    assert (html.html, html.is_main_result) == ("<b>bold</b>", False)
    assert other.extra == {"text/csv": "a,b"}


def test_a_dict_or_a_list_is_json_too(sandbox):
    for code, expected in {
        '{"a": [1, 2]}': {"a": [1, 2]},
        "import numpy; [numpy.arange(2), {3: float('nan')}]": [[0, 1], {"3": None}],
        "loop = []; loop.append(loop); loop": None,
        "(1, 2)": None,
    }.items():
        execution = sandbox.run_code(code)
        assert (execution.results[0].json, execution.logs.stderr) == (expected, [])
        assert execution.text


def test_a_data_frame_is_columns_of_strict_json(sandbox):
    (result,) = sandbox.run_code("""
        import pandas as pd
        days = pd.to_datetime(["2020-01-02", None])
        pd.DataFrame({"n": [1, 2], "x": [0.1, float("nan")], "day": days, 7: ["a", pd.NA]})
    """).results
    days = ["2020-01-02T00:00:00", None]
    assert result.data == {"n": [1, 2], "x": [0.1, None], "day": days, "7": ["a", None]}
    assert "<table" in result.html
    (large,) = sandbox.run_code(f"pd.DataFrame(range({limits.FRAME_VALUES + 1}))").results
    assert large.data is None
    assert "<table" in large.html


def test_the_scientific_packages_work(sandbox):
    execution = sandbox.run_code("""
        import bokeh, bs4, cv2, docx, nltk, openpyxl, plotly.express, requests, scipy.stats
        import seaborn, skimage, sympy, xarray
        from sklearn.linear_model import LinearRegression
        seaborn.histplot([1, 2, 2])
        plotly.express.bar(x=[1], y=[2]).show()
        round(LinearRegression().fit([[1], [2]], [3, 6]).coef_[0])
    """)
    assert (execution.error, execution.text) == (None, "3")
    assert any(result.png for result in execution.results)


def test_pip_installs_where_the_kernel_imports_from(sandbox):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr("ours.py", "answer = 42")
        files.writestr("ours-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: ours\nVersion: 1")
        files.writestr("ours-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        files.writestr("ours-1.dist-info/RECORD", "")
    sandbox.files.write("ours-1-py3-none-any.whl", wheel.getvalue())
    assert sandbox.run_code("import ours").error.name == "ModuleNotFoundError"
    assert (
        sandbox.run_code("!pip install --no-index ours*.whl\nimport ours\nours.answer").text == "42"
    )


def test_errors(sandbox):
    execution = sandbox.run_code("print('before')\n1 / 0")
    assert execution.logs.stdout == ["before\n"]
    assert (execution.error.name, execution.error.value) == (
        "ZeroDivisionError",
        "division by zero",
    )
    assert "1 / 0" in execution.error.traceback
    assert "\x1b" not in execution.error.traceback
    assert sandbox.run_code("def (").error.name == "SyntaxError"
    assert sandbox.run_code("raise ValueError(chr(0xD800))").error.value == "\ud800"
    assert sandbox.run_code("input()").error.name == "StdinNotImplementedError"
    assert sandbox.run_code("x = 1; exit(); x = 2").error.name == "SystemExit"
    assert sandbox.run_code("import time; time.sleep(1); x").text == "1"


def test_an_exceptions_name_and_value_arrive_whole(sandbox):
    """smolagents sends its final answer this way."""
    piece = "'\"é\u2028\x85\n\\ 🙂"
    code = f"class FinalAnswerException(BaseException): pass\nraise FinalAnswerException({piece!r}"
    error = sandbox.run_code(code + " * 100_000)").error
    assert error.name == "FinalAnswerException"
    assert error.value == piece * 100_000
