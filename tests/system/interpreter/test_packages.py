"""What E2B's users expect to import, and the results that those packages give."""

import base64

import pytest

from tests.system.interpreter.cells import printed

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

MODULES = """
    aiohttp bokeh bs4 cv2 docx gensim imageio joblib kaleido librosa matplotlib nltk numba numpy
    openpyxl orjson pandas PIL plotly pyarrow pytest pytz requests scipy seaborn skimage sklearn
    soundfile spacy sympy textblob tornado urllib3 xarray xlrd
"""
BAR = "import plotly.express as px; figure = px.bar(x=['a'], y=[1])\n"


def quietly(sandbox, code):
    execution = sandbox.run_code(code, timeout=600)
    assert (execution.error, execution.logs.stderr) == (None, [])
    return execution


def test_each_package_imports_and_says_nothing(sandbox):
    assert printed(quietly(sandbox, f"import {', '.join(MODULES.split())}")) == ""
    work = "pandas.DataFrame({'a': [7]}).to_parquet('f'); pandas.read_parquet('f').a[0].item()"
    assert quietly(sandbox, work).text == "7"
    assert quietly(sandbox, "len(spacy.blank('en')('two words'))").text == "2"
    assert quietly(sandbox, "numba.njit(lambda x: x + 1)(1)").text == "2"


def test_plotly_gives_html_and_its_own_json_and_static_images(sandbox):
    figure = quietly(sandbox, f"{BAR}figure.show()").results[-1]
    assert "Plotly.newPlot" in figure.html
    assert figure.extra["application/vnd.plotly.v1+json"]["data"][0]["type"] == "bar"
    (picture,) = quietly(sandbox, "figure.show(renderer='png')").results
    assert base64.b64decode(picture.png).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "code",
    [
        "plt.plot([1, 2]); plt.title('売上 销售 매출')",  # A missing glyph would be a warning.
        "plt.plot([1, 2]); plt.legend([])",
        "import pandas; pandas.Series([1, 2], pandas.date_range('2026', periods=2)).plot()",
        "plt.boxplot([[1, 2, 3]]); plt.figure(); plt.pie([1]); plt.figure(); plt.imshow([[1]])",
        "import seaborn; seaborn.heatmap([[1, 2]])",
    ],
)
def test_reading_a_chart_adds_nothing_to_stderr(sandbox, code):
    assert quietly(sandbox, f"import matplotlib.pyplot as plt; {code}; plt.show()").results[0].png


def test_an_object_can_give_its_own_data(sandbox):
    code = "class Own:\n    def _repr_e2b_data_(self): return {'a': [1]}\nOwn()"
    assert quietly(sandbox, code).results[0].data == {"a": [1]}
