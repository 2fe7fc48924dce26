"""Adds results for data frames (as columns), figures (as charts), lists, dicts and saved images.

pandas and matplotlib take seconds to import, so they are used only after a cell has imported them.
"""

import datetime
import enum
import functools
import math
import sys
import warnings
from typing import Any

import wrapt
from IPython.core.formatters import BaseFormatter, JSONFormatter
from IPython.display import display
from PIL import Image

from .. import events, limits


def install(shell: Any) -> None:
    formatters = shell.display_formatter.formatters
    formatters[events.DATA_TYPE] = _FrameFormatter(parent=shell.display_formatter)
    formatters[events.CHART_TYPE] = _ChartFormatter(parent=shell.display_formatter)
    formatters["application/json"] = _JsonFormatter(parent=shell.display_formatter)
    save = Image.Image.save

    @functools.wraps(save)
    def save_and_display(image: Any, fp: Any, *arguments: Any, **options: Any) -> None:
        save(image, fp, *arguments, **options)
        if isinstance(fp, str):
            display(image)

    Image.Image.save = save_and_display
    wrapt.register_post_import_hook(_draw_as_html_too, "plotly.io._renderers")


def _draw_as_html_too(module: Any) -> None:
    """E2B's results have `html`, which Plotly gave by default until its version 6.1."""
    if module.renderers.default == "plotly_mimetype":
        module.renderers.default = "plotly_mimetype+notebook"


class _JsonFormatter(JSONFormatter):
    def __call__(self, value: Any) -> Any:
        if not isinstance(value, list | dict) or hasattr(value, "_repr_json_"):
            return super().__call__(value)
        try:
            return _plain(value)
        except RecursionError:  # It contains itself, and still has its text.
            return None


class _FrameFormatter(BaseFormatter):
    print_method = "_repr_e2b_data_"
    _return_type = (dict, str)

    def __call__(self, value: Any) -> Any:
        if not _is_a(value, "pandas", "DataFrame"):
            return super().__call__(value)
        if value.size > limits.FRAME_VALUES:
            return None
        return {str(name): _plain(column.tolist()) for name, column in value.items()}


class _ChartFormatter(BaseFormatter):
    print_method = "_repr_e2b_chart_"
    _return_type = (dict, str)

    def __call__(self, value: Any) -> Any:
        if not _is_a(value, "matplotlib.figure", "Figure"):
            return super().__call__(value)
        try:
            with warnings.catch_warnings(action="ignore"):  # They would pass for the cell's own.
                from e2b_charts import chart_figure_to_dict

                return _plain(chart_figure_to_dict(value)) or None
        except Exception:  # e2b-charts fails on some figures, which still have their image.
            return None


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _plain(value: Any) -> Any:
    """Converts a value to one that strict JSON can hold. JavaScript's parser refuses NaN."""
    match value:
        case enum.Enum():
            return _plain(value.value)
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else None
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case _ if type(value).__name__ in ("NAType", "NaTType"):
            return None
        case datetime.date() | datetime.time():
            return value.isoformat()
        case _ if _is_a(value, "numpy", "ndarray") or _is_a(value, "numpy", "generic"):
            native = value.tolist()
            return str(value) if type(native) is type(value) else _plain(native)
    return str(value)
